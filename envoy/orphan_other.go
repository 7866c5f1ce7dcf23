//go:build !linux

package envoy

import "syscall"

// ownedByParent leaves Envoy in this process's group. Only Linux can end it together with its parent, so elsewhere
// a terminal's Ctrl-C has to reach it.
func ownedByParent() *syscall.SysProcAttr { return nil }
