// Command sbxc checks, compiles and enforces sandbox policies.
package main

import "os"

func main() {
	becomeInit()
	os.Exit(program().Execute(newRoot()))
}
