package broker

import (
	"context"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// GroupRights are the limits of a caller that may PUT a group.
type GroupRights struct {
	NotAdmin  error // nil, or the refusal for what needs admin
	GroupOnly bool  // its grant is not on the topic, so it may not create that
}

// PutGroup creates or updates a group.
func (b *Broker) PutGroup(
	ctx context.Context, topic, name string, in api.GroupSettings, mode mq.PutMode, rights GroupRights,
) (view api.Group, created bool, err error) {
	s, created, err := b.repo.Groups.Put(ctx, topic, name, b.AutoCreate && !rights.GroupOnly, func(g mq.Group) (mq.Group, error) {
		if err := mode.Check(g.ID != 0, "group", name); err != nil {
			return g, err
		}
		if err := checkPushChange(&g, in, rights.NotAdmin); err != nil {
			return g, err
		}
		return g.With(in, &b.Limits)
	})
	if err != nil {
		return view, false, err
	}
	b.wakeGroup(s.Group)
	return b.groupView(s), created, nil
}

// SetPaused pauses or resumes a group.
func (b *Broker) SetPaused(ctx context.Context, topic, name string, paused bool) (api.Group, error) {
	s, err := b.repo.Groups.SetPaused(ctx, topic, name, paused)
	if err != nil {
		return api.Group{}, err
	}
	b.wakeGroup(s.Group)
	return b.groupView(s), nil
}

// DismissLoss keeps the messages that a group has lost so far from counting against its health.
func (b *Broker) DismissLoss(ctx context.Context, topic, name string, in api.LossDismissal) (api.Group, error) {
	s, err := b.repo.Groups.DismissLoss(ctx, topic, name, in.Expired)
	if err != nil {
		return api.Group{}, err
	}
	return b.groupView(s), nil
}

// Group returns a group's settings and status.
func (b *Broker) Group(ctx context.Context, topic, name string) (api.Group, error) {
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return api.Group{}, err
	}
	return b.groupView(s), nil
}

// status returns a group's status, with every dead letter that it counts stored. The group may be one that cannot be
// read.
func (b *Broker) status(ctx context.Context, topic, name string) (*repo.GroupStatus, error) {
	s, err := b.repo.Groups.Status(ctx, topic, name)
	if err != nil {
		return nil, err
	}
	return s, b.repo.States.StoreDeadLetters(ctx, s)
}

// soundStatus is status for a call that needs all of the group's states.
func (b *Broker) soundStatus(ctx context.Context, topic, name string) (*repo.GroupStatus, error) {
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return nil, err
	}
	return s, s.Err
}

// Groups lists the groups whose topic/group matches one of the LIKE patterns.
func (b *Broker) Groups(ctx context.Context, patterns []string, page mq.Page) (out api.GroupPage, err error) {
	statuses, next, err := b.repo.Groups.List(ctx, patterns, page)
	out.NextPage = next
	for _, s := range statuses {
		out.Groups = append(out.Groups, b.groupView(s))
	}
	return out, err
}

// GroupsOf is Groups for patterns that are all of one topic.
func (b *Broker) GroupsOf(ctx context.Context, topic string, patterns []string, page mq.Page) (api.GroupPage, error) {
	if _, err := b.repo.Topics.Get(ctx, topic); err != nil {
		return api.GroupPage{}, err
	}
	if page.After.Text == "" {
		page.After.Text = topic + "/"
	}
	return b.Groups(ctx, patterns, page)
}

// DeleteGroup deletes a group.
func (b *Broker) DeleteGroup(ctx context.Context, topic, name string, force bool) error {
	s, err := b.repo.Groups.Status(ctx, topic, name)
	if err != nil {
		return err
	}
	if !force {
		if s.Err != nil {
			return mq.InUse("group %q cannot be read, so it may hold work; add ?force=true to delete it anyway", name)
		}
		if err := b.repo.States.StoreDeadLetters(ctx, s); err != nil {
			return err
		}
	}
	defer b.wakeGroup(s.Group) // even after an error, which may leave it unknown whether the group is gone
	return b.repo.Groups.Delete(ctx, s.Group, force)
}
