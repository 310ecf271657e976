package broker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

// PublishRequest is any of the three publishes.
type PublishRequest struct {
	api.Batch
	Topic          string // from the path, for a publish of one message
	Path           string // the scope of the idempotency key
	IdempotencyKey string
	Origin         mq.Origin // what the request adds to its messages, but for the time
	Allow          Allow
}

var errReplayed = errors.New("answered from the idempotency key")

// Publish stores messages, cancels timers and settles receipts, all or none.
func (b *Broker) Publish(ctx context.Context, req *PublishRequest) (p *mq.Publish, err error) {
	p = new(mq.Publish)
	if len(req.Messages)+len(req.CancelTimers)+len(req.Ack) == 0 {
		return nil, mq.Invalid("messages", `is empty; send {"messages": [{"topic": "...", "body": ...}]}`)
	}
	if p.Acks, err = b.Limits.ParseReceipts("ack", req.Ack); err != nil {
		return nil, err
	}
	if req.IdempotencyKey != "" {
		digest := sha256.Sum256([]byte(req.Path + "\x00" + req.IdempotencyKey))
		p.Key = uuid.UUID(digest[:16])
		if p.Fingerprint, err = mq.PublishFingerprint(req.Messages, req.CancelTimers, req.Ack); err != nil {
			return nil, err
		}
	}
	groups, err := b.receiptGroups(ctx, p.Acks, req.Allow)
	if err != nil {
		return nil, err
	}
	if len(req.CancelTimers) > 0 || slices.ContainsFunc(req.Messages, func(m api.NewMessage) bool { return m.Timer != nil }) {
		if err := b.repo.Outbox.DrainTimers(ctx); err != nil {
			return nil, err
		}
	}
	c := composer{Broker: b, ctx: ctx, messages: req.Messages, cancels: req.CancelTimers, topic: req.Topic, allow: req.Allow}
	c.origin = req.Origin
	if p.Key != uuid.Nil || len(p.Acks) > 0 {
		c.beforeCreate = func() error { // a repeat or a stale receipt creates no topic
			if err := b.repo.Log.Precheck(ctx, p, groups); err != nil || !p.Replayed {
				return err
			}
			return errReplayed
		}
	}
	err = c.write(func(w mq.Write) error {
		p.Write = w
		return b.repo.Log.Publish(ctx, p, groups)
	})
	if mq.IsNotFound(err) && p.Key != uuid.Nil {
		err = cmp.Or(c.beforeCreate(), err) // the first reply stands, even if its topic is gone
	}
	if errors.Is(err, errReplayed) {
		return p, nil
	}
	for _, r := range p.Acks {
		b.hub.WakeAll(wake.Key{Kind: wake.State, ID: r.GroupID, Name: r.Consumer})
	}
	return p, err
}

// receiptGroups returns the groups of receipts, if the caller may consume from all of them.
func (b *Broker) receiptGroups(ctx context.Context, receipts []mq.Receipt, allow Allow) (map[int64]*mq.Group, error) {
	if len(receipts) == 0 {
		return nil, nil
	}
	groups := map[int64]*mq.Group{}
	for _, r := range receipts {
		groups[r.GroupID] = nil
	}
	found, err := b.repo.Groups.ByID(ctx, slices.Collect(maps.Keys(groups)))
	for _, g := range found {
		if err := allow(api.ActionConsume, g.Topic.Name); err != nil {
			return nil, err
		}
		groups[g.ID] = g
	}
	return groups, err
}

// composer turns a request's messages and cancels into a write.
type composer struct {
	*Broker
	ctx      context.Context
	messages []api.NewMessage
	cancels  []api.TimerRef
	topic    string // of the one message, if the path names it
	origin   mq.Origin
	allow    Allow
	// deferred is for a prepare: a topic that it only cancels in must exist too, as the timer may come before the commit.
	deferred     bool
	beforeCreate func() error

	topics map[string]mq.TopicRef // with no id if missing
	cached bool
}

// write composes the write and stores it. If a cached topic proves out of date, it starts again.
func (c *composer) write(store func(mq.Write) error) (err error) {
	if n := max(len(c.messages), len(c.cancels)); n > c.Limits.Messages {
		return mq.TooLarge("messages", "%d in one request are over the limit of %d; split the request", n, c.Limits.Messages)
	}
	for range 3 {
		var w mq.Write
		c.topics, c.cached = map[string]mq.TopicRef{}, false
		if w, err = c.compose(); err == nil {
			if err = c.createTopics(&w); err == nil {
				err = store(w)
			}
			if !errors.Is(err, repo.ErrTopicGone) {
				return err
			}
		} else if !c.cached || mq.CodeOf(err) != api.ProblemCodeInvalid {
			return err
		}
		for name := range c.topics {
			c.Broker.topics.Delete(name)
		}
	}
	if errors.Is(err, repo.ErrTopicGone) {
		return &mq.Error{Code: api.ProblemCodeUnavailable, Detail: "a topic keeps being deleted; try again", Cause: err}
	}
	return err
}

// compose validates everything before anything is created, so that a refusal leaves no topic behind.
func (c *composer) compose() (w mq.Write, err error) {
	c.origin.Now = c.repo.Stamp(len(c.messages))
	w.Drafts = make([]mq.Draft, len(c.messages))
	for i := range c.messages {
		if w.Drafts[i], err = c.draft(i); err != nil {
			if c.topic == "" {
				err = mq.Within(fmt.Sprintf("messages[%d]", i), err)
			}
			return w, err
		}
	}
	for i, ref := range c.cancels {
		topic, err := c.resolve(ref.Topic, c.deferred)
		if err == nil {
			err = mq.CheckName("timer", ref.Timer)
		}
		if err != nil {
			return w, mq.Within(fmt.Sprintf("cancel_timers[%d]", i), err)
		}
		w.Cancels = append(w.Cancels, mq.Cancel{Topic: topic, Timer: ref.Timer})
	}
	return w, nil
}

func (c *composer) draft(i int) (mq.Draft, error) {
	in, name := &c.messages[i], c.topic
	if name == "" {
		name = mq.Deref(in.Topic)
	} else if err := mq.CheckOwnTopic(in, name); err != nil {
		return mq.Draft{}, err
	}
	topic, err := c.resolve(name, true)
	if err != nil {
		return mq.Draft{}, err
	}
	d, err := c.Limits.NewDraft(in, topic, c.origin)
	d.Seq += int64(i)
	return d, err
}

// resolve returns a topic or, if it is missing, what it would be created as.
func (c *composer) resolve(name string, needed bool) (mq.TopicRef, error) {
	if topic, known := c.topics[name]; known {
		return topic, nil
	}
	if name == "" {
		return mq.TopicRef{}, mq.Invalid("topic", "is missing; name the topic here, as the path does not")
	}
	if err := mq.CheckName("topic", name); err != nil {
		return mq.TopicRef{}, err
	}
	if err := c.allow(api.ActionPublish, name); err != nil {
		return mq.TopicRef{}, err
	}
	if topic, ok := c.Broker.topics.Load(name); ok {
		c.topics[name], c.cached = topic.(mq.TopicRef), true
		return c.topics[name], nil
	}
	topic, err := c.repo.Topics.Get(c.ctx, name)
	switch {
	case err == nil:
		c.Broker.topics.Store(name, topic.TopicRef)
	case mq.IsNotFound(err) && (c.AutoCreate || !needed):
		topic = mq.DefaultTopic(name)
	default:
		return mq.TopicRef{}, err
	}
	c.topics[name] = topic.TopicRef
	return topic.TopicRef, nil
}

// createTopics creates the write's missing topics, and gives it their ids.
func (c *composer) createTopics(w *mq.Write) error {
	var refs []*mq.TopicRef
	for i := range w.Drafts {
		if w.Drafts[i].Topic.ID == 0 {
			refs = append(refs, &w.Drafts[i].Topic)
		}
	}
	needed := len(refs)
	for i := range w.Cancels {
		if w.Cancels[i].Topic.ID == 0 {
			refs = append(refs, &w.Cancels[i].Topic)
		}
	}
	for i, ref := range refs {
		if c.topics[ref.Name].ID == 0 && (i < needed || c.deferred) {
			if err := c.createTopic(ref.Name); err != nil {
				return err
			}
		}
		*ref = c.topics[ref.Name]
	}
	return nil
}

func (c *composer) createTopic(name string) error {
	if c.beforeCreate != nil {
		if err := c.beforeCreate(); err != nil {
			return err
		}
		c.beforeCreate = func() error { return nil }
	}
	topic, err := c.repo.Topics.Ensure(c.ctx, name)
	if err != nil {
		return err
	}
	if assumed := c.topics[name]; topic.Queues != assumed.Queues || topic.Priority != assumed.Priority {
		return repo.ErrTopicGone // someone has just made it in another shape
	}
	c.topics[name] = topic.TopicRef
	return nil
}
