//go:build !linux

package apitest

import "syscall"

// dieWithParent can do nothing here: only Linux signals a child when its parent dies.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
