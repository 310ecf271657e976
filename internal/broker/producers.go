package broker

import (
	"cmp"
	"context"
	"crypto/rand"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/webhook"
	"github.com/halfpast/halfpast/repo"
)

// PutProducer creates or updates a producer. Like every producer that the broker returns, it has its secret.
func (b *Broker) PutProducer(ctx context.Context, name string, in api.ProducerSettings, mode mq.PutMode) (api.Producer, bool, error) {
	status, created, err := b.repo.Producers.Put(ctx, name, func(p mq.Producer) (mq.Producer, error) {
		if err := mode.Check(p.ID != 0, "producer", name); err != nil {
			return p, err
		}
		if url, err := in.CheckURL.Get(); err == nil {
			if err := webhook.ValidateURL(url); err != nil {
				return p, mq.Invalid("check_url", "%v", err)
			}
		}
		if p.Secret == "" {
			p.Secret = mq.NewSecret()
		}
		return p.With(in)
	})
	if err != nil {
		return api.Producer{}, false, err
	}
	return producerView(status), created, nil
}

// Producer returns a producer.
func (b *Broker) Producer(ctx context.Context, name string) (api.Producer, error) {
	status, err := b.repo.Producers.Status(ctx, name)
	if err != nil {
		return api.Producer{}, err
	}
	return producerView(status), nil
}

// Producers lists the producers that match one of the LIKE patterns.
func (b *Broker) Producers(ctx context.Context, patterns []string, page mq.Page) (out api.ProducerPage, err error) {
	statuses, next, err := b.repo.Producers.List(ctx, patterns, page)
	out.NextPage = next
	for _, status := range statuses {
		out.Producers = append(out.Producers, producerView(status))
	}
	return out, err
}

func producerView(p *repo.ProducerStatus) api.Producer {
	s := p.Settings
	return api.Producer{
		Name: p.Name, CheckURL: mq.NonZero(s.CheckURL), CheckAfter: mq.ShowDuration(s.CheckAfter),
		CheckInterval: mq.ShowDuration(s.CheckInterval), CheckTimeout: mq.ShowDuration(s.CheckTimeout),
		MaxChecks: s.MaxChecks, OnExhausted: api.ProducerOnExhausted(s.OnExhausted),
		Secret: &p.Secret, CreatedAt: p.CreatedAt, Prepared: p.Prepared, Unresolved: p.Unresolved,
		Waiting: p.Waiting, WaitingSince: p.WaitingSince,
	}
}

// DeleteProducer deletes a producer.
func (b *Broker) DeleteProducer(ctx context.Context, name string) error {
	return b.repo.Producers.Delete(ctx, name)
}

// checkable returns a producer that takes checks.
func (b *Broker) checkable(ctx context.Context, name string) (mq.Producer, error) {
	p, err := b.repo.Producers.Get(ctx, name)
	err = cmp.Or(err, p.Unreadable)
	if err == nil && p.Settings.CheckURL == "" {
		err = mq.Errorf(api.ProblemCodeWrongMode, "producer %q has no check_url; set one with PUT /v1/producers/%[1]s", name)
	}
	return p, err
}

// ask makes a check that a request waits for, and so counts as a waiter.
func (b *Broker) ask(ctx context.Context, p mq.Producer, req api.CheckRequest) (mq.Check, error) {
	if err := b.holdRequest(); err != nil {
		return mq.Check{}, err
	}
	defer b.releaseRequest()
	return b.webhooks.Ask(ctx, p, req, b.repo.Now())
}

// TestProducer sends a check about no real transaction.
func (b *Broker) TestProducer(ctx context.Context, name string) (api.Check, error) {
	p, err := b.checkable(ctx, name)
	if err != nil {
		return api.Check{}, err
	}
	check, err := b.ask(ctx, p, api.CheckRequest{
		Producer: name, TransactionID: "test-" + rand.Text(), Attempt: 1, PreparedAt: b.repo.Now(), Test: new(true),
	})
	return check.View(), err
}

// CheckNow checks an undecided transaction and acts on the answer.
func (b *Broker) CheckNow(ctx context.Context, producer, id string) (api.Transaction, error) {
	txn, err := b.repo.Transactions.Get(ctx, producer, id)
	if err != nil {
		return api.Transaction{}, err
	}
	if !txn.Undecided() {
		return api.Transaction{}, txn.Decided()
	}
	if txn.Unreadable != nil {
		return api.Transaction{}, txn.Unreadable
	}
	p, err := b.checkable(ctx, producer)
	if err != nil {
		return api.Transaction{}, err
	}
	check, err := b.ask(ctx, p, txn.CheckRequest())
	if err != nil {
		return api.Transaction{}, err
	}
	b.Checked(check)
	txn, err = b.repo.Checks.Record(ctx, p, txn, check, false)
	if err != nil {
		return api.Transaction{}, err
	}
	return txn.View(), nil
}

// Recheck starts the checks again for a producer's unresolved transactions.
func (b *Broker) Recheck(ctx context.Context, producer string) (out api.Count, err error) {
	p, err := b.repo.Producers.Get(ctx, producer)
	if err != nil {
		return out, err
	}
	out.Count, err = b.repo.Checks.Restart(ctx, p.ID)
	if out.Count > 0 { // it works in steps, and some have been committed
		err = asOutcomeUnknown(err)
	}
	return out, err
}
