//go:build unix

package upgrade

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/repo"
)

// These are all that another module can use of repo, whose other methods take internal types.
var (
	_ func(context.Context, string, int) (*repo.Repo, error) = repo.Open
	_ interface {
		Close()
		Ping(context.Context) error
		Now() time.Time
		Pooled() bool
		PoolStat() *pgxpool.Stat
	} = (*repo.Repo)(nil)
)

func TestTheReleasedMigrationIsUnchanged(t *testing.T) {
	t.Parallel()
	const released = "e5a6dcdafc035113d09521dda336d83605538a75e3ba0162b49c1614b0f2af96"
	if fmt.Sprintf("%x", sha256.Sum256(readFile(t, root, "migrations", "0001_init.up.sql"))) != released {
		t.Error("migrations/0001_init.up.sql has changed, but released databases will not run it again; add a migration")
	}
}

func TestEveryReleasedCommandFlagAndVariableStays(t *testing.T) {
	t.Parallel()
	binary := apitest.Binary(t)
	for command, released := range loadFixture(t, "").Options {
		wantAll(t, "halfpast "+command, optionsIn(help(t, binary, command)), released)
	}
}

func wantAll(t *testing.T, what string, today, released []string) {
	t.Helper()
	for _, name := range released {
		if !slices.Contains(today, name) {
			t.Errorf("%s no longer has %s", what, name)
		}
	}
}

var (
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*(?: [a-z-]+)?)  +[A-Z]`)
	optionInHelp  = regexp.MustCompile(`(?m)^ {1,6}(?:(-\w), )?(--[a-z][a-z0-9-]*)|(\$HALFPAST_[A-Z_]+)`)
	labelValue    = regexp.MustCompile(`="[^"]*"`)
)

func help(t *testing.T, binary, command string) string {
	t.Helper()
	return output(t, exec.CommandContext(t.Context(), binary, strings.Fields(command+" --help")...))
}

func optionsIn(help string) (names []string) {
	for _, match := range optionInHelp.FindAllStringSubmatch(help, -1) {
		names = append(names, strings.Fields(strings.Join(match[1:], " "))...)
	}
	return names
}

// options returns the flags and variables of each of a binary's commands.
func options(t *testing.T, binary string) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	var visit func(command string)
	visit = func(command string) {
		text := help(t, binary, command)
		subcommands := commandInHelp.FindAllStringSubmatch(text, -1)
		if len(subcommands) == 0 {
			all[command] = optionsIn(text)
		}
		for _, match := range subcommands {
			visit(match[1])
		}
	}
	visit("")
	return all
}

// metrics returns the type of each of Halfpast's own metrics, and its series with the names of their labels.
func metrics(c *apitest.Client) (names []string) {
	for line := range strings.Lines(string(c.Get("/metrics").Want(200).Body)) {
		switch {
		case strings.HasPrefix(line, "# TYPE halfpast_"):
			names = append(names, strings.TrimSpace(line))
		case strings.HasPrefix(line, "halfpast_"):
			names = append(names, strings.Fields(labelValue.ReplaceAllString(line, ""))[0])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
