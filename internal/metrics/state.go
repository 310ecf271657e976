package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

const scrapeTimeout = 5 * time.Second

// Watch adds what is read at each scrape: the state in the database, which is the same on every node, and the pool.
func (m *Metrics) Watch(b *broker.Broker, db *repo.Repo, troubles *trouble.Reporter) {
	m.registry.MustRegister(state{b, db, troubles})
}

type state struct {
	broker  *broker.Broker
	db      *repo.Repo
	trouble *trouble.Reporter
}

// Describe describes nothing, so that registering does not reach the database.
func (state) Describe(chan<- *prometheus.Desc) {}

type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) family {
	return family{prometheus.NewDesc("halfpast_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	return family{gauge(name, help, labels...).desc, prometheus.CounterValue}
}

func emit[N int32 | int64 | float64](out chan<- prometheus.Metric, f family, value N, labels ...string) {
	out <- prometheus.MustNewConstMetric(f.desc, f.kind, float64(value), labels...)
}

var (
	databaseUp      = gauge("database_up", "1 if this scrape could read the database.")
	waiting         = gauge("waiting_requests", "Polls and streams open on this node.")
	poolConnections = gauge("db_pool_connections", "Database connections of this node.", "state")
	poolMax         = gauge("db_pool_max_connections", "The size of this node's pool.")
	poolWait        = counter("db_pool_wait_seconds_total", "Time spent waiting for a connection.")
	topicAppended   = counter("topic_appended_total", "Messages that ever entered the topic's log.", "topic")
	topicStored     = gauge("topic_stored_messages", "Messages in the topic's log.", "topic")
	topicTimers     = gauge("topic_timers", "Pending timers, counted up to 10,000.", "topic")
	topicFailing    = gauge("topic_failing_jobs", "Background jobs of the topic that are failing. Only a topic that has some is listed.", "topic")
	outboxRows      = gauge("outbox_rows", "Messages published from SQL that are not yet in their topics, counted up to 10,000.")
	outboxOldest    = gauge("outbox_oldest_age_seconds", "Time since the oldest of those was published.")
	setAside        = gauge("set_aside_rows", "Rows that could not be applied, in halfpast.set_aside.", "kind")
	groupLag        = gauge("group_lag", "Unfinished messages, counted before filters.", "topic", "group")
	groupOldest     = gauge("group_oldest_age_seconds", "Age of the oldest unfinished message.", "topic", "group")
	groupInFlight   = gauge("group_in_flight", "Messages leased to consumers.", "topic", "group")
	groupRetrying   = gauge("group_retrying", "Messages that failed and will come again.", "topic", "group")
	groupBlocked    = gauge("group_blocked", "Messages out of attempts that hold up a key or queue.", "topic", "group")
	groupDead       = gauge("group_dead_letters", "Dead letters.", "topic", "group")
	groupFinished   = counter("group_finished_total", "Messages settled, filtered out or dead-lettered.", "topic", "group")
	groupExpired    = counter("group_expired_total", "Messages lost to retention or consumer expiry.", "topic", "group")
	undecided       = gauge("transactions_undecided", "Undecided transactions, counted up to 10,000.", "producer", "state")
)

func (s state) Collect(out chan<- prometheus.Metric) {
	pool := s.db.PoolStat()
	emit(out, poolConnections, pool.AcquiredConns(), "busy")
	emit(out, poolConnections, pool.IdleConns(), "idle")
	emit(out, poolMax, pool.MaxConns())
	emit(out, poolWait, pool.EmptyAcquireWaitTime().Seconds())
	emit(out, waiting, s.broker.Waiting())

	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	err := errors.Join(
		s.outbox(ctx, out), s.setAside(ctx, out),
		eachPage(ctx, out, s.topics), eachPage(ctx, out, s.groups), eachPage(ctx, out, s.producers))
	s.trouble.Report("metrics", err)
	var up int64
	if err == nil {
		up = 1
	}
	emit(out, databaseUp, up)
}

func (s state) outbox(ctx context.Context, out chan<- prometheus.Metric) error {
	status, err := s.db.Outbox.Status(ctx)
	if err == nil {
		emit(out, outboxRows, status.Rows)
		emit(out, outboxOldest, status.Oldest.Seconds())
	}
	return err
}

func (s state) setAside(ctx context.Context, out chan<- prometheus.Metric) error {
	outbox, timers, err := s.db.Upkeep.SetAside(ctx)
	if err == nil {
		emit(out, setAside, outbox, "outbox")
		emit(out, setAside, timers, "timers")
	}
	return err
}

var everything = []string{"%"}

// lister emits the metrics of one page of a list, and returns the token of the next.
type lister func(context.Context, chan<- prometheus.Metric, mq.Page) (next *string, err error)

func eachPage(ctx context.Context, out chan<- prometheus.Metric, list lister) error {
	limits := mq.DefaultLimits()
	var next *string
	for {
		page, err := limits.ParsePage(new(mq.MaxPage), next)
		if err != nil {
			return err
		}
		next, err = list(ctx, out, page)
		if err != nil || next == nil {
			return err
		}
	}
}

func (s state) topics(ctx context.Context, out chan<- prometheus.Metric, page mq.Page) (*string, error) {
	list, err := s.broker.Topics(ctx, everything, page)
	for _, t := range list.Topics {
		emit(out, topicAppended, t.Appended, t.Name)
		emit(out, topicStored, t.Stored, t.Name)
		emit(out, topicTimers, t.Timers, t.Name)
		if len(t.Errors) > 0 {
			emit(out, topicFailing, int64(len(t.Errors)), t.Name)
		}
	}
	return list.NextPage, err
}

func (s state) groups(ctx context.Context, out chan<- prometheus.Metric, page mq.Page) (*string, error) {
	list, err := s.broker.Groups(ctx, everything, page)
	for _, g := range list.Groups {
		if g.Error != nil {
			continue // its counts are not known, and zeros would say that all is well
		}
		age, _ := mq.ParseDuration("oldest_age", g.OldestAge, 0, mq.Forever) // FormatDuration wrote it
		emit(out, groupOldest, age.Seconds(), g.Topic, g.Name)
		for f, n := range map[family]int64{
			groupLag: g.Lag, groupInFlight: g.InFlight, groupRetrying: g.Retrying, groupBlocked: g.Blocked,
			groupDead: g.Dead, groupFinished: g.Finished, groupExpired: g.Expired,
		} {
			emit(out, f, n, g.Topic, g.Name)
		}
	}
	return list.NextPage, err
}

func (s state) producers(ctx context.Context, out chan<- prometheus.Metric, page mq.Page) (*string, error) {
	list, err := s.broker.Producers(ctx, everything, page)
	for _, p := range list.Producers {
		emit(out, undecided, p.Prepared, p.Name, string(api.TransactionStatePrepared))
		emit(out, undecided, p.Unresolved, p.Name, string(api.TransactionStateUnresolved))
	}
	return list.NextPage, err
}
