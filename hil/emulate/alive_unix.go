//go:build unix

package emulate

import "syscall"

func alive(pid int) bool { return syscall.Kill(pid, 0) != syscall.ESRCH }
