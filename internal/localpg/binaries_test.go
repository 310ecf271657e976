//go:build linux

package localpg

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

// fakeBinaries makes programs that only tell their version, in a private directory.
// Its callers are not parallel: a fork elsewhere would keep the new files busy.
func fakeBinaries(t *testing.T, version string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o700))
	for _, name := range []string{"postgres", "initdb"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho 'postgres (PostgreSQL) "+version+"'\n"), 0o755))
	}
	return dir
}

func TestBinariesMatchTheData(t *testing.T) {
	old, first, second := fakeBinaries(t, "13.2"), fakeBinaries(t, "97.1"), fakeBinaries(t, "98beta1")
	t.Setenv("PATH", old+":"+first+":"+second)

	if got, err := FindBinaries(); got != first || err != nil {
		t.Errorf("got %q, %v, want the first on PATH that is new enough", got, err)
	}
	if got, _ := findInstalled(t.Context(), 98); got.dir != second {
		t.Errorf("got %q for data of version 98, want %q", got.dir, second)
	}

	dir := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, homeName, dataName), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, homeName, dataName, "PG_VERSION"), []byte("99\n"), 0o600))
	for binDir, want := range map[string]string{
		"":    "apt install postgresql-99",
		first: "written by PostgreSQL 99",
		old:   "not PostgreSQL 14 or later",
		dir:   "does not have PostgreSQL's postgres and initdb",
	} {
		_, err := Start(t.Context(), Options{Dir: dir, BinDir: binDir})
		wantError(t, err, want)
	}
}

func TestBinariesThatOnlyRootCanReach(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root runs PostgreSQL as another user")
	}
	_, err := Start(t.Context(), Options{Dir: t.TempDir(), BinDir: fakeBinaries(t, "18.0")})
	wantError(t, err, "cannot reach", "ordinary user")
}

func TestFailedDownloadSaysWhatToInstall(t *testing.T) {
	t.Parallel()
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	_, err := download(t.Context(), embedded.DownloadProvider{BaseURL: mirror.URL, CacheDir: t.TempDir()}, 0)
	wantError(t, err, "404", "apt install postgresql", "--database-url")
}
