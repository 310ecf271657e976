//go:build unix

package apitest

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/pgtest"
)

// maxPrintedLog is how much of the end of a node's log a failed test shows.
const maxPrintedLog = 16 << 10

var (
	readyLine = regexp.MustCompile(`Halfpast is ready at (https?://(\S+))\n`)
	// faultLine finds a race report, a panic, recovered or not, or a logged 500.
	faultLine = regexp.MustCompile(`(?m)^.*(WARNING: DATA RACE|^panic: |^fatal error: |panic serving|goroutine \d+ \[running\]|\bstatus=500\b|"status":500\b).*$`)
)

// Node is a running halfpast serve, and a [Client] of it. Its methods that start and
// stop the process must not be called from two goroutines at once.
type Node struct {
	*Client
	DatabaseURL string

	t       testing.TB
	other   string // the binary of another release, or "" for today's
	listen  string
	flags   []string
	env     []string // added to the test's own
	logs    buffer
	process *process // nil when it has been stopped or killed
	damaged bool
}

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // written before exited closes
}

// Start runs a node on a new database and waits until it is ready.
func Start(t testing.TB, flags ...string) *Node {
	t.Helper()
	return StartOn(t, migratedDatabase(t), flags...)
}

var migrated pgtest.Template

// migratedDatabase spares a node the migrations. To have it run them, give [StartOn] an empty database.
func migratedDatabase(t testing.TB) string {
	t.Helper()
	return migrated.URL(t, func(databaseURL string) error {
		out, err := Command(t, "migrate", "--database-url", databaseURL).CombinedOutput()
		if err != nil {
			return fmt.Errorf("migrate: %w\n%s", err, out)
		}
		return nil
	})
}

// StartWithEnv is [Start] with more environment variables, each as NAME=VALUE.
func StartWithEnv(t testing.TB, env []string, flags ...string) *Node {
	t.Helper()
	return startNode(t, "", migratedDatabase(t), flags, env...)
}

// StartOn runs a node on the given database. With "" it passes none, for use with
// --data-dir. The node listens on a free loopback port unless flags have --listen=ADDRESS.
func StartOn(t testing.TB, databaseURL string, flags ...string) *Node {
	t.Helper()
	return startNode(t, "", databaseURL, flags)
}

// StartOther is [StartOn] with the binary of another release. Today's contract does not bind that, so its replies
// and its log are not checked.
func StartOther(t testing.TB, binary, databaseURL string, flags ...string) *Node {
	t.Helper()
	n := startNode(t, binary, databaseURL, flags)
	n.HTTP.Transport = &http.Transport{MaxIdleConnsPerHost: 64}
	return n
}

func startNode(t testing.TB, other, databaseURL string, flags []string, env ...string) *Node {
	t.Helper()
	n := &Node{DatabaseURL: databaseURL, t: t, other: other, env: env, listen: "127.0.0.1:0"}
	for _, flag := range flags {
		if address, ok := strings.CutPrefix(flag, "--listen="); ok {
			n.listen = address
		} else if flag != InDefault {
			n.flags = append(n.flags, flag)
		}
	}
	t.Cleanup(n.cleanup)
	url, err := n.start()
	if err != nil {
		t.Fatal(err)
	}
	n.Client = NewClient(t, url)
	n.enterNamespace(flags)
	return n
}

func (n *Node) start() (url string, err error) {
	n.t.Helper()
	args := []string{"serve", "--listen", n.listen}
	if n.DatabaseURL != "" {
		args = append(args, "--database-url", n.DatabaseURL)
	}
	binary := n.other
	if binary == "" {
		binary = Binary(n.t)
	}
	var stdout buffer
	p := &process{cmd: isolate(exec.Command(binary, append(args, n.flags...)...)), exited: make(chan struct{})}
	p.cmd.Env = append(p.cmd.Env, n.env...)
	p.cmd.Stdout, p.cmd.Stderr = &stdout, &n.logs
	if err := p.cmd.Start(); err != nil {
		return "", err
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	for timeout := time.After(Patience); ; {
		if match := readyLine.FindStringSubmatch(stdout.String()); match != nil {
			n.process = p
			n.listen = n.listen[:strings.LastIndex(n.listen, ":")] + match[2][strings.LastIndex(match[2], ":"):]
			return match[1], nil
		}
		select {
		case <-p.exited:
			return "", fmt.Errorf("the node exited before it was ready: %s", p.cmd.ProcessState)
		case <-timeout:
			return "", p.abort("become ready")
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// abort ends a process that hangs, with the signal that makes it log its goroutines.
func (p *process) abort(goal string) error {
	_ = p.cmd.Process.Signal(syscall.SIGQUIT)
	defer time.AfterFunc(5*time.Second, func() { _ = p.cmd.Process.Kill() }).Stop()
	<-p.exited
	return fmt.Errorf("the node did not %s in %v", goal, Patience)
}

// end signals the process and waits for it.
func (n *Node) end(signal os.Signal) error {
	p := n.process
	if n.process = nil; p == nil {
		return nil
	}
	if errors.Is(p.cmd.Process.Signal(signal), os.ErrProcessDone) {
		<-p.exited
		return fmt.Errorf("the node exited unasked: %s", p.cmd.ProcessState)
	}
	_ = p.cmd.Process.Signal(syscall.SIGCONT) // it may be frozen, or gone by now
	select {
	case <-p.exited:
	case <-time.After(Patience):
		return p.abort("stop")
	}
	// A request on a connection to the old process would fail for no fault of the new one's.
	n.HTTP.CloseIdleConnections()
	if p.err != nil && signal != syscall.SIGKILL {
		return fmt.Errorf("the node did not stop cleanly: %w", p.err)
	}
	return nil
}

// Stop sends SIGTERM and expects exit code 0. It does nothing to a node that is down.
func (n *Node) Stop() {
	n.t.Helper()
	if err := n.end(syscall.SIGTERM); err != nil {
		n.t.Error(err)
	}
}

// Kill sends SIGKILL and waits for the process to go. It does nothing to a node that is down.
func (n *Node) Kill() {
	n.t.Helper()
	if err := n.end(syscall.SIGKILL); err != nil {
		n.t.Error(err)
	}
}

// Restart stops the node if it is up, and starts it on the same port with the same flags.
func (n *Node) Restart() {
	n.t.Helper()
	n.Stop()
	// Some other test's connection may have the port for a moment.
	Eventually(n.t, "the node's port to be free", func() bool {
		before := len(n.Logs())
		_, err := n.start()
		if err != nil && !strings.Contains(n.Logs()[before:], "address already in use") {
			n.t.Fatal(err)
		}
		return err == nil
	})
}

// Freeze suspends the process with SIGSTOP. On a busy machine its threads run on for a while, so it waits for them.
func (n *Node) Freeze() {
	n.t.Helper()
	n.signal(syscall.SIGSTOP)
	const patience = 5 * time.Second
	deadline := time.Now().Add(patience)
	for hasRunningThread(n.PID()) && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
}

// hasRunningThread is false where there is no /proc.
func hasRunningThread(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	return slices.ContainsFunc(threads, func(path string) bool {
		stat, err := os.ReadFile(path)
		return err == nil && !bytes.Contains(stat, []byte(") T "))
	})
}

// Thaw lets a frozen process go on.
func (n *Node) Thaw() { n.t.Helper(); n.signal(syscall.SIGCONT) }

func (n *Node) signal(signal syscall.Signal) {
	n.t.Helper()
	if n.process == nil {
		n.t.Errorf("%v for a node that is down", signal)
	} else if err := n.process.cmd.Process.Signal(signal); err != nil {
		n.t.Errorf("%v for the node: %v", signal, err)
	}
}

// PID is the id of the node's process, or 0 while it is down.
func (n *Node) PID() int {
	if n.process == nil {
		return 0
	}
	return n.process.cmd.Process.Pid
}

// Logs is all that the node has written to standard error, over all its restarts.
func (n *Node) Logs() string { return n.logs.String() }

// ExpectInternalErrors is for a test that damages the node's database: a 500 in the log then does not fail it. A panic
// or a race still does.
func (n *Node) ExpectInternalErrors() { n.damaged = true }

func (n *Node) cleanup() {
	n.t.Helper()
	if n.Client != nil {
		n.HTTP.CloseIdleConnections() // a server waits seconds for one that has never been used
	}
	n.Stop()
	logs := n.Logs()
	if n.damaged {
		logs = strings.ReplaceAll(logs, "status=500", "status=expected")
	}
	if at := faultLine.FindStringIndex(logs); at != nil && n.other == "" {
		n.t.Errorf("the node at %s logged a fault:\n%s", n.listen, logs[at[0]:min(len(logs), at[0]+maxPrintedLog)])
	} else if n.t.Failed() {
		n.t.Logf("log of the node at %s:\n%s", n.listen, logs[max(0, len(logs)-maxPrintedLog):])
	}
}

type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
