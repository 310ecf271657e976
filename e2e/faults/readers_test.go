//go:build unix

package faults

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	streamResumed event = "stream resumed by cursor"
	gapInPage     event = "gap reported in a page"
	gapInStream   event = "gap reported in a stream"
)

// reader follows the log without a group.
type reader struct {
	*client
	cursor string

	nextMu sync.Mutex
	next   map[int]int64 // by queue: the offset after the last message that it has seen
}

// startReader starts a reader at the beginning of the log, which must still be empty.
func (r *run) startReader(name string, step func(*reader, context.Context)) {
	c := &reader{client: r.newClient(name, false), next: map[int]int64{}}
	c.cursor = insist(r.t, r.nodes[0], http.MethodGet, r.topicPath()+"/messages", nil).Want(200).Text("cursor")
	own := newCrew(r.consumers.ctx)
	own.add(func(ctx context.Context) {
		step(c, ctx)
		c.rest(ctx, 50*time.Millisecond, 200*time.Millisecond)
	})
	r.consumers.running.Go(own.running.Wait)
	r.afterAudit = append(r.afterAudit, func(auditor *client, log []history.Message) {
		if r.Retention == 0 {
			auditor.await(name+" to finish", func() bool { return !slices.ContainsFunc(log, c.isAhead) })
			return
		}
		// A gap may take it past the last messages, so only an empty page shows that it is at the end.
		own.stop()
		auditor.await(name+" to finish", func() bool {
			page := c.read(&c.cursor, "0s")
			c.note(page)
			return page.Outcome == history.OK && len(page.Messages) == 0 && !page.Gap
		})
	})
}

// isAhead reports whether the reader has yet to come to a message.
func (c *reader) isAhead(m history.Message) bool {
	c.nextMu.Lock()
	defer c.nextMu.Unlock()
	return m.Place.Offset >= c.next[m.Place.Queue]
}

func (c *reader) note(op history.Op) {
	c.record(op)
	if op.Gap && op.Stream == 0 {
		c.saw(gapInPage, 1)
	} else if op.Gap {
		c.saw(gapInStream, 1)
	}
	c.nextMu.Lock()
	defer c.nextMu.Unlock()
	for _, m := range op.Messages {
		c.next[m.Place.Queue] = m.Place.Offset + 1
		if m.Schedule != "" {
			c.saw(scheduleRan, 1)
		}
	}
}

func (c *reader) poll(context.Context) { c.note(c.read(&c.cursor, pollWait)) }

// stream resumes from the cursor, sent as a browser sends it or in the query, and reads until the stream is over.
func (c *reader) stream(ctx context.Context) {
	path, lastEventID := c.topicPath()+"/stream", c.cursor
	if c.chance(2) {
		path += "?cursor=" + url.QueryEscape(c.cursor)
		lastEventID = ""
	}
	resumed := len(c.next) > 0
	c.follow(ctx, history.Op{Kind: history.Read}, path, lastEventID, func(op history.Op, b burst) {
		if resumed && len(b.messages) > 0 {
			c.saw(streamResumed, 1)
			resumed = false
		}
		if b.lastID != "" {
			c.cursor = b.lastID
		}
		if len(b.messages) > 0 || b.gap {
			c.note(op)
		}
	})
}

// read gets the next page of the log, and moves the cursor if that worked.
func (c *client) read(cursor *string, wait string) history.Op {
	params := url.Values{"max": {"1000"}, "wait": {wait}}
	if *cursor != "" {
		params.Set("cursor", *cursor)
	}
	var page api.ReadResult
	op := history.Op{Kind: history.Read}
	c.call(&op, get(c.topicPath()+"/messages?"+params.Encode()), &page)
	if op.Outcome == history.OK {
		*cursor = page.Cursor
		op.Messages = observe(page.Messages)
		op.Gap = value(page.Gap)
	}
	if op.Gap && c.Retention == 0 {
		c.t.Errorf("a cursor met a gap, though nothing was lost or deleted: %v", op)
	}
	return op
}
