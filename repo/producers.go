package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// Producers are the sources of transactions.
type Producers struct{ *database }

// producers returns the producers that meet a condition on p. The condition may go on to ORDER BY.
func (t *tx) producers(condition string, args ...any) (producers []mq.Producer, err error) {
	t.queue(`SELECT id, name, secret, old_secret, old_secret_until_ms, p.check_settings, created_at
		FROM halfpast.producers p WHERE `+condition, args...).
		each(func(row pgx.Row) error {
			var p mq.Producer
			var settings []byte
			err := row.Scan(&p.ID, &p.Name, &p.Secret, &p.OldSecret.Secret, &p.OldSecret.Until, &settings, &p.CreatedAt)
			p.ReadSettings(settings)
			producers = append(producers, p)
			return err
		})
	err = t.flush()
	return producers, err
}

// producer returns a producer, or a not-found error.
func (t *tx) producer(name string) (mq.Producer, error) {
	producers, err := t.producers(`name = $1`, name)
	if err != nil {
		return mq.Producer{}, err
	}
	if len(producers) == 0 {
		return mq.Producer{}, mq.NoProducer(name)
	}
	return producers[0], nil
}

// Get returns a producer, or a not-found error.
func (r Producers) Get(ctx context.Context, name string) (p mq.Producer, err error) {
	err = r.read(ctx, func(t *tx) error {
		p, err = t.producer(name)
		return err
	})
	return p, err
}

// ProducerStatus is a producer and its undecided and waiting transactions, counted up to mq.CountLimit.
type ProducerStatus struct {
	mq.Producer
	Prepared, Unresolved, Waiting int64
	WaitingSince                  *time.Time // the earliest commit of those that wait
}

// producerStatus returns a status that the next flush fills in.
func (t *tx) producerStatus(p mq.Producer) *ProducerStatus {
	s := &ProducerStatus{Producer: p}
	const count = `SELECT count(*) FROM (
		SELECT FROM halfpast.transactions WHERE producer_id = $1 AND state = $2 AND prepared_at > 'epoch'
		ORDER BY prepared_at DESC LIMIT $3) t`
	t.queue(count, p.ID, string(mq.Prepared), mq.CountLimit).scan(&s.Prepared)
	t.queue(count, p.ID, string(mq.Unresolved), mq.CountLimit).scan(&s.Unresolved)
	t.queue(`SELECT count(*), min(waiting_since) FROM (
		SELECT waiting_since FROM halfpast.transactions WHERE producer_id = $1 AND state = $2 AND prepared_at > 'epoch'
		ORDER BY prepared_at LIMIT $3) t`, p.ID, string(mq.Waiting), mq.CountLimit).scan(&s.Waiting, &s.WaitingSince)
	return s
}

// Status returns the status of one producer, or a not-found error.
func (r Producers) Status(ctx context.Context, name string) (status *ProducerStatus, err error) {
	err = r.read(ctx, func(t *tx) error {
		p, err := t.producer(name)
		if err == nil {
			status = t.producerStatus(p)
		}
		return err
	})
	return status, err
}

// List returns a page of the producers that match one of the LIKE patterns, by name.
func (r Producers) List(ctx context.Context, patterns []string, page mq.Page) (statuses []*ProducerStatus, next *string, err error) {
	err = r.read(ctx, func(t *tx) error {
		producers, err := t.producers(`name > $1 AND name LIKE ANY($2) ORDER BY name LIMIT $3`, page.After.Text, patterns, page.Limit+1)
		producers, next = mq.Fill(producers, page, func(p mq.Producer) mq.PageKey { return mq.PageKey{Text: p.Name} })
		statuses = mapSlice(producers, t.producerStatus)
		return err
	})
	return statuses, next, err
}

// Put stores what change makes of a producer, or of an empty one if there is none.
func (r Producers) Put(ctx context.Context, name string, change func(mq.Producer) (mq.Producer, error)) (status *ProducerStatus, created bool, err error) {
	err = r.put(ctx, func(t *tx) error {
		found, err := t.producers(`name = $1 FOR UPDATE`, name)
		if err != nil {
			return err
		}
		created = len(found) == 0
		was := mq.Producer{Name: name}
		if !created {
			was = found[0]
		}
		p, err := change(was)
		if err != nil {
			return err
		}
		if err := t.describePut(created, was.Settings, p.Settings); err != nil {
			return err
		}
		if created {
			p.ID = newID()
		}
		status = t.producerStatus(p)
		switch {
		case created:
			t.queue(`INSERT INTO halfpast.producers (id, name, secret, check_settings, check_after_ms) VALUES ($1, $2, $3, $4, $5)
				RETURNING created_at`, p.ID, name, p.Secret, p.Settings, p.CheckAfter.Milliseconds()).scan(&status.CreatedAt)
		case p.Settings != was.Settings || was.Unreadable != nil:
			t.queue(`UPDATE halfpast.producers SET check_settings = $2, check_after_ms = $3 WHERE id = $1`,
				p.ID, p.Settings, p.CheckAfter.Milliseconds())
			r.announceCheck(t, p.ID) // it may have just got a check_url
		}
		return nil
	})
	return status, created, err
}

// Delete deletes a producer that has no undecided transactions. Its decisions are freed later.
func (r Producers) Delete(ctx context.Context, name string) error {
	// The first look takes no lock, so a delete that is refused holds up no prepare.
	err := r.read(ctx, func(t *tx) error {
		_, err := t.unusedProducer(name)
		return err
	})
	if err != nil {
		return err
	}
	return r.write(ctx, func(t *tx) error {
		t.lock(producerLockClass, nameLock(name)) // waits for its prepares in progress
		p, err := t.unusedProducer(name)
		if err != nil {
			return err
		}
		t.queue(`DELETE FROM halfpast.producers WHERE id = $1`, p.ID)
		t.queue(`INSERT INTO halfpast.garbage (id, noun) VALUES ($1, 'producer')`, p.ID)
		return nil
	})
}

// unusedProducer returns a producer, and refuses one that has undecided transactions.
func (t *tx) unusedProducer(name string) (mq.Producer, error) {
	var undecided bool
	t.queue(`SELECT EXISTS (SELECT FROM halfpast.producers p, `+undecidedBetween(`'epoch'`, `'infinity'`, `1`)+` WHERE p.name = $1)`, name).
		scan(&undecided)
	p, err := t.producer(name)
	if err == nil && undecided {
		err = mq.InUse("producer %q has undecided transactions; commit them or roll them back first", name)
	}
	return p, err
}
