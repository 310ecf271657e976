package localpg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

const (
	oldestMajor   = 14
	downloadMajor = 18
	// rootCacheDir takes root's downloads, because PostgreSQL's user cannot enter root's home.
	rootCacheDir = "/var/cache/halfpast"
)

// usualPlaces are where packages put the server's programs without adding them to PATH.
var usualPlaces = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/usr/libexec/postgresql*",
	"/usr/local/pgsql/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/opt/local/lib/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
	"/Library/PostgreSQL/*/bin",
	`C:\Program Files\PostgreSQL\*\bin`,
}

var (
	downloads      = map[int]embedded.PostgresVersion{15: embedded.V15, 16: embedded.V16, 17: embedded.V17, 18: embedded.V18}
	versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)
)

type binaries struct {
	dir     string
	major   int
	release func() error // set for a download
}

func (b binaries) path(program string) string {
	if runtime.GOOS == "windows" {
		program += ".exe"
	}
	return filepath.Join(b.dir, program)
}

// FindBinaries returns the directory of an installed PostgreSQL server, 14 or later:
// the first on PATH, else the newest in the usual places. It downloads nothing.
func FindBinaries() (string, error) {
	found, ok := findInstalled(context.Background(), 0)
	if !ok {
		return "", fmt.Errorf("no PostgreSQL server is installed: %s", installAdvice(0))
	}
	return found.dir, nil
}

// chooseBinaries finds programs of the given major version, or of any if that is 0.
func chooseBinaries(ctx context.Context, opts Options, major int) (binaries, error) {
	if opts.BinDir != "" {
		b, err := inspect(ctx, opts.BinDir)
		if err == nil && major != 0 && b.major != major {
			err = fmt.Errorf("the data was written by PostgreSQL %d, but %s has PostgreSQL %d: %s",
				major, b.dir, b.major, installAdvice(major))
		}
		return b, err
	}
	if b, ok := findInstalled(ctx, major); ok {
		return b, nil
	}
	opts.Log.Info("no suitable PostgreSQL is installed; using a download", "version", cmp.Or(major, downloadMajor))
	var provider embedded.DownloadProvider
	if os.Geteuid() == 0 {
		provider.CacheDir = rootCacheDir
	}
	return download(ctx, provider, major)
}

func findInstalled(ctx context.Context, major int) (binaries, bool) {
	inspectAll := func(dirs []string) (found []binaries) {
		for _, dir := range dirs {
			if b, err := inspect(ctx, dir); err == nil && (major == 0 || b.major == major) {
				found = append(found, b)
			}
		}
		return found
	}
	// A relative entry of PATH would run whatever the working directory holds.
	onPath := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	if found := inspectAll(onPath); len(found) > 0 {
		return found[0], true
	}
	var found []binaries
	for _, pattern := range usualPlaces {
		dirs, _ := filepath.Glob(pattern) // the patterns are well formed
		found = append(found, inspectAll(dirs)...)
	}
	if len(found) == 0 {
		return binaries{}, false
	}
	return slices.MaxFunc(found, func(a, b binaries) int { return a.major - b.major }), true
}

// inspect follows a link to postgres, so that the directory has the rest of its programs too.
func inspect(ctx context.Context, dir string) (binaries, error) {
	postgres, err := filepath.EvalSymlinks(binaries{dir: dir}.path("postgres"))
	if err == nil {
		postgres, err = filepath.Abs(postgres)
	}
	b := binaries{dir: filepath.Dir(postgres)}
	if err == nil {
		_, err = os.Stat(b.path("initdb"))
	}
	if err != nil {
		return binaries{}, fmt.Errorf("%s does not have PostgreSQL's postgres and initdb: %w", dir, err)
	}
	out, err := exec.CommandContext(ctx, postgres, "--version").CombinedOutput()
	if err != nil {
		return binaries{}, fmt.Errorf("run %s: %w: %s", postgres, err, out)
	}
	if match := versionPattern.FindSubmatch(out); match != nil {
		b.major, _ = strconv.Atoi(string(match[1])) // digits only
	}
	if b.major < oldestMajor {
		return binaries{}, fmt.Errorf("%s is not PostgreSQL %d or later", postgres, oldestMajor)
	}
	return b, nil
}

func download(ctx context.Context, provider embedded.DownloadProvider, major int) (binaries, error) {
	fail := func(err error) (binaries, error) {
		return binaries{}, fmt.Errorf("no suitable PostgreSQL is installed, and none could be downloaded (%w): %s", err, installAdvice(major))
	}
	version, ok := downloads[cmp.Or(major, downloadMajor)]
	if !ok {
		return fail(fmt.Errorf("there is no download of version %d", major))
	}
	installation, err := provider.Acquire(ctx, embedded.BinaryRequest{Version: version, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		return fail(err)
	}
	b, err := inspect(ctx, filepath.Join(installation.Dir, "bin"))
	if err == nil && provider.CacheDir == rootCacheDir {
		// The library makes its directories private, and these hold only public programs.
		err = errors.Join(os.Chmod(rootCacheDir, 0o755), os.Chmod(filepath.Dir(installation.Dir), 0o755))
	}
	if err != nil {
		return fail(errors.Join(err, installation.Release()))
	}
	b.release = installation.Release
	return b, nil
}

func installAdvice(major int) string {
	version, debian := fmt.Sprintf("%d or later", oldestMajor), "postgresql"
	if major != 0 {
		version, debian = strconv.Itoa(major), fmt.Sprintf("postgresql-%d", major)
	}
	return fmt.Sprintf("install PostgreSQL %s (apt install %s, or brew install postgresql@%d) and have its bin directory on PATH, or pass --database-url",
		version, debian, cmp.Or(major, downloadMajor))
}
