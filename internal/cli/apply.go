package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/transform"

	"github.com/halfpast/halfpast/internal/manifest"
)

// readState is manifest.Read with the right exit code.
func (s *session) readState(ctx context.Context) (*manifest.State, error) {
	state, err := manifest.Read(ctx, s.api)
	if errors.Is(err, manifest.ErrNotAdmin) {
		return nil, &exitError{code: exitDenied, error: err}
	}
	return state, err
}

type exportCmd struct{}

func (exportCmd) Run(ctx context.Context, s *session) error {
	if s.json {
		return badInput("export prints YAML; leave --json out")
	}
	state, err := s.readState(ctx)
	if err != nil {
		return err
	}
	if state.Unreadable != nil {
		return state.Unreadable
	}
	state.HideSecrets()
	text, err := state.YAML()
	if err != nil {
		return err
	}
	return s.write(string(text))
}

type applyCmd struct {
	File   string `short:"f" required:"" predictor:"file" placeholder:"PATH" help:"A file as export prints it; - for standard input."`
	DryRun bool   `help:"Show the difference, and change nothing."`
	Prune  bool   `help:"Also delete what the file does not have."`
	Force  bool   `help:"With --prune, even if timers, unconsumed messages or dead letters would be lost."`
}

func (c applyCmd) Run(ctx context.Context, s *session) error {
	if c.Force && !c.Prune {
		return badInput("--force is for --prune")
	}
	plan, err := c.plan(ctx, s)
	if mistakes, ok := errors.AsType[*manifest.MistakeError](err); ok {
		return badInput("%w\nNothing was changed.", mistakes)
	}
	if err != nil {
		return err
	}
	changes := plan.Puts
	for _, change := range plan.Deletes {
		switch {
		case !c.Prune:
			s.note("The file does not have %s; --prune would delete it.", change.Resource)
		case change.Holds != "":
			return &exitError{code: exitConflict, error: fmt.Errorf(
				"%s has %s, so nothing was changed; deal with those, or see --force", change.Resource, change.Holds)}
		default:
			changes = append(changes, change)
		}
	}
	return c.make(ctx, s, changes)
}

func (c applyCmd) plan(ctx context.Context, s *session) (*manifest.Plan, error) {
	input := os.Stdin
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return nil, badInput("%w", err)
		}
		defer file.Close()
		input = file
	}
	text, err := io.ReadAll(transform.NewReader(input, decoding()))
	if err != nil {
		return nil, badInput("%w", err)
	}
	source, err := manifest.Parse(text)
	if err != nil {
		return nil, err
	}
	state, err := s.readState(ctx)
	if err != nil {
		return nil, err
	}
	return manifest.NewPlan(source, state, c.Force)
}

// make prints each change once it is made, so that after a failure the output says how far it got.
func (c applyCmd) make(ctx context.Context, s *session, changes []manifest.Change) error {
	for i, change := range changes {
		if !c.DryRun {
			if err := change.Make(ctx, s.api); err != nil {
				s.note("Stopped after %d of %s. Applying again goes on from here.", i, plural(len(changes), "change"))
				return locate(change, err)
			}
		}
		if err := s.showChange(change); err != nil {
			return err
		}
	}
	if len(changes) == 0 {
		s.note("Nothing to change.")
	} else if c.DryRun {
		s.note("This was a dry run: nothing was changed.")
	}
	return nil
}

func locate(change manifest.Change, err error) error {
	if change.Line == 0 {
		return fmt.Errorf("%s: %w", change.Resource, err)
	}
	return fmt.Errorf("line %d: %s: %w", change.Line, change.Resource, err)
}

func (s *session) showChange(change manifest.Change) error {
	if s.json {
		return s.object(change)
	}
	text := change.Action + " " + change.Resource + "\n"
	for _, d := range change.Differences {
		text += escape(fmt.Sprintf("  %s: %s -> %s", d.Setting, cmp.Or(d.From, "(none)"), cmp.Or(d.To, "(none)"))) + "\n"
	}
	return s.write(text)
}
