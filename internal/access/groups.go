package access

import (
	"slices"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// groupPatterns returns the names and prefixes of the groups of a topic on which the caller has an action.
func (p *Principal) groupPatterns(action api.Action, topic string) (all []string) {
	for _, g := range p.Grants {
		if allows(g, action) && matchesAny(g.Topics, topic) {
			all = append(all, groupsOf(g)...)
		}
	}
	return all
}

// groupsOf returns the groups that a grant covers in its topics.
func groupsOf(g api.Grant) []string {
	if g.Groups == nil {
		return []string{Everything}
	}
	return g.Groups
}

// MayOnGroup reports whether the caller may take an action on a group, by a grant on it or on its topic.
func (p *Principal) MayOnGroup(action api.Action, topic, group string) bool {
	return p == Admin || matchesAny(p.groupPatterns(action, topic), group)
}

// RequireOnGroup refuses a caller that may take none of the actions on a group.
func (p *Principal) RequireOnGroup(topic, group string, actions ...api.Action) error {
	if slices.ContainsFunc(actions, func(a api.Action) bool { return p.MayOnGroup(a, topic, group) }) {
		return nil
	}
	return mq.Errorf(api.ProblemCodeForbidden, "%q has no %s grant on topic %q or on its group %q; use a key that has one",
		p.Name, actions[0], topic, group)
}

// AllowSettling refuses a caller that may not settle a group's receipts.
func (p *Principal) AllowSettling(topic, group string) error {
	return p.RequireOnGroup(topic, group, api.ActionConsume)
}

// ReadableGroups returns SQL LIKE patterns for the groups that the caller may read, each as topic/group.
func (p *Principal) ReadableGroups() []string {
	like := []string{}
	for _, g := range p.Grants {
		if !allows(g, api.ActionRead) {
			continue
		}
		for _, topic := range g.Topics {
			like = append(like, likeGroups(topic, groupsOf(g))...)
		}
	}
	return like
}

// ReadableGroupsOf is ReadableGroups for one topic. It is empty if the caller may read none.
func (p *Principal) ReadableGroupsOf(topic string) []string {
	return likeGroups(topic, p.groupPatterns(api.ActionRead, topic))
}

func likeGroups(topic string, groups []string) (like []string) {
	for _, group := range groups {
		like = append(like, mq.LikePattern(topic+"/"+group))
	}
	return like
}

// checkGroups refuses a grant whose groups would mean nothing, or that might be taken for more than it gives.
func checkGroups(g api.Grant, most int) error {
	switch {
	case g.Groups == nil:
		return nil
	case len(g.Groups) == 0 || len(g.Groups) > most:
		return mq.Invalid("groups", "send 1 to %d, or leave it out for a grant on the whole of each topic", most)
	case len(g.Producers) > 0:
		return mq.Invalid("groups", "cannot go with producers, which have no groups; give those a grant of their own")
	case slices.Contains(g.Actions, api.ActionPublish):
		return mq.Invalid("groups", "cannot go with publish, which is on a whole topic; give that a grant of its own")
	case len(g.Groups)*len(g.Topics) > most: // a list of groups tries every pair
		return mq.Invalid("groups", "with topics, makes more than %d pairs; use names that end in *, or several grants", most)
	}
	return nil
}
