package repo

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// A lookup reads this many rows of the log in one round trip.
const lookupChunk = 16

// search is a page of a lookup being filled.
type search struct {
	mq.Sought
	topic mq.TopicRef
	after mq.PageKey
	page  *mq.PageFill[mq.Found]
}

// Lookup returns a page of a topic's half, scheduled and stored messages, with where each group stands.
func (r Log) Lookup(ctx context.Context, topic mq.TopicRef, sought mq.Sought, page mq.Page) (found []mq.Found, next *string, err error) {
	s := newSearch(topic, sought, page)
	err = r.snapshot(ctx, func(t *tx) error {
		if err := s.run(t); err != nil || len(s.page.Items) == 0 {
			return err
		}
		return r.addProgress(t, topic, s.page.Items)
	})
	return s.page.Items, s.page.Next(), err
}

// Message returns a topic's message as it is stored, or nil. It looks where a lookup does, and then among the dead
// letters, which outlive retention.
func (r Log) Message(ctx context.Context, topic mq.TopicRef, id uuid.UUID) (*mq.Message, error) {
	s := newSearch(topic, mq.Sought{ID: id}, mq.Page{Limit: 1})
	var dead []mq.Message
	err := r.snapshot(ctx, func(t *tx) error {
		if err := s.run(t); err != nil || len(s.page.Items) > 0 {
			return err
		}
		collect(t.queue(`
			SELECT d.id, d.meta, d.body FROM (SELECT * FROM halfpast.dead_letters WHERE id = $1 OFFSET 0) d,
			LATERAL (SELECT topic_id FROM halfpast.groups WHERE id = d.group_id OFFSET 0) g
			WHERE g.topic_id = $2 LIMIT 1`, [16]byte(id), topic.ID),
			&dead, func(m *mq.Message) []any { return []any{(*[16]byte)(&m.ID), &m.Meta, &m.Body} })
		return nil
	})
	if len(s.page.Items) > 0 {
		return s.page.Items[0].Message, err
	}
	return first(dead), err
}

func newSearch(topic mq.TopicRef, sought mq.Sought, page mq.Page) *search {
	return &search{Sought: sought, topic: topic, after: page.After, page: mq.NewPageFill[mq.Found](page)}
}

// run goes through the stages in the order in which a message moves, so that one which moves between two pages is not
// missed.
func (s *search) run(t *tx) error {
	stages := [...]func(*tx) error{mq.StageHalf: s.half, mq.StageScheduled: s.scheduled, mq.StageStored: s.inLog}
	for stage, find := range stages {
		if int64(stage) < s.after.N[0] || s.page.Full() {
			continue
		}
		if err := find(t); err != nil {
			return err
		}
	}
	return nil
}

func comparePageKeys(a, b mq.PageKey) int {
	return cmp.Or(slices.Compare(a.N[:], b.N[:]), cmp.Compare(a.Text, b.Text))
}

// stageKey returns a message's place in the order of a lookup.
func stageKey(stage mq.Stage, first, second int64) mq.PageKey {
	return mq.PageKey{N: [3]int64{int64(stage), first, second}}
}

// offer adds a message if it belongs on this page. Messages must be offered in the order of their keys.
func (s *search) offer(key mq.PageKey, found mq.Found) {
	if comparePageKeys(key, s.after) > 0 && s.Is(found.Message) {
		s.page.Add(found, key, found.Message.Size())
	}
}

func (s *search) half(t *tx) error {
	t.queue(`SELECT `+transactionColumns+`, t.messages FROM `+undecidedWhere(`$2 = ANY(topic_ids) AND $1 = ANY(hashes)`)+`
		ORDER BY t.prepared_at`, s.Hash(), s.topic.ID).each(func(row pgx.Row) error {
		txn, err := scanTransaction(row)
		if err != nil {
			return err
		}
		for i, d := range txn.Drafts {
			if d.Topic.ID == s.topic.ID {
				key := stageKey(mq.StageHalf, txn.PreparedAt.UnixMicro(), int64(i))
				s.offer(key, mq.Found{Message: d.Message, Stage: mq.StageHalf, Due: d.Due})
			}
		}
		return nil
	})
	return t.flush()
}

func (s *search) scheduled(t *tx) error {
	offer := func(row pgx.Row) error {
		var timer mq.Timer
		if err := row.Scan(timerFields(&timer)...); err != nil {
			return err
		}
		key := stageKey(mq.StageScheduled, timer.Seq, 0)
		key.Text = timer.Name
		s.offer(key, mq.Found{Message: timer.Message, Stage: mq.StageScheduled, Due: timer.Due, Timer: timer.Name})
		return nil
	}
	if s.Key == "" {
		name := cmp.Or(s.Timer, s.ID.String()) // a timer with no name of its own goes by its id
		t.queue(`SELECT `+timerColumns+` FROM halfpast.timers WHERE topic_id = $1 AND name = $2`, s.topic.ID, name).each(offer)
	}
	if s.Timer != "" {
		return t.flush()
	}
	var from int64
	if s.after.N[0] == int64(mq.StageScheduled) {
		from = s.after.N[1]
	}
	// A GIN index is read only through a bitmap; OFFSET keeps the planner from taking the topic's index instead.
	t.queue(`SET LOCAL enable_bitmapscan = on`)
	t.queue(`SELECT `+timerColumns+` FROM (SELECT * FROM halfpast.timers WHERE slots @> ARRAY[$1::int] OFFSET 0) t
		WHERE topic_id = $2 AND seq >= $3 ORDER BY seq, name LIMIT $4`, timerSlot(s.Hash()), s.topic.ID, from, mq.CountLimit).each(offer)
	t.queue(`SET LOCAL enable_bitmapscan = off`)
	return t.flush()
}

func (s *search) inLog(t *tx) error {
	rows, err := s.logRows(t)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(rows, lookupChunk) {
		for _, p := range chunk {
			t.queue(`SELECT `+logColumns+` FROM halfpast.log WHERE topic_id = $1 AND queue = $2 AND first_offset = $3`,
				s.topic.ID, p.Queue, p.Offset).each(func(row pgx.Row) error {
				batch, err := scanBatch(row)
				for _, m := range batch.Messages {
					s.offer(stageKey(mq.StageStored, int64(m.Queue), m.Offset), mq.Found{Message: m, Stage: mq.StageStored})
				}
				return err
			})
		}
		if err := t.flush(); err != nil || s.page.Full() {
			return err
		}
	}
	return nil
}

// logRows returns where the rows begin that have the sought hash, and that do not end before this page.
func (s *search) logRows(t *tx) (rows []Place, err error) {
	collect(t.queue(`
		SELECT (p % 64)::int, p / 64 FROM halfpast.lookup_runs r, LATERAL (
		    SELECT hashes, positions FROM halfpast.lookup_slots
		    WHERE topic_id = r.topic_id AND run = r.run AND slot = $3 AND $2 = ANY(hashes) OFFSET 0) s,
		    unnest(s.hashes, s.positions) u (hash, p)
		WHERE r.topic_id = $1 AND hash = $2
		UNION
		SELECT b.queue, l.first_offset FROM `+unindexed(`$1`)+` b, LATERAL (
		    SELECT first_offset FROM halfpast.log
		    WHERE topic_id = $1 AND queue = b.queue AND first_offset >= b.mark AND $2 = ANY(hashes) OFFSET 0) l
		ORDER BY 1, 2`, s.topic.ID, s.Hash(), slotOf(s.Hash())), &rows, func(p *Place) []any { return []any{&p.Queue, &p.Offset} })
	err = t.flush()
	return slices.DeleteFunc(rows, func(p Place) bool {
		return comparePageKeys(stageKey(mq.StageStored, int64(p.Queue), p.Offset+maxRowMessages), s.after) < 0
	}), err
}
