package simulation

import (
	"container/heap"
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	lease       = 400 * time.Millisecond
	maxAttempts = 3
	plenty      = 1 << 30 // bytes
	// maxEvents ends a run that spins without time passing, or without end.
	maxEvents = 2_000_000
)

var dawn = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// world is one run: the database, the nodes and the clients, and all that is about to happen to them.
type world struct {
	random *rand.Rand
	config config
	agenda agenda
	events int           // how many have been put on the agenda
	time   time.Duration // true time, which nobody in the run can read
	offset time.Duration // of the database's clock

	db      *model
	ledger  *ledger
	standby *history // what a failover may go back to
	nodes   []*node
	clients []*client

	stormy     bool            // faults are being injected
	deaf       bool            // every hint is lost
	upsets     int             // counts all but commits that can change what a receive should get
	lostAlarms []time.Duration // when each was due
	lostTouch  bool            // an operator's change was stored, and no node was told
	latest     time.Time       // the furthest that any clock has come
	published  int
	leased     map[int64]bool // every token that was ever stored, in any history
	lastCommit claims
	flow       flowRecord
	mood       int // the status that a push group's endpoint mostly answers with
	counts     counts

	story   hash.Hash64
	narrate func(format string, args ...any) // nil unless the story is wanted
}

// history is the database and what the ledger knows of it, at one instant.
type history struct {
	db     *model
	ledger *ledger
}

// config is what a seed makes of the group and its surroundings.
type config struct {
	Mode           mq.Mode
	Queues, Nodes  int
	Clients        int
	Priority       bool
	Filter         bool
	Block          bool
	Flow           bool // the group has max_in_flight or a rate, and the operator changes them
	TTL            bool // some messages have one
	Push           bool // the clients are pushers
	KeepUnconsumed bool
	Pooled         bool // nodes get no hints
	CacheBytes     int
	CallFaults     float64 // the chance of one for each call to the database
}

// counts is what happened, by name. Those of faults start with "fault: ".
type counts map[string]int

// violation ends a run.
type violation string

func newWorld(seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), leased: map[int64]bool{}, counts: counts{}, story: fnv.New64a()}
	c := config{
		Mode:   []mq.Mode{mq.ModeShared, mq.ModeOrdered, mq.ModeCluster, mq.ModeBroadcast}[seed%4],
		Queues: pick(w, 1, 2, 3, 6), Nodes: pick(w, 1, 1, 2, 2, 3), Clients: 1 + w.random.IntN(5),
		Filter: w.chance(0.3), KeepUnconsumed: w.chance(0.6), Pooled: w.chance(0.15),
		CacheBytes: pick(w, 0, 20_000, plenty), CallFaults: pick(w, 0.005, 0.03, 0.1),
	}
	c.Priority = c.Mode == mq.ModeShared && c.Queues > 1 && w.chance(0.3)
	c.Block = c.Mode != mq.ModeShared && w.chance(0.3)
	c.Flow = w.chance(0.4)
	c.TTL = w.chance(0.3)
	c.Push = (c.Mode == mq.ModeShared || c.Mode == mq.ModeOrdered) && seed/4%3 == 0
	w.config = c

	g := &mq.Group{
		ID: 7, Version: 1, Name: "group", Topic: mq.TopicRef{ID: 3, Name: "topic", Queues: c.Queues, Priority: c.Priority},
		Policy: mq.Policy{
			Mode: c.Mode, Start: mq.Earliest, Lease: lease, MaxAttempts: maxAttempts, Block: c.Block,
			Backoff: []time.Duration{30 * time.Millisecond, 300 * time.Millisecond}, ConsumerExpiry: 72 * time.Hour,
		},
	}
	if c.Push {
		g.Settings.Push = &mq.PushSettings{}
		g.Push = &mq.Push{Settings: g.Settings.Push, Timeout: lease}
		g.MaxInFlight = mq.DefaultPushesInFlight
	}
	if c.Filter {
		limits := mq.DefaultLimits()
		filter, err := limits.CompileFilter("wanted", "")
		w.must(err == nil, "compile the filter: %v", err)
		g.Filter = filter
	}
	w.db = newModel(g, func() time.Time { return w.clock(0) })
	w.ledger = &ledger{}
	w.flow.batches = map[string][]batch{}
	for i := range c.Nodes {
		w.nodes = append(w.nodes, newNode(w, i))
	}
	for i := range c.Clients {
		w.clients = append(w.clients, &client{world: w, name: fmt.Sprint("c", i), streams: w.chance(0.4)})
	}
	return w
}

// clock reads the database's clock, as one who is off by skew does.
func (w *world) clock(skew time.Duration) time.Time {
	now := dawn.Add(w.time + w.offset + skew)
	if now.After(w.latest) {
		w.latest = now
	}
	return now
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) upTo(most time.Duration) time.Duration {
	return time.Microsecond + time.Duration(w.random.Int64N(int64(most)))
}

// hop is the time that one way over the network takes.
func (w *world) hop() time.Duration { return w.upTo(time.Millisecond) }

// fault reports whether a fault with some chance strikes now, and counts it if so.
func (w *world) fault(name string, p float64) bool {
	if !w.stormy || !w.chance(p) {
		return false
	}
	w.counts["fault: "+name]++
	w.tell("fault: %s", name)
	return true
}

// tell adds to the run's story, whose hash shows whether two runs were the same.
func (w *world) tell(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	_, _ = fmt.Fprint(w.story, int64(w.time), line)
	if w.narrate != nil {
		w.narrate("%12v %s", w.time, line)
	}
}

func (w *world) must(ok bool, format string, args ...any) {
	if !ok {
		panic(violation(fmt.Sprintf("at %v: ", w.time) + fmt.Sprintf(format, args...)))
	}
}

// after puts something on the agenda.
func (w *world) after(delay time.Duration, do func()) {
	w.events++
	w.must(w.events < maxEvents, "the run does not end")
	heap.Push(&w.agenda, item{w.time + delay, w.events, do})
}

// pass lets some time go by.
func (w *world) pass(span time.Duration) {
	end := w.time + span
	for len(w.agenda) > 0 && w.agenda[0].at <= end {
		next := heap.Pop(&w.agenda).(item)
		w.time = next.at
		next.do()
	}
	w.time = end
}

type item struct {
	at     time.Duration
	number int
	do     func()
}

// agenda implements heap.Interface.
type agenda []item

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(item)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].number < a[j].number
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
