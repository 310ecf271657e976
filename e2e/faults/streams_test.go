//go:build unix

package faults

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	streamedToGroup event = "delivery on a stream"

	// A client hangs up after a time between these. Short streams resume often, and long ones outlast a frozen node.
	shortestStream, longestStream = 500 * time.Millisecond, 4 * time.Second
)

// burst is the events of a stream that arrived together. A gap comes before its messages.
type burst struct {
	messages []api.Message
	gap      bool
	lastID   string
}

// readBurst waits for an event, and adds those that have arrived with it. As a browser does, it drops an event that
// is cut short, and takes only the id from one of a type that it does not know. An error comes with what preceded it.
func readBurst(events *bufio.Reader) (b burst, err error) {
	for {
		fields, err := readEvent(events)
		if err != nil {
			return b, err
		}
		if fields["event"] == "" && fields["data"] != "" {
			var m api.Message
			if err := json.Unmarshal([]byte(fields["data"]), &m); err != nil {
				return b, err
			}
			b.messages = append(b.messages, m)
		}
		b.gap = b.gap || fields["event"] == "gap"
		if fields["id"] != "" {
			b.lastID = fields["id"]
		}
		ahead, _ := events.Peek(events.Buffered()) // it is buffered, so this cannot fail
		wholeEventAhead := bytes.Contains(ahead, []byte("\n\n"))
		if !wholeEventAhead || bytes.Contains(ahead, []byte("event: gap")) {
			return b, nil
		}
	}
}

// readEvent returns the fields up to the next blank line. Halfpast gives each field one line.
func readEvent(events *bufio.Reader) (map[string]string, error) {
	fields := map[string]string{}
	for {
		line, err := events.ReadString('\n')
		if err != nil || line == "\n" {
			return fields, err
		}
		name, text, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(text)
	}
}

// follow opens a stream and passes each burst to take, with a copy of like that describes it, until either side hangs up.
func (c *client) follow(ctx context.Context, like history.Op, path, lastEventID string, take func(history.Op, burst)) {
	ctx, hangUp := context.WithTimeout(ctx, between(c.random, shortestStream, longestStream))
	defer hangUp()
	node := c.chooseNode()
	c.streams++
	like.Client, like.Stream, like.Start = c.name, c.streams, time.Now()
	like.Note = fmt.Sprintf("(node %d)", node)
	body := c.open(ctx, like, c.nodes[node].URL+path, lastEventID)
	if body == nil {
		c.shunned[node] = time.Now().Add(shunFor)
		return
	}
	defer body.Close()
	for events := bufio.NewReader(body); ; {
		b, err := readBurst(events)
		if _, garbled := errors.AsType[*json.SyntaxError](err); garbled {
			c.t.Errorf("GET %s sent an event that is not a message: %v", path, err)
		}
		if c.losingReplies.Load() && c.chance(2) {
			return
		}
		op := like
		op.Outcome, op.End = history.OK, time.Now()
		op.Messages, op.Gap = observe(b.messages), b.gap
		take(op, b)
		if err != nil {
			return
		}
	}
}

// open asks for a stream and records that. It returns nil if there is none.
func (c *client) open(ctx context.Context, op history.Op, address, lastEventID string) io.ReadCloser {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	must(c.t, err)
	if lastEventID != "" {
		req.Header.Set("Last-Event-ID", lastEventID)
	}
	resp, err := c.transport.RoundTrip(req)
	op.Kind, op.End = history.Open, time.Now()
	op.Outcome = outcomeOf(http.StatusOK, "", err)
	if err != nil {
		c.record(op)
		return nil
	}
	if resp.StatusCode != http.StatusOK {
		// A browser gives up for good on any other status, so no fault may cause one.
		c.t.Errorf("GET %s answered %d", address, resp.StatusCode)
	}
	c.record(op)
	return resp.Body
}

// streamerOf names the consumer of a group that streams, if it has one. The others poll.
func streamerOf(g history.Group) string { return g.Name + "-streamer" }

func withStreamer(g history.Group) history.Group {
	g.Consumers = append(slices.Clone(g.Consumers), streamerOf(g))
	return g
}

// streamDeliveries handles what one stream brings, and reports whether it brought anything.
func (c *client) streamDeliveries(ctx context.Context, g history.Group, handle handler) (delivered bool) {
	path := fmt.Sprintf("%s/stream?consumer=%s&max_in_flight=%d", c.groupPath(g.Name), c.name, batchSize)
	c.follow(ctx, history.Op{Kind: history.Receive, Group: g.Name}, path, "", func(op history.Op, b burst) {
		if len(b.messages) == 0 {
			return
		}
		delivered = true
		c.record(op)
		c.saw(streamedToGroup, len(b.messages))
		handle(c, ctx, g, api.Received{Messages: onceEach(b.messages)})
	})
	return delivered
}

// onceEach leaves out repeats of a receipt, since a reply cannot say that only one of two copies was stale.
func onceEach(messages []api.Message) []api.Message {
	seen := map[string]bool{}
	return slices.DeleteFunc(messages, func(m api.Message) bool {
		repeat := seen[value(m.Receipt)]
		seen[value(m.Receipt)] = true
		return repeat
	})
}

func TestBurstsAreReadAsABrowserReadsEvents(t *testing.T) {
	t.Parallel()
	const stream = "retry: 1000\nid: 1\n\n" + "id: 2\ndata: {\"id\": \"a\"}\n\n" + "event: gap\ndata: {}\nid: 3\n\n" +
		"id: 4\ndata: {\"id\": \"b\"}\n\n" + "event: novel\nid: 5\ndata: no message\n\n" + "id: 6\ndata: {\"id\": \"cut\"}\n"
	for _, source := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
		var got []string
		var cursor string
		var err error
		for events := bufio.NewReader(source); err == nil; {
			var b burst
			b, err = readBurst(events)
			if b.gap {
				got = append(got, "gap")
			}
			for _, m := range b.messages {
				got = append(got, m.ID)
			}
			cursor = cmp.Or(b.lastID, cursor)
		}
		wantTexts(t, append(got, cursor), "a", "gap", "b", "5")
	}
}
