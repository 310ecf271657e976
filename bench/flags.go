package main

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/suite"
)

type config struct {
	suite.Options
	suites                      []string
	binary, pprof, profile, out string
	// command repeats the run. It leaves out paths, and URLs with their passwords.
	command string
}

func parseFlags(args []string) (config, error) {
	c := config{suites: []string{"peers"}, command: "go run ."}
	c.Systems, c.Bodies = suite.Systems(), body.Kinds
	workloads, cases := suite.Names()

	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Var(&list{&c.suites, []string{"peers", "scale", "compare", "snapshot"}}, "suite", "a `list` of peers, scale, compare and snapshot, or all")
	only := flags.String("only", "", "a `regexp` for the names to run\npeers and compare (which alone has prepare): "+strings.Join(workloads, " ")+
		"\nscale: "+strings.Join(cases, " "))
	flags.Var(&list{&c.Systems, c.Systems}, "systems", "a `list` of the systems in peers and snapshot")
	flags.Var(&list{&c.Bodies, c.Bodies}, "bodies", "a `list` of the kinds of body in peers")
	flags.IntVar(&c.Runs, "runs", 3, "runs of each workload and of each short case; the median is reported")
	flags.Float64Var(&c.Scale, "scale", 1, "multiplies the numbers of messages, timers and streams; 0.02 is a smoke test")
	flags.DurationVar(&c.Duration, "duration", 2*time.Second, "how long a rate is measured, after a warm-up; a latency takes half as long again")
	flags.DurationVar(&c.Hold, "hold", 10*time.Minute, "how long the snapshot is held, for each system")
	flags.IntVar(&c.Used, "used", 0, "in peers and compare, how many `messages` a system carries before each workload")
	flags.StringVar(&c.binary, "binary", "", "the halfpast `build`: a program's path or a git revision (default: the working tree)")
	flags.StringVar(&c.Against, "against", "HEAD", "the old `build` in compare: a program's path or a git revision")
	flags.StringVar(&c.profile, "profile", "", "a `file` for a CPU profile of the load")
	flags.StringVar(&c.pprof, "pprof", "", "the `address` on which a node serves profiles")
	flags.StringVar(&c.RabbitMQ, "rabbitmq", "", "the `URL` of a RabbitMQ on this machine (default: leave it out)")
	flags.StringVar(&c.PGMQ, "pgmq", "", "the `URL` of a database with PGMQ on this machine (default: leave it out)")
	flags.StringVar(&c.out, "out", "", "a `directory` for SUITE.md, SUITE.json and peers.svg (default: only print the tables)")
	err := flags.Parse(args)
	switch {
	case err != nil:
		return c, err
	case flags.NArg() > 0:
		return c, fmt.Errorf("%q is not a flag: -help lists them", flags.Arg(0))
	case c.Runs < 1 || c.Scale <= 0 || c.Duration <= 0 || c.Hold <= 0:
		return c, errors.New("-runs, -scale, -duration and -hold must be above 0")
	case c.Used < 0:
		return c, errors.New("-used must not be negative")
	}
	if c.Only, err = regexp.Compile(*only); err != nil {
		return c, fmt.Errorf("-only: %w", err)
	}
	flags.Visit(func(f *flag.Flag) {
		switch f.Name {
		case "binary", "out", "profile":
		case "against":
			c.command += " -against " + filepath.Base(c.Against)
		case "rabbitmq", "pgmq":
			c.command += " -" + f.Name + " URL"
		case "only":
			c.command += " -only '" + *only + "'"
		default:
			c.command += " -" + f.Name + " " + f.Value.String()
		}
	})
	return c, nil
}

// list is a flag that takes known names with commas between them.
type list struct {
	names *[]string
	known []string
}

func (l *list) String() string {
	if l.names == nil {
		return ""
	}
	return strings.Join(*l.names, ",")
}

func (l *list) Set(text string) error {
	if text == "all" {
		*l.names = l.known
		return nil
	}
	*l.names = nil
	for name := range strings.SplitSeq(text, ",") {
		if name = strings.TrimSpace(name); !slices.Contains(l.known, name) {
			return fmt.Errorf("%q is none of %s", name, strings.Join(l.known, ", "))
		}
		*l.names = append(*l.names, name)
	}
	return nil
}
