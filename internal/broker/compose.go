package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// maxComposeTries is how often a write is composed if its topics keep being deleted or made anew.
const maxComposeTries = 3

// composer turns a request's messages and cancels into a write. It takes topics from the broker's cache, and the
// transaction that stores the write proves that they still exist.
type composer struct {
	broker   *Broker
	ctx      context.Context
	messages []api.NewMessage
	cancels  []api.TimerRef
	topic    string // of the one message, if the path names it
	origin   mq.Origin
	allow    Allow
	// deferred is set for a prepare, whose cancels act only at its commit. A topic that it only cancels in must exist
	// too, as the timer may come before the commit.
	deferred bool
	settles  bool // the request has an ack
	// beforeCreate may refuse the request, so that one which is bound to fail leaves no topic behind.
	beforeCreate func() error
	write        *mq.Write // where the result goes

	topics    map[string]mq.TopicRef // with no id if missing
	usedCache bool
	admitted  bool // the quotas have let its messages in
	hasRoom   bool // the quota of topics had room for all that are missing
}

// run composes the write and stores it. If a cached topic proves out of date, it starts again.
func (c *composer) run(store func() error) error {
	if n, most := max(len(c.messages), len(c.cancels)), c.broker.Limits.Messages; n > most {
		return mq.TooLarge("messages", "%d in one request are over the limit of %d; split the request", n, most)
	}
	for range maxComposeTries {
		if err := c.try(store); !errors.Is(err, repo.ErrTopicGone) {
			return err
		}
		for name := range c.topics {
			c.broker.topics.Delete(name)
		}
	}
	return mq.Unavailable(repo.ErrTopicGone, "a topic keeps being deleted; try again")
}

func (c *composer) try(store func() error) error {
	err := c.compose()
	if c.usedCache && mq.CodeOf(err) == api.ProblemCodeInvalid { // the topic may have been made anew, in a shape that fits
		return repo.ErrTopicGone
	}
	if err != nil {
		return err
	}
	if err := c.admit(); err != nil {
		return err
	}
	if named := c.write.NamedTimerTopics(); len(named) > 0 && !c.deferred {
		if err := c.drainTimers(named); err != nil {
			return err
		}
	}
	if err := c.createTopics(); err != nil {
		return err
	}
	return store()
}

// drainTimers brings in the timers that SQL has published to topics, which the write may cancel or replace. Doing so
// may create a topic that was missing.
func (c *composer) drainTimers(names []string) error {
	if err := c.broker.repo.Outbox.DrainTimers(c.ctx, names...); err != nil {
		return err
	}
	for _, name := range names {
		if c.topics[name].ID == 0 {
			return c.compose()
		}
	}
	return nil
}

// compose validates everything, and creates nothing.
func (c *composer) compose() error {
	c.topics = map[string]mq.TopicRef{}
	c.usedCache = false
	c.origin.Now = c.broker.repo.Stamp(len(c.messages))
	*c.write = mq.Write{Drafts: make([]mq.Draft, len(c.messages))}
	drafter := c.broker.Limits.NewDrafter(c.origin, len(c.messages))
	for i := range c.messages {
		draft, err := c.draft(&drafter, &c.messages[i])
		if err != nil && c.topic == "" {
			return mq.Within(fmt.Sprintf("messages[%d]", i), err)
		}
		if err != nil {
			return err
		}
		c.write.Drafts[i] = draft
	}
	for i, ref := range c.cancels {
		topic, err := c.resolve(ref.Topic, c.deferred)
		if err == nil {
			err = mq.CheckName("timer", ref.Timer)
		}
		if err != nil {
			return mq.Within(fmt.Sprintf("cancel_timers[%d]", i), err)
		}
		c.write.Cancels = append(c.write.Cancels, mq.Cancel{Topic: topic, Timer: ref.Timer})
	}
	return nil
}

func (c *composer) draft(drafter *mq.Drafter, in *api.NewMessage) (mq.Draft, error) {
	name := c.topic
	if name == "" {
		name = mq.Deref(in.Topic)
	} else if err := mq.CheckOwnTopic(in, name); err != nil {
		return mq.Draft{}, err
	}
	topic, err := c.resolve(name, true)
	if err != nil {
		return mq.Draft{}, err
	}
	return drafter.Draft(in, topic)
}

// resolve returns a topic or, if it is missing, what it would be created as. One that is needed must exist or be
// creatable.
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
	if cached, ok := c.broker.topics.Load(name); ok {
		c.usedCache = true
		c.topics[name] = cached.(mq.TopicRef)
		return c.topics[name], nil
	}
	topic, err := c.broker.repo.Topics.Get(c.ctx, name)
	switch {
	case err == nil:
		c.broker.topics.Store(name, topic.TopicRef)
	case mq.IsNotFound(err) && (c.broker.AutoCreate || !needed):
		topic = mq.DefaultTopic(name)
	default:
		return mq.TopicRef{}, err
	}
	c.topics[name] = topic.TopicRef
	return topic.TopicRef, nil
}

// createTopics creates the write's missing topics, and gives it their ids.
func (c *composer) createTopics() error {
	for i := range c.write.Drafts {
		if err := c.fillIn(&c.write.Drafts[i].Topic, true); err != nil {
			return err
		}
	}
	for i := range c.write.Cancels {
		if err := c.fillIn(&c.write.Cancels[i].Topic, c.deferred); err != nil {
			return err
		}
	}
	return nil
}

// fillIn gives a reference its id, if the topic exists by now or is to be created.
func (c *composer) fillIn(ref *mq.TopicRef, create bool) error {
	if ref.ID != 0 {
		return nil
	}
	if create && c.topics[ref.Name].ID == 0 {
		if err := c.createTopic(ref.Name); err != nil {
			return err
		}
	}
	*ref = c.topics[ref.Name]
	return nil
}

func (c *composer) createTopic(name string) error {
	if check := c.beforeCreate; check != nil {
		c.beforeCreate = nil
		if err := check(); err != nil {
			return err
		}
	}
	if err := c.checkTopicRoom(); err != nil {
		return err
	}
	topic, err := c.broker.repo.Topics.Ensure(c.ctx, name)
	if err != nil {
		return err
	}
	if assumed := c.topics[name]; topic.Queues != assumed.Queues || topic.Priority != assumed.Priority {
		return repo.ErrTopicGone // someone has just made it in another shape
	}
	c.topics[name] = topic.TopicRef
	return nil
}
