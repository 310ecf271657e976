package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/oapi-codegen/nullable"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

type groupRef struct {
	Topic string `arg:"" help:"The topic."`
	Group string `arg:"" help:"The group."`
}

type groupsCmd struct {
	List     groupListCmd     `cmd:"" default:"withargs" help:"List groups with their lag."`
	Get      groupGetCmd      `cmd:"" help:"Show a group, its queues and its consumers."`
	Put      groupPutCmd      `cmd:"" help:"Create a group, or change the settings that are given."`
	Delete   groupDeleteCmd   `cmd:"" help:"Delete a group."`
	Seek     groupSeekCmd     `cmd:"" help:"Move a group, to replay or skip messages."`
	Pause    groupPauseCmd    `cmd:"" help:"Stop delivering."`
	Resume   groupResumeCmd   `cmd:"" help:"Deliver again."`
	RetryNow groupRetryNowCmd `cmd:"" help:"End every backoff, and retry blocked messages."`
	Retries  groupRetriesCmd  `cmd:"" help:"List the messages that wait for a retry and hold nothing up."`
	Blocked  groupBlockedCmd  `cmd:"" help:"List the messages that hold up a key or a queue."`
	Skip     groupSkipCmd     `cmd:"" help:"Dead-letter blocked messages, so that their key or queue goes on."`

	DismissLoss  groupDismissLossCmd  `cmd:"" help:"End the health reason messages_lost, until more are lost."`
	Test         groupTestCmd         `cmd:"" help:"Send one signed push and show what came back."`
	RotateSecret groupRotateSecretCmd `cmd:"" help:"Give a push group a new signing secret, and print it."`
}

type groupListCmd struct {
	Topic string `arg:"" optional:"" help:"Default: every topic."`
	paging
}

func (c groupListCmd) Run(ctx context.Context, s *session) error {
	return listing[api.Group]{
		none:   "No groups. Create one: halfpast groups put TOPIC GROUP",
		header: "TOPIC GROUP MODE LAG OLDEST IN_FLIGHT RETRYING BLOCKED DEAD PAUSED PUSH HEALTH",
		warn:   func(g api.Group) []string { return whenSet(g.Error, "Group %s of %s: %s", g.Name, g.Topic, g.Error) },
		cells: func(g api.Group) row {
			return row{g.Topic, g.Name, g.Mode, g.Lag, g.OldestAge, g.InFlight, g.Retrying, g.Blocked, g.Dead, g.Paused, g.Push.Status, verdict(g.Health)}
		},
		fetch: func(limit int, page string) ([]api.Group, string, error) {
			if c.Topic == "" {
				reply, err := s.api.ListAllGroups(ctx, api.ListAllGroupsParams{Limit: limit, Page: page})
				return reply.Groups, reply.NextPage, err
			}
			reply, err := s.api.ListGroups(ctx, c.Topic, api.ListGroupsParams{Limit: limit, Page: page})
			return reply.Groups, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
}

// verdict returns a group's health as one word for a list, with its worst reason.
func verdict(health api.GroupHealth) string {
	if len(health.Reasons) == 0 {
		return health.Status
	}
	return health.Status + ":" + health.Reasons[0].Code
}

func (s *session) showGroup(g api.Group, err error) error {
	if err != nil {
		return err
	}
	return s.detail(g, append([]row{
		{"Group", g.Name}, {"Topic", g.Topic}, {"Mode", g.Mode}, {"Paused", g.Paused}, {"Health", g.Health.Status},
		{"Start", g.Start}, {"Tags", g.Tags}, {"Filter", g.Filter}, {"Lease", g.Lease}, {"Max attempts", g.MaxAttempts},
		{"Backoff", g.Backoff}, {"On exhausted", g.OnExhausted}, {"Consumer expiry", g.ConsumerExpiry},
		{"Max in flight", mq.NonZero(g.MaxInFlight)}, {"Rate", mq.NonZero(g.Rate)},
		{"Lag", g.Lag}, {"Oldest", g.OldestAge}, {"In flight", g.InFlight}, {"Retrying", g.Retrying},
		{"Blocked", g.Blocked}, {"Dead", g.Dead}, {"Expired", g.Expired}, {"TTL expired", g.TTLExpired},
		{"Finished", g.Finished}, {"Error", g.Error},
	}, pushRows(g.Push)...),
		section("REASON STATUS DETAIL", g.Health.Reasons, func(r api.HealthReason) row { return row{r.Code, r.Status, r.Detail} }),
		section("QUEUE NEXT_OFFSET HEAD LAG HOLDER", g.Queues, func(q api.GroupQueue) row {
			return row{q.Queue, q.NextOffset, q.Head, q.Lag, q.Holder}
		}),
		section("CONSUMER IN_FLIGHT LAG", g.Consumers, func(c api.Consumer) row { return row{c.Name, c.InFlight, c.Lag} }),
	)
}

type groupGetCmd struct{ groupRef }

func (c groupGetCmd) Run(ctx context.Context, s *session) error {
	return s.showGroup(s.api.GetGroup(ctx, c.Topic, c.Group))
}

type groupPutCmd struct {
	groupRef
	creating
	Mode           *string  `enum:"cluster,broadcast,shared,ordered" placeholder:"MODE" help:"cluster (default), broadcast, shared (default with push) or ordered. Fixed at creation."`
	Start          *string  `placeholder:"WHERE" help:"earliest (default), latest or a time."`
	Tags           *string  `help:"* (default) or a list such as 'paid || shipped'."`
	Filter         *string  `placeholder:"SQL" help:"A condition on properties, such as 'total > 100'."`
	Lease          *string  `placeholder:"DURATION" help:"How long a delivery is held. Default 30s."`
	MaxAttempts    *int     `placeholder:"N" help:"0 is no limit. Default 17."`
	Backoff        []string `placeholder:"DURATION" help:"The wait after each nack; the last repeats."`
	OnExhausted    *string  `enum:"dead_letter,block" placeholder:"ACTION" help:"dead_letter (default) or block."`
	ConsumerExpiry *string  `placeholder:"DURATION" help:"An idle broadcast consumer is forgotten after this. Default 72h."`
	MaxInFlight    *int     `placeholder:"N" help:"The most unsettled deliveries, over all consumers. Default: no limit, or 16 with push."`
	Rate           *float64 `placeholder:"N" help:"Deliveries a second, over all consumers, from 0.001 up. Default: no limit."`
	pushFlags
	Reset []string `enum:"start,tags,filter,lease,max_attempts,backoff,on_exhausted,consumer_expiry,max_in_flight,rate,push,push_timeout,push_format,push_headers" placeholder:"SETTING" help:"Restore defaults: ${enum}."`
}

func (c groupPutCmd) Run(ctx context.Context, s *session) error {
	settings := api.GroupSettings{
		Mode: setting(c.Mode), Start: setting(c.Start), Tags: setting(c.Tags), Filter: setting(c.Filter), Lease: setting(c.Lease),
		MaxAttempts: setting(c.MaxAttempts), OnExhausted: setting(c.OnExhausted), ConsumerExpiry: setting(c.ConsumerExpiry),
		MaxInFlight: setting(c.MaxInFlight), Rate: setting(c.Rate),
	}
	if len(c.Backoff) > 0 {
		settings.Backoff = nullable.NewNullableWithValue(c.Backoff)
	}
	resets, err := c.apply(&settings, c.Reset)
	if err != nil {
		return err
	}
	if err := reset(&settings, resets); err != nil {
		return err
	}
	if c.CreateOnly {
		return s.showGroup(s.api.CreateGroup(ctx, c.Topic, c.Group, settings))
	}
	return s.showGroup(s.api.PutGroup(ctx, c.Topic, c.Group, settings))
}

type groupDeleteCmd struct {
	groupRef
	Force bool `help:"Even if dead letters would be lost."`
}

func (c groupDeleteCmd) Run(ctx context.Context, s *session) error {
	return s.done(s.api.DeleteGroup(ctx, c.Topic, c.Group, api.DeleteGroupParams{Force: c.Force}), "Deleted group %s.", c.Group)
}

type groupSeekCmd struct {
	groupRef
	To       string        `xor:"where" required:"" placeholder:"WHERE" help:"earliest, latest or a time."`
	Offset   map[int]int64 `xor:"where" required:"" mapsep:"," placeholder:"QUEUE=OFFSET" help:"The next offset of a queue. May be repeated."`
	Consumer string        `placeholder:"NAME" help:"Move only this consumer of a broadcast group."`
	DryRun   bool          `help:"Show the move without making it."`
}

func (c groupSeekCmd) Run(ctx context.Context, s *session) error {
	request := api.SeekRequest{To: c.To, Consumer: c.Consumer, DryRun: c.DryRun}
	for _, queue := range slices.Sorted(maps.Keys(c.Offset)) {
		request.Offsets = append(request.Offsets, api.Offset{Queue: queue, NextOffset: c.Offset[queue]})
	}
	moved, err := s.api.SeekGroup(ctx, c.Topic, c.Group, request)
	if err != nil {
		return err
	}
	if s.json {
		return s.object(moved)
	}
	t := newTable("QUEUE BEFORE AFTER")
	for i := range min(len(moved.Before), len(moved.After)) {
		t.add(row{moved.Before[i].Queue, moved.Before[i].NextOffset, moved.After[i].NextOffset})
	}
	if c.DryRun {
		defer s.note("This was a dry run: nothing moved.")
	}
	if !moved.Exact {
		defer s.note("Those are upper bounds: the seek passes too many messages to try the filter on them all.")
	}
	// A note, so that the table stays all that a script reads.
	defer s.note("To be delivered again: %s. Skipped: %s.", plural(moved.Redelivered, "message"), plural(moved.Skipped, "message"))
	return s.write(t.flush())
}

type groupPauseCmd struct{ groupRef }

func (c groupPauseCmd) Run(ctx context.Context, s *session) error {
	g, err := s.api.PauseGroup(ctx, c.Topic, c.Group)
	if err != nil {
		return err
	}
	return s.result(g, "Paused %s, with %d in flight.", g.Name, g.InFlight)
}

type groupResumeCmd struct{ groupRef }

func (c groupResumeCmd) Run(ctx context.Context, s *session) error {
	g, err := s.api.ResumeGroup(ctx, c.Topic, c.Group)
	if err != nil {
		return err
	}
	return s.result(g, "Resumed %s, with a lag of %d.", g.Name, g.Lag)
}

type groupRetryNowCmd struct{ groupRef }

func (c groupRetryNowCmd) Run(ctx context.Context, s *session) error {
	g, err := s.api.RetryNow(ctx, c.Topic, c.Group)
	if err != nil {
		return err
	}
	return s.result(g, "The retrying and blocked messages of %s are ready.", g.Name)
}

type groupDismissLossCmd struct {
	groupRef
	Expired int64 `placeholder:"N" help:"The group's Expired as you saw it, to leave out what has been lost since. Default: all."`
}

func (c groupDismissLossCmd) Run(ctx context.Context, s *session) error {
	g, err := s.api.DismissLoss(ctx, c.Topic, c.Group, api.LossDismissal{Expired: c.Expired})
	if err != nil {
		return err
	}
	return s.result(g, "Dismissed. The health of %s is %s.", g.Name, verdict(g.Health))
}

func failureListing(none string, fetch func(limit int, page string) ([]api.Message, string, error)) listing[api.Message] {
	return listing[api.Message]{
		none: none, fetch: fetch,
		header: "ID POSITION ORDER_KEY CONSUMER ATTEMPT RETRY_AT ERROR",
		cells: func(m api.Message) row {
			return row{m.ID, position(m.Queue, m.Offset), m.OrderKey, m.Consumer, m.Attempt, m.DeliverAt, excerpt(m.Error)}
		},
	}
}

type groupRetriesCmd struct {
	groupRef
	paging
}

func (c groupRetriesCmd) Run(ctx context.Context, s *session) error {
	const none = "No retry waits. One that holds up a key or a queue is under `groups blocked`."
	return failureListing(none, func(limit int, page string) ([]api.Message, string, error) {
		reply, err := s.api.ListRetries(ctx, c.Topic, c.Group, api.ListRetriesParams{Limit: limit, Page: page})
		return reply.Messages, reply.NextPage, err
	}).print(s.printer, c.paging)
}

type groupBlockedCmd struct {
	groupRef
	paging
}

func (c groupBlockedCmd) Run(ctx context.Context, s *session) error {
	return failureListing("No message is blocked.", func(limit int, page string) ([]api.Message, string, error) {
		reply, err := s.api.ListBlocked(ctx, c.Topic, c.Group, api.ListBlockedParams{Limit: limit, Page: page})
		if page == "" && len(reply.FullQueues) > 0 {
			s.note("Queues %v wait because too many of their keys do.", reply.FullQueues)
		}
		return reply.Messages, reply.NextPage, err
	}).print(s.printer, c.paging)
}

type groupSkipCmd struct {
	groupRef
	IDs      []string `arg:"" name:"id" help:"Ids of blocked messages."`
	Consumer string   `help:"Only for this consumer of a broadcast group."`
}

func (c groupSkipCmd) Run(ctx context.Context, s *session) error {
	n, err := s.api.SkipBlocked(ctx, c.Topic, c.Group, api.SkipRequest{IDs: c.IDs, Consumer: c.Consumer})
	if err != nil {
		return err
	}
	return s.result(n, "Skipped %s.", plural(n.Count, "message"))
}
