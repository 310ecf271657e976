package rig

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/halfpast/halfpast/internal/localpg"
)

// Standby starts a hot standby of the rig's PostgreSQL as it is now, for the rest of the turn, and returns the URL of
// the database there. [Turn.Meter] counts its time among the others'.
func (d Database) Standby(t *Turn) string {
	bin, err := localpg.FindBinaries()
	t.Must(err)
	dir := t.TempDir()
	t.Must(os.Chmod(dir, 0o711)) // Under root, PostgreSQL runs as another user, who must be able to pass through.
	password, err := os.ReadFile(filepath.Join(t.Rig.dir, "pg", "password"))
	t.Must(err)
	t.Must(os.WriteFile(filepath.Join(dir, "password"), password, 0o600))
	out, err := exec.CommandContext(t.Ctx, filepath.Join(bin, "pg_basebackup"), "--dbname", t.Rig.postgres.URL(),
		"--pgdata", filepath.Join(dir, "postgres", "data"), "--write-recovery-conf", "--checkpoint=fast", "--no-manifest").CombinedOutput()
	if err != nil {
		t.Must(fmt.Errorf("pg_basebackup: %w: %s", err, out))
	}

	port, err := freePort()
	t.Must(err)
	server, err := localpg.Start(t.Ctx, localpg.Options{Dir: dir, Port: port})
	t.Must(err)
	t.Defer(func() { _ = server.Stop() }) // Its data is about to be removed.
	address, err := url.Parse(server.URL())
	t.Must(err)
	address.Path = d.name
	return address.String()
}
