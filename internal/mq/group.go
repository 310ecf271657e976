package mq

import (
	"fmt"
	"math"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/filter"
)

// Mode is how a group's consumers share its messages. The values are stored, and are the API's too.
type Mode string

// The modes.
const (
	ModeCluster   Mode = "cluster"
	ModeBroadcast Mode = "broadcast"
	ModeShared    Mode = "shared"
	ModeOrdered   Mode = "ordered"
)

// GroupSettings are a group's settings as the user wrote them. Their JSON is a storage format.
type GroupSettings struct {
	Mode           string   `json:"mode"`
	Start          string   `json:"start"`
	Tags           string   `json:"tags"`
	Filter         string   `json:"filter"`
	Lease          string   `json:"lease"`
	MaxAttempts    int      `json:"max_attempts"`
	Backoff        []string `json:"backoff"`
	OnExhausted    string   `json:"on_exhausted"`
	ConsumerExpiry string   `json:"consumer_expiry"`
	MaxInFlight    *int     `json:"max_in_flight,omitzero"`
	Rate           *float64 `json:"rate,omitzero"`

	Push *PushSettings `json:"push,omitzero"` // nil in a pull group
}

// DefaultGroupSettings returns the settings of a group created with an empty body.
func DefaultGroupSettings() GroupSettings {
	return GroupSettings{
		Mode: string(ModeCluster), Start: string(Earliest), Tags: "*", Lease: "30s", MaxAttempts: 17,
		Backoff: DelayLevels[3:], OnExhausted: string(api.GroupOnExhaustedDeadLetter), ConsumerExpiry: "72h",
	}
}

// Policy is a group's settings, ready for use.
type Policy struct {
	Mode           Mode
	Start          Start
	Filter         *filter.Filter
	Lease          time.Duration
	MaxAttempts    int
	Backoff        []time.Duration
	Block          bool
	ConsumerExpiry time.Duration
	MaxInFlight    int     // 0 for no limit
	Rate           float64 // deliveries a second; 0 for no limit
	Push           *Push   // nil in a pull group
}

// ByOffset reports whether the mode is one in which a consumer holds whole queues and commits offsets.
func (p *Policy) ByOffset() bool {
	return p.Mode == ModeCluster || p.Mode == ModeBroadcast
}

// Group is a consumer group. It is not changed once it is shared.
type Group struct {
	Policy
	ID        int64
	Version   int64 // changes with the settings, and with anything else that idle consumers must hear of
	Name      string
	Topic     TopicRef
	Settings  GroupSettings
	Paused    bool
	Expired   int64 // left behind by forgotten broadcast consumers
	Dismissed int64 // how many of its lost messages an operator has dismissed
	CreatedAt time.Time

	// Unreadable says why the stored settings cannot be used. The group then has the default ones, only to be shown.
	Unreadable error
}

// UnreadableGroup says that what is stored of a group cannot be used. Only that group is affected.
func UnreadableGroup(g *Group, cause error) *Error {
	return Errorf(api.ProblemCodeInternal,
		"group %q on topic %q cannot be read (%s); restore it from a backup, or delete it with ?force=true",
		g.Name, g.Topic.Name, CleanText(cause.Error(), MaxErrorBytes))
}

// StateOf returns the name of the state that a consumer works on: its own in a broadcast group, else the only one.
func (g *Group) StateOf(consumer string) string {
	if g.Mode == ModeBroadcast {
		return consumer
	}
	return ""
}

// With returns the group after a PUT. A group with no id is being created.
func (g Group) With(in api.GroupSettings, limits *Limits) (Group, error) {
	s := &g.Settings
	mode := s.Mode
	push := g.patchPush(in.Push)
	def := DefaultGroupSettings()
	if g.Topic.Priority || push != nil && g.ID == 0 || g.Push != nil {
		def.Mode = string(ModeShared) // neither a priority topic nor a push can have the usual default
	}
	if g.ID == 0 {
		*s = def
	}
	patch(&s.Mode, in.Mode, def.Mode)
	patch(&s.Start, in.Start, def.Start)
	patch(&s.Tags, in.Tags, def.Tags)
	patch(&s.Filter, in.Filter, def.Filter)
	patch(&s.Lease, in.Lease, def.Lease)
	patch(&s.MaxAttempts, in.MaxAttempts, def.MaxAttempts)
	patch(&s.Backoff, in.Backoff, def.Backoff)
	patch(&s.OnExhausted, in.OnExhausted, def.OnExhausted)
	patch(&s.ConsumerExpiry, in.ConsumerExpiry, def.ConsumerExpiry)
	patchOptional(&s.MaxInFlight, in.MaxInFlight)
	patchOptional(&s.Rate, in.Rate)
	s.Push = push

	var err error
	g.Policy, err = s.policy(limits)
	switch {
	case err != nil:
	case g.ID != 0 && s.Mode != mode:
		err = immutable("mode", mode, "group")
	case g.Topic.Priority && g.Mode != ModeShared:
		err = Invalid("mode", `topic %q has priority levels, so its groups must be "shared"`, g.Topic.Name)
	case push != nil && g.ByOffset():
		err = Invalid("push", `a %s group cannot have it; use a group whose mode is "shared" or "ordered"`, g.Mode)
	case g.Block && g.Mode == ModeShared:
		err = Invalid("on_exhausted", `a shared group has no order to hold up; use "dead_letter", or mode "ordered"`)
	}
	return g, err
}

// StoredPolicy reads settings that were valid when they were stored, whatever the limits are now.
func (s *GroupSettings) StoredPolicy() (Policy, error) {
	return s.policy(&Limits{Filter: filter.Limits{Bytes: math.MaxInt32, Depth: math.MaxInt32}})
}

func (s *GroupSettings) policy(limits *Limits) (Policy, error) {
	var p parser
	p.check(checkOneOf("mode", s.Mode, "cluster", "broadcast", "shared", "ordered"))
	p.check(checkOneOf("on_exhausted", s.OnExhausted, "dead_letter", "block"))
	p.check(CheckRange("max_attempts", s.MaxAttempts, 0, math.MaxInt32))
	if n := len(s.Backoff); n == 0 || n > MaxBackoffSteps {
		p.check(Invalid("backoff", `has %d entries; send 1 to %d, such as ["1s", "1m"]`, n, MaxBackoffSteps))
	}
	p.check(s.checkFlow())
	policy := Policy{
		Mode: Mode(s.Mode), MaxAttempts: s.MaxAttempts, Block: s.OnExhausted == "block",
		MaxInFlight: Deref(s.MaxInFlight), Rate: Deref(s.Rate),
		Lease:          p.duration("lease", s.Lease, MinLease, MaxLease),
		ConsumerExpiry: p.duration("consumer_expiry", s.ConsumerExpiry, MinLease, Forever),
	}
	for i, step := range s.Backoff {
		policy.Backoff = append(policy.Backoff, p.duration(fmt.Sprintf("backoff[%d]", i), step, 0, 10*Year))
	}
	var err error
	policy.Start, err = ParseStart("start", s.Start)
	p.check(err)
	policy.Filter, err = limits.CompileFilter(s.Tags, s.Filter)
	p.check(err)
	policy.Push, err = s.Push.parse()
	p.check(err)
	if policy.Push != nil && policy.MaxInFlight == 0 {
		policy.MaxInFlight = DefaultPushesInFlight
	}
	return policy, p.err
}

// checkFlow refuses 0 for either setting, as some would mean "no limit" by it and others "stop".
func (s *GroupSettings) checkFlow() error {
	const otherwise = "send null for no limit, or pause the group to stop it"
	if s.MaxInFlight != nil && *s.MaxInFlight < 1 {
		return Invalid("max_in_flight", "%d is below 1; %s", *s.MaxInFlight, otherwise)
	}
	if s.Rate != nil && *s.Rate < MinRate {
		return Invalid("rate", "%v is below %v deliveries a second; %s", *s.Rate, MinRate, otherwise)
	}
	return nil
}

// ErrorCount is how many dead letters have one error.
type ErrorCount struct {
	Error string
	Count int64
}

// DeadLetter is a message that a group gave up on.
type DeadLetter struct {
	Number   int64 // unique for its consumer; later letters have higher ones
	Consumer string
	Attempts int
	Error    string
	DeadAt   time.Time
	Message  *Message
}

// View returns the dead letter as the API shows it.
func (d *DeadLetter) View(topic string) api.Message {
	view := d.Message.View(topic)
	view.Attempt, view.Error, view.DeadAt, view.Consumer = &d.Attempts, &d.Error, &d.DeadAt, NonZero(d.Consumer)
	return view
}
