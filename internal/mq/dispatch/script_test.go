package dispatch_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
)

const (
	lease  = 30 * time.Second
	plenty = 8 << 20
)

// script plays the node and the store around one core, and writes down what the core does.
type script struct {
	t     *testing.T
	core  *dispatch.Core
	now   time.Time
	group *mq.Group
	names map[*dispatch.Request]string

	tail   dispatch.Tail
	cached map[*mq.Message]bool
	alone  bool

	era    int64
	log    [][]*mq.Message
	stored []byte
	loaded *group.State
	parked []group.Retry
	read   int // bytes of bodies

	prefetches int

	// instead has, for the next call of a name, what happens during it and what it returns if not its usual result.
	instead map[string][]func() dispatch.Event
}

func newScript(t *testing.T, mode mq.Mode, queues int) *script {
	s := &script{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), alone: true, log: make([][]*mq.Message, queues),
		names: map[*dispatch.Request]string{}, cached: map[*mq.Message]bool{}, instead: map[string][]func() dispatch.Event{},
		stored: group.NewState(make([]int64, queues)).Encode(),
		group: &mq.Group{ID: 1, Version: 1, Topic: mq.TopicRef{Queues: queues}, Policy: mq.Policy{
			Mode: mode, Lease: lease, MaxAttempts: 2, Backoff: []time.Duration{time.Second},
		}},
	}
	s.core = dispatch.New(s)
	return s
}

func (s *script) Tail() dispatch.Tail { return s.tail }
func (s *script) Alone() bool         { return s.alone }

func (s *script) Cached(_ int64, queue int, offset int64) []*mq.Message {
	run := s.log[queue][offset:]
	n := 0
	for n < len(run) && s.cached[run[n]] {
		n++
	}
	if n == 0 {
		return nil
	}
	return run[:n]
}

func (s *script) bounds() mq.Bounds {
	b := mq.Bounds{Era: 1 + s.era, Floors: make([]int64, len(s.log)), Stamps: make([]time.Time, len(s.log))}
	for _, messages := range s.log {
		b.Heads = append(b.Heads, int64(len(messages)))
	}
	return b
}

// store appends messages behind the node's back.
func (s *script) store(queue, count, bytes int) []*mq.Message {
	for range count {
		m := &mq.Message{Queue: queue, Offset: int64(len(s.log[queue])), Meta: []byte("{}"), Body: make([]byte, bytes)}
		s.log[queue] = append(s.log[queue], m)
	}
	return s.log[queue][len(s.log[queue])-count:]
}

// publish appends messages through the node.
func (s *script) publish(queue, count int) {
	for _, m := range s.store(queue, count, 10) {
		s.cached[m] = true
	}
	s.tail.Learn(new(s.bounds()))
	s.send(dispatch.LogGrew)
}

func (s *script) send(event dispatch.Event) { s.core.Handle(event, s.now) }

func (s *script) request(name string, r *dispatch.Request) *dispatch.Request {
	s.names[r] = name
	s.send(r)
	return r
}

func wanting(consumer string, most int) *group.Request {
	return &group.Request{Consumer: consumer, Max: most, MaxBytes: plenty}
}

func (s *script) receive(name string, most int) *dispatch.Request {
	return s.request(name, &dispatch.Request{Receive: wanting(name, most)})
}

func (s *script) poll(name string, most int) *dispatch.Request {
	return s.request(name, &dispatch.Request{Receive: wanting(name, most), Wait: true})
}

func (s *script) receipts(r *dispatch.Request) (receipts []mq.Receipt) {
	for _, d := range r.Deliveries {
		receipts = append(receipts, mq.Receipt{GroupID: s.group.ID, Queue: d.Queue, Offset: d.Offset, Token: d.Token})
	}
	return receipts
}

func (s *script) acking(r *dispatch.Request) func(*group.Machine) {
	return func(m *group.Machine) { m.Ack(s.receipts(r)) }
}

// fail makes the next call of a name return a result.
func (s *script) fail(name string, result dispatch.Event) {
	s.instead[name] = append(s.instead[name], func() dispatch.Event { return result })
}

// during makes something happen during the next call of a name.
func (s *script) during(name string, do func()) {
	s.instead[name] = append(s.instead[name], func() dispatch.Event {
		do()
		return nil
	})
}

// run drives the core until it is at rest, and returns what it did.
func (s *script) run() string {
	var did []string
	for {
		out := s.core.Next(s.now)
		for _, r := range out.Answers {
			if r.Err != nil {
				did = append(did, s.names[r]+" fails")
			} else {
				did = append(did, fmt.Sprint(s.names[r], " gets ", len(r.Deliveries)))
			}
		}
		if out.Failure != nil && len(out.Answers) == 0 {
			did = append(did, "failure")
		}
		for _, read := range out.Prefetch {
			s.prefetches++
			s.resultOf(read)
		}
		if out.Linger > 0 {
			did = append(did, "linger")
		}
		if out.Call == nil && !out.Again {
			return strings.Join(did, ", ")
		}
		if out.Call != nil {
			did = append(did, s.perform(out.Call))
		}
		if len(did) > 1000 {
			s.t.Fatalf("the core does not come to rest: %v", did[:20])
		}
	}
}

func (s *script) expect(want string) {
	s.t.Helper()
	if got := s.run(); got != want {
		s.t.Fatalf("the core did: %s\n        want: %s", got, want)
	}
}

func (s *script) perform(call dispatch.Call) string {
	name := strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", call), "dispatch."))
	var result dispatch.Event
	if instead := s.instead[name]; len(instead) > 0 {
		s.instead[name] = instead[1:]
		result = instead[0]()
	}
	if result == nil {
		result = s.resultOf(call)
	}
	s.send(result)
	if read, ok := call.(dispatch.ReadLog); ok {
		return fmt.Sprintf("read %d from %d/%d", read.Count, read.Queue, read.From)
	}
	return name
}

func (s *script) resultOf(call dispatch.Call) dispatch.Event {
	switch call := call.(type) {
	case dispatch.Load, dispatch.Lock:
		var err error
		s.loaded, err = group.Decode(s.stored)
		if err != nil {
			s.t.Fatal(err)
		}
		s.tail.Behind = false
		s.tail.Learn(new(s.bounds()))
		return dispatch.Loaded{Group: s.group, State: s.loaded, Bounds: s.bounds()}
	case dispatch.Save:
		return s.save(call.Effects)
	case dispatch.Commit:
		return s.save(call.Effects)
	case dispatch.ReadRetries:
		return dispatch.Retries(s.parked[:min(call.Limit, len(s.parked))])
	case dispatch.ReadLog:
		var run dispatch.Messages
		for _, m := range s.log[call.Queue][call.From:] {
			call.Bytes -= len(m.Body)
			if len(run) > 0 && (len(run) == call.Count || call.Bytes < 0) {
				break
			}
			run = append(run, m)
			s.cached[m] = true
			s.read += len(m.Body)
		}
		return run
	}
	s.t.Fatalf("unexpected call %T", call)
	return nil
}

func (s *script) save(effects *group.Effects) dispatch.Event {
	if effects != nil {
		s.stored = s.loaded.Encode()
		s.parked = append(s.parked[len(effects.Unpark):], effects.Park...)
	}
	return dispatch.Stored{}
}

// warm gives the core a cached state.
func (s *script) warm() {
	s.t.Helper()
	s.request("first", &dispatch.Request{Settle: func(*group.Machine) {}})
	s.expect("load, first gets 0")
}
