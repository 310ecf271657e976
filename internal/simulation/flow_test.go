package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// calmRate is the least rate after the storm, so that the backlog drains in time.
const calmRate = 40

// flowRecord is what the check of the rate remembers.
type flowRecord struct {
	batches map[string][]batch // by state, since it last delivered with no rate
	leaps   time.Duration      // all the forward steps of the database's clock, which no node can tell from time
	skewed  bool               // some node's clock has been off
}

// batch is the deliveries of one commit.
type batch struct {
	at    time.Duration // true time, plus the leaps
	count int
	rate  float64
}

// instant is when a step began.
type instant struct {
	clock   time.Time     // by its node's clock
	elapsed time.Duration // as in batch
}

func (a *actor) instant() instant { return instant{a.now(), a.time + a.flow.leaps} }

func (w *world) stepClock(by time.Duration) {
	w.offset += by
	w.flow.leaps += max(by, 0)
}

func (w *world) changeFlow() { w.setFlow(pick(w, 0, 1, 3, 12), pick(w, 0, 0.8, 7.5, calmRate)) }

func (w *world) setFlow(maxInFlight int, rate float64) {
	w.tell("max_in_flight is %d, and the rate %v", maxInFlight, rate)
	g := *w.db.group
	g.MaxInFlight = maxInFlight
	if g.Push != nil && maxInFlight == 0 {
		g.MaxInFlight = mq.DefaultPushesInFlight
	}
	g.Rate = rate
	w.db.group = &g
	w.setPaused(g.Paused)
}

// someTTL returns the start of a new message's Meta.
func (w *world) someTTL() string {
	if !w.config.TTL || w.chance(0.6) {
		return ""
	}
	return fmt.Sprintf(`"ttl_ms":%d,`, pick(w, 5, 200, 1500))
}

// checkRate checks every span that ends with a commit, by the highest rate that the group had in it.
func (w *world) checkRate(state string, c claims) {
	if c.deliveries == 0 {
		return
	}
	if w.db.group.Rate == 0 {
		delete(w.flow.batches, state)
		return
	}
	w.flow.batches[state] = append(w.flow.batches[state], batch{c.began.elapsed, c.deliveries, w.db.group.Rate})
	var slack time.Duration
	if w.flow.skewed {
		slack = lease
	}
	var count int
	var rate float64
	var end time.Duration
	var tight bool
	for _, b := range slices.Backward(w.flow.batches[state]) {
		count += b.count
		rate = max(rate, b.rate)
		end = max(end, b.at)
		most := rate*(end-b.at+slack).Seconds() + max(rate, 1) + 1e-6
		w.must(float64(count) <= most, "%d deliveries in %v pass the rate of %v", count, end-b.at, rate)
		tight = tight || float64(count+1) > most
	}
	if tight {
		w.counts["commits at the rate"]++
	}
}

// checkMaxInFlight checks that a commit which adds to what is in flight keeps to the limit, both by what consumers were
// told and by what is stored. The latter shows a lease that was restored, too.
func (w *world) checkMaxInFlight(state string, c claims, before, after *group.State) {
	limit := int64(w.db.group.MaxInFlight)
	stored := after.Counts().InFlight
	if limit == 0 || len(c.leases) == 0 && stored <= before.Counts().InFlight {
		return
	}
	var held int64
	for _, m := range slices.Concat(w.db.log...) {
		if w.owed(state, m) && w.entry(state, m).until > w.latest.UnixMilli() {
			held++
		}
	}
	w.must(max(held, stored) <= limit, "%d are held and %d stored as leased, for a max_in_flight of %d", held, stored, limit)
	if stored == limit {
		w.counts["commits at max_in_flight"]++
	}
}

// enterPastTTL enters the messages that a commit has dropped for their ttl, and checks that it counted just those. One
// that it dropped too soon stays owed.
func (w *world) enterPastTTL(state string, c claims, before, after *group.State) {
	if !w.config.TTL {
		return
	}
	var dropped, mayHaveDropped int64
	for _, m := range slices.Concat(w.db.log...) {
		gone := m.Matches(w.db.group.Filter) && w.entry(state, m).fate == unfinished && !w.holds(state, after, m)
		switch {
		case !gone || !m.PastTTL(c.began.clock.UnixMilli()):
		case m.Offset < w.db.floors[m.Queue]: // the node may not have known that retention had taken it
			mayHaveDropped++
		default:
			dropped++
			(*w.ledger)[entryKey{state, m}] = entry{fate: pastTTL}
		}
	}
	counted := after.TTLExpired - before.TTLExpired
	w.must(counted >= dropped && counted <= dropped+mayHaveDropped, "%d were past their ttl, and %d are counted", dropped, counted)
	w.counts["messages past their ttl"] += int(dropped)
}

// holds reports whether a stored state, or its rows, still has a message to deliver or to be settled.
func (w *world) holds(state string, s *group.State, m *mq.Message) bool {
	q := &s.Queues[m.Queue]
	_, inSpan := q.At(m.Offset)
	wait, waiting := q.Waiting[m.OrderHash()]
	parked := slices.ContainsFunc(w.db.states[state].retries, func(r group.Retry) bool {
		return r.Letter == 0 && r.Queue == m.Queue && r.Offset == m.Offset
	})
	return s.Absent || m.Offset >= q.Next || inSpan || parked || waiting && m.Offset >= wait.From
}

// storedState returns a state as it is stored, with nothing applied to it.
func (w *world) storedState(state string) *group.State {
	row := w.db.states[state]
	if row == nil {
		return new(group.State)
	}
	s, err := group.Decode(row.encoded)
	w.must(err == nil, "the stored state cannot be read: %v", err)
	return s
}
