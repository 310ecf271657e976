package broker

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/webhook"
	"github.com/halfpast/halfpast/repo"
)

// checkPushChange refuses a PUT that sets push or is of a push group, unless notAdmin is nil, and a URL that cannot be
// sent to. Whoever may change such a group decides where the server sends requests, and what they hold.
func checkPushChange(was *mq.Group, in api.GroupSettings, notAdmin error) error {
	push, err := in.Push.Get()
	sets := err == nil
	if notAdmin != nil && (sets || was.Push != nil) {
		return notAdmin
	}
	url, err := push.URL.Get()
	if err != nil {
		return nil //nolint:nilerr // The PUT has no URL.
	}
	if err := webhook.ValidateURL(url); err != nil {
		return mq.Invalid("push.url", "%v", err)
	}
	return nil
}

// pushView returns a push group's endpoint as an admin sees it, or nil for a pull group.
func pushView(s *repo.GroupStatus) *api.Push {
	settings := s.Group.Settings.Push
	if settings == nil {
		return nil
	}
	view := &api.Push{
		URL: settings.URL, Timeout: mq.ShowDuration(settings.Timeout), Format: api.PushFormat(settings.Format),
		Headers: settings.Headers, Secret: new(settings.Secret), Status: api.PushStatusOk,
	}
	for _, state := range s.States { // there is one, unless it cannot be read
		view.Status = api.PushStatus(state.PushStatus())
		view.LastError = mq.NonZero(state.Endpoint.LastError)
		if at := state.Endpoint.LastSuccess; at != 0 {
			view.LastSuccessAt = new(time.UnixMilli(at))
		}
	}
	return view
}

// TestPush sends a push group's endpoint a message that is in no topic. A request waits for it, so it counts as a waiter.
func (b *Broker) TestPush(ctx context.Context, topic, name string) (api.PushTest, error) {
	g, err := b.repo.Groups.Get(ctx, topic, name)
	if err != nil {
		return api.PushTest{}, err
	}
	if err := g.RequirePush(); err != nil {
		return api.PushTest{}, err
	}
	if err := b.holdRequest(); err != nil {
		return api.PushTest{}, err
	}
	defer b.releaseRequest()
	return b.webhooks.TestPush(ctx, g, b.repo.Now()), ctx.Err()
}

// RotateGroupSecret gives a push group a new secret.
func (b *Broker) RotateGroupSecret(ctx context.Context, topic, name string, in api.SecretRotation) (api.Secret, error) {
	g, err := b.repo.Groups.RotateSecret(ctx, topic, name, func(g mq.Group) (mq.Group, error) {
		return g.WithNewSecret(in, b.repo.Now())
	})
	if err != nil {
		return api.Secret{}, err
	}
	b.wakeGroup(&g)
	return api.Secret{Secret: g.Settings.Push.Secret}, nil
}

// RotateProducerSecret gives a producer a new secret.
func (b *Broker) RotateProducerSecret(ctx context.Context, name string, in api.SecretRotation) (api.Secret, error) {
	p, err := b.repo.Producers.RotateSecret(ctx, name, func(p mq.Producer) (mq.Producer, error) {
		return p.WithNewSecret(in, b.repo.Now())
	})
	return api.Secret{Secret: p.Secret}, err
}
