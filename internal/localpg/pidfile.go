package localpg

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const pidFileName = dataName + "/postmaster.pid"

// Lines of postmaster.pid.
const (
	linePID       = 0
	lineStartTime = 2
	linePort      = 3
	lineStatus    = 7
)

// pidFile is the lines of postmaster.pid, or nil while it is missing or incomplete.
type pidFile []string

func (c *cluster) readPIDFile() pidFile {
	text, err := os.ReadFile(filepath.Join(c.home, pidFileName))
	lines := strings.Split(string(text), "\n")
	if err != nil || len(lines) <= lineStatus {
		return nil
	}
	return lines
}

func (p pidFile) ready(pid int) bool {
	if p == nil || strings.TrimSpace(p[linePID]) != strconv.Itoa(pid) {
		return false
	}
	status := strings.TrimSpace(p[lineStatus])
	return status == "ready" || status == "standby"
}

// identity tells one run of PostgreSQL from any other.
func (p pidFile) identity() string { return p[linePID] + " " + p[lineStartTime] }

// remember notes that the running PostgreSQL is one that we started.
func (c *cluster) remember(p pidFile) error {
	return writeDurably(filepath.Join(c.dir, postgresLockName), []byte(p.identity()))
}

// removeStalePIDFile clears up after a PostgreSQL of ours that died with its machine
// or container. Its process id is often in use again by then, and PostgreSQL would
// take that for a running server. We hold the lock that it held, so it is gone. The
// file of a PostgreSQL that somebody started by hand stays.
func (c *cluster) removeStalePIDFile() error {
	p := c.readPIDFile()
	ours, _ := os.ReadFile(filepath.Join(c.dir, postgresLockName)) // missing: none was ours
	if p == nil || p.identity() != string(ours) {
		return nil
	}
	home, err := os.OpenRoot(c.home)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := home.Remove(".s.PGSQL." + strings.TrimSpace(p[linePort]) + ".lock"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return home.Remove(pidFileName)
}
