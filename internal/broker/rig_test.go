package broker

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/pgtest"
	"github.com/halfpast/halfpast/internal/quota"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/migrations"
	"github.com/halfpast/halfpast/repo"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// rig is a broker on a real database. It gets no hints or alarms and does not poll, unless its test does that for it.
type rig struct {
	*Broker
	t     *testing.T
	url   string
	relay *wake.Relay

	reportedMu sync.Mutex
	reported   map[string]int // failures, by source
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	url := pgtest.URL(t)
	if _, err := migrations.Up(t.Context(), url); err != nil {
		t.Fatal(err)
	}
	return openRig(t, url)
}

func openRig(t *testing.T, url string) *rig {
	r := &rig{t: t, url: url, reported: map[string]int{}, relay: wake.NewRelay(silence{}, nil)}
	db, err := repo.Open(t.Context(), url, 4)
	r.ok(err)
	t.Cleanup(db.Close)
	log := slog.New(slog.DiscardHandler)
	r.Broker = New(db, wake.NewHub(r.relay, "default"), nil, Options{
		Limits: mq.DefaultLimits(), AutoCreate: true, Waiters: NewWaiters(100), Waiting: func(float64) {}, Cache: logcache.New(32 << 20), Log: log,
		Alarm: func(time.Time, wake.Key) {}, Quotas: quota.New(db, db.Namespaces, nil),
		Trouble: trouble.New(log, func(source string) {
			r.reportedMu.Lock()
			defer r.reportedMu.Unlock()
			r.reported[source]++
		}),
	})
	return r
}

// silence is a transport on which no other node is ever heard.
type silence struct{ wake.Transport }

func (silence) Listen(ctx context.Context, up func(), _ func(string, []string)) error {
	up()
	<-ctx.Done()
	return nil
}

// beAlone has the node believe that there is no other.
func (r *rig) beAlone() {
	go r.relay.Listen(r.t.Context())
	for !r.hub.Alone() {
		time.Sleep(time.Millisecond)
	}
}

// peer returns another node on the same database.
func (r *rig) peer() *rig { return openRig(r.t, r.url) }

func (r *rig) ok(err error) {
	if err != nil {
		r.t.Helper()
		r.t.Fatal(err)
	}
}

func (r *rig) reports(source string) int {
	r.reportedMu.Lock()
	defer r.reportedMu.Unlock()
	return r.reported[source]
}

func (r *rig) sql(statement string) {
	conn, err := pgx.Connect(r.t.Context(), r.url)
	r.ok(err)
	defer conn.Close(context.Background())
	_, err = conn.Exec(r.t.Context(), statement)
	r.ok(err)
}

// roundTrips returns how often the broker went to the database while fn ran.
func (r *rig) roundTrips(fn func()) int64 {
	before := r.repo.PoolStat().AcquireCount()
	fn()
	return r.repo.PoolStat().AcquireCount() - before
}

// group makes the group "g" of a topic.
func (r *rig) group(topic, settings string) *mq.Group {
	var in api.GroupSettings
	r.ok(json.Unmarshal([]byte(settings), &in))
	_, _, err := r.PutGroup(r.t.Context(), topic, "g", in, mq.CreateOrUpdate, GroupRights{})
	r.ok(err)
	g, err := r.repo.Groups.Get(r.t.Context(), topic, "g")
	r.ok(err)
	return g
}

// fill appends messages to the first queue of a group's topic.
func (r *rig) fill(g *mq.Group, count int) {
	var publish mq.Publish
	for range count {
		m := &mq.Message{ID: uuid.New(), Meta: []byte("{}"), Body: []byte("1")}
		publish.Drafts = append(publish.Drafts, mq.Draft{Message: m, ID: m.ID, Topic: g.Topic})
	}
	r.ok(r.repo.Log.Publish(r.t.Context(), &publish))
}

// take receives without waiting.
func (r *rig) take(g *mq.Group, most int) Received {
	received, err := r.Receive(r.t.Context(), g.Topic.Name, g.Name, api.ReceiveRequest{Max: &most}, r.Limits.ReplyBytes)
	r.ok(err)
	return received
}

// waiter opens a stream, and returns once it waits for messages and has found none.
func (r *rig) waiter(g *mq.Group, consumer string) *Stream {
	s, err := r.OpenStream(r.t.Context(), g.Topic.Name, g.Name, api.StreamGroupParams{Consumer: &consumer})
	r.ok(err)
	r.t.Cleanup(s.Close)
	received, err := s.Next(r.t.Context(), 0)
	r.ok(err)
	if len(received.Deliveries) > 0 {
		r.t.Fatal("a waiter got messages at once")
	}
	for !s.actor.resting() {
		time.Sleep(time.Millisecond)
	}
	return s
}

func (a *actor) resting() bool {
	a.inboxMu.Lock()
	defer a.inboxMu.Unlock()
	return !a.running
}

// next returns how many messages a stream gets next.
func (r *rig) next(s *Stream) (int, error) {
	received, err := s.Next(r.t.Context(), 20*time.Second)
	return len(received.Deliveries), err
}
