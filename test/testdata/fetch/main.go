// Fetch prints what a URL holds, as a static Go program with its own resolver sees it.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	response, err := http.Get(os.Args[1])
	if err == nil {
		_, err = io.Copy(os.Stdout, response.Body)
	}
	if err != nil {
		log.Fatal(err)
	}
}
