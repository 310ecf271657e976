package simulation

import (
	"errors"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/repo"
)

// actor drives one core.
type actor struct {
	*node
	core     *dispatch.Core
	snapshot repo.Snapshot
	open     []*request // not yet answered
	settles  []settle   // what the requests' Settle functions have done since the last store
	lockedIn int64      // the era in which it took the lock that it holds, or 0
	alarms   []time.Time
	began    instant // of the step's last try
	reading  bool    // the step has paused for a read, so began stands
	foreseen *foresight
}

// post hands the core an event. Others may come before it is next asked what to do.
func (a *actor) post(event dispatch.Event) {
	if a.dead {
		return
	}
	a.core.Handle(event, a.now())
	a.waited = a.waited || a.core.Waiting()
	a.after(a.upTo(50*time.Microsecond), a.run)
}

func (a *actor) run() {
	if a.dead {
		return
	}
	if call := a.next(); call != nil {
		a.perform(call)
	}
}

// next asks the core what to do, and does all of it but its call.
func (a *actor) next() dispatch.Call {
	if !a.reading {
		a.began = a.instant()
	}
	out := a.core.Next(a.now())
	a.reading = a.reading && out.Call == nil && !out.Again
	for _, answer := range out.Answers {
		i := slices.IndexFunc(a.open, func(r *request) bool { return &r.Request == answer })
		a.must(i >= 0, "a request is answered twice")
		r := a.open[i]
		a.open = slices.Delete(a.open, i, i+1)
		a.checkAnswer(r)
		a.after(a.hop(), func() { r.then(r.Err) })
	}
	if out.Changed {
		a.tellPeers(func(peer *node) { peer.actor(a.snapshot.Consumer).post(dispatch.StateChanged) })
	}
	if !out.Alarm.IsZero() {
		a.setAlarm(out.Alarm)
	}
	if out.Linger > 0 {
		a.counts["lingers"]++
		a.after(out.Linger, func() { a.post(dispatch.LingerEnded) })
	}
	if out.Again {
		a.after(0, a.run)
	}
	return out.Call
}

func (a *actor) setAlarm(at time.Time) {
	wait := max(at.Sub(a.now()), 0)
	if a.fault("lost alarm", a.config.CallFaults/2) {
		a.lostAlarms = append(a.lostAlarms, a.time+wait)
		return
	}
	a.alarms = append(a.alarms, at)
	a.after(wait, a.ring)
}

// ring rings the alarms that are due by the node's clock.
func (a *actor) ring() {
	before := len(a.alarms)
	a.alarms = slices.DeleteFunc(a.alarms, func(at time.Time) bool { return !at.After(a.now()) })
	if len(a.alarms) < before {
		a.post(dispatch.AlarmRang)
	}
}

// followClock moves the alarms after the node's clock has stepped.
func (a *actor) followClock() {
	for _, at := range a.alarms {
		a.after(max(at.Sub(a.now()), 0), a.ring)
	}
}

func (a *actor) perform(call dispatch.Call) {
	switch call := call.(type) {
	case dispatch.Load:
		a.counts["loads"]++
		a.load(call.Whole)
	case dispatch.Lock:
		a.counts["locks"]++
		a.lock(call.Whole)
	case dispatch.Save:
		a.store(call.Effects)
	case dispatch.Commit:
		a.must(a.lockedIn != 0, "a commit with no lock")
		a.store(call.Effects)
	default:
		a.read(call)
	}
}

// call makes a round trip, and posts its result. A failure ends the lock, if there is one, and so does a failover.
func (a *actor) call(at func() (dispatch.Event, error), then func(dispatch.Event)) {
	var result dispatch.Event
	var err error
	lockedIn := a.lockedIn
	a.roundTrip(func() {
		if lockedIn != 0 && (lockedIn != a.db.era || a.lockedIn == 0) {
			err = errUnavailable
			return
		}
		result, err = at()
	}, func(lost error) {
		switch {
		case lost != nil:
			result = dispatch.Failed{Err: lost}
		case errors.Is(err, repo.ErrConflict):
			a.counts["conflicts"]++
			result = dispatch.Conflict{}
		case errors.Is(err, logcache.ErrMoved):
			a.counts["reads of a log that had moved"]++
			result = dispatch.LogMoved{}
		case err != nil:
			result = dispatch.Failed{Err: err}
		default:
			then(result)
			a.post(result)
			return
		}
		a.unlock(a.upTo(20 * time.Millisecond))
		a.post(result)
	})
}

func (a *actor) lock(whole bool) {
	switch {
	case a.dead:
	case a.db.locks[a.snapshot.Consumer]:
		a.after(a.upTo(4*time.Millisecond), func() { a.lock(whole) })
	default:
		a.db.locks[a.snapshot.Consumer] = true
		a.lockedIn = a.db.era
		a.load(whole)
	}
}

// unlock lets the lock go, if it is held, once the database has noticed.
func (a *actor) unlock(delay time.Duration) {
	era := a.lockedIn
	a.lockedIn = 0
	a.after(delay, func() {
		if era == a.db.era {
			delete(a.db.locks, a.snapshot.Consumer)
		}
	})
}

func (a *actor) load(whole bool) {
	if whole {
		a.snapshot.State = nil
	}
	a.tail.Behind = false
	s := a.snapshot
	a.call(func() (dispatch.Event, error) {
		err := a.db.Load(&s)
		return dispatch.Loaded{Group: s.Group, State: s.State, Bounds: s.Bounds}, err
	}, func(dispatch.Event) {
		a.snapshot = s
		if a.tail.Learn(&s.Bounds) {
			a.wake(a)
		}
	})
}

func (a *actor) store(effects *group.Effects) {
	locked := a.lockedIn != 0
	if effects == nil {
		a.call(func() (dispatch.Event, error) { return dispatch.Stored{}, nil }, func(dispatch.Event) { a.unlock(0) })
		return
	}
	w := newWrite(&a.snapshot, effects, a.now())
	claims := a.claims(effects)
	a.call(func() (dispatch.Event, error) { return dispatch.Stored{}, a.commit(w, claims, locked) }, func(dispatch.Event) {
		a.snapshot.Version = w.to
		a.unlock(0)
	})
}

// commit is a store at the database.
func (a *actor) commit(w write, c claims, locked bool) error {
	if !locked && a.db.locks[w.consumer] {
		return repo.ErrConflict
	}
	before := a.storedState(w.consumer)
	err := a.db.apply(w)
	if err == nil {
		a.checkCommit(w, c, before)
	}
	return err
}

func (a *actor) read(call dispatch.Call) {
	a.reading = true
	s := a.snapshot
	if _, ok := call.(dispatch.ReadLog); ok {
		a.counts["reads of the log"]++
		if a.lockedIn != 0 {
			a.counts["reads of the log under a lock"]++
		}
	}
	a.call(func() (dispatch.Event, error) {
		switch call := call.(type) {
		case dispatch.ReadLog:
			run, err := a.db.ReadLog(call)
			return dispatch.Messages(run), err
		case dispatch.ReadLetters:
			letters, err := a.db.ReadLetters(&s, call)
			return dispatch.Letters(letters), err
		case dispatch.ReadRetries:
			retries, err := a.db.ReadRetries(&s, call.Limit)
			return dispatch.Retries(retries), err
		default:
			offsets, err := a.db.ReadStart()
			return dispatch.Offsets(offsets), err
		}
	}, func(result dispatch.Event) {
		if run, ok := result.(dispatch.Messages); ok {
			a.cache.Add(mq.Batch{Era: call.(dispatch.ReadLog).Era, Messages: run})
		}
	})
}
