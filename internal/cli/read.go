package cli

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

const (
	// readBatch is how many messages tail and consume ask for at once.
	readBatch = 100
	tailWait  = 20 * time.Second
	tailPause = time.Second
)

type tailCmd struct {
	Topic  string `arg:"" help:"The topic."`
	Start  string `placeholder:"WHERE" help:"earliest, latest or a time. Default: latest, or earliest with --no-follow."`
	Tags   string `help:"Only these tags, such as 'paid || shipped'."`
	Filter string `placeholder:"SQL" help:"Only messages whose properties match, such as 'total > 100'."`
	Count  uint   `short:"n" placeholder:"N" help:"Stop after this many messages."`
	Follow bool   `negatable:"" default:"true" help:"Wait for more messages. With --no-follow, stop at the end of the topic."`
}

func (c tailCmd) Run(ctx context.Context, s *session) error {
	params := api.ReadMessagesParams{Start: c.Start, Tags: c.Tags, Filter: c.Filter, Max: readBatch}
	if c.Start == "" && c.Follow {
		params.Start = "latest"
	}
	for shown := uint(0); c.Count == 0 || shown < c.Count; {
		if c.Count > 0 {
			params.Max = int(min(readBatch, c.Count-shown))
		}
		read, err := c.read(ctx, s, params)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if read.Gap {
			s.note("Some messages were missed: retention removed them, or the topic was created anew.")
		}
		for _, m := range read.Messages {
			if err := s.message(m); err != nil {
				return err
			}
		}
		// A filter may give an empty reply before the end; only there does the cursor stand still.
		if !c.Follow && len(read.Messages) == 0 && read.Cursor == params.Cursor {
			return nil
		}
		if c.Follow && params.Wait == "" {
			params.Wait = tailWait.String()
			if s.terminal {
				s.note("Following %s; Ctrl-C stops.", c.Topic)
			}
		}
		params.Cursor, shown = read.Cursor, shown+uint(len(read.Messages))
	}
	return nil
}

// read outlasts an outage once it is following, but reports a wrong address at once.
func (c tailCmd) read(ctx context.Context, s *session, params api.ReadMessagesParams) (api.ReadResult, error) {
	for warned := false; ; warned = true {
		attempt, cancel := context.WithTimeout(ctx, tailWait+s.timeout)
		read, err := s.client.API().ReadMessages(attempt, c.Topic, params)
		cancel()
		if err == nil || ctx.Err() != nil || params.Wait == "" || exitCode(err) != exitUnavailable {
			return read, err
		}
		if !warned {
			s.note("Waiting for the server: %v", err)
		}
		pause := tailPause
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			pause = max(pause, refusal.RetryAfter)
		}
		sleep(ctx, pause)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

type consumeCmd struct {
	groupRef
	Consumer string        `placeholder:"NAME" help:"This consumer's name, which a broadcast group requires. Default: a random one."`
	Count    uint          `short:"n" placeholder:"N" help:"Stop after this many messages."`
	Idle     time.Duration `placeholder:"DURATION" help:"Stop when no message has come for this long."`
}

func (consumeCmd) Help() string {
	return "A message is settled only after it has been written to standard output. The rest go back to the group."
}

func (c consumeCmd) Run(ctx context.Context, s *session) error {
	// The library would wait for ever for a server at a wrong address.
	group, err := s.api.GetGroup(ctx, c.Topic, c.Group)
	if err != nil {
		return err
	}
	if group.Mode == api.GroupModeBroadcast && c.Consumer == "" {
		return badInput("%s is a broadcast group, which keeps offsets for each consumer; name this one with --consumer", c.Group)
	}
	// A closed pipe must be an error, not the end of the process, so that what is held can be released.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	idle := time.AfterFunc(time.Hour, stop)
	defer idle.Stop()
	awaitNext := func() {
		if idle.Stop(); c.Idle > 0 {
			idle.Reset(c.Idle)
		}
	}
	awaitNext()

	subscription := client.Subscription{Topic: c.Topic, Group: c.Group, Consumer: c.Consumer, MaxInFlight: readBatch}
	if c.Count > 0 {
		subscription.MaxInFlight = int(min(readBatch, c.Count))
	}
	var written uint
	var writeErr error
	err = s.client.Consume(ctx, subscription, func(_ context.Context, m api.Message) error {
		idle.Stop() // a slow reader of the output is not an idle group
		defer awaitNext()
		m.Receipt = "" // it is spent by the time anyone reads it
		writeErr = s.message(m)
		if written++; writeErr != nil || written == c.Count {
			stop() // from here on, an error releases the message and costs no attempt
		}
		return writeErr
	})
	return errors.Join(err, writeErr)
}

type lookupCmd struct {
	Topic string `arg:"" help:"The topic."`
	Key   string `arg:"" name:"key-or-id" help:"A key, an order key or a message's id."`
	Timer bool   `help:"Take it for the name of a timer, pending or fired."`
	paging
}

func (c lookupCmd) Run(ctx context.Context, s *session) error {
	found := 0
	err := listing[api.Message]{
		header: "ID STATE TIME POSITION TAG GROUPS BODY",
		cells: func(m api.Message) row {
			at := m.PublishedAt
			switch m.State {
			case api.MessageStateStored:
				at = m.StoredAt
			case api.MessageStateScheduled:
				at = m.DeliverAt
			}
			return row{m.ID, m.State, at, position(m.Queue, m.Offset), m.Tag, standings(m), excerpt(bodyOf(m))}
		},
		fetch: func(limit int, page string) ([]api.Message, string, error) {
			reply, err := c.find(ctx, s, limit, page)
			found += len(reply.Messages)
			return reply.Messages, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
	if err != nil || found > 0 {
		return err
	}
	sought := "key or id"
	if c.Timer {
		sought = "timer"
	}
	return &exitError{code: exitNotFound, error: fmt.Errorf("no message in %s has the %s %q", c.Topic, sought, c.Key)}
}

// find tries a UUID as an id first, and then as a key, which may be a UUID too.
func (c lookupCmd) find(ctx context.Context, s *session, limit int, page string) (api.MessagePage, error) {
	if c.Timer {
		return s.api.LookupMessages(ctx, c.Topic, api.LookupMessagesParams{Timer: c.Key, Limit: limit, Page: page})
	}
	if id, err := uuid.Parse(c.Key); err == nil && page == "" {
		m, err := s.api.GetMessage(ctx, c.Topic, id.String())
		if err == nil {
			return api.MessagePage{Messages: []api.Message{m}}, nil
		} else if exitCode(err) != exitNotFound {
			return api.MessagePage{}, err
		}
	}
	return s.api.LookupMessages(ctx, c.Topic, api.LookupMessagesParams{Key: c.Key, Limit: limit, Page: page})
}

func standings(m api.Message) []string {
	var out []string
	for _, g := range m.Groups {
		out = append(out, strings.TrimSuffix(g.Group+"/"+g.Consumer, "/")+"="+string(g.Status))
	}
	return out
}
