// Package cli has the commands of the halfpast binary that are clients of the API.
// It is the binary's own and is not meant for import by users.
package cli

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

// Commands is embedded in the root of the command line.
type Commands struct {
	URL      string        `group:"client" env:"HALFPAST_URL" default:"http://127.0.0.1:1230" help:"The server's address."`
	Token    string        `group:"client" env:"HALFPAST_TOKEN" help:"The admin token or an API key."`
	JSON     bool          `group:"client" help:"Print JSON, one object to a line."`
	Timeout  time.Duration `group:"client" env:"HALFPAST_TIMEOUT" default:"1m" help:"How long to wait for a reply."`
	RetryFor time.Duration `group:"client" env:"HALFPAST_RETRY_FOR" default:"10s" help:"How long to retry a publish; 0 for not at all."`

	Publish publishCmd `cmd:"" group:"messages" help:"Publish an argument, a file, or JSON lines."`
	Tail    tailCmd    `cmd:"" group:"messages" help:"Print a topic's messages as they come, without a group."`
	Consume consumeCmd `cmd:"" group:"messages" help:"Print a group's messages and settle them."`
	Lookup  lookupCmd  `cmd:"" group:"messages" help:"Find messages by key or id."`
	Raw     rawCmd     `cmd:"" group:"messages" help:"Write a message's body, byte for byte as it was posted."`

	Topics       topicsCmd       `cmd:"" group:"manage" help:"Topics and their retention."`
	Groups       groupsCmd       `cmd:"" group:"manage" help:"Consumer groups: lag, pause, seek."`
	DeadLetters  deadLettersCmd  `cmd:"" group:"manage" help:"Messages that a group gave up on."`
	Timers       timersCmd       `cmd:"" group:"manage" help:"Delayed messages that are pending."`
	Schedules    schedulesCmd    `cmd:"" group:"manage" help:"Cron schedules."`
	Producers    producersCmd    `cmd:"" group:"manage" help:"Producers and their check-backs."`
	Transactions transactionsCmd `cmd:"" group:"manage" help:"Transactions and their checks."`
	APIKeys      apiKeysCmd      `cmd:"" group:"manage" name:"api-keys" help:"API keys."`
	Audit        auditCmd        `cmd:"" group:"manage" help:"Who changed what, newest first."`
	Namespaces   namespacesCmd   `cmd:"" group:"manage" help:"Namespaces and their quotas. Work in one with --url URL/ns/NAME."`
	Export       exportCmd       `cmd:"" group:"manage" help:"Print topics, groups, schedules and producers as YAML, without secrets."`
	Apply        applyCmd        `cmd:"" group:"manage" help:"Make the server match such a file."`

	Health     healthCmd     `cmd:"" help:"Exit with 0 if the server is ready, else 1."`
	Whoami     whoamiCmd     `cmd:"" help:"Show the caller, and its namespace's quotas and usage."`
	Demo       demoCmd       `cmd:"" help:"Send a shop's traffic, so that the console has something to show."`
	Completion completionCmd `cmd:"" help:"Print the lines that turn on completion in a shell."`
}

// session is what every command is given.
type session struct {
	*printer
	client  *client.Client
	api     *api.Client
	timeout time.Duration
}

func (c *Commands) connect() (*session, error) {
	if c.Timeout <= 0 {
		return nil, badInput("--timeout must be above zero")
	}
	out := newPrinter(c.JSON)
	library, err := client.New(c.URL, client.Options{
		Token: c.Token, Timeout: c.Timeout, RetryFor: cmp.Or(c.RetryFor, -1), Logger: slog.New(noteHandler{out}),
	})
	if err != nil {
		return nil, badInput("%w", err)
	}
	// A copy, because the library's polls outlast this timeout.
	server, bounded := *library.API(), *library.API().HTTP
	bounded.Timeout, server.HTTP = c.Timeout, &bounded
	return &session{printer: out, client: library, api: &server, timeout: c.Timeout}, nil
}

// noteHandler shows the library's log as plain notes.
type noteHandler struct{ out *printer }

func (h noteHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h noteHandler) WithAttrs([]slog.Attr) slog.Handler       { return h }
func (h noteHandler) WithGroup(string) slog.Handler            { return h }

func (h noteHandler) Handle(_ context.Context, record slog.Record) error {
	text := record.Message
	record.Attrs(func(attr slog.Attr) bool {
		if attr.Key == "error" {
			text += ": " + attr.Value.String()
		}
		return true
	})
	h.out.note("%s", text)
	return nil
}

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c completionCmd) Help() string {
	return `Put 'source <(halfpast completion bash)' in ~/.bashrc, or the like for your shell.`
}

// Run prints a script that has the shell call halfpast itself, by whatever path it is found.
func (c completionCmd) Run() error {
	script := "complete -C halfpast halfpast\n"
	switch c.Shell {
	case "zsh":
		script = "autoload -U +X bashcompinit && bashcompinit\n" + script
	case "fish":
		script = strings.Join([]string{
			"function __complete_halfpast",
			"    set -lx COMP_LINE (commandline -cp)",
			"    halfpast",
			"end",
			"complete -f -c halfpast -a '(__complete_halfpast)'\n",
		}, "\n")
	}
	_, err := io.WriteString(os.Stdout, script)
	return err
}
