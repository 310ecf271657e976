package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/oapi-codegen/nullable"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// pushFlags are the part of `groups put` that sets push.
type pushFlags struct {
	PushURL     *string  `placeholder:"URL" help:"Post each message to this URL. --reset=push makes it a pull group again."`
	PushTimeout *string  `placeholder:"DURATION" help:"For one push. Default 10s."`
	PushFormat  *string  `enum:"message,raw,cloudevents" placeholder:"FORMAT" help:"message (default), raw or cloudevents."`
	PushHeader  []string `sep:"none" placeholder:"NAME:VALUE" help:"A header for each push. May be repeated; together they replace the group's."`
}

// apply puts the flags, and the fields of push that --reset names, in a group's settings. It returns the other resets.
func (f pushFlags) apply(settings *api.GroupSettings, resets []string) (others []string, err error) {
	push := api.PushSettings{URL: setting(f.PushURL), Timeout: setting(f.PushTimeout), Format: setting(f.PushFormat)}
	push.Headers, err = f.headers()
	if err != nil {
		return nil, err
	}
	var own []string
	for _, name := range resets {
		if field, ofPush := strings.CutPrefix(name, "push_"); ofPush {
			own = append(own, field)
		} else {
			others = append(others, name)
		}
	}
	if err := reset(&push, own); err != nil {
		return nil, err
	}
	if push.URL.IsSpecified() || push.Timeout.IsSpecified() || push.Format.IsSpecified() || push.Headers.IsSpecified() {
		settings.Push.Set(push)
	}
	return others, nil
}

func (f pushFlags) headers() (nullable.Nullable[map[string]string], error) {
	var headers nullable.Nullable[map[string]string]
	byName := map[string]string{}
	for i, line := range f.PushHeader {
		name, value, ok := strings.Cut(line, ":")
		name = strings.TrimSpace(name)
		if _, twice := byName[name]; !ok || twice { // the value may be a secret, so it is not quoted
			return nil, badInput("--push-header number %d is not NAME:VALUE with a name of its own", i+1)
		}
		byName[name] = strings.TrimSpace(value)
		headers.Set(byName)
	}
	return headers, nil
}

// pushRows returns what `groups get` shows of a push.
func pushRows(p api.Push) []row {
	if p.URL == "" {
		return nil
	}
	var headers []string
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		headers = append(headers, name+": "+p.Headers[name])
	}
	return []row{
		{"Push URL", p.URL}, {"Push timeout", p.Timeout}, {"Push format", p.Format}, {"Push headers", strings.Join(headers, ", ")},
		{"Push secret", p.Secret}, {"Push status", p.Status}, {"Last success", p.LastSuccessAt}, {"Last error", p.LastError},
	}
}

type groupTestCmd struct{ groupRef }

func (c groupTestCmd) Run(ctx context.Context, s *session) error {
	test, err := s.api.TestPush(ctx, c.Topic, c.Group)
	if err != nil {
		return err
	}
	err = s.detail(test, []row{{"Status", mq.NonZero(test.Status)}, {"Took", test.Took}, {"Reply", test.Reply}, {"Error", test.Error}})
	if err == nil && !test.Ok {
		return errors.New("the push URL did not answer with a 2xx")
	}
	return err
}

type rotation struct {
	Overlap string `placeholder:"DURATION" help:"How long the old secret signs too. Default 24h; 0s ends it at once."`
}

type groupRotateSecretCmd struct {
	groupRef
	rotation
}

func (c groupRotateSecretCmd) Run(ctx context.Context, s *session) error {
	return s.showSecret(s.api.RotateGroupSecret(ctx, c.Topic, c.Group, api.SecretRotation{Overlap: c.Overlap}))
}

type producerRotateSecretCmd struct {
	producerRef
	rotation
}

func (c producerRotateSecretCmd) Run(ctx context.Context, s *session) error {
	return s.showSecret(s.api.RotateProducerSecret(ctx, c.Producer, api.SecretRotation{Overlap: c.Overlap}))
}

// showSecret prints nothing but the secret, so that a script can store it.
func (s *session) showSecret(secret api.Secret, err error) error {
	if err != nil {
		return err
	}
	return s.result(secret, "%s", secret.Secret)
}
