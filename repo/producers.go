package repo

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// Producers are the sources of transactions.
type Producers struct{ *database }

// undecidedTransactions is a FROM list whose t is every undecided transaction, with p as its producer.
const undecidedTransactions = `halfpast.producers p, unnest('{prepared,unresolved}'::text[]) s (state), LATERAL (
	SELECT * FROM halfpast.transactions WHERE producer_id = p.id AND state = s.state AND prepared_at > 'epoch'
	ORDER BY prepared_at OFFSET 0) t`

func (t *tx) producers(condition string, args ...any) (producers []mq.Producer, err error) {
	t.queue(`SELECT id, name, secret, settings, created_at FROM halfpast.producers WHERE `+condition, args...).
		each(func(row pgx.Row) error {
			var p mq.Producer
			err := row.Scan(&p.ID, &p.Name, &p.Secret, &p.Settings, &p.CreatedAt)
			if err == nil {
				err = p.Parse()
			}
			producers = append(producers, p)
			return err
		})
	err = t.flush()
	return producers, err
}

func (t *tx) producer(name string) (mq.Producer, error) {
	producers, err := t.producers(`name = $1`, name)
	if err == nil && len(producers) == 0 {
		err = mq.NoProducer(name)
	}
	return mq.Deref(first(producers)), err
}

// Get returns a producer, or a not-found error.
func (r Producers) Get(ctx context.Context, name string) (p mq.Producer, err error) {
	err = r.read(ctx, func(t *tx) error {
		p, err = t.producer(name)
		return err
	})
	return p, err
}

// List returns producers by name, from after the given one, among those that match one of the LIKE patterns.
func (r Producers) List(ctx context.Context, patterns []string, after string, limit int) (producers []mq.Producer, err error) {
	err = r.read(ctx, func(t *tx) error {
		producers, err = t.producers(`name > $1 AND name LIKE ANY($2) ORDER BY name LIMIT $3`, after, patterns, limit)
		return err
	})
	return producers, err
}

// Undecided counts, up to mq.CountLimit, the prepared and the unresolved transactions of each producer.
func (r Producers) Undecided(ctx context.Context, producers []mq.Producer) (prepared, unresolved map[int64]int64, err error) {
	ids := make([]int64, len(producers))
	for i, p := range producers {
		ids[i] = p.ID
	}
	prepared, unresolved = map[int64]int64{}, map[int64]int64{}
	err = r.read(ctx, func(t *tx) error {
		const count = `SELECT id, (SELECT count(*) FROM (
			SELECT FROM halfpast.transactions WHERE producer_id = u.id AND state = $2 AND prepared_at > 'epoch'
			ORDER BY prepared_at DESC LIMIT $3) t) FROM unnest($1::bigint[]) u (id)`
		t.queue(count, ids, api.TransactionStatePrepared, mq.CountLimit).into(prepared)
		t.queue(count, ids, api.TransactionStateUnresolved, mq.CountLimit).into(unresolved)
		return nil
	})
	return prepared, unresolved, err
}

// Put stores what change makes of a producer, or of an empty one if there is none.
func (r Producers) Put(ctx context.Context, name string, change func(mq.Producer) (mq.Producer, error)) (p mq.Producer, created bool, err error) {
	err = r.put(ctx, func(t *tx) error {
		found, err := t.producers(`name = $1 FOR UPDATE`, name)
		if err != nil {
			return err
		}
		was := mq.Producer{Name: name}
		if created = len(found) == 0; !created {
			was = found[0]
		}
		if p, err = change(was); err != nil {
			return err
		}
		if created {
			p.ID = newID()
			t.queue(`INSERT INTO halfpast.producers (id, name, secret, settings, check_after_ms) VALUES ($1, $2, $3, $4, $5)
					RETURNING created_at`, p.ID, name, p.Secret, p.Settings, p.CheckAfter.Milliseconds()).scan(&p.CreatedAt)
		} else if p.Settings != was.Settings {
			t.queue(`UPDATE halfpast.producers SET settings = $2, check_after_ms = $3 WHERE id = $1`,
				p.ID, p.Settings, p.CheckAfter.Milliseconds())
			r.announceCheck(t, p.ID) // it may have just got a check_url
		}
		return nil
	})
	return p, created, err
}

// Delete deletes a producer that has no undecided transactions. Its decisions are freed later.
func (r Producers) Delete(ctx context.Context, name string) error {
	return r.write(ctx, func(t *tx) error {
		var undecided bool
		t.lock(lockClass, lockCatalog) // waits for every prepare in progress
		t.queue(`SELECT EXISTS (SELECT FROM `+undecidedTransactions+` WHERE p.name = $1)`, name).scan(&undecided)
		p, err := t.producer(name)
		if err != nil {
			return err
		}
		if undecided {
			return mq.InUse("producer %q has undecided transactions; commit them or roll them back first", name)
		}
		t.queue(`DELETE FROM halfpast.producers WHERE id = $1`, p.ID)
		t.queue(`INSERT INTO halfpast.garbage (id, kind) VALUES ($1, 'producer')`, p.ID)
		return nil
	})
}
