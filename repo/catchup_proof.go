package repo

import (
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// This file proves that what a standby holds of a queue is what the primary holds.
//
// Each row of the log names the era that wrote it: one run of one PostgreSQL, which writes an offset once, after all
// that it found before. So two servers that have a row of one era agree on all the rows before it. That needs no clock
// and no privilege, and holds where timelines mislead: two standbys that are both promoted can take the same one.

const (
	// viewLife is how long what is known of a topic is used, and so how often its replay costs the primary a statement.
	viewLife = time.Second
	// maxViews bounds the topics that are remembered. Past it all start again.
	maxViews = 1024
)

// logEnds is where a topic's queues begin and end on one server.
type logEnds struct {
	era    int64            // of that server
	queues map[int]queueEnd // only those that have messages
}

type queueEnd struct {
	floor, head int64
	writtenIn   int64 // the era of the last row
	// A copy of a database, or a restore, can have other rows of the same era. Unlike a standby, it has other OIDs.
	database, table uint32
}

// logEnds queues a read of the ends of the queues that the ranges are in, or of all queues if there are no ranges.
func (t *tx) logEnds(topicID int64, ranges []mq.Range, ends *logEnds) {
	queues, _, _ := rangeColumns(ranges)
	ends.queues = map[int]queueEnd{}
	t.queue(`
		SELECT f.queue, f.floor, l.first_offset + l.count, l.written_in,
		       (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()), l.tableoid, pg_postmaster_start_time()
		FROM halfpast.floors f, LATERAL (
		    SELECT first_offset, count, written_in, tableoid FROM halfpast.log
		    WHERE topic_id = $1 AND queue = f.queue AND first_offset >= f.floor ORDER BY first_offset DESC LIMIT 1) l
		WHERE f.topic_id = $1 AND ($2::int[] IS NULL OR f.queue = ANY($2))`, topicID, queues).each(func(row pgx.Row) error {
		var queue int
		var end queueEnd
		var writtenIn, started time.Time
		err := row.Scan(&queue, &end.floor, &end.head, &writtenIn, &end.database, &end.table, &started)
		end.writtenIn = writtenIn.UnixMicro()
		ends.queues[queue] = end
		ends.era = started.UnixMicro()
		return err
	})
}

// holds reports whether the ends are of an era, and retention has left the start of every range.
func (e logEnds) holds(era int64, ranges []mq.Range) bool {
	return e.era == era && !slices.ContainsFunc(ranges, func(r mq.Range) bool {
		end, ok := e.queues[r.Queue]
		return !ok || r.From < end.floor
	})
}

// vouchesFor reports whether a standby's queue, to its end, is in the log of the primary that has these ends.
func (e logEnds) vouchesFor(queue int, standby queueEnd) bool {
	own := e.queues[queue]
	if standby.database != own.database || standby.table != own.table {
		return false
	}
	// The second case is a queue that the primary has not added to since it started. A standby that has more of the
	// earlier era than the primary has what a failover lost.
	return standby.writtenIn == e.era || standby.writtenIn == own.writtenIn && standby.head <= own.head
}

// topicView is what a node has lately learnt of a topic on both servers.
type topicView struct {
	primary logEnds
	readAt  time.Time

	mu       sync.Mutex
	diverged bool
	lacks    map[int]int64 // by queue: an offset from which the standby had nothing
}

// expect says what would come of a read, going by those before it, so that few are sent to the standby in vain.
func (v *topicView) expect(ranges []mq.Range) StandbyOutcome {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.diverged {
		return StandbyDiverged
	}
	for _, r := range ranges {
		if from, ok := v.lacks[r.Queue]; ok && r.From >= from {
			return StandbyBehind
		}
	}
	return StandbyServed
}

// judge says whether a read of the ranges counts, given the standby's ends in the same snapshot.
func (v *topicView) judge(standby logEnds, ranges []mq.Range) standbyAttempt {
	v.mu.Lock()
	defer v.mu.Unlock()
	attempt := standbyAttempt{outcome: StandbyServed}
	for _, r := range ranges {
		end, ok := standby.queues[r.Queue]
		switch {
		case ok && !v.primary.vouchesFor(r.Queue, end):
			v.diverged = true
			return standbyAttempt{outcome: StandbyDiverged}
		case r.From < end.floor: // It has replayed retention that is newer than the view.
			return standbyAttempt{}
		case r.From >= end.head:
			v.lacks[r.Queue] = end.head
			attempt.outcome = StandbyBehind
			attempt.lacking = append(attempt.lacking, r.Queue)
		}
	}
	return attempt
}

// topicViews has the views of the topics that are being replayed, in all namespaces.
type topicViews struct {
	mu    sync.Mutex
	views map[viewKey]*topicView
}

// viewKey has the namespace because one that is restored under another name keeps its topics' ids.
type viewKey struct {
	namespace  string
	topic, era int64
}

// get returns a view for a caller in an era. It asks the primary unless there is a recent one.
func (v *topicViews) get(primary Reader, topicID, era int64) (*topicView, error) {
	key := viewKey{primary.repo.namespace, topicID, era}
	v.mu.Lock()
	view := v.views[key]
	v.mu.Unlock()
	if view != nil && time.Since(view.readAt) < viewLife {
		return view, nil
	}

	view = &topicView{readAt: time.Now(), lacks: map[int]int64{}}
	if err := primary.do(func(t *tx) { t.logEnds(topicID, nil, &view.primary) }); err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.views == nil || len(v.views) >= maxViews {
		v.views = map[viewKey]*topicView{}
	}
	v.views[key] = view
	return view, nil
}
