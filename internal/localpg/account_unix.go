//go:build unix

package localpg

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// account is the user that root runs PostgreSQL as, since PostgreSQL refuses to run as root.
type account struct {
	name     string
	uid, gid int
}

func (a *account) credential() *syscall.Credential {
	return &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}
}

// prepareHome makes the home private and returns the user it belongs to, or nil if that is us.
func prepareHome(home string) (*account, error) {
	if err := errors.Join(os.MkdirAll(home, 0o700), os.Chmod(home, 0o700)); err != nil {
		return nil, fmt.Errorf("prepare the data directory: %w", err)
	}
	if os.Geteuid() != 0 {
		return nil, nil
	}
	info, err := os.Stat(home)
	if err != nil {
		return nil, err
	}
	// Data stays with the user who has it, even if a better account has been added since.
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 {
		a := &account{name: strconv.Itoa(int(stat.Uid)), uid: int(stat.Uid), gid: int(stat.Gid)}
		if u, err := user.LookupId(a.name); err == nil {
			a.name = u.Username
		}
		return a, nil
	}
	a, err := lookupAccount("postgres", "nobody")
	if err != nil {
		return nil, err
	}
	if err := a.take(home); err != nil {
		return nil, fmt.Errorf("give %s to the user %s: %w", home, a.name, err)
	}
	return a, nil
}

func lookupAccount(names ...string) (*account, error) {
	for _, name := range names {
		u, err := user.Lookup(name)
		if err != nil {
			continue
		}
		uid, uidErr := strconv.Atoi(u.Uid)
		gid, gidErr := strconv.Atoi(u.Gid)
		if uidErr == nil && gidErr == nil && uid != 0 {
			return &account{name: name, uid: uid, gid: gid}, nil
		}
	}
	return nil, fmt.Errorf("PostgreSQL does not run as root, and none of the users %v exists: add one, or run Halfpast as an ordinary user", names)
}

// take makes a tree the account's: a new home, or one that root has copied from a
// backup. The top goes last, so that an interrupted run is repeated.
func (a *account) take(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		return root.Lchown(name, a.uid, a.gid)
	})
	if err != nil {
		return err
	}
	return os.Chown(dir, a.uid, a.gid)
}
