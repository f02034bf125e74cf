//go:build !linux

package scenario

import "syscall"

// endWithParent has nothing to do: ebbrun runs only on Linux.
func endWithParent() *syscall.SysProcAttr { return nil }
