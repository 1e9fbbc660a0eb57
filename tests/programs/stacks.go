// Calls close(700) at the end of a known chain of functions.
package main

import "syscall"

func inlined() {
	_ = syscall.Close(700) // line of close
}

//go:noinline
func inner() {
	inlined() // line of inlined
}

func main() {
	inner() // line of inner
}
