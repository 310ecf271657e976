// Package access is the server's own access control: who a caller is, and what it may do.
package access

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// Kind is what a grant's names are names of.
type Kind string

// The kinds.
const (
	Topic    Kind = "topic"
	Producer Kind = "producer"
)

// Everything is the name that stands for all topics or all producers.
const Everything = "*"

// Principal is a caller.
type Principal struct {
	Name   string
	KeyID  string // "" for the admin token
	Grants []api.Grant
	// Valid ends when the key is revoked. It is nil for a caller that cannot be.
	Valid context.Context
	// Expires is when the key or the ticket does, by the clock now. It is zero for a caller that never will.
	Expires time.Time
	now     func() time.Time

	Tags, Filter string // only for a ticket
}

// Admin may do everything.
var Admin = &Principal{
	Name:   "admin",
	Grants: []api.Grant{{Actions: []api.Action{api.ActionAdmin}, Topics: []string{Everything}, Producers: []string{Everything}}},
}

func allows(g api.Grant, action api.Action) bool {
	return slices.Contains(g.Actions, action) || slices.Contains(g.Actions, api.ActionAdmin)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return pattern == name || wild && strings.HasPrefix(name, prefix)
	})
}

// patterns returns the names and prefixes of one kind on which the caller has an action. A grant on groups gives
// nothing on their topics.
func (p *Principal) patterns(action api.Action, kind Kind) (all []string) {
	for _, g := range p.Grants {
		if !allows(g, action) || g.Groups != nil {
			continue
		}
		if kind == Topic {
			all = append(all, g.Topics...)
		} else {
			all = append(all, g.Producers...)
		}
	}
	return all
}

// May reports whether the caller may take an action on a topic or producer, or on Everything.
func (p *Principal) May(action api.Action, kind Kind, name string) bool {
	return p == Admin || matchesAny(p.patterns(action, kind), name)
}

// Require refuses a caller that may take none of the actions.
func (p *Principal) Require(kind Kind, name string, actions ...api.Action) error {
	if slices.ContainsFunc(actions, func(a api.Action) bool { return p.May(a, kind, name) }) {
		return nil
	}
	return mq.Errorf(api.ProblemCodeForbidden, "%q has no %s grant on %s %q; use a key that has one", p.Name, actions[0], kind, name)
}

// RequireAdminToken refuses every API key, whatever its grants.
func (p *Principal) RequireAdminToken() error {
	if p == Admin {
		return nil
	}
	return mq.Errorf(api.ProblemCodeForbidden, "%q is an API key, and namespaces are managed only with the admin token; use that", p.Name)
}

// AllowTopic refuses a caller that may not take an action on a topic.
func (p *Principal) AllowTopic(action api.Action, topic string) error {
	return p.Require(Topic, topic, action)
}

// AllowDeciding returns the test of whether the caller may decide a producer's transaction in a topic. An admin of the
// producer may in every topic: it can set check_url, and so is sent the half messages and can answer for them. Preparing
// is another matter, and always needs a grant on the topic.
func (p *Principal) AllowDeciding(producer string) func(action api.Action, topic string) error {
	if p.May(api.ActionAdmin, Producer, producer) {
		return func(api.Action, string) error { return nil }
	}
	return p.AllowTopic
}

// Readable returns SQL LIKE patterns for the names of one kind that the caller may read.
func (p *Principal) Readable(kind Kind) []string {
	like := []string{}
	for _, pattern := range p.patterns(api.ActionRead, kind) {
		like = append(like, mq.LikePattern(pattern))
	}
	return like
}

// noLaterThanExpiry returns a time, or the caller's expiry if that comes first.
func (p *Principal) noLaterThanExpiry(at time.Time) time.Time {
	if !p.Expires.IsZero() && p.Expires.Before(at) {
		return p.Expires
	}
	return at
}

// Bound returns a context that also ends when the caller's key is revoked, or its key or ticket expires.
func (p *Principal) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if p.Valid == nil && p.Expires.IsZero() {
		return ctx, func() {}
	}
	// Not a deadline, which calls to the database would take for their own.
	ctx, cancel := context.WithCancel(ctx)
	var stops []func() bool
	if !p.Expires.IsZero() {
		stops = append(stops, time.AfterFunc(p.Expires.Sub(p.now()), cancel).Stop)
	}
	if p.Valid != nil {
		stops = append(stops, context.AfterFunc(p.Valid, cancel))
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}

func checkGrants(grants []api.Grant) error {
	const most = 256
	if len(grants) == 0 || len(grants) > most {
		return mq.Invalid("grants", `send 1 to %d, such as [{"actions": ["publish"], "topics": ["orders"]}]`, most)
	}
	for i, g := range grants {
		if err := checkGrant(g, most); err != nil {
			return mq.Within(fmt.Sprintf("grants[%d]", i), err)
		}
	}
	return nil
}

func checkGrant(g api.Grant, most int) error {
	if len(g.Actions) == 0 || len(g.Actions) > most || slices.ContainsFunc(g.Actions, func(a api.Action) bool { return !a.Valid() }) {
		return mq.Invalid("actions", "send one or more of publish, consume, read and admin")
	}
	if n := len(g.Topics) + len(g.Producers); n == 0 || n > most {
		return mq.Invalid("topics", `a grant needs 1 to %d topics or producers; send ["*"] for all`, most)
	}
	for field, patterns := range map[string][]string{"topics": g.Topics, "producers": g.Producers, "groups": g.Groups} {
		for _, pattern := range patterns {
			if err := mq.CheckName(field, strings.TrimSuffix(pattern, "*")); err != nil && pattern != Everything {
				return err
			}
		}
	}
	return checkGroups(g, most)
}
