package cli

import (
	"context"

	"github.com/halfpast/halfpast/client/api"
)

type deadLettersCmd struct {
	List    deadListCmd    `cmd:"" help:"List dead letters, oldest first."`
	Errors  deadErrorsCmd  `cmd:"" help:"Count dead letters by error."`
	Redrive deadRedriveCmd `cmd:"" help:"Deliver dead letters to the group again."`
	Purge   deadPurgeCmd   `cmd:"" help:"Delete dead letters for good."`
}

type deadListCmd struct {
	groupRef
	Error string `placeholder:"TEXT" help:"Only those whose error contains this."`
	paging
}

func (c deadListCmd) Run(ctx context.Context, s *session) error {
	return listing[api.Message]{
		none:   "No dead letters.",
		header: "ID DEAD_AT ATTEMPTS ERROR BODY",
		cells:  func(m api.Message) row { return row{m.ID, m.DeadAt, m.Attempt, excerpt(m.Error), excerpt(bodyOf(m))} },
		fetch: func(limit int, page string) ([]api.Message, string, error) {
			reply, err := s.api.ListDeadLetters(ctx, c.Topic, c.Group, api.ListDeadLettersParams{Error: c.Error, Limit: limit, Page: page})
			return reply.Messages, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
}

type deadErrorsCmd struct{ groupRef }

func (c deadErrorsCmd) Run(ctx context.Context, s *session) error {
	return listing[api.ErrorCount]{
		none:   "No dead letters.",
		header: "COUNT ERROR",
		cells:  func(e api.ErrorCount) row { return row{e.Count, e.Error} },
		fetch: func(int, string) ([]api.ErrorCount, string, error) {
			reply, err := s.api.CountDeadLetterErrors(ctx, c.Topic, c.Group)
			return reply.Errors, "", err
		},
	}.print(s.printer, paging{})
}

type deadSelection struct {
	groupRef
	ID     []string `xor:"which" required:"" help:"A dead letter's id. May be repeated."`
	Error  string   `xor:"which" required:"" placeholder:"TEXT" help:"Those whose error contains this."`
	All    bool     `xor:"which" required:"" help:"All of them."`
	DryRun bool     `help:"Only count them."`
}

func (c deadSelection) apply(
	ctx context.Context, s *session, done, would string,
	call func(context.Context, string, string, api.DeadLetterSelection) (api.Count, error),
) error {
	n, err := call(ctx, c.Topic, c.Group, api.DeadLetterSelection{IDs: c.ID, Error: c.Error, All: c.All, DryRun: c.DryRun})
	if err != nil {
		return err
	}
	if c.DryRun {
		done = would
	}
	return s.result(n, "%s %s.", done, plural(n.Count, "dead letter"))
}

type deadRedriveCmd struct{ deadSelection }

func (c deadRedriveCmd) Run(ctx context.Context, s *session) error {
	return c.apply(ctx, s, "Redrove", "Would redrive", s.api.RedriveDeadLetters)
}

type deadPurgeCmd struct{ deadSelection }

func (c deadPurgeCmd) Run(ctx context.Context, s *session) error {
	return c.apply(ctx, s, "Purged", "Would purge", s.api.PurgeDeadLetters)
}
