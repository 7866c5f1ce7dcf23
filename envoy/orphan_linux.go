package envoy

import "syscall"

// ownedByParent keeps a terminal's Ctrl-C from Envoy, since this process decides when it stops, and ends Envoy if
// this process is killed.
func ownedByParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
