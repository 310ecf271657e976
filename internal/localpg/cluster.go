package localpg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Names in the directory, and in its home.
const (
	ownerLockName    = "owner.lock"
	postgresLockName = "postgres.lock"
	passwordName     = "password"
	homeName         = "postgres"

	dataName    = "data"
	stagingName = "data.new"
)

// ownerTimeout gives an owner that was killed a moment ago the time to die.
const ownerTimeout = time.Second

// cluster is a locked directory with initialised data and the binaries to run it.
type cluster struct {
	dir      string
	home     string
	owner    *flock.Flock
	binaries binaries
	host     *host
}

func openCluster(ctx context.Context, opts Options) (_ *cluster, err error) {
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	owner, err := lockDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: dir, home: filepath.Join(dir, homeName), owner: owner}
	defer func() {
		if err != nil {
			c.close()
		}
	}()

	major, err := c.dataMajor()
	if err != nil {
		return nil, err
	}
	if c.binaries, err = chooseBinaries(ctx, opts, major); err != nil {
		return nil, err
	}
	if c.host, err = newHost(ctx, c); err != nil {
		return nil, err
	}
	if major == 0 {
		err = c.create(ctx, opts)
	} else {
		err = c.removeStalePIDFile()
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func lockDir(ctx context.Context, dir string) (*flock.Flock, error) {
	// Others may pass through, since PostgreSQL's user can differ from ours; all inside is private.
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	waitCtx, cancel := context.WithTimeout(ctx, ownerTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(dir, ownerLockName), flock.SetPermissions(0o600))
	_, err := lock.TryLockContext(waitCtx, pollInterval)
	switch {
	case err == nil:
		return lock, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("the data directory %s is in use by another Halfpast: stop that one, or choose another --data-dir", dir)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w: run as the user who owns the data directory, or choose another --data-dir", err)
	default:
		return nil, fmt.Errorf("lock the data directory: %w", err)
	}
}

func (c *cluster) close() {
	if c.host != nil {
		c.host.close()
	}
	if c.binaries.release != nil {
		_ = c.binaries.release() // only a lease on the download
	}
	_ = c.owner.Unlock() // the lock ends with the process at the latest
}

// dataMajor is the major version that wrote the data, or 0 if there is no data yet.
func (c *cluster) dataMajor() (int, error) {
	data := filepath.Join(c.home, dataName)
	if _, err := os.Stat(data); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	text, err := os.ReadFile(filepath.Join(data, "PG_VERSION"))
	if err != nil {
		return 0, fmt.Errorf("%s is not a readable PostgreSQL cluster: %w", data, err)
	}
	major, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || major < oldestMajor {
		return 0, fmt.Errorf("%s is not a cluster of PostgreSQL %d or later", data, oldestMajor)
	}
	return major, nil
}

// create runs initdb beside the data's place and renames, so that a crash leaves no half-made cluster.
func (c *cluster) create(ctx context.Context, opts Options) error {
	opts.Log.Info("creating a private PostgreSQL", "dir", c.dir, "binaries", c.binaries.dir)
	// The home may be another user's, so links in it must not lead us elsewhere.
	home, err := os.OpenRoot(c.home)
	if err != nil {
		return err
	}
	defer home.Close()

	password := []byte(rand.Text() + "\n")
	defer func() { _ = home.Remove(passwordName) }() // a copy for initdb, in a private directory
	err = errors.Join(
		home.RemoveAll(stagingName),
		writeDurably(filepath.Join(c.dir, passwordName), password),
		home.WriteFile(passwordName, password, 0o600),
		c.host.give(home, passwordName),
	)
	if err != nil {
		return fmt.Errorf("prepare the data directory: %w", err)
	}

	out := &output{log: opts.Log}
	// The socket needs no password: only the owner can reach it.
	cmd := c.command(ctx, out, "initdb", "--pgdata", c.host.path(stagingName), "--no-instructions",
		"--username", superuser, "--pwfile", c.host.path(passwordName),
		"--auth-local", localAuth, "--auth-host", "scram-sha-256", "--encoding", "UTF8", "--locale", "C")
	if err := c.host.start(cmd); err != nil {
		return err
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("create a PostgreSQL cluster in %s: %w\n%s", c.dir, errors.Join(ctx.Err(), err), out.tail())
	}
	if err := home.Rename(stagingName, dataName); err != nil {
		return err
	}
	return syncDirs(c.home, c.dir)
}

func writeDurably(name string, data []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

func (c *cluster) password() (string, error) {
	text, err := os.ReadFile(filepath.Join(c.dir, passwordName))
	if err != nil {
		return "", fmt.Errorf("read the password of the private PostgreSQL: %w", err)
	}
	return strings.TrimSpace(string(text)), nil
}

// command prepares a PostgreSQL program, free of the PG* variables meant for the user's own databases.
func (c *cluster) command(ctx context.Context, out *output, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.binaries.path(program), args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "PG") })
	cmd.Env = append(cmd.Env, "LC_ALL=C")
	cmd.Stdout, cmd.Stderr = out, out
	cmd.WaitDelay = outputTimeout
	return cmd
}
