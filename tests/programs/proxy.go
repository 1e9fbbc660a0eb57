// An HTTP server, "proxy UPSTREAM_ADDRESS", on which /via/PATH asks the upstream for the rest of the path.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
)

func handle(_ http.ResponseWriter, request *http.Request) {
	if !strings.HasPrefix(request.URL.Path, "/via/") {
		return
	}
	reply, err := http.Get("http://" + os.Args[1] + strings.TrimPrefix(request.URL.Path, "/via"))
	if err != nil {
		log.Fatal(err)
	}
	reply.Body.Close()
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("address", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(handle)))
}
