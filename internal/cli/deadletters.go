package cli

import (
	"cmp"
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
	Error       string  `xor:"error" placeholder:"TEXT" help:"Only those whose error contains this."`
	ErrorEquals *string `xor:"error" placeholder:"TEXT" help:"Only those whose error is exactly this; empty for those with none."`
	Search      string  `placeholder:"TEXT" help:"Only those with this id, key, order key or timer's name."`
	Through     string  `placeholder:"TOKEN" help:"Leave out those that died after the list or dry run that gave this token."`
	paging
}

func (c deadListCmd) Run(ctx context.Context, s *session) error {
	params := api.ListDeadLettersParams{Error: c.Error, ErrorEquals: c.ErrorEquals, Search: c.Search, Through: c.Through}
	shown := 0
	err := listing[api.Message]{
		none:   "No dead letters.",
		header: "ID DEAD_AT ATTEMPTS ERROR BODY",
		cells:  func(m api.Message) row { return row{m.ID, m.DeadAt, m.Attempt, excerpt(m.Error), excerpt(bodyOf(m))} },
		fetch: func(limit int, page string) ([]api.Message, string, error) {
			params.Limit = limit
			params.Page = page
			reply, err := s.api.ListDeadLetters(ctx, c.Topic, c.Group, params)
			params.Through = cmp.Or(params.Through, reply.Through) // every page stops where the first did
			shown += len(reply.Messages)
			return reply.Messages, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
	if err == nil && shown > 0 {
		s.noteThrough(params.Through)
	}
	return err
}

// noteThrough says how to act on what has just been shown, and on nothing newer.
func (p *printer) noteThrough(token string) {
	if token != "" {
		p.note("To leave out any that die later, give redrive or purge --through=%s", token)
	}
}

type deadErrorsCmd struct{ groupRef }

func (c deadErrorsCmd) Run(ctx context.Context, s *session) error {
	counts, err := s.api.CountDeadLetterErrors(ctx, c.Topic, c.Group)
	if err != nil {
		return err
	}
	if len(counts.Errors) > 0 {
		defer s.noteThrough(counts.Through)
	}
	return listing[api.ErrorCount]{
		none:   "No dead letters.",
		header: "COUNT ERROR",
		cells:  func(e api.ErrorCount) row { return row{e.Count, e.Error} },
		fetch:  func(int, string) ([]api.ErrorCount, string, error) { return counts.Errors, "", nil },
	}.print(s.printer, paging{})
}

type deadSelection struct {
	groupRef
	ID          []string `xor:"which" required:"" help:"A dead letter's id. May be repeated."`
	Error       string   `xor:"which" required:"" placeholder:"TEXT" help:"Those whose error contains this."`
	ErrorEquals *string  `xor:"which" required:"" placeholder:"TEXT" help:"Those whose error is exactly this; empty for those with none."`
	All         bool     `xor:"which" required:"" help:"All of them."`
	Consumer    string   `help:"Only those of this consumer of a broadcast group."`
	Through     string   `placeholder:"TOKEN" help:"Leave out those that died after the list or dry run that gave this token."`
	DryRun      bool     `help:"Only count them."`
}

func (c deadSelection) apply(
	ctx context.Context, s *session, done, would string,
	call func(context.Context, string, string, api.DeadLetterSelection) (api.Count, error),
) error {
	n, err := call(ctx, c.Topic, c.Group, api.DeadLetterSelection{
		IDs: c.ID, Error: c.Error, ErrorEquals: c.ErrorEquals, All: c.All, Consumer: c.Consumer, Through: c.Through, DryRun: c.DryRun,
	})
	if err != nil {
		return err
	}
	if c.DryRun {
		done = would
		defer s.noteThrough(n.Through)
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
