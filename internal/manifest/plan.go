package manifest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// The values of Change.Action.
const (
	Create = "create"
	Update = "update"
	Delete = "delete"
)

// Change is what is to be done to one resource.
type Change struct {
	Action      string       `json:"action"`
	Resource    string       `json:"resource"` // such as "group orders/points"
	Line        int          `json:"line,omitzero"`
	Differences []Difference `json:"differences,omitempty"`
	// Holds says what the resource still has, if that will make the server refuse a plain delete.
	Holds string `json:"holds,omitempty"`
	// Make makes the change.
	Make call `json:"-"`
}

// Plan is what would make a server match a file.
type Plan struct {
	Puts    []Change // a topic comes before what it contains
	Deletes []Change // of what the file does not have

	source   *Source
	server   *State
	force    bool
	mistakes []string
}

// place says which resource is meant, and where a file has it.
type place struct {
	label string
	path  []string
}

func topicAt(name string) place    { return place{"topic " + name, []string{"topics", name}} }
func producerAt(name string) place { return place{"producer " + name, []string{"producers", name}} }

func groupAt(topic, name string) place {
	return place{"group " + topic + "/" + name, []string{"topics", topic, "groups", name}}
}

func scheduleAt(topic, name string) place {
	return place{"schedule " + topic + "/" + name, []string{"topics", topic, "schedules", name}}
}

// NewPlan compares a file with a server. With force, its deletes go ahead even if messages would be lost.
func NewPlan(source *Source, server *State, force bool) (*Plan, error) {
	p := &Plan{source: source, server: server, force: force}
	for _, name := range names(source.Topics) {
		p.putTopic(name)
	}
	for _, name := range names(source.Producers) {
		was := find(server.Producers, name)
		want, err := source.Producers[name].resolve(was)
		if p.accept(producerAt(name), err) {
			put(p, producerAt(name), was, want, func(ctx context.Context, server *api.Client) error {
				return failure(server.PutProducer(ctx, name, want.request()))
			})
		}
	}
	if len(p.mistakes) > 0 {
		return nil, &MistakeError{Lines: p.mistakes}
	}
	p.findDeletes()
	return p, nil
}

func names[T any](resources map[string]T) []string { return slices.Sorted(maps.Keys(resources)) }

// find returns nil for a resource that is missing.
func find[T any](resources map[string]T, name string) *T {
	if resource, ok := resources[name]; ok {
		return &resource
	}
	return nil
}

func (p *Plan) putTopic(topic string) {
	written := p.source.Topics[topic]
	stored, exists := p.server.Topics[topic]
	var was *TopicSettings
	if exists {
		was = &stored.TopicSettings
	}
	want, err := written.resolve(topic, was)
	if !p.accept(topicAt(topic), err) {
		return
	}
	put(p, topicAt(topic), was, want, func(ctx context.Context, server *api.Client) error {
		return failure(server.PutTopic(ctx, topic, want.request()))
	})
	for _, name := range names(written.Groups) {
		was := find(stored.Groups, name)
		group, err := written.Groups[name].resolve(want.ref(topic), was)
		if p.accept(groupAt(topic, name), err) {
			put(p, groupAt(topic, name), was, group, putGroup(topic, name, was, group))
		}
	}
	for _, name := range names(written.Schedules) {
		was := find(stored.Schedules, name)
		schedule, err := written.Schedules[name].resolve(want.ref(topic), was)
		if p.accept(scheduleAt(topic, name), err) {
			put(p, scheduleAt(topic, name), was, schedule, putSchedule(topic, name, was, schedule))
		}
	}
}

// accept reports whether a resource has a valid name and no error. If not, it notes the mistake with its line.
func (p *Plan) accept(at place, err error) bool {
	if err == nil {
		err = mq.CheckName("name", at.path[len(at.path)-1])
	}
	if err == nil {
		return true
	}
	path := at.path
	if refusal, ok := errors.AsType[*mq.Error](err); ok {
		field, _, _ := strings.Cut(refusal.Field, "[") // as in backoff[2]
		path = slices.Concat(path, strings.Split(field, "."))
	}
	p.mistakes = append(p.mistakes, fmt.Sprintf("line %d: %s: %v", p.source.line(path), at.label, err))
	return false
}

// put plans a resource's PUT, unless the server already has it as it is wanted.
func put[T any](p *Plan, at place, was *T, want T, do call) {
	change := Change{Action: Create, Resource: at.label, Line: p.source.line(at.path), Make: do}
	if was != nil {
		found, err := differences(*was, want)
		if !p.accept(at, err) || len(found) == 0 {
			return
		}
		change.Action = Update
		change.Differences = found
	}
	p.Puts = append(p.Puts, change)
}

func (p *Plan) findDeletes() {
	for _, topic := range names(p.server.Topics) {
		written, kept := p.source.Topics[topic]
		if !kept {
			// Its groups go with it. Deleting them first would hide their unconsumed messages from the server's check.
			p.delete(topicAt(topic), p.force, func(ctx context.Context, server *api.Client) error {
				return server.DeleteTopic(ctx, topic, api.DeleteTopicParams{Force: p.force})
			})
			continue
		}
		for _, name := range missing(p.server.Topics[topic].Groups, written.Groups) {
			p.delete(groupAt(topic, name), p.force, func(ctx context.Context, server *api.Client) error {
				return server.DeleteGroup(ctx, topic, name, api.DeleteGroupParams{Force: p.force})
			})
		}
		for _, name := range missing(p.server.Topics[topic].Schedules, written.Schedules) {
			p.delete(scheduleAt(topic, name), false, func(ctx context.Context, server *api.Client) error {
				return server.DeleteSchedule(ctx, topic, name)
			})
		}
	}
	for _, name := range missing(p.server.Producers, p.source.Producers) {
		p.delete(producerAt(name), false, func(ctx context.Context, server *api.Client) error { return server.DeleteProducer(ctx, name) })
	}
}

// missing returns the names that the server has and the file does not.
func missing[T any](stored, written map[string]T) []string {
	return slices.DeleteFunc(names(stored), func(name string) bool { return find(written, name) != nil })
}

func (p *Plan) delete(at place, forced bool, do call) {
	change := Change{Action: Delete, Resource: at.label, Make: do}
	if !forced {
		change.Holds = p.server.holds[at.label]
	}
	p.Deletes = append(p.Deletes, change)
}
