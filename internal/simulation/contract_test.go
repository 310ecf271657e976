package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/internal/pgtest"
	"github.com/halfpast/halfpast/migrations"
	"github.com/halfpast/halfpast/repo"
)

// store is what the simulation takes the database to be.
type store interface {
	Publish(queue int, messages []*mq.Message) error
	Load(*repo.Snapshot) error
	Save(*repo.Snapshot, *group.Effects) error
	Step(*repo.Snapshot, func() (*group.Effects, error)) error
	ReadLog(dispatch.ReadLog) ([]*mq.Message, error)
	ReadLetters(*repo.Snapshot, dispatch.ReadLetters) (map[int64]*mq.Message, error)
	ReadRetries(s *repo.Snapshot, limit int) ([]group.Retry, error)
	ReadStart() ([]int64, error)
	Seek(consumer string, queue int, offset int64) error
	RetryNow(consumer string) error
	Redrive(consumer string) error
	SetPaused(bool) error
	Retain() error
}

// postgres is a store made of repo.
type postgres struct {
	ctx   context.Context
	db    *repo.Repo
	group *mq.Group
}

func (p postgres) Publish(queue int, messages []*mq.Message) error {
	var publish mq.Publish
	for _, m := range messages {
		publish.Drafts = append(publish.Drafts, mq.Draft{Message: m, ID: m.ID, Topic: p.group.Topic, Queue: queue})
	}
	return p.db.Log.Publish(p.ctx, &publish)
}

func (p postgres) Load(s *repo.Snapshot) error { return p.db.States.Load(p.ctx, s) }

func (p postgres) Save(s *repo.Snapshot, e *group.Effects) error {
	return p.db.States.Save(p.ctx, s, e)
}

func (p postgres) Step(s *repo.Snapshot, fn func() (*group.Effects, error)) error {
	return p.db.States.Step(p.ctx, s, func(repo.Reader) (*group.Effects, error) { return fn() })
}

func (p postgres) ReadLog(read dispatch.ReadLog) ([]*mq.Message, error) {
	at := logcache.Place{Topic: p.group.Topic.ID, Era: read.Era, Queue: read.Queue, Offset: read.From}
	run, _, err := logcache.New(0).Load(p.ctx, p.db.Log.Reader(p.ctx), at, logcache.Limit{Messages: read.Count, Bytes: read.Bytes})
	return run, err
}

func (p postgres) ReadLetters(s *repo.Snapshot, read dispatch.ReadLetters) (map[int64]*mq.Message, error) {
	return p.db.Log.Reader(p.ctx).Letters(s, read.Numbers, read.Bytes)
}

func (p postgres) ReadRetries(s *repo.Snapshot, limit int) ([]group.Retry, error) {
	return p.db.Log.Reader(p.ctx).Retries(s, limit)
}

func (p postgres) ReadStart() ([]int64, error) {
	return p.db.Log.Reader(p.ctx).Offsets(p.group.Topic.ID, p.group.Start)
}

func (p postgres) Seek(consumer string, queue int, offset int64) error {
	_, err := p.db.States.Seek(p.ctx, p.group, consumer, map[int]int64{queue: offset}, new(group.Sieve))
	return err
}

func (p postgres) RetryNow(consumer string) error {
	return p.db.States.RetryNow(p.ctx, p.group, consumer)
}

func (p postgres) Redrive(string) error {
	_, err := p.db.DeadLetters.Redrive(p.ctx, p.group, repo.Selection{Through: mq.Through{GroupID: p.group.ID, DiedBy: p.db.Now().Add(time.Hour)}})
	return err
}

func (p postgres) SetPaused(paused bool) error {
	_, err := p.db.Groups.SetPaused(p.ctx, p.group.Topic.Name, p.group.Name, paused)
	return err
}

func (p postgres) Retain() error {
	_, _, err := p.db.Topics.Put(p.ctx, p.group.Topic.Name, func(t mq.Topic) (mq.Topic, error) {
		t.Retention = "1ms"
		t.KeepFor = time.Millisecond
		t.KeepUnconsumed = false
		return t, nil
	})
	for err == nil {
		s := repo.Snapshot{Group: p.group}
		err = p.Load(&s)
		if err != nil || slices.Equal(s.Bounds.Floors, s.Bounds.Heads) {
			break
		}
		_, err = p.db.Upkeep.Retain(p.ctx, p.group.Topic.ID)
	}
	return err
}

// contract is one test's hold on a store, which has four messages in its first queue.
type contract struct {
	*testing.T
	store
	group    *mq.Group
	now      func() time.Time
	messages []*mq.Message
}

func (c *contract) ok(err error) {
	if err != nil {
		c.Helper()
		c.Fatal(err)
	}
}

func (c *contract) is(got, want any, what string) {
	if fmt.Sprint(got) != fmt.Sprint(want) {
		c.Helper()
		c.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (c *contract) refused(err, want error) {
	if !errors.Is(err, want) {
		c.Helper()
		c.Fatalf("got %v, want %v", err, want)
	}
}

func (c *contract) load() *repo.Snapshot {
	s := &repo.Snapshot{Group: c.group, Consumer: c.group.StateOf("a")}
	c.ok(c.Load(s))
	return s
}

func (c *contract) Read(_ int, from int64) []*mq.Message  { return c.messages[from:] }
func (c *contract) Letters([]int64) map[int64]*mq.Message { return nil }

// lease begins a step that leases some messages.
func (c *contract) lease(s *repo.Snapshot, n int) (*group.Machine, []mq.Receipt) {
	m := group.Begin(s.State, s.Group, s.Bounds, c.now())
	m.Log = c
	if m.Absent {
		m.Join(s.Bounds.Floors)
	}
	var receipts []mq.Receipt
	for _, d := range m.Receive(group.Request{Consumer: "a", Max: n, MaxBytes: plenty}) {
		receipts = append(receipts, receiptOf(c.group, d))
	}
	return m, receipts
}

func (c *contract) leaseAndSave(s *repo.Snapshot, n int) error {
	m, _ := c.lease(s, n)
	return c.Save(s, &m.Effects)
}

// park stores retries of the first three messages, due in the reverse of their order.
func (c *contract) park() {
	s := c.load()
	m, receipts := c.lease(s, 3)
	for i := range receipts {
		m.Nack(receipts[i:i+1], group.Failure{Delay: new(time.Duration(3-i) * time.Hour)})
	}
	c.ok(c.Save(s, &m.Effects))
}

func (c *contract) parked(limit int) (offsets []int64) {
	retries, err := c.ReadRetries(c.load(), limit)
	c.ok(err)
	for _, r := range retries {
		offsets = append(offsets, r.Offset)
	}
	return offsets
}

// contracts are what the simulation relies on. Those in broadcast mode say so.
var contracts = map[string]func(*contract){
	"of two saves from one version, the second loses": func(c *contract) {
		first, second := c.load(), c.load()
		c.ok(c.leaseAndSave(first, 1))
		c.refused(c.leaseAndSave(second, 2), repo.ErrConflict)
		c.ok(c.leaseAndSave(first, 2))
		s := c.load()
		c.is(s.State.Queues[0].Next, 3, "the cursor")
		c.is(s.Version, first.Version, "the version")
		c.is(s.Bounds.Heads, []int64{4, 0}, "the heads")
	},
	"broadcast: of two first saves, the second loses": func(c *contract) {
		first, second := c.load(), c.load()
		c.is(first.State.Absent, true, "absent")
		c.ok(c.leaseAndSave(first, 1))
		c.refused(c.leaseAndSave(second, 1), repo.ErrConflict)
		c.is(c.load().State.Absent, false, "absent")
	},
	"a load brings an old snapshot up to date": func(c *contract) {
		old := c.load()
		c.ok(c.leaseAndSave(c.load(), 2))
		c.ok(c.SetPaused(true))
		c.ok(c.Load(old))
		c.is(old.State.Queues[0].Next, 2, "the cursor")
		c.is(old.Group.Paused, true, "paused")
	},
	"a load in a new era trusts no version, as a lost history may have used the same": func(c *contract) {
		s := c.load()
		s.Bounds.Era--
		c.lease(s, 2)
		lost := *s.Group
		lost.Paused = true
		s.Group = &lost
		c.ok(c.Load(s))
		c.is(s.State.Queues[0].Next, 0, "the cursor")
		c.is(s.Group.Paused, false, "paused")
	},
	"a save loses to a change of settings": func(c *contract) {
		s := c.load()
		c.ok(c.SetPaused(true))
		c.refused(c.leaseAndSave(s, 1), repo.ErrConflict)
	},
	"nothing from another era is stored or read": func(c *contract) {
		s := c.load()
		s.Bounds.Era++
		c.refused(c.leaseAndSave(s, 1), repo.ErrConflict)
		_, err := c.ReadLog(dispatch.ReadLog{Era: s.Bounds.Era, Count: 1, Bytes: plenty})
		c.refused(err, logcache.ErrMoved)
	},
	"a save loses to a lock, and a locked step stores only if it ends well": func(c *contract) {
		s, other := c.load(), c.load()
		c.ok(c.Step(s, func() (*group.Effects, error) {
			c.refused(c.leaseAndSave(other, 1), repo.ErrConflict)
			m, _ := c.lease(s, 2)
			return &m.Effects, nil
		}))
		c.is(c.load().Version, s.Version, "the version")
		c.refused(c.Step(s, func() (*group.Effects, error) {
			m, _ := c.lease(s, 2)
			return &m.Effects, errCrashed
		}), errCrashed)
		c.is(c.load().State.Queues[0].Next, 2, "the cursor")
	},
	"a save that loses writes none of its effects": func(c *contract) {
		s := c.load()
		c.ok(c.leaseAndSave(c.load(), 1))
		m, receipts := c.lease(s, 1)
		m.Nack(receipts, group.Failure{})
		c.refused(c.Save(s, &m.Effects), repo.ErrConflict)
		c.is(c.parked(10), []int64{}, "the retries")
	},
	"a read starts at its offset, and has at least one message": func(c *contract) {
		run, err := c.ReadLog(dispatch.ReadLog{Era: c.load().Bounds.Era, From: 2, Count: 1, Bytes: 1})
		c.ok(err)
		c.is(run[0].ID, c.messages[2].ID, "the first message")
		c.is(run[0].Offset, 2, "its offset")
	},
	"retries come earliest first, and go when they are resumed": func(c *contract) {
		c.park()
		c.is(c.parked(2), []int64{2, 1}, "the retries")
		c.ok(c.RetryNow(""))
		s := c.load()
		retries, err := c.ReadRetries(s, 3)
		c.ok(err)
		m := group.Begin(s.State, s.Group, s.Bounds, c.now())
		m.Resume(retries, 2)
		c.ok(c.Save(s, &m.Effects))
		c.is(c.parked(10), []int64{2}, "the retries")
	},
	"a seek drops the retries, and a save loses to it": func(c *contract) {
		c.park()
		s := c.load()
		c.ok(c.Seek("", 0, 1))
		c.refused(c.leaseAndSave(s, 1), repo.ErrConflict)
		c.is(c.parked(10), []int64{}, "the retries")
		c.is(c.load().State.Queues[0].Next, 1, "the cursor")
	},
	"a dead letter outlives retention, and a redrive parks it": func(c *contract) {
		s := c.load()
		m, receipts := c.lease(s, 2)
		m.Nack(receipts[1:], group.Failure{Dead: true})
		c.ok(c.Save(s, &m.Effects))
		c.ok(c.Retain())
		c.ok(c.Redrive(""))
		c.is(c.parked(10), []int64{1}, "the retries")
		number := m.DeadLetters[0].Letter
		letters, err := c.ReadLetters(s, dispatch.ReadLetters{Numbers: []int64{number, number + 1}, Bytes: 1})
		c.ok(err)
		c.is(len(letters), 1, "the letters")
		c.is(letters[number].ID, c.messages[1].ID, "the message")
	},
	"what retention has taken can be neither read nor dead-lettered": func(c *contract) {
		s := c.load()
		m, receipts := c.lease(s, 1)
		m.Nack(receipts, group.Failure{Dead: true})
		c.ok(c.Retain())
		c.refused(c.Save(s, &m.Effects), repo.ErrConflict)
		_, err := c.ReadLog(dispatch.ReadLog{Era: s.Bounds.Era, Count: 1, Bytes: plenty})
		c.refused(err, logcache.ErrMoved)
		start, err := c.ReadStart()
		c.ok(err)
		c.is(start, []int64{4, 0}, "the start")
	},
}

func runContracts(t *testing.T, open func(t *testing.T, mode mq.Mode) *contract) {
	for name, test := range contracts {
		t.Run(name, func(t *testing.T) {
			mode := mq.ModeShared
			if strings.HasPrefix(name, "broadcast") {
				mode = mq.ModeBroadcast
			}
			c := open(t, mode)
			for range 4 {
				c.messages = append(c.messages, &mq.Message{ID: uuid.New(), Meta: []byte("{}"), Body: []byte("1")})
			}
			c.ok(c.Publish(0, c.messages))
			test(c)
		})
	}
}

func newGroup(g mq.Group, mode mq.Mode) (mq.Group, error) {
	var settings api.GroupSettings
	if err := json.Unmarshal(fmt.Appendf(nil, `{"mode": %q}`, mode), &settings); err != nil {
		return g, err
	}
	return g.With(settings, new(mq.DefaultLimits()))
}

func TestTheModelKeepsTheContract(t *testing.T) {
	t.Parallel()
	runContracts(t, func(t *testing.T, mode mq.Mode) *contract {
		c := &contract{T: t, now: func() time.Time { return dawn }}
		g, err := newGroup(mq.Group{Topic: mq.TopicRef{Queues: 2}}, mode)
		c.ok(err)
		c.group = &g
		c.store = newModel(&g, c.now)
		return c
	})
}

func TestRepoKeepsTheContract(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	if _, err := migrations.Up(t.Context(), url); err != nil {
		t.Fatal(err)
	}
	db, err := repo.Open(t.Context(), url, 4)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	runContracts(t, func(t *testing.T, mode mq.Mode) *contract {
		c := &contract{T: t, now: db.Now}
		topic := uuid.NewString()
		_, _, err := db.Topics.Put(t.Context(), topic, func(mq.Topic) (mq.Topic, error) {
			topic := mq.DefaultTopic(topic)
			topic.Queues = 2
			return topic, nil
		})
		c.ok(err)
		status, _, err := db.Groups.Put(t.Context(), topic, "group", false, func(g mq.Group) (mq.Group, error) { return newGroup(g, mode) })
		c.ok(err)
		c.group = status.Group
		c.store = postgres{t.Context(), db, c.group}
		return c
	})
}
