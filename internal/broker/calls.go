package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/repo"
)

// Tail implements dispatch.Node.
func (a *actor) Tail() dispatch.Tail {
	if a.foreseen != nil {
		return a.foreseen.tail
	}
	return a.tail.known()
}

// Cached implements dispatch.Node.
func (a *actor) Cached(era int64, queue int, offset int64) []*mq.Message {
	if a.foreseen != nil {
		if run := a.foreseen.cached(era, queue, offset); run != nil {
			return run
		}
	}
	return a.broker.Cache.Peek(logcache.Place{Topic: a.tail.topic.ID, Era: era, Queue: queue, Offset: offset})
}

// Alone implements dispatch.Node.
func (a *actor) Alone() bool { return a.broker.hub.Alone() }

// perform makes one of the core's calls to the database, and returns its result. A step serves many requests, so it
// runs under the context of none of them.
func (a *actor) perform(call dispatch.Call) dispatch.Event {
	ctx := context.Background()
	states := a.broker.repo.States
	var result dispatch.Event = dispatch.Stored{}
	var err error
	switch call := call.(type) {
	case dispatch.Load:
		a.beginLoad(call.Whole)
		err = states.Load(ctx, &a.snapshot)
		if err == nil {
			result = a.loaded()
		}
	case dispatch.Lock:
		a.beginLoad(call.Whole)
		err = states.Step(ctx, &a.snapshot, a.whileLocked)
	case dispatch.Save:
		err = states.Save(ctx, &a.snapshot, call.Effects)
	default:
		result, err = a.read(call, a.broker.repo.Log.Reader(ctx))
	}
	switch {
	case err == nil:
		return result
	case errors.Is(err, repo.ErrConflict):
		return dispatch.Conflict{}
	case errors.Is(err, logcache.ErrMoved):
		return dispatch.LogMoved{}
	}
	return dispatch.Failed{Err: goneAs(err, mq.NoGroup(a.tail.topic.Name, a.snapshot.Group.Name))}
}

// whileLocked makes the core's calls between a Lock and its Commit, on the connection that holds the lock.
func (a *actor) whileLocked(reader repo.Reader) (*group.Effects, error) {
	result := a.loaded()
	for {
		call := a.nextCall(result)
		if commit, ok := call.(dispatch.Commit); ok {
			return commit.Effects, nil
		}
		var err error
		result, err = a.read(call, reader)
		if err != nil {
			return nil, err
		}
	}
}

func (a *actor) beginLoad(whole bool) {
	if whole {
		a.snapshot.State = nil
	}
	a.snapshot.Group = a.broker.noteGroup(a.snapshot.Group)
	a.tail.beginRead()
}

// loaded shares what a load found with the rest of the node, and returns it for the core.
func (a *actor) loaded() dispatch.Event {
	s := &a.snapshot
	a.broker.noteGroup(s.Group)
	a.tail.learn(&s.Bounds, a)
	return dispatch.Loaded{Group: s.Group, State: s.State, Bounds: s.Bounds}
}

func (a *actor) read(call dispatch.Call, reader repo.Reader) (dispatch.Event, error) {
	s := &a.snapshot
	switch call := call.(type) {
	case dispatch.ReadLog:
		at, limit := a.placeOf(call)
		run, _, err := a.broker.Cache.Load(context.Background(), a.logStore(reader, call.Era), at, limit)
		return dispatch.Messages(run), err
	case dispatch.ReadLetters:
		letters, err := reader.Letters(s, call.Numbers, call.Bytes)
		return dispatch.Letters(letters), err
	case dispatch.ReadRetries:
		retries, err := reader.Retries(s, call.Limit)
		return dispatch.Retries(retries), err
	case dispatch.ReadStart:
		offsets, err := reader.Offsets(s.Group.Topic.ID, s.Group.Start)
		return dispatch.Offsets(offsets), err
	}
	return nil, fmt.Errorf("a step made the call %T out of turn", call)
}

func (a *actor) prefetch(read dispatch.ReadLog) {
	at, limit := a.placeOf(read)
	a.broker.Cache.Prefetch(a.logStore(a.broker.repo.Log.Reader(context.Background()), read.Era), at, limit)
}

func (a *actor) placeOf(read dispatch.ReadLog) (logcache.Place, logcache.Limit) {
	at := logcache.Place{Topic: a.tail.topic.ID, Era: read.Era, Queue: read.Queue, Offset: read.From}
	return at, logcache.Limit{Messages: read.Count, Bytes: read.Bytes}
}

// logStore returns where the log of an era is read. Only the primary can tell a step that its era is over.
func (a *actor) logStore(reader repo.Reader, era int64) logcache.Store {
	bounds := a.tail.known().Bounds
	if bounds.Era != era {
		return reader
	}
	return reader.CatchUp(a.broker.Standby, bounds)
}
