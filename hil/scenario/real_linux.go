package scenario

import "syscall"

// endWithParent has the kernel stop ebbrun, and so the motors, if this process is killed.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
