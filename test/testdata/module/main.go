// Command module is built for wasip1. It tries each pair of arguments, and prints how that went.
package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

var held [][]byte

func main() {
	for args := os.Args[1:]; len(args) >= 2; args = args[2:] {
		if err := try(args[0], args[1]); err != nil {
			fmt.Println(args[0], "failed")
		}
	}
}

func try(verb, object string) (err error) {
	number, _ := strconv.Atoi(object)
	var content []byte
	switch verb {
	case "read":
		content, err = os.ReadFile(object)
	case "input":
		content, err = io.ReadAll(os.Stdin)
	case "write":
		err = os.WriteFile(object, []byte("written\n"), 0o644)
	case "fill":
		err = os.WriteFile(object, make([]byte, 2<<20), 0o644)
	case "mkdir":
		err = os.Mkdir(object, 0o755)
	case "rename":
		from, to, _ := strings.Cut(object, ":")
		err = os.Rename(from, to)
	case "delete":
		err = os.Remove(object)
	case "env":
		content = []byte(object + "=" + os.Getenv(object) + "\n")
	case "allocate":
		for range number {
			held = append(held, make([]byte, 1<<20))
		}
	case "spin":
		for i := range int64(number) << 30 {
			number ^= int(i)
		}
	case "exit":
		os.Exit(number)
	}
	fmt.Print(string(content))
	return err
}
