package group_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

const (
	lease    = 100 * time.Millisecond
	noLimit  = 1 << 30
	firstDay = 1_800_000_000_000
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// letter is a row of dead letters.
type letter struct {
	group.DeadLetter
	redriven bool
}

// stored is a state's row and its journal.
type stored struct {
	row      []byte
	entries  [][]byte
	restarts int // of the journal
}

// world stands in for the broker and the database around one state.
type world struct {
	t       failer
	group   *mq.Group
	bounds  mq.Bounds
	now     int64
	log     [][]*mq.Message
	state   *group.State
	stored  stored
	errors  map[group.Position]string
	parked  []group.Retry
	letters map[int64]*letter

	written int // bytes of state, over all steps

	reads, run int  // how many more reads the log answers in this step, and with how many messages
	cut        bool // it refused one
}

func newWorld(t failer, mode mq.Mode, queues int) *world {
	w := &world{
		t: t, now: firstDay, log: make([][]*mq.Message, queues), letters: map[int64]*letter{}, run: noLimit,
		errors: map[group.Position]string{},
		bounds: mq.Bounds{Heads: make([]int64, queues), Floors: make([]int64, queues)},
		state:  group.NewState(make([]int64, queues)),
		group: &mq.Group{ID: 7, Topic: mq.TopicRef{Queues: queues}, Policy: mq.Policy{
			Mode: mode, Lease: lease, Backoff: []time.Duration{lease / 2, 3 * lease}, ConsumerExpiry: time.Hour,
		}},
	}
	w.store()
	return w
}

func (w *world) must(ok bool, format string, args ...any) {
	if !ok {
		w.t.Helper()
		w.t.Fatalf(format+"\nstate: %.4000s", append(args, describe(w.state))...)
	}
}

func (w *world) publish(queue int, tag, key string) *mq.Message {
	m := &mq.Message{Queue: queue, Offset: w.bounds.Heads[queue], Meta: fmt.Appendf(nil, `{"tag":%q,"order_key":%q}`, tag, key)}
	w.log[queue] = append(w.log[queue], m)
	w.bounds.Heads[queue]++
	return m
}

// refuses turns down every other read once the budget is spent, as the broker's log still gives what it has loaded.
func (w *world) refuses() bool {
	w.reads--
	w.cut = w.reads < 0
	return w.cut && w.reads%2 != 0
}

func (w *world) Read(queue int, from int64) []*mq.Message {
	w.must(from >= w.bounds.Floors[queue] && from < w.bounds.Heads[queue], "read of %d/%d, outside %+v", queue, from, w.bounds)
	if w.refuses() {
		return nil
	}
	rest := w.log[queue][from:]
	return rest[:min(len(rest), w.run)]
}

func (w *world) Letters(numbers []int64) map[int64]*mq.Message {
	if w.refuses() {
		return nil
	}
	messages := map[int64]*mq.Message{}
	for _, n := range numbers {
		l := w.letters[n]
		w.must(l != nil && l.redriven, "read of letter %d, which is not being redriven", n)
		messages[n] = w.log[l.Queue][l.Offset]
	}
	return messages
}

// step runs fn on a machine, and stores the outcome if it is dirty.
func (w *world) step(fn func(*group.Machine)) *group.Machine {
	m := group.Begin(w.state, w.group, w.bounds, time.UnixMilli(w.now))
	m.Log, w.reads, w.cut = w, noLimit, false
	fn(m)
	w.must(m.Dirty || m.None(), "a step with effects is not dirty")
	if m.Dirty {
		w.store()
	}
	for at, cause := range m.Errors {
		w.errors[at] = cause
		if cause == "" {
			delete(w.errors, at)
		}
	}
	for _, r := range m.Unpark {
		i := w.parkedAt(r.Queue, r.Offset, r.Letter)
		w.must(i >= 0, "%+v is unparked, but has no row", r)
		w.parked = slices.Delete(w.parked, i, i+1)
	}
	for _, r := range m.Park {
		w.must(w.parkedAt(r.Queue, r.Offset, r.Letter) < 0, "%+v is parked twice", r)
		w.parked = append(w.parked, r)
	}
	for _, b := range m.DeadLetters {
		w.must(b.Again == (w.letters[b.Letter] != nil), "%+v is wrong about having a row", b)
		w.must(b.Again || b.Offset >= w.bounds.Floors[b.Queue], "%+v is buried after retention took it", b)
		w.letters[b.Letter] = &letter{DeadLetter: b}
	}
	for _, n := range m.RedrivesSettled {
		w.must(w.letters[n] != nil && w.letters[n].redriven, "letter %d is redeemed, but was not redriven", n)
		delete(w.letters, n)
	}
	return m
}

func (w *world) store() {
	write := w.state.Write()
	w.stored.row = write.Row
	if !write.Appends {
		w.stored.entries = nil
		w.stored.restarts++
	}
	if write.Entry != nil {
		w.stored.entries = append(w.stored.entries, write.Entry)
	}
	w.written += len(write.Row) + len(write.Entry)
	w.state.Written(write)
}

// checkErrors checks that just the messages that the state says have an error have a row for it.
func (w *world) checkErrors() {
	var want int
	for queue := range w.state.Queues {
		for s := range w.state.Queues[queue].Spans(0) {
			for offset := s.From; offset < s.To && s.HasError; offset++ {
				w.must(w.errors[group.Position{Queue: queue, Offset: offset}] != "", "%d/%d has lost its error", queue, offset)
				want++
			}
		}
	}
	w.must(len(w.errors) == want, "there are errors %v, but only %d messages have one", w.errors, want)
}

func (w *world) parkedAt(queue int, offset, letter int64) int {
	return slices.IndexFunc(w.parked, func(r group.Retry) bool { return r.Queue == queue && r.Offset == offset && r.Letter == letter })
}

// restart forgets all that was not stored.
func (w *world) restart() {
	state, err := group.Decode(w.stored.row, w.stored.entries...)
	w.must(err == nil, "decode: %v", err)
	w.state = state
}

// receive loads the retries that a request needs, and serves it.
func (w *world) receive(m *group.Machine, r group.Request) []group.Delivery {
	if wanted := m.RetriesWanted(r.Max); wanted > 0 {
		slices.SortStableFunc(w.parked, func(a, b group.Retry) int { return cmp.Compare(a.Due, b.Due) })
		m.Resume(w.parked[:min(len(w.parked), wanted+1)], wanted)
	}
	r.MaxBytes = cmp.Or(r.MaxBytes, noLimit)
	out := m.Receive(r)
	// Retries that retention took may have used up the demand. The broker then makes another step.
	w.cut = w.cut || len(m.Unpark) > 0 && m.RetriesWanted(1) > 0
	return out
}

// take is a step that only receives.
func (w *world) take(r group.Request) (out []group.Delivery) {
	w.step(func(m *group.Machine) { out = w.receive(m, r) })
	return out
}

func (w *world) receipts(deliveries ...group.Delivery) (receipts []mq.Receipt) {
	for _, d := range deliveries {
		receipts = append(receipts, mq.Receipt{GroupID: w.group.ID, Queue: d.Queue, Offset: d.Offset, Token: d.Token})
	}
	return receipts
}
