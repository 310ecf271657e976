// Command halfpast is the Halfpast message service and its command-line client.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/halfpast/halfpast/internal/cli"
)

// version is stamped by `make dist`.
var version string

type commands struct {
	Serve   serveCommand   `cmd:"" local:"" help:"Migrate the database and serve."`
	Migrate migrateCommand `cmd:"" local:"" help:"Bring the database's schema up to date, and exit."`
	Version versionCommand `cmd:"" local:"" help:"Print the version."`
	cli.Commands
}

func main() { os.Exit(cli.Report(run())) }

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	var root commands
	parsed, err := root.Parse(&root, os.Args[1:],
		kong.Name("halfpast"), kong.Description("Transactional and delayed messages over HTTP, on PostgreSQL."),
		serveDefaults(), kong.BindTo(ctx, (*context.Context)(nil)))
	if err != nil {
		return err
	}
	return parsed.Run()
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println("halfpast", currentVersion())
	return err
}

// currentVersion is the stamped version or, after `go install`, the module's.
func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
