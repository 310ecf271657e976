package metrics

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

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

func (f family) metric(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}

var (
	topicAppended  = counter("topic_appended_total", "Messages that ever entered the topic's log.", "topic")
	topicStored    = gauge("topic_stored_messages", "Messages in the topic's log.", "topic")
	topicTimers    = gauge("topic_timers", "Pending timers, counted up to 10,000.", "topic")
	topicFailing   = gauge("topic_failing_jobs", "Background jobs of the topic that are failing. Only a topic that has some is listed.", "topic")
	outboxRows     = gauge("outbox_rows", "Messages published from SQL that are not yet in their topics, counted up to 10,000.")
	outboxOldest   = gauge("outbox_oldest_age_seconds", "Time since the oldest of those was published.")
	setAside       = gauge("set_aside_rows", "Rows that could not be applied, in the table set_aside.", "kind")
	groupLag       = gauge("group_lag", "Unfinished messages, counted before filters.", "topic", "group")
	groupOldest    = gauge("group_oldest_age_seconds", "Age of the oldest unfinished message.", "topic", "group")
	groupInFlight  = gauge("group_in_flight", "Messages leased to consumers.", "topic", "group")
	groupRetrying  = gauge("group_retrying", "Messages that failed or were put off, and will come again.", "topic", "group")
	groupBlocked   = gauge("group_blocked", "Messages out of attempts that hold up a key or queue.", "topic", "group")
	groupDead      = gauge("group_dead_letters", "Dead letters.", "topic", "group")
	groupFinished  = counter("group_finished_total", "Messages settled, filtered out, past their ttl or dead-lettered.", "topic", "group")
	groupExpired   = counter("group_expired_total", "Messages lost to retention or consumer expiry.", "topic", "group")
	groupPastTTL   = counter("group_ttl_expired_total", "Messages finished without a delivery because they were past their ttl.", "topic", "group")
	undecided      = gauge("transactions_undecided", "Undecided transactions, counted up to 10,000.", "producer", "state")
	commitsWaiting = gauge("transactions_waiting", "Commits that wait for an earlier transaction, counted up to 10,000.", "producer")
	oldestWaiting  = gauge("transactions_waiting_oldest_age_seconds", "Time since the oldest of those was committed.", "producer")
)

// state is what the database holds of one namespace, as of the last reading. It is the same on every node.
type state struct{ last atomic.Pointer[reading] }

// reading is one reading of a namespace.
type reading struct {
	now     func() time.Time
	at      time.Time // when it began, by the database's clock; zero if it failed
	metrics []prometheus.Metric
	ages    []age
}

// age is a gauge that grows with time, even while the reading is not repeated.
type age struct {
	family
	since  time.Time // zero for an age of 0
	labels []string
}

func (r *reading) add(f family, value int64, labels ...string) {
	r.metrics = append(r.metrics, f.metric(float64(value), labels...))
}

func (r *reading) addAge(f family, since time.Time, labels ...string) {
	r.ages = append(r.ages, age{f, since, labels})
}

// Describe describes nothing, so that registering does not reach the database.
func (*state) Describe(chan<- *prometheus.Desc) {}

func (s *state) Collect(out chan<- prometheus.Metric) {
	r := s.last.Load()
	if r == nil {
		return
	}
	for _, m := range r.metrics {
		out <- m
	}
	now := r.now()
	for _, a := range r.ages {
		var seconds float64
		if !a.since.IsZero() {
			seconds = max(now.Sub(a.since), 0).Truncate(time.Millisecond).Seconds()
		}
		out <- a.metric(seconds, a.labels...)
	}
}

func (s *state) readAt() time.Time {
	if r := s.last.Load(); r != nil {
		return r.at
	}
	return time.Time{}
}

// read reads the namespace anew. If it fails, it keeps the part that it could read.
func (s *state) read(ctx context.Context, db *repo.Repo, directory repo.Namespaces, troubles *trouble.Reporter) error {
	r := &reading{now: db.Clock()}
	began := db.Now()
	err := errors.Join(r.readBacklogs(ctx, db), r.readTopics(ctx, db), r.readGroups(ctx, db, troubles), r.readProducers(ctx, db), r.readKeys(ctx, db),
		r.readQuotas(ctx, db, directory))
	if err == nil {
		r.at = began
	}
	s.last.Store(r)
	return err
}

var everything = []string{"%"}

// eachPage calls list with each page of a list, for as long as it returns the token of another.
func eachPage(list func(mq.Page) (next *string, err error)) error {
	limits := mq.DefaultLimits()
	var next *string
	for {
		page, err := limits.ParsePage(new(mq.MaxPage), next)
		if err != nil {
			return err
		}
		next, err = list(page)
		if err != nil || next == nil {
			return err
		}
	}
}

func (r *reading) readBacklogs(ctx context.Context, db *repo.Repo) error {
	outbox, err := db.Outbox.Status(ctx)
	if err != nil {
		return err
	}
	r.add(outboxRows, outbox.Rows)
	r.addAge(outboxOldest, mq.Deref(outbox.Oldest))
	fromOutbox, fromTimers, err := db.Upkeep.SetAside(ctx)
	if err != nil {
		return err
	}
	r.add(setAside, fromOutbox, "outbox")
	r.add(setAside, fromTimers, "timers")
	return nil
}

func (r *reading) readTopics(ctx context.Context, db *repo.Repo) error {
	return eachPage(func(page mq.Page) (*string, error) {
		topics, next, err := db.Topics.List(ctx, everything, page)
		for _, t := range topics {
			r.add(topicAppended, t.Appended(), t.Name)
			r.add(topicStored, t.Stored(), t.Name)
			r.add(topicTimers, t.Timers, t.Name)
			if len(t.Errors) > 0 {
				r.add(topicFailing, int64(len(t.Errors)), t.Name)
			}
		}
		return next, err
	})
}

func (r *reading) readGroups(ctx context.Context, db *repo.Repo, troubles *trouble.Reporter) error {
	return eachPage(func(page mq.Page) (*string, error) {
		groups, next, err := db.Groups.List(ctx, everything, page)
		for _, g := range groups {
			r.addHealth(g)
			if g.Err != nil { // its counts are not known, and zeros would say that all is well
				troubles.Report("group", g.Err, "topic", g.Group.Topic.Name, "group", g.Group.Name)
				continue
			}
			labels := []string{g.Group.Topic.Name, g.Group.Name}
			totals := g.Totals()
			r.addAge(groupOldest, g.Oldest, labels...)
			r.add(groupLag, g.Lag(), labels...)
			r.add(groupDead, g.Dead(), labels...)
			r.add(groupInFlight, totals.InFlight, labels...)
			r.add(groupRetrying, totals.Retrying, labels...)
			r.add(groupBlocked, totals.Blocked, labels...)
			r.add(groupFinished, totals.Finished, labels...)
			r.add(groupExpired, totals.Expired, labels...)
			r.add(groupPastTTL, totals.TTLExpired, labels...)
			r.addPushStatus(g)
		}
		return next, err
	})
}

func (r *reading) readProducers(ctx context.Context, db *repo.Repo) error {
	return eachPage(func(page mq.Page) (*string, error) {
		producers, next, err := db.Producers.List(ctx, everything, page)
		for _, p := range producers {
			r.add(undecided, p.Prepared, p.Name, string(mq.Prepared))
			r.add(undecided, p.Unresolved, p.Name, string(mq.Unresolved))
			r.add(commitsWaiting, p.Waiting, p.Name)
			r.addAge(oldestWaiting, mq.Deref(p.WaitingSince), p.Name)
		}
		return next, err
	})
}
