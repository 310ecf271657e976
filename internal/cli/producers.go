package cli

import (
	"context"
	"errors"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

type producerRef struct {
	Producer string `arg:"" help:"The producer."`
}

type producersCmd struct {
	List   producerListCmd   `cmd:"" default:"withargs" help:"List producers."`
	Get    producerGetCmd    `cmd:"" help:"Show a producer, with its signing secret if you may see it."`
	Put    producerPutCmd    `cmd:"" help:"Create a producer, or change the settings that are given."`
	Delete producerDeleteCmd `cmd:"" help:"Delete a producer."`
	Test   producerTestCmd   `cmd:"" help:"Send one signed check and show what came back."`

	RotateSecret producerRotateSecretCmd `cmd:"" help:"Give a producer a new signing secret, and print it."`
}

type producerListCmd struct{ paging }

func (c producerListCmd) Run(ctx context.Context, s *session) error {
	return listing[api.Producer]{
		none:   "No producers. Create one: halfpast producers put NAME --check-url=URL",
		header: "PRODUCER PREPARED UNRESOLVED WAITING CHECK_URL",
		cells:  func(p api.Producer) row { return row{p.Name, p.Prepared, p.Unresolved, p.Waiting, p.CheckURL} },
		fetch: func(limit int, page string) ([]api.Producer, string, error) {
			reply, err := s.api.ListProducers(ctx, api.ListProducersParams{Limit: limit, Page: page})
			return reply.Producers, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
}

func (s *session) showProducer(p api.Producer, err error) error {
	if err != nil {
		return err
	}
	return s.detail(p, []row{
		{"Producer", p.Name}, {"Check URL", p.CheckURL}, {"Secret", p.Secret}, {"Check after", p.CheckAfter},
		{"Check interval", p.CheckInterval}, {"Check timeout", p.CheckTimeout}, {"Max checks", p.MaxChecks},
		{"On exhausted", p.OnExhausted}, {"Prepared", p.Prepared}, {"Unresolved", p.Unresolved},
		{"Waiting", p.Waiting}, {"Waiting since", p.WaitingSince},
	})
}

type producerGetCmd struct{ producerRef }

func (c producerGetCmd) Run(ctx context.Context, s *session) error {
	return s.showProducer(s.api.GetProducer(ctx, c.Producer))
}

type producerPutCmd struct {
	producerRef
	creating
	CheckURL      *string  `placeholder:"URL" help:"Where checks go. Without it the producer polls."`
	CheckAfter    *string  `placeholder:"DURATION" help:"From prepare to the first check. Default 60s."`
	CheckInterval *string  `placeholder:"DURATION" help:"Between checks. Default 60s."`
	CheckTimeout  *string  `placeholder:"DURATION" help:"For one check. Default 10s."`
	MaxChecks     *int     `placeholder:"N" help:"Default 15."`
	OnExhausted   *string  `enum:"park,rollback" placeholder:"ACTION" help:"park (default) or rollback."`
	Reset         []string `enum:"check_url,check_after,check_interval,check_timeout,max_checks,on_exhausted" placeholder:"SETTING" help:"Restore defaults: ${enum}."`
}

func (c producerPutCmd) Run(ctx context.Context, s *session) error {
	settings := api.ProducerSettings{
		CheckURL: setting(c.CheckURL), CheckAfter: setting(c.CheckAfter), CheckInterval: setting(c.CheckInterval),
		CheckTimeout: setting(c.CheckTimeout), MaxChecks: setting(c.MaxChecks), OnExhausted: setting(c.OnExhausted),
	}
	if err := reset(&settings, c.Reset); err != nil {
		return err
	}
	if c.CreateOnly {
		return s.showProducer(s.api.CreateProducer(ctx, c.Producer, settings))
	}
	return s.showProducer(s.api.PutProducer(ctx, c.Producer, settings))
}

type producerDeleteCmd struct{ producerRef }

func (c producerDeleteCmd) Run(ctx context.Context, s *session) error {
	return s.done(s.api.DeleteProducer(ctx, c.Producer), "Deleted producer %s.", c.Producer)
}

type producerTestCmd struct{ producerRef }

func (c producerTestCmd) Run(ctx context.Context, s *session) error {
	check, err := s.api.TestProducer(ctx, c.Producer)
	if err != nil {
		return err
	}
	err = s.detail(check, []row{
		{"Outcome", check.Outcome}, {"Status", mq.NonZero(check.Status)}, {"Took", check.Took}, {"Reply", check.Reply}, {"Error", check.Error},
	})
	// "unknown" is a fair answer about a transaction that does not exist.
	if err == nil && check.Status/100 != 2 {
		return errors.New("the check_url did not answer with a 2xx")
	}
	return err
}

type transactionRef struct {
	Producer string `arg:"" help:"The producer."`
	ID       string `arg:"" help:"The transaction's id."`
}

type transactionsCmd struct {
	List     transactionListCmd     `cmd:"" help:"List a producer's transactions, oldest first."`
	Get      transactionGetCmd      `cmd:"" help:"Show a transaction and its checks."`
	Commit   transactionCommitCmd   `cmd:"" help:"Commit a transaction: its messages are delivered."`
	Rollback transactionRollbackCmd `cmd:"" help:"Roll a transaction back: its messages are dropped."`
	Check    transactionCheckCmd    `cmd:"" help:"Ask the producer about a transaction now."`
	Recheck  transactionRecheckCmd  `cmd:"" help:"Start the checks again for all that are unresolved."`
}

type transactionListCmd struct {
	producerRef
	State       string `enum:",prepared,committed,rolled_back,unresolved" default:"" placeholder:"STATE" help:"prepared, committed, rolled_back or unresolved."`
	Waiting     bool   `help:"Only the commits that wait for an earlier transaction."`
	OlderThan   string `placeholder:"DURATION" help:"Only those prepared at least this long ago."`
	NewestFirst bool   `help:"Reverse the order."`
	paging
}

func (c transactionListCmd) Run(ctx context.Context, s *session) error {
	return listing[api.Transaction]{
		none:   "No transactions.",
		header: "ID STATE PREPARED MESSAGES CHECKS DECIDED_BY WAITING_FOR",
		cells: func(t api.Transaction) row {
			return row{t.ID, t.State, t.PreparedAt, len(t.Messages), len(t.Checks), t.DecidedBy, t.WaitingFor}
		},
		fetch: func(limit int, page string) ([]api.Transaction, string, error) {
			reply, err := s.api.ListTransactions(ctx, c.Producer, api.ListTransactionsParams{
				State: api.TransactionState(c.State), Waiting: c.Waiting, OlderThan: c.OlderThan, NewestFirst: c.NewestFirst,
				Limit: limit, Page: page,
			})
			return reply.Transactions, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
}

func (s *session) showTransaction(t api.Transaction, err error) error {
	if err != nil {
		return err
	}
	return s.detail(t, []row{
		{"Transaction", t.ID}, {"Producer", t.Producer}, {"State", t.State}, {"Prepared", t.PreparedAt},
		{"Next check", t.NextCheckAt}, {"Decided", t.DecidedAt}, {"Decided by", t.DecidedBy},
		{"Order key", t.OrderKey}, {"Waiting for", t.WaitingFor},
	},
		section("MESSAGE TOPIC", t.Messages, func(m api.TransactionMessage) row { return row{m.ID, m.Topic} }),
		section("CANCELS_TIMER TOPIC", t.CancelTimers, func(r api.TimerRef) row { return row{r.Timer, r.Topic} }),
		section("CHECK AT OUTCOME STATUS TOOK ERROR", t.Checks, func(c api.Check) row {
			return row{c.Attempt, c.At, c.Outcome, mq.NonZero(c.Status), c.Took, c.Error}
		}),
	)
}

type transactionGetCmd struct{ transactionRef }

func (c transactionGetCmd) Run(ctx context.Context, s *session) error {
	return s.showTransaction(s.api.GetTransaction(ctx, c.Producer, c.ID))
}

type transactionCheckCmd struct{ transactionRef }

func (c transactionCheckCmd) Run(ctx context.Context, s *session) error {
	return s.showTransaction(s.api.CheckTransaction(ctx, c.Producer, c.ID))
}

type transactionCommitCmd struct{ transactionRef }

func (c transactionCommitCmd) Run(ctx context.Context, s *session) error {
	decision, err := s.api.CommitTransaction(ctx, c.Producer, c.ID)
	if err != nil {
		return err
	}
	if decision.WaitingFor != "" {
		return s.result(decision, "Committed %s. It takes effect after %s, which it waits for.", c.ID, decision.WaitingFor)
	}
	return s.result(decision, "Committed %s, with %s.", c.ID, plural(len(decision.Messages), "message"))
}

type transactionRollbackCmd struct{ transactionRef }

func (c transactionRollbackCmd) Run(ctx context.Context, s *session) error {
	decision, err := s.api.RollbackTransaction(ctx, c.Producer, c.ID)
	if err != nil {
		return err
	}
	return s.result(decision, "Rolled back %s.", c.ID)
}

type transactionRecheckCmd struct{ producerRef }

func (c transactionRecheckCmd) Run(ctx context.Context, s *session) error {
	n, err := s.api.RecheckTransactions(ctx, c.Producer)
	if err != nil {
		return err
	}
	return s.result(n, "Checking %s again.", plural(n.Count, "transaction"))
}
