//go:build unix

package release_test

import (
	"bufio"
	"context"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// asDist has the build settings of scripts/dist.sh, so that all the builds here share one compile. The optimiser is
// off, which halves that compile and changes nothing that is checked here.
var asDist = []string{"CGO_ENABLED=0", "GOFLAGS=-trimpath '-gcflags=all=-N -l -dwarf=false'", "GOWORK=off"}

// TestPackages builds from a fresh clone, so it tests the last commit and not the working tree.
func TestPackages(t *testing.T) {
	t.Parallel()
	need(t, "git", "make", "tar", "shasum")
	checkout, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(checkout, ".git")); err != nil {
		pgtest.Missing(t, "the git repository")
	}
	clone, work := filepath.Join(t.TempDir(), "clone"), t.TempDir()
	run(t, work, nil, "git", "clone", "--quiet", "--depth=1", "file://"+checkout, clone)

	const version = "v0.0.0-test"
	name := fmt.Sprintf("halfpast_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH)
	run(t, clone, asDist, "make", "dist", "VERSION="+version, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	archive := filepath.Join(clone, "dist", name+".tar.gz")
	if got, want := read(t, clone, "dist", "checksums.txt"), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256([]byte(read(t, archive))), name); got != want {
		t.Errorf("checksums.txt has %q, want %q", got, want)
	}
	run(t, work, nil, "tar", "-xzf", archive)
	run(t, clone, append(asDist, "GOBIN="+work), "go", "install", "./cmd/halfpast")
	commit := run(t, clone, nil, "git", "rev-parse", "HEAD")[:12]
	tags := strings.Fields(run(t, clone, nil, "git", "tag", "--points-at", "HEAD"))
	program := buildImporter(t, clone)
	// Nothing may depend on the source from here on.
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}

	t.Run("archive", func(t *testing.T) {
		t.Parallel()
		binary := filepath.Join(work, name, "halfpast")
		if got := run(t, work, nil, binary, "version"); got != "halfpast "+version+"\n" {
			t.Errorf("the version is %q, want %s", got, version)
		}
		wantStatic(t, binary)
		wantLicences(t, binary)
		followREADME(t, serve(t, binary))
	})
	t.Run("go install", func(t *testing.T) {
		t.Parallel()
		binary := filepath.Join(work, "halfpast")
		got := strings.TrimSpace(run(t, work, nil, binary, "version"))
		if !slices.ContainsFunc(append(tags, commit), func(end string) bool { return strings.HasSuffix(got, end) }) {
			t.Errorf("the version is %q, want the tag or commit %s", got, commit)
		}
		server := serve(t, binary)
		followREADME(t, server)

		id := run(t, work, nil, program, server.URL)
		server.Get("/v1/topics/imported/messages/"+id).Want(200).Has("body", "from another module")
	})
}

func wantStatic(t *testing.T, binary string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		return // every program for macOS links the system's library
	}
	file, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("the binary is dynamically linked")
	}
}

func wantLicences(t *testing.T, binary string) {
	t.Helper()
	dir := filepath.Dir(binary)
	if !strings.Contains(read(t, dir, "LICENSE"), "Apache License") || read(t, dir, "NOTICE") == "" {
		t.Error("the archive lacks its LICENSE or NOTICE")
	}
	works := []string{"go", "console"}
	for _, dep := range regexp.MustCompile(`(?m)^\tdep\t(\S+)`).FindAllStringSubmatch(run(t, dir, nil, "go", "version", "-m", binary), -1) {
		works = append(works, dep[1])
	}
	if !slices.Contains(works, "github.com/jackc/pgx/v5") {
		t.Errorf("the binary's modules were not found: %q", works)
	}
	for _, work := range works {
		if files, err := os.ReadDir(filepath.Join(dir, "licenses", work)); len(files) == 0 {
			t.Errorf("the archive has no licence for %s: %v", work, err)
		}
	}
}

// serve runs a binary as a newcomer does: in an empty directory, with no database.
func serve(t *testing.T, binary string) *apitest.Client {
	t.Helper()
	// Not t.TempDir: as root, PostgreSQL runs as another user, who must be able to enter it.
	dir, err := os.MkdirTemp("", "halfpast-release-")
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithTimeout(context.Background(), 3*apitest.Patience)
	var log strings.Builder
	cmd := exec.CommandContext(ctx, binary, "serve", "--listen", "127.0.0.1:0")
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &log, apitest.Patience
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "HALFPAST_") })
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stop()
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		if _ = cmd.Wait(); !cmd.ProcessState.Success() || t.Failed() {
			t.Errorf("the server ended with %s:\n%s", cmd.ProcessState, &log)
		}
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if url, ok := strings.CutPrefix(lines.Text(), "Halfpast is ready at "); ok {
			return apitest.NewClient(t, url)
		}
	}
	t.Fatal("the server did not become ready")
	return nil
}

// buildImporter builds testdata/importer as a module of its own, and checks what it pulls in.
func buildImporter(t *testing.T, clone string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/importer")); err != nil {
		t.Fatal(err)
	}
	// With the sums at hand, nothing needs the network.
	if err := os.WriteFile(filepath.Join(dir, "go.sum"), []byte(read(t, clone, "go.sum")), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, dir, asDist, "go", "mod", "init", "example.com/importer")
	run(t, dir, asDist, "go", "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+clone)
	run(t, dir, asDist, "go", "build", "-mod=mod", "-o", "importer")

	packages := strings.Fields(run(t, dir, asDist, "go", "list", "-deps"))
	if !slices.Contains(packages, module+"/client") {
		t.Errorf("the client is not among %q", packages)
	}
	ofTheServer := regexp.MustCompile(`^` + module + `|prometheus|go-chi|embedded-postgres|golang-migrate|alecthomas|kin-openapi`)
	for _, name := range packages {
		if ofTheServer.MatchString(name) && !strings.HasPrefix(name, module+"/client") {
			t.Errorf("importing the client pulls in %s", name)
		}
	}
	return filepath.Join(dir, "importer")
}

func TestNOTICEListsEveryModule(t *testing.T) {
	t.Parallel()
	var linked []string
	for _, system := range []string{"linux", "darwin", "windows"} {
		linked = append(linked, strings.Fields(run(t, root, append(asDist, "GOOS="+system), "go", "list", "-buildvcs=false", "-deps",
			"-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "./cmd/halfpast"))...)
	}
	slices.Sort(linked)
	var listed []string
	for _, match := range regexp.MustCompile(`(?m)^ {4}(\S+\.\S+/\S+)$`).FindAllStringSubmatch(read(t, root, "NOTICE"), -1) {
		if listed = append(listed, match[1]); !slices.Contains(linked, match[1]) {
			t.Errorf("NOTICE lists %s, which is not in the binary", match[1])
		}
	}
	for _, name := range slices.Compact(linked) {
		if !slices.Contains(listed, name) {
			t.Errorf("NOTICE does not list %s under its licence", name)
		}
	}
}
