//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"
)

// stoppingSignals returns the signals, beyond Ctrl-C and its like, that would end or
// suspend the process with its outputs on. A closed pipe becomes a failed write.
func stoppingSignals() []os.Signal {
	signal.Ignore(syscall.SIGPIPE)
	return []os.Signal{syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU}
}
