package localpg

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Windows is reached over TCP only, so nothing is trusted.
const localAuth = "scram-sha-256"

// host runs PostgreSQL's programs in a job, which Windows ends when their owner dies.
type host struct {
	home      string
	socketDir string // always empty
	pgCtl     string
	job       windows.Handle
}

func newHost(_ context.Context, c *cluster) (*host, error) {
	if err := os.MkdirAll(c.home, 0o700); err != nil {
		return nil, fmt.Errorf("prepare the data directory: %w", err)
	}
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("create a job for the private PostgreSQL: %w", err)
	}
	h := &host{home: c.home, pgCtl: c.binaries.path("pg_ctl"), job: job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		h.close()
		return nil, fmt.Errorf("create a job for the private PostgreSQL: %w", err)
	}
	return h, nil
}

func (h *host) start(cmd *exec.Cmd) error {
	// Without our console, the process does not get its Ctrl-C.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
	if err := cmd.Start(); err != nil {
		return err
	}
	var joinErr error
	err := cmd.Process.WithHandle(func(handle uintptr) {
		joinErr = windows.AssignProcessToJobObject(h.job, windows.Handle(handle))
	})
	if err := errors.Join(err, joinErr); err != nil {
		return errors.Join(fmt.Errorf("tie PostgreSQL to this process: %w", err), cmd.Process.Kill(), cmd.Wait())
	}
	return nil
}

func (h *host) signal(process *os.Process, mode stopMode) error {
	if mode == stopKill {
		return process.Kill()
	}
	signals := map[stopMode]string{stopFast: "INT", stopImmediate: "QUIT"}
	return exec.CommandContext(context.Background(), h.pgCtl, "kill", signals[mode], strconv.Itoa(process.Pid)).Run()
}

func (h *host) path(name string) string { return filepath.Join(h.home, name) }

func (h *host) give(*os.Root, string) error { return nil }

func (h *host) socketSetting() string { return "" }

// tcpPort picks a free port when none is asked for.
func (h *host) tcpPort(asked int) (int, error) {
	if asked != 0 {
		return asked, nil
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

func (h *host) close() { _ = windows.CloseHandle(h.job) }

// syncDirs has nothing to do: Windows cannot flush a directory.
func syncDirs(...string) error { return nil }
