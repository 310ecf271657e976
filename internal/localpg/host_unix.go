//go:build unix

package localpg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const localAuth = "trust"

const (
	// maxSocketDir leaves room for "/.s.PGSQL.65535" in the 103 bytes that every Unix allows a socket's path.
	maxSocketDir = 85
	// inheritedHome is the home as seen through the first of a child's extra files, on Linux.
	inheritedHome = "/proc/self/fd/3"
	// predecessorTimeout is how long the PostgreSQL of a killed owner may take to stop.
	predecessorTimeout = 2 * time.Minute
)

// watchdogScript leads the process group that PostgreSQL runs in, which keeps a
// terminal's Ctrl-C away from both. When its input closes, because the owner has
// finished or died, it asks the group to stop and removes a temporary socket directory.
const watchdogScript = `trap '' HUP INT TERM; read -r _; kill -s INT 0; [ -z "$1" ] || rm -rf "$1"`

// host runs PostgreSQL's programs as the right user and sees that they end with their owner.
type host struct {
	account   *account // nil: our own
	home      *os.File
	homePath  string // as PostgreSQL reaches it
	lock      *os.File
	socketDir string // as clients reach it
	tempDir   string // the socket's directory, when the home cannot be
	watchdog  *exec.Cmd
	lifeline  io.Closer
}

func newHost(ctx context.Context, c *cluster) (_ *host, err error) {
	h := &host{}
	defer func() {
		if err != nil {
			h.close()
		}
	}()
	if h.lock, err = awaitPredecessor(ctx, filepath.Join(c.dir, postgresLockName)); err != nil {
		return nil, err
	}
	if h.account, err = prepareHome(c.home); err != nil {
		return nil, err
	}
	if h.home, err = os.Open(c.home); err != nil {
		return nil, err
	}
	if err = h.findPaths(ctx, c); err != nil {
		return nil, err
	}
	if err = h.placeSocket(c.home); err != nil {
		return nil, err
	}
	if err = h.startWatchdog(); err != nil {
		return nil, fmt.Errorf("start the watchdog of the private PostgreSQL: %w", err)
	}
	return h, nil
}

// awaitPredecessor takes a lock that PostgreSQL's processes inherit, so it is free only when the last has gone.
func awaitPredecessor(ctx context.Context, name string) (*os.File, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, predecessorTimeout)
	defer cancel()
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			if err = ctx.Err(); err == nil {
				time.Sleep(pollInterval)
				continue
			}
		}
		_ = file.Close()
		return nil, fmt.Errorf("wait for the PostgreSQL that last ran in %s to stop (its process id is in %s): %w",
			filepath.Dir(name), filepath.Join(homeName, pidFileName), err)
	}
}

// findPaths checks what PostgreSQL's user can reach. If a directory above the home is
// closed to that user, the home is handed over as an open file, which opens up nothing else.
func (h *host) findPaths(ctx context.Context, c *cluster) error {
	reachable := func(path string) bool {
		cmd := exec.CommandContext(ctx, "/bin/sh", "-c", `test -x "$1"`, "sh", path)
		return h.account == nil || h.start(cmd) == nil && cmd.Wait() == nil
	}
	closed := func(path, wayOut string) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return fmt.Errorf("PostgreSQL does not run as root, and the user %s cannot reach %s: %s, or run Halfpast as an ordinary user",
			h.account.name, path, wayOut)
	}
	if !reachable(c.binaries.path("postgres")) {
		return closed(c.binaries.dir, "install PostgreSQL where every user can read it")
	}
	for _, h.homePath = range []string{c.home, inheritedHome} {
		if reachable(h.homePath + "/.") {
			return nil
		}
	}
	return closed(c.dir, "choose a --data-dir such as /var/lib/halfpast")
}

func (h *host) placeSocket(home string) (err error) {
	// Both PostgreSQL and its clients take a list of directories, with commas.
	if len(home) <= maxSocketDir && !strings.ContainsAny(home, `,"`) {
		h.socketDir = home
		return nil
	}
	// TMPDIR may itself be long, or closed to PostgreSQL's user.
	if h.tempDir, err = os.MkdirTemp("/tmp", "halfpast-socket-"); err != nil {
		return fmt.Errorf("%s is too long a path for a socket, so choose a shorter --data-dir: %w", home, err)
	}
	h.socketDir = h.tempDir
	if h.account == nil {
		return nil
	}
	return os.Lchown(h.tempDir, h.account.uid, h.account.gid)
}

func (h *host) startWatchdog() (err error) {
	cmd := exec.CommandContext(context.Background(), "/bin/sh", "-c", watchdogScript, "halfpast-watchdog", h.tempDir)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if h.lifeline, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	h.watchdog = cmd
	return nil
}

func (h *host) start(cmd *exec.Cmd) error {
	cmd.Dir = "/" // PostgreSQL's user may be unable to enter ours
	cmd.ExtraFiles = []*os.File{h.home, h.lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if h.watchdog != nil {
		cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = true, h.watchdog.Process.Pid
	}
	if h.account != nil {
		cmd.SysProcAttr.Credential = h.account.credential()
	}
	return cmd.Start()
}

func (h *host) signal(process *os.Process, mode stopMode) error {
	signals := map[stopMode]os.Signal{stopFast: syscall.SIGINT, stopImmediate: syscall.SIGQUIT, stopKill: syscall.SIGKILL}
	return process.Signal(signals[mode])
}

// path is how PostgreSQL's programs reach a name in the home.
func (h *host) path(name string) string { return filepath.Join(h.homePath, name) }

// give hands a file in the home to PostgreSQL's user.
func (h *host) give(home *os.Root, name string) error {
	if h.account == nil {
		return nil
	}
	return home.Lchown(name, h.account.uid, h.account.gid)
}

func (h *host) socketSetting() string {
	if h.tempDir != "" {
		return h.tempDir
	}
	return `"` + h.homePath + `"`
}

func (h *host) tcpPort(asked int) (int, error) { return asked, nil }

// close undoes as much as newHost did. Nothing is written here, so no error matters.
func (h *host) close() {
	if h.watchdog != nil {
		_ = h.lifeline.Close()
		_ = h.watchdog.Wait()
	}
	_ = os.RemoveAll(h.tempDir)
	_ = h.home.Close()
	_ = h.lock.Close()
}

func syncDirs(names ...string) error {
	for _, name := range names {
		dir, err := os.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(dir.Sync(), dir.Close()); err != nil {
			return err
		}
	}
	return nil
}
