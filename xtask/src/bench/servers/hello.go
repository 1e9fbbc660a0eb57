// Command hello answers every HTTP request on loopback with one line.
package main

import (
	"io"
	"log"
	"net/http"
)

func main() {
	http.HandleFunc("/", func(reply http.ResponseWriter, _ *http.Request) {
		if _, err := io.WriteString(reply, "hello\n"); err != nil {
			log.Print(err)
		}
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:7000", nil))
}
