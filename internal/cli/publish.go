package cli

import (
	"cmp"
	"context"
	"os"

	"golang.org/x/term"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

type publishCmd struct {
	Topic string  `arg:"" help:"The topic, which is created if it is missing."`
	Body  *string `arg:"" optional:"" help:"JSON, or else text."`

	File     string `short:"f" xor:"source" predictor:"file" placeholder:"PATH" help:"Publish a file as one message; - for standard input."`
	Lines    string `xor:"source" predictor:"file" placeholder:"PATH" help:"Publish each line of a file of JSON lines."`
	Envelope bool   `help:"Each line is a message as the API takes it, such as {\"body\": 1, \"tag\": \"paid\"}, not only a body."`
	FromLine uint   `placeholder:"N" help:"Start at this line, to resume a load."`

	Labels         labels `embed:""`
	Delay          string `xor:"when" placeholder:"DURATION" help:"Deliver after this long, such as 30m or 7d."`
	DeliverAt      string `xor:"when" placeholder:"TIME" help:"Deliver at this RFC 3339 time."`
	DelayLevel     int    `xor:"when" placeholder:"N" help:"Deliver after RocketMQ's level, 1 to 18."`
	Timer          string `placeholder:"NAME" help:"Name a delayed message, replacing the pending one of that name."`
	IdempotencyKey string `placeholder:"KEY" help:"Makes it safe to run the same command again within 24 hours."`
}

func (publishCmd) Help() string {
	return "With no body, --file or --lines, it reads JSON lines from standard input. A load stops at the first " +
		"bad line: every line before it is published, and none after."
}

func (c publishCmd) Run(ctx context.Context, s *session) error {
	m := c.Labels.message()
	m.Topic, m.Delay, m.DelayLevel, m.Timer = c.Topic, c.Delay, c.DelayLevel, c.Timer
	var err error
	if m.DeliverAt, err = parseTime("--deliver-at", c.DeliverAt); err != nil {
		return err
	}
	if _, err := forLibrary(m); err != nil {
		return badInput("%w", err)
	}

	single := c.Body != nil || c.File != ""
	switch {
	case c.Body != nil && c.File+c.Lines != "":
		return badInput("give a body, --file or --lines, but only one of them")
	case single && (c.Envelope || c.FromLine != 0):
		return badInput("--envelope and --from-line are for JSON lines, not for a body or --file")
	case single:
		return c.publishOne(ctx, s, m)
	case c.Labels.Text || c.Labels.Binary || c.Timer != "" || c.IdempotencyKey != "":
		return badInput("--text, --binary, --timer and --idempotency-key are for one message: give a body, or --file=- for standard input")
	case c.Lines == "" && term.IsTerminal(int(os.Stdin.Fd())):
		return badInput("nothing to publish: give a body, --file or --lines, or pipe in JSON lines")
	}
	input, err := open(cmp.Or(c.Lines, "-"))
	if err != nil {
		return err
	}
	defer input.Close()
	return load(ctx, s, lineReader{input: input, defaults: m, envelope: c.Envelope, from: max(1, int(c.FromLine))})
}

func (c publishCmd) publishOne(ctx context.Context, s *session, m api.NewMessage) (err error) {
	var data []byte
	switch {
	case c.Body == nil:
		if data, err = readFile(c.File); err != nil {
			return err
		}
	case *c.Body == "-" && !c.Labels.Text:
		return badInput("to read standard input, leave the body out for JSON lines, or use --file=- for one message")
	default:
		data = []byte(*c.Body)
	}
	if err := c.Labels.fill(&m, data, c.File); err != nil {
		return err
	}
	message, err := forLibrary(m)
	if err != nil {
		return err
	}
	result, err := s.client.PublishBatch(ctx, client.Batch{Messages: []client.Message{message}, IdempotencyKey: c.IdempotencyKey})
	if err != nil {
		return withoutIndex(err)
	}
	switch p := result.Messages[0]; {
	case p.Queue != nil:
		return s.result(p, "Published %s at queue %d, offset %s.", p.ID, *p.Queue, cell(p.Offset))
	case p.Replaced != "":
		return s.result(p, "Scheduled %s for %s as timer %s, in place of %s.", p.ID, cell(p.DeliverAt), p.Timer, p.Replaced)
	default:
		return s.result(p, "Scheduled %s for %s as timer %s.", p.ID, cell(p.DeliverAt), p.Timer)
	}
}
