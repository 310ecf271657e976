// Command bench measures Halfpast through its public API, beside its peers and against itself. It needs Linux, and
// runs from this directory: go run . -help
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"syscall"

	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/suite"
	"github.com/halfpast/halfpast/bench/internal/system"
)

var suites = map[string]suite.Suite{"peers": suite.Peers, "scale": suite.Scale, "compare": suite.Compare, "snapshot": suite.Snapshot}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) (err error) {
	if len(args) > 0 && args[0] == "serve" {
		return system.Serve(ctx, args[1:])
	}
	c, err := parseFlags(args)
	if err != nil {
		return err
	}
	if c.out != "" {
		if err := os.MkdirAll(c.out, 0o755); err != nil {
			return err
		}
	}
	// The generator's garbage collection would be charged to the systems whose clients allocate most.
	debug.SetGCPercent(800)
	r, err := rig.Start(ctx, c.binary, c.pprof)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	var machine string
	if err := r.Turn(ctx, func(t *rig.Turn) { machine = t.Machine() }); err != nil {
		return err
	}
	if c.profile != "" {
		stop, err := profile(c.profile)
		if err != nil {
			return err
		}
		defer stop()
	}

	var failures []string
	results := 0
	for _, name := range c.suites {
		out := &report.Report{Suite: name, Command: c.command, Machine: machine}
		suites[name](ctx, r, c.Options, out)
		n := len(out.Comparisons) + len(out.Changes) + len(out.Figures) + len(out.Failures)
		if n == 0 {
			continue
		}
		results, failures = results+n, append(failures, out.Failures...)
		fmt.Println(out.Markdown())
		if c.out != "" {
			if err := out.Write(c.out); err != nil {
				return err
			}
		}
	}
	switch {
	case len(failures) > 0:
		return fmt.Errorf("some runs or checks failed:\n%s", strings.Join(failures, "\n"))
	case results == 0 && ctx.Err() == nil:
		return errors.New("the flags select nothing: -help lists the names in each suite")
	}
	return ctx.Err()
}

// profile records where this program, the load, spends its processor time.
func profile(path string) (stop func(), err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() {
		pprof.StopCPUProfile()
		if err := file.Close(); err != nil {
			log.Printf("save the profile: %v", err)
		}
	}, nil
}
