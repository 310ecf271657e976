package repo

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Sought is what a lookup looks for: a key or, if that is empty, an id.
type Sought struct {
	Key string
	ID  uuid.UUID
}

func (s Sought) hash() int32 {
	if s.Key != "" {
		return mq.KeyHash(s.Key)
	}
	return mq.IDHash(s.ID)
}

func (s Sought) is(m *mq.Message) bool {
	if s.Key == "" {
		return m.ID == s.ID
	}
	return m.Fields().OrderKey == s.Key || slices.Contains(m.Fields().Keys, s.Key)
}

// A lookup goes through these in order, which is also the order in which a message moves, so that one which moves
// between two pages is not missed. The stage is the first number of a page key.
const (
	stageHalf = iota
	stageScheduled
	stageStored
)

// search is a page of a lookup being filled.
type search struct {
	Sought
	topic    mq.TopicRef
	page     mq.Page
	maxBytes int
	found    []api.Message
	stored   []*mq.Message // the last of found
	newest   *mq.Message   // the last one found
	last     mq.PageKey
	full     bool
}

func comparePageKeys(a, b mq.PageKey) int {
	return cmp.Or(slices.Compare(a.N[:], b.N[:]), cmp.Compare(a.Text, b.Text))
}

// offer adds a message if it belongs on this page. Messages must be offered in the order of their keys.
func (s *search) offer(key mq.PageKey, m *mq.Message, view api.Message, state api.MessageState) {
	if s.full || comparePageKeys(key, s.page.After) <= 0 || !s.is(m) {
		return
	}
	if s.maxBytes -= m.Size(); len(s.found) == s.page.Limit || len(s.found) > 0 && s.maxBytes < 0 {
		s.full = true
		return
	}
	s.newest = m
	view.State, view.Groups = &state, []api.GroupStanding{}
	if s.found, s.last = append(s.found, view), key; state == api.MessageStateStored {
		s.stored = append(s.stored, m)
	}
}

// Lookup returns a page of a topic's half, scheduled and stored messages, with where each group stands.
func (r Log) Lookup(ctx context.Context, topic mq.TopicRef, sought Sought, page mq.Page, maxBytes int) (api.MessagePage, error) {
	s := &search{Sought: sought, topic: topic, page: page, maxBytes: maxBytes}
	err := r.snapshot(ctx, func(t *tx) error {
		for stage, find := range []func(*tx) error{s.half, s.scheduled, s.inLog} {
			if int64(stage) >= page.After.N[0] && !s.full {
				if err := find(t); err != nil {
					return err
				}
			}
		}
		if len(s.found) == 0 {
			return nil
		}
		statuses, err := r.readStatuses(t, `t.id = $1 ORDER BY g.name`, topic.ID)
		if err != nil {
			return err
		}
		return s.addGroups(t, statuses)
	})
	result := api.MessagePage{Messages: s.found}
	if s.full {
		result.NextPage = s.last.Token()
	}
	return result, err
}

// half scans the undecided transactions, which are few.
func (s *search) half(t *tx) error {
	t.queue(`SELECT `+transactionColumns+`, t.messages FROM `+undecidedTransactions+`
		WHERE $1 = ANY(t.hashes) AND $2 = ANY(t.topic_ids) ORDER BY t.prepared_at`, s.hash(), s.topic.ID).
		each(func(row pgx.Row) error {
			txn, err := scanTransaction(row)
			for i := 0; err == nil && i < len(txn.Drafts); i++ {
				if d := &txn.Drafts[i]; d.Topic.ID == s.topic.ID {
					key := mq.PageKey{N: [3]int64{stageHalf, txn.PreparedAt.UnixMicro(), int64(i)}}
					s.offer(key, d.Message, d.HalfView(), api.MessageStateHalf)
				}
			}
			return err
		})
	return t.flush()
}

func (s *search) scheduled(t *tx) error {
	offer := func(row pgx.Row) error {
		var timer mq.Timer
		err := row.Scan(timerFields(&timer)...)
		if err == nil {
			key := mq.PageKey{N: [3]int64{stageScheduled, timer.Seq}, Text: timer.Name}
			s.offer(key, timer.Message, timer.View(s.topic.Name), api.MessageStateScheduled)
		}
		return err
	}
	if s.Key == "" {
		t.queue(`SELECT `+timerColumns+` FROM halfpast.timers WHERE topic_id = $1 AND name = $2`, s.topic.ID, s.ID.String()).each(offer)
	}
	var from int64
	if s.page.After.N[0] == stageScheduled {
		from = s.page.After.N[1]
	}
	// A GIN index is read only through a bitmap; OFFSET keeps the planner from taking the topic's index instead.
	t.queue(`SET LOCAL enable_bitmapscan = on`)
	t.queue(`SELECT `+timerColumns+` FROM (SELECT * FROM halfpast.timers WHERE slots @> ARRAY[$1::int] OFFSET 0) t
		WHERE topic_id = $2 AND seq >= $3 ORDER BY seq, name LIMIT $4`, timerSlot(s.hash()), s.topic.ID, from, mq.CountLimit).each(offer)
	t.queue(`SET LOCAL enable_bitmapscan = off`)
	return t.flush()
}

func (s *search) inLog(t *tx) error {
	var rows []Place
	collect(t.queue(`
		SELECT (p % 64)::int, p / 64 FROM halfpast.lookup_runs r, LATERAL (
		    SELECT hashes, positions FROM halfpast.lookup_slots
		    WHERE topic_id = r.topic_id AND run = r.run AND slot = $3 AND $2 = ANY(hashes) OFFSET 0) s,
		    unnest(s.hashes, s.positions) u (hash, p)
		WHERE r.topic_id = $1 AND hash = $2
		UNION
		SELECT b.queue, l.first_offset FROM `+unindexed+`, LATERAL (
		    SELECT first_offset FROM halfpast.log
		    WHERE topic_id = t.id AND queue = b.queue AND first_offset >= u.mark AND $2 = ANY(hashes) OFFSET 0) l
		WHERE t.id = $1
		ORDER BY 1, 2`, s.topic.ID, s.hash(), slotOf(s.hash())), &rows, func(p *Place) []any { return []any{&p.Queue, &p.Offset} })
	if err := t.flush(); err != nil {
		return err
	}
	rows = slices.DeleteFunc(rows, func(p Place) bool {
		return comparePageKeys(storedKey(p.Queue, p.Offset+maxRowMessages), s.page.After) < 0
	})
	for chunk := range slices.Chunk(rows, 16) {
		for _, p := range chunk {
			t.queue(`SELECT `+logColumns+` FROM halfpast.log WHERE topic_id = $1 AND queue = $2 AND first_offset = $3`,
				s.topic.ID, p.Queue, p.Offset).each(func(row pgx.Row) error {
				batch, err := scanBatch(row)
				for _, m := range batch.Messages {
					if s.is(m) {
						s.offer(storedKey(m.Queue, m.Offset), m, m.View(s.topic.Name), api.MessageStateStored)
					}
				}
				return err
			})
		}
		if err := t.flush(); err != nil || s.full {
			return err
		}
	}
	return nil
}

func storedKey(queue int, offset int64) mq.PageKey {
	return mq.PageKey{N: [3]int64{stageStored, int64(queue), offset}}
}

// failure is what a row of retries or dead_letters says of a message.
type failure struct {
	state    stateKey
	place    Place
	attempts int
	cause    string
	dead     bool
}

// addGroups says where each group stands with each message. One that is not in the log yet is waiting for all.
func (s *search) addGroups(t *tx, statuses []*GroupStatus) error {
	failures := map[failure]failure{} // keyed by state and place alone
	var groups, offsets []int64
	var queues []int32
	var ids [][16]byte
	for _, status := range statuses {
		groups = append(groups, status.Group.ID)
	}
	for _, m := range s.stored {
		queues, offsets, ids = append(queues, int32(m.Queue)), append(offsets, m.Offset), append(ids, m.ID)
	}
	t.queue(`
		SELECT g.id, f.* FROM unnest($1::bigint[]) g (id), unnest($2::int[], $3::bigint[], $4::uuid[]) m (queue, n, id), LATERAL (
		    SELECT consumer, queue, "offset", attempts, error, NOT redriven
		    FROM (SELECT * FROM halfpast.dead_letters WHERE id = m.id OFFSET 0) d WHERE group_id = g.id
		    UNION ALL
		    SELECT consumer, queue, "offset", failures, error, false FROM halfpast.retries
		    WHERE group_id = g.id AND consumer = '' AND letter = 0 AND queue = m.queue AND "offset" = m.n OFFSET 0) f`,
		groups, queues, offsets, ids).each(func(row pgx.Row) error {
		var f failure
		err := row.Scan(&f.state.group, &f.state.consumer, &f.place.Queue, &f.place.Offset, &f.attempts, &f.cause, &f.dead)
		failures[failure{state: f.state, place: f.place}] = f
		return err
	})
	if err := t.flush(); err != nil {
		return err
	}
	for i := range s.found {
		view := &s.found[i]
		for _, status := range statuses {
			for _, state := range status.States[:min(len(status.States), mq.MaxPage)] {
				entry := api.GroupStanding{Group: status.Group.Name, Consumer: mq.NonZero(state.Consumer), Status: api.GroupStandingStatusWaiting}
				if n := i - (len(s.found) - len(s.stored)); n >= 0 {
					m := s.stored[n]
					f, failed := failures[failure{state: stateKey{status.Group.ID, state.Consumer}, place: Place{m.Queue, m.Offset}}]
					state.describe(&entry, m, f, failed)
				}
				if !state.Absent || entry.Status == api.GroupStandingStatusDead {
					view.Groups = append(view.Groups, entry)
				}
			}
		}
	}
	return nil
}

func (s *StateStatus) describe(entry *api.GroupStanding, m *mq.Message, f failure, failed bool) {
	q := &s.Queues[m.Queue]
	span, unfinished := q.At(m.Offset)
	if i := slices.IndexFunc(q.Redriven, func(s group.Span) bool { return s.From == m.Offset }); i >= 0 {
		span, unfinished = q.Redriven[i], true
	}
	for _, b := range s.DeadLetters { // its last lease has just run out
		if b.Queue == m.Queue && b.Offset == m.Offset {
			f, failed = failure{attempts: b.Attempts, cause: b.Error, dead: true}, true
		}
	}
	wait, waiting := q.Waiting[m.OrderHash()]
	switch {
	case unfinished && span.Phase == group.Leased:
		entry.Status, entry.Attempt = api.GroupStandingStatusInFlight, new(span.Failures+1)
	case unfinished && span.Phase == group.Lapsed:
		entry.Status, entry.Attempt, entry.Error = api.GroupStandingStatusRetrying, new(span.Failures+1), new(group.LeaseExpired)
	case unfinished && span.Failures > 0:
		entry.Status, entry.Attempt, entry.Error = api.GroupStandingStatusRetrying, &span.Failures, mq.NonZero(span.Error)
	case failed:
		entry.Status, entry.Attempt, entry.Error = api.GroupStandingStatusRetrying, &f.attempts, mq.NonZero(f.cause)
		if f.dead {
			entry.Status = api.GroupStandingStatusDead
		}
	case !unfinished && m.Offset < q.Next && (!waiting || m.Offset < wait.From):
		entry.Status = api.GroupStandingStatusPassed
	}
}
