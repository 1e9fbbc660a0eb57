// An HTTP server with a path for each way in which a Go program stalls.
package main

import (
	"fmt"
	"net"
	"net/http"
	"runtime"
	"sync"
	"syscall"
	"time"
)

type link struct{ next *link }

var (
	ledger sync.Mutex
	chain  *link
	scrap  []byte
)

func audit() {
	ledger.Lock()
	defer ledger.Unlock()
	time.Sleep(250 * time.Millisecond)
}

func balance() {
	ledger.Lock()
	defer ledger.Unlock()
}

func publish() {
	ledger.Lock()
	defer ledger.Unlock()
	// Unlike time.Sleep, it keeps its thread.
	syscall.Nanosleep(&syscall.Timespec{Nsec: 250e6}, nil)
}

func awaitReceipt() {
	receipt := make(chan struct{})
	time.AfterFunc(250*time.Millisecond, func() { close(receipt) })
	<-receipt
}

func grow() {
	for count := 0; count < 6_000_000; count++ {
		chain = &link{chain}
	}
}

func crowd() {
	for count := 0; count < 100_000; count++ {
		go time.Sleep(time.Hour)
	}
}

func main() {
	for path, handler := range map[string]func(){
		"/":        func() {},
		"/audit":   audit,
		"/balance": balance,
		"/publish": publish,
		"/receipt": awaitReceipt,
		"/grow":    grow,
		"/collect": runtime.GC,
		"/litter":  func() { scrap = make([]byte, 200_000) },
		"/crowd":   crowd,
		"/dump":    func() { runtime.Stack(make([]byte, 1000), true) },
	} {
		handler := handler
		http.HandleFunc(path, func(http.ResponseWriter, *http.Request) { handler() })
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println("address", listener.Addr())
	panic(http.Serve(listener, nil))
}
