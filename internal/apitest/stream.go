package apitest

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Event is a block of a server-sent event stream, up to a blank line. Body is its data,
// and is nil in a block that has only an id, a retry time or comments.
type Event struct {
	ID       string
	Name     string
	Retry    time.Duration
	Comments []string
	Document
}

// Stream reads server-sent events, only as fast as the test asks for them. The data of
// each unnamed event is checked against the contract's Message.
type Stream struct {
	Header http.Header
	// LastID is the last id read, which a client sends as Last-Event-ID to resume.
	LastID string

	t      testing.TB
	path   string
	blocks chan *Event
	cancel context.CancelFunc
}

// Stream opens an event stream, which is closed after the test, and ends the test on any
// status but 200. To test a refusal, use [Client.Get].
func (c *Client) Stream(path string, options ...Option) *Stream {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.t.Context())
	s := &Stream{t: c.t, path: path, blocks: make(chan *Event), cancel: cancel}
	defer time.AfterFunc(Patience, cancel).Stop()
	resp, err := c.send(ctx, http.MethodGet, path, nil, options)
	if err != nil {
		c.t.Fatal(err)
	}
	if resp.StatusCode != http.StatusOK || mediaType(resp.Header) != streamType {
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		c.t.Fatalf("GET %s: got status %d, want a stream\n%s", path, resp.StatusCode, clip(string(body)))
	}
	s.Header = resp.Header
	go s.read(ctx, resp.Body)
	return s
}

// read drops a block that the end of the stream cuts short, as a browser does.
func (s *Stream) read(ctx context.Context, body io.ReadCloser) {
	defer close(s.blocks)
	defer body.Close()
	var event *Event
	for reader := bufio.NewReader(body); ; {
		text, err := reader.ReadString('\n')
		if err != nil {
			return
		}
		// A browser ends a line at a lone CR too.
		for line := range strings.SplitSeq(strings.TrimSuffix(text[:len(text)-1], "\r"), "\r") {
			if line != "" {
				if event == nil {
					event = &Event{Document: Document{t: s.t, source: "an event of " + s.path}}
				}
				event.add(line)
			} else if event != nil {
				select {
				case s.blocks <- event:
					event = nil
				case <-ctx.Done():
					return
				}
			}
		}
	}
}

func (e *Event) add(line string) {
	field, value, _ := strings.Cut(line, ":")
	value = strings.TrimPrefix(value, " ")
	switch field {
	case "":
		e.Comments = append(e.Comments, value)
	case "id":
		e.ID = value
	case "event":
		e.Name = value
	case "retry":
		if ms, err := strconv.Atoi(value); err == nil {
			e.Retry = time.Duration(ms) * time.Millisecond
		}
	case "data":
		if e.Body == nil {
			e.Body = []byte(value)
		} else {
			e.Body = append(append(e.Body, '\n'), value...)
		}
	}
}

// await returns the next block, or the next with data. It is nil if the time passes or the stream ends.
func (s *Stream) await(limit time.Duration, withData bool) (event *Event, ended bool) {
	s.t.Helper()
	for timeout := time.After(limit); ; {
		select {
		case <-timeout:
			return nil, false
		case event = <-s.blocks:
		}
		if event == nil {
			return nil, true
		}
		if event.ID != "" {
			s.LastID = event.ID
		}
		if event.Body != nil && event.Name == "" {
			c := loadContract(s.t)
			if err := c.checkJSON(c.spec.Components.Schemas["Message"], event.Body); err != nil {
				event.fatalf("against the contract: %s", clip(err.Error()))
			}
		}
		if event.Body != nil && event.Name != "cursor" || !withData {
			return event, false
		}
	}
}

func (s *Stream) expect(withData bool) *Event {
	s.t.Helper()
	event, ended := s.await(Patience, withData)
	if ended {
		s.t.Fatalf("the stream %s ended while an event was expected", s.path)
	} else if event == nil {
		s.t.Fatalf("the stream %s sent no event in %v", s.path, Patience)
	}
	return event
}

// Next waits for an event with data, named or not. Like Quiet and Rest, it passes over cursor events.
func (s *Stream) Next() *Event { s.t.Helper(); return s.expect(true) }

// NextBlock waits for any block, such as the opening retry time or a comment.
func (s *Stream) NextBlock() *Event { s.t.Helper(); return s.expect(false) }

// Quiet checks that the stream stays open for a while without an event that has data.
func (s *Stream) Quiet(during time.Duration) {
	s.t.Helper()
	if event, ended := s.await(during, true); ended {
		s.t.Fatalf("the stream %s ended", s.path)
	} else if event != nil {
		event.fatalf("got an event named %q, want none", event.Name)
	}
}

// Rest waits for the server to end the stream, and returns the events with data up to then.
func (s *Stream) Rest() (events []*Event) {
	s.t.Helper()
	for deadline := time.Now().Add(Patience); ; {
		event, ended := s.await(time.Until(deadline), true)
		if ended {
			return events
		}
		if event == nil {
			s.t.Fatalf("the stream %s did not end in %v", s.path, Patience)
		}
		events = append(events, event)
	}
}

// Close hangs up.
func (s *Stream) Close() { s.cancel() }
