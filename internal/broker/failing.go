package broker

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/repo"
)

// failureChunk is how many messages of failures are loaded at a time, as each may be large.
const failureChunk = 16

// failure is a message that has failed, and waits for a retry or for an operator.
type failure struct {
	repo.Place
	consumer string
	letter   int64 // the dead letter that is being redriven, if it is one
	attempts int
	due      int64 // of its retry, in Unix milliseconds; 0 if it is blocked
	cause    string
}

// key orders failures by consumer, letter, queue and offset. It is never the zero key, which asks for the first page.
func (f *failure) key() mq.PageKey {
	return mq.PageKey{N: [3]int64{1 + f.letter, int64(f.Queue), f.Offset}, Text: f.consumer}
}

func (f *failure) view(topic string, message *mq.Message) api.Message {
	view := message.View(topic)
	view.Attempt = &f.attempts
	view.Error = &f.cause
	view.Consumer = mq.NonZero(f.consumer)
	view.Redriven = mq.NonZero(f.letter != 0)
	view.DeliverAt = nil
	if f.due != 0 {
		view.DeliverAt = new(time.UnixMilli(f.due))
	}
	return view
}

// holdUps yields what holds up a key or a queue in one state, by queue and offset, without any cause that is stored.
func (b *Broker) holdUps(state *repo.StateStatus) iter.Seq[failure] {
	now := b.repo.Now().UnixMilli()
	return func(yield func(failure) bool) {
		for queue, span := range state.HoldUps() {
			f := failure{consumer: state.Consumer, attempts: span.Failures, due: span.Until}
			if span.LeaseRanOut() {
				f.cause = group.LeaseExpired
			}
			switch span.Phase {
			case group.Lapsed:
				f.attempts++
				f.due = now
			case group.Ready:
				f.due = now
			default:
			}
			for offset := span.From; offset < span.To; offset++ {
				f.Place = repo.Place{Queue: queue, Offset: offset}
				if !yield(f) {
					return
				}
			}
		}
	}
}

func placesOf(failures []failure) []repo.Place {
	places := make([]repo.Place, len(failures))
	for i, f := range failures {
		places[i] = f.Place
	}
	return places
}

// eachMessage loads the messages of failures, and calls fn on each that is still there, until it returns false.
func (b *Broker) eachMessage(ctx context.Context, g *mq.Group, failures []failure, fn func(failure, *mq.Message) bool) error {
	reader := b.repo.Log.Reader(ctx)
	for chunk := range slices.Chunk(failures, failureChunk) {
		messages, err := reader.Messages(g.Topic.ID, placesOf(chunk))
		if err != nil {
			return err
		}
		for _, f := range chunk {
			message := messages[f.Place]
			if f.letter != 0 { // the log may no longer have it
				letters, err := reader.Letters(&repo.Snapshot{Group: g, Consumer: f.consumer}, []int64{f.letter}, 1)
				if err != nil {
					return err
				}
				message = letters[f.letter]
			}
			if message != nil && !fn(f, message) {
				return nil
			}
		}
	}
	return nil
}

// failurePage makes a page of failures. It is given one more than the page may take, if there is one.
func (b *Broker) failurePage(ctx context.Context, g *mq.Group, failures []failure, page mq.Page) (views []api.Message, next *string, err error) {
	fill := mq.NewPageFill[api.Message](page)
	err = b.eachMessage(ctx, g, failures, func(f failure, message *mq.Message) bool {
		return fill.Add(f.view(g.Topic.Name, message), f.key(), message.Size())
	})
	if !fill.Full() && len(failures) > page.Limit { // retention has taken some, so a short page may not be the last
		return fill.Items, failures[page.Limit].key().Token(), err
	}
	return fill.Items, fill.Next(), err
}

// Blocked lists what holds up a key or a queue.
func (b *Broker) Blocked(ctx context.Context, topic, name string, page mq.Page) (out api.Blocked, err error) {
	s, err := b.soundStatus(ctx, topic, name)
	if err != nil {
		return out, err
	}
	for queue := range s.Bounds.Heads {
		if slices.ContainsFunc(s.States, func(state *repo.StateStatus) bool { return state.Queues[queue].Full() }) {
			out.FullQueues = append(out.FullQueues, queue)
		}
	}
	var failures []failure
	for _, state := range s.States {
		more, err := b.holdUpsAfter(ctx, state, page.After, page.Limit+1-len(failures))
		if err != nil {
			return out, err
		}
		failures = append(failures, more...)
	}
	out.Messages, out.NextPage, err = b.failurePage(ctx, s.Group, failures, page)
	return out, err
}

// holdUpsAfter returns up to limit of a state's hold-ups that come after a key, with their causes.
func (b *Broker) holdUpsAfter(ctx context.Context, state *repo.StateStatus, after mq.PageKey, limit int) (failures []failure, err error) {
	if state.Consumer < after.Text {
		return nil, nil
	}
	for f := range b.holdUps(state) {
		if len(failures) == limit {
			break
		}
		if key := f.key(); key.Text > after.Text || slices.Compare(key.N[:], after.N[:]) > 0 {
			failures = append(failures, f)
		}
	}
	if len(failures) == 0 {
		return nil, nil
	}
	causes, err := b.repo.States.Errors(ctx, state, placesOf(failures))
	for i := range failures {
		failures[i].cause = cmp.Or(failures[i].cause, causes[failures[i].Place])
	}
	return failures, err
}

// Retries lists the messages that wait for a retry and hold nothing up.
func (b *Broker) Retries(ctx context.Context, topic, name string, page mq.Page) (out api.MessagePage, err error) {
	g, err := b.repo.Groups.Get(ctx, topic, name)
	if err != nil {
		return out, err
	}
	after := repo.Parked{
		Consumer: page.After.Text,
		Retry:    group.Retry{Letter: page.After.N[0] - 1, Queue: int(page.After.N[1]), Offset: page.After.N[2]},
	}
	parked, err := b.repo.States.Parked(ctx, g.ID, after, page.Limit+1)
	if err != nil {
		return out, err
	}
	failures := make([]failure, len(parked))
	for i, p := range parked {
		place := repo.Place{Queue: p.Queue, Offset: p.Offset}
		failures[i] = failure{Place: place, consumer: p.Consumer, letter: p.Letter, attempts: p.Failures, due: p.Due, cause: p.Error}
	}
	out.Messages, out.NextPage, err = b.failurePage(ctx, g, failures, page)
	return out, err
}

func (b *Broker) parseIDs(texts []string) (ids [][16]byte, err error) {
	if len(texts) == 0 {
		return nil, mq.Invalid("ids", "is empty; send the ids of the messages")
	}
	for _, text := range texts {
		id, err := parseID("ids", text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, b.Limits.CheckCount("ids", len(ids))
}

// Skip dead-letters messages that hold up a key or a queue.
func (b *Broker) Skip(ctx context.Context, topic, name string, in api.SkipRequest) (out api.Count, err error) {
	ids, err := b.parseIDs(in.Ids)
	if err != nil {
		return out, err
	}
	s, err := b.soundStatus(ctx, topic, name)
	if err != nil {
		return out, err
	}
	chosen, err := chosenConsumer(s.Group, in.Consumer)
	if err != nil {
		return out, err
	}
	detail := mq.Detail{"ids": auditedIDs(ids), "count": int64(0)}
	if chosen != "" {
		detail["consumer"] = chosen
		s.States = slices.DeleteFunc(s.States, func(state *repo.StateStatus) bool { return state.Consumer != chosen })
	}
	places := map[string][]repo.Place{}
	for _, state := range s.States {
		err := b.eachMessage(ctx, s.Group, slices.Collect(b.holdUps(state)), func(f failure, message *mq.Message) bool {
			if slices.Contains(ids, [16]byte(message.ID)) {
				places[f.consumer] = append(places[f.consumer], f.Place)
			}
			return true
		})
		if err != nil {
			return out, err
		}
	}
	states := slices.DeleteFunc(s.States, func(state *repo.StateStatus) bool { return places[state.Consumer] == nil })
	repo.DescribeCall(ctx, detail)
	err = b.operate(ctx, s.Group, states, func(ctx context.Context, consumer string) error {
		n, err := b.repo.States.Skip(ctx, s.Group, consumer, places[consumer])
		out.Count += n
		return err
	})
	return out, err
}
