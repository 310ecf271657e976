//go:build unix

package pgtest

import (
	"syscall"
	"testing"
)

// Crash stops the server in immediate mode, which loses all that is not in the write-ahead log.
func (s *Server) Crash(t testing.TB) {
	t.Helper()
	if err := syscall.Kill(s.PID(t), syscall.SIGQUIT); err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	<-s.running.Done()
	s.running = nil
}
