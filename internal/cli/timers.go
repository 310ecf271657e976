package cli

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/client/api"
)

// runLayout shows a schedule's run in its own zone, with the weekday that its author will want to check.
const runLayout = "Mon " + time.RFC3339

type timerRef struct {
	Topic string `arg:"" help:"The topic."`
	Timer string `arg:"" help:"The timer's name, or the message's id if it was given none."`
}

type timersCmd struct {
	List   timerListCmd   `cmd:"" help:"List pending timers by due time."`
	Get    timerGetCmd    `cmd:"" help:"Show a pending timer."`
	Move   timerMoveCmd   `cmd:"" help:"Change when a timer is due."`
	Cancel timerCancelCmd `cmd:"" help:"Cancel a timer. Exit code 0 means that it will never be delivered."`
}

type timerListCmd struct {
	topicRef
	paging
}

func (c timerListCmd) Run(ctx context.Context, s *session) error {
	return listing[api.Message]{
		none:   "No timer is pending.",
		header: "TIMER DUE TAG KEYS BODY",
		cells:  func(m api.Message) row { return row{m.Timer, m.DeliverAt, m.Tag, m.Keys, excerpt(bodyOf(m))} },
		fetch: func(limit int, page string) ([]api.Message, string, error) {
			reply, err := s.api.ListTimers(ctx, c.Topic, api.ListTimersParams{Limit: limit, Page: page})
			return reply.Timers, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
}

func pairs(properties map[string]string) (out []string) {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		out = append(out, name+"="+properties[name])
	}
	return out
}

type timerGetCmd struct{ timerRef }

func (c timerGetCmd) Run(ctx context.Context, s *session) error {
	m, err := s.api.GetTimer(ctx, c.Topic, c.Timer)
	if err != nil {
		return err
	}
	return s.detail(m, []row{
		{"Timer", m.Timer}, {"Due", m.DeliverAt}, {"Id", m.ID}, {"Published", m.PublishedAt}, {"Tag", m.Tag},
		{"Keys", m.Keys}, {"Order key", m.OrderKey}, {"Properties", pairs(m.Properties)}, {"TTL", m.TTL}, {"Body", bodyOf(m)},
	})
}

type timerMoveCmd struct {
	timerRef
	Delay     string `xor:"when" required:"" placeholder:"DURATION" help:"This long from now."`
	DeliverAt string `xor:"when" required:"" placeholder:"TIME" help:"At this RFC 3339 time."`
}

func (c timerMoveCmd) Run(ctx context.Context, s *session) error {
	at, err := parseTime("--deliver-at", c.DeliverAt)
	if err != nil {
		return err
	}
	m, err := s.api.MoveTimer(ctx, c.Topic, c.Timer, api.TimerMove{Delay: c.Delay, DeliverAt: at})
	if err != nil {
		return err
	}
	return s.result(m, "Timer %s is due at %s.", m.Timer, cell(m.DeliverAt))
}

type timerCancelCmd struct{ timerRef }

func (c timerCancelCmd) Run(ctx context.Context, s *session) error {
	return s.done(s.api.CancelTimer(ctx, c.Topic, c.Timer), "Cancelled timer %s.", c.Timer)
}

type scheduleRef struct {
	Topic    string `arg:"" help:"The topic."`
	Schedule string `arg:"" help:"The schedule."`
}

type schedulesCmd struct {
	List   scheduleListCmd   `cmd:"" help:"List schedules."`
	Get    scheduleGetCmd    `cmd:"" help:"Show a schedule."`
	Put    schedulePutCmd    `cmd:"" help:"Create a schedule, or change what is given."`
	Delete scheduleDeleteCmd `cmd:"" help:"Delete a schedule."`
	Pause  schedulePauseCmd  `cmd:"" help:"Stop publishing until it is resumed."`
	Resume scheduleResumeCmd `cmd:"" help:"Go on with the next run. Missed runs are not made up."`
	Run    scheduleRunCmd    `cmd:"" help:"Publish once, now, even while it is paused."`
}

type scheduleListCmd struct {
	topicRef
	paging
}

func (c scheduleListCmd) Run(ctx context.Context, s *session) error {
	return listing[api.Schedule]{
		none:   "No schedules.",
		header: "SCHEDULE CRON TIMEZONE NEXT LAST PAUSED",
		cells:  func(x api.Schedule) row { return row{x.Name, x.Cron, x.Timezone, x.NextAt, x.LastAt, x.Paused} },
		warn:   scheduleWarnings,
		fetch: func(limit int, page string) ([]api.Schedule, string, error) {
			reply, err := s.api.ListSchedules(ctx, c.Topic, api.ListSchedulesParams{Limit: limit, Page: page})
			return reply.Schedules, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
}

func scheduleWarnings(x api.Schedule) []string {
	warnings := whenSet(x.Error, "Schedule %s could not publish: %s", x.Name, x.Error)
	for _, warning := range x.Warnings {
		warnings = append(warnings, "Schedule "+x.Name+": "+warning)
	}
	return warnings
}

func (s *session) showSchedule(x api.Schedule, err error) error {
	if err != nil {
		return err
	}
	defer func() {
		for _, warning := range scheduleWarnings(x) {
			s.note("%s", warning)
		}
	}()
	m := x.Message
	return s.detail(x, []row{
		{"Schedule", x.Name}, {"Topic", x.Topic}, {"Cron", x.Cron}, {"Time zone", x.Timezone}, {"Next", x.NextAt}, {"Last", x.LastAt},
		{"Paused", x.Paused}, {"Tag", m.Tag}, {"Keys", m.Keys}, {"Order key", m.OrderKey}, {"Properties", pairs(m.Properties)},
		{"TTL", m.TTL}, {"Body", bodyText(m.Body, m.BodyBase64)},
	}, section("UPCOMING", x.Upcoming, func(run time.Time) row { return row{run.Format(runLayout)} }))
}

type scheduleGetCmd struct{ scheduleRef }

func (c scheduleGetCmd) Run(ctx context.Context, s *session) error {
	return s.showSchedule(s.api.GetSchedule(ctx, c.Topic, c.Schedule))
}

type schedulePutCmd struct {
	scheduleRef
	creating
	Body     *string `arg:"" optional:"" help:"JSON, or else text. With the flags that describe it, it replaces the whole message."`
	Cron     string  `help:"Such as '30 2 * * *' or @daily."`
	Timezone *string `placeholder:"ZONE" help:"Such as Asia/Shanghai. Default UTC."`
	Labels   labels  `embed:""`
}

func (c schedulePutCmd) Run(ctx context.Context, s *session) error {
	settings := api.ScheduleSettings{Cron: c.Cron, Timezone: setting(c.Timezone)}
	if c.Body != nil {
		settings.Message = c.Labels.message()
		if err := c.Labels.fill(&settings.Message, []byte(*c.Body), ""); err != nil {
			return err
		}
	} else if l := c.Labels; len(l.Key)+len(l.Property) > 0 || l.Tag+l.OrderKey+l.ContentType+l.TTL != "" || l.Priority != 0 {
		return badInput("a schedule's message is replaced whole, so give its body too")
	}
	if c.CreateOnly {
		return s.showSchedule(s.api.CreateSchedule(ctx, c.Topic, c.Schedule, settings))
	}
	return s.showSchedule(s.api.PutSchedule(ctx, c.Topic, c.Schedule, settings))
}

type scheduleDeleteCmd struct{ scheduleRef }

func (c scheduleDeleteCmd) Run(ctx context.Context, s *session) error {
	return s.done(s.api.DeleteSchedule(ctx, c.Topic, c.Schedule), "Deleted schedule %s.", c.Schedule)
}

type schedulePauseCmd struct{ scheduleRef }

func (c schedulePauseCmd) Run(ctx context.Context, s *session) error {
	x, err := s.api.PauseSchedule(ctx, c.Topic, c.Schedule)
	if err != nil {
		return err
	}
	return s.result(x, "Paused schedule %s.", x.Name)
}

type scheduleResumeCmd struct{ scheduleRef }

func (c scheduleResumeCmd) Run(ctx context.Context, s *session) error {
	x, err := s.api.ResumeSchedule(ctx, c.Topic, c.Schedule)
	if err != nil {
		return err
	}
	return s.result(x, "Resumed schedule %s. Next run: %s.", x.Name, cell(x.NextAt))
}

type scheduleRunCmd struct {
	scheduleRef
	IdempotencyKey string `placeholder:"KEY" help:"Makes it safe to run the same command again within 24 hours."`
}

func (c scheduleRunCmd) Run(ctx context.Context, s *session) error {
	p, err := s.api.RunSchedule(ctx, c.Topic, c.Schedule, api.RunScheduleParams{IdempotencyKey: c.IdempotencyKey})
	if err != nil {
		return err
	}
	return s.result(p, "Published %s at queue %s, offset %s.", p.ID, cell(p.Queue), cell(p.Offset))
}
