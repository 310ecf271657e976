package access

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

func grant(action api.Action, topics, producers string) api.Grant {
	return api.Grant{Actions: []api.Action{action}, Topics: strings.Fields(topics), Producers: strings.Fields(producers)}
}

func TestAGrantCoversOnlyItsOwnActionsKindAndNames(t *testing.T) {
	t.Parallel()
	p := &Principal{Grants: []api.Grant{grant("publish", "orders shop.*", ""), grant("read", "", "*"), grant("admin", "own_1", "")}}
	for _, c := range []struct {
		action api.Action
		kind   Kind
		name   string
		want   bool
	}{
		{"publish", Topic, "orders", true},
		{"publish", Topic, "Orders", false},
		{"publish", Topic, "orders2", false},
		{"publish", Topic, "shop.", true},
		{"publish", Topic, "shop.eu", true},
		{"publish", Topic, "shop", false},
		{"publish", Topic, Everything, false},
		{"publish", Producer, "orders", false},
		{"read", Topic, "orders", false},
		{"read", Producer, Everything, true},
		{"admin", Producer, "shop", false},
		{"consume", Topic, "own_1", true},
	} {
		if got := p.May(c.action, c.kind, c.name); got != c.want {
			t.Errorf("%s on %s %s: got %t", c.action, c.kind, c.name, got)
		}
	}
	if got := p.Readable(Topic); !slices.Equal(got, []string{`own\_1`}) {
		t.Errorf("may list the topics %q", got)
	}
}

func TestOnlyAProducersAdminDecidesWithoutAGrantOnTheTopic(t *testing.T) {
	t.Parallel()
	for want, grants := range map[bool][]api.Grant{
		true:  {grant("admin", "", "shop"), grant("admin", "", "s*"), grant("publish", "orders", "shop")},
		false: {grant("publish", "", "shop"), grant("admin", "", "other"), grant("admin", "shop", "")},
	} {
		for _, g := range grants {
			err := (&Principal{Grants: []api.Grant{g}}).AllowDeciding("shop")(api.ActionPublish, "orders")
			if (err == nil) != want {
				t.Errorf("%v: got %v", g, err)
			}
		}
	}
}

func TestFaultyGrantsAreRefusedByField(t *testing.T) {
	t.Parallel()
	for field, grants := range map[string][]api.Grant{
		"grants:":              nil,
		"grants[0].actions:":   {grant("write", "a", "")},
		"grants[0].topics:":    {grant("read", "", "")},
		"grants[1].producers:": {grant("read", "*", ""), grant("read", "", "a*b")},
	} {
		if err := checkGrants(grants); mq.CodeOf(err) != api.ProblemCodeInvalid || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want a refusal of %s", err, field)
		}
	}
}

func TestABoundContextEndsWithItsKeyOrTicket(t *testing.T) {
	t.Parallel()
	revoked, revoke := context.WithCancel(t.Context())
	revoke()
	for _, p := range []*Principal{{Valid: revoked}, {Expires: time.Now().Add(time.Millisecond), now: time.Now}} {
		ctx, cancel := p.Bound(t.Context())
		select {
		case <-ctx.Done():
		case <-time.After(time.Minute):
			t.Errorf("%+v goes on", p)
		}
		cancel()
	}
}
