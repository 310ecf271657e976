package rig

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// ReadyPrefix comes before the URL in the line that a server prints once it listens.
const ReadyPrefix = " is ready at "

// Process is a server that lasts as long as its turn, at most.
type Process struct {
	// Addr is the host and port on which it listens.
	Addr string
	// Stop asks it to end, and waits for that.
	Stop func()
	pid  int
}

// Node starts Halfpast with its default settings, but for the flags.
func (t *Turn) Node(db Database, flags ...string) *Process { return t.NodeOf("", db, flags...) }

// NodeOf is Node with a program from [Rig.Build], or with the rig's own if that is empty.
func (t *Turn) NodeOf(binary string, db Database, flags ...string) *Process {
	args := append([]string{"serve", "--listen", "127.0.0.1:0", "--database-url", db.URL, "--log-level", "warn"}, flags...)
	release := func() {}
	if t.Rig.pprof != "" && t.Rig.profiled.CompareAndSwap(false, true) {
		args = append(args, "--pprof", t.Rig.pprof)
		release = func() { t.Rig.profiled.Store(false) }
	}
	return t.spawn(cmp.Or(binary, t.Rig.binary), args, release)
}

// Helper starts this program again as a server, so that a peer has a process of its own, as Halfpast does.
func (t *Turn) Helper(args ...string) *Process {
	self, err := os.Executable()
	t.Must(err)
	return t.spawn(self, append([]string{"serve"}, args...), func() {})
}

func (t *Turn) spawn(program string, args []string, stopped func()) *Process {
	// The process outlives t.Ctx, so that its clients can leave first.
	ctx, cancel := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "HALFPAST_") })
	cmd.Stderr = os.Stderr
	p := &Process{}
	p.Stop = sync.OnceFunc(func() {
		cancel()
		_ = cmd.Wait() // a server that failed has failed its clients, and said why on stderr
		t.Rig.processes.Delete(p.pid)
		stopped()
	})
	t.Defer(p.Stop)
	stdout, err := cmd.StdoutPipe()
	t.Must(err)
	t.Must(cmd.Start())
	p.pid = cmd.Process.Pid
	t.Rig.processes.Store(p.pid, nil)

	defer context.AfterFunc(t.Ctx, cancel)()
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if _, url, ok := strings.Cut(lines.Text(), ReadyPrefix); ok {
			_, p.Addr, _ = strings.Cut(url, "://")
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return p
		}
	}
	t.Failf("%s ended before it was ready", program)
	return nil
}
