//go:build unix

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	orderKeys = 12
	// tries is how often a producer sends a request that is safe to repeat.
	tries = 4
)

// startProducers starts clients that each send, and rest for up to a given time.
func (r *run) startProducers(name string, count int, longestRest time.Duration, send func(*client, context.Context)) {
	for i := range count {
		c := r.newClient(fmt.Sprint(name, i+1), i == 0)
		r.producers.add(func(ctx context.Context) {
			send(c, ctx)
			c.rest(ctx, longestRest/8, longestRest)
		})
	}
}

// draft makes new messages, each with its label as its body. Most have an order key.
func (c *client) draft(count int) (notes []history.Message, messages []api.NewMessage) {
	for range count {
		c.sent++
		note := history.Message{Label: fmt.Sprintf("%s-%d", c.name, c.sent)}
		message := api.NewMessage{Topic: &c.topic, Body: json.RawMessage(strconv.Quote(note.Label))}
		if !c.chance(4) {
			note.Key = fmt.Sprint("k", c.random.IntN(orderKeys))
			message.OrderKey = new(note.Key)
		}
		notes, messages = append(notes, note), append(messages, message)
	}
	return notes, messages
}

// answered adds what a reply says of the messages.
func answered(notes []history.Message, replies []api.Published) []history.Message {
	notes = slices.Clone(notes)
	for i, reply := range replies {
		notes[i].ID = reply.ID
		if reply.Offset != nil {
			notes[i].Place = &history.Place{Queue: value(reply.Queue), Offset: *reply.Offset}
		}
	}
	return notes
}

// persist repeats a step that reports failure, and now and then one that went well.
func (c *client) persist(ctx context.Context, step func() bool) (succeeded bool) {
	for range tries {
		succeeded = step() || succeeded
		if succeeded && !c.chance(10) || !c.rest(ctx, 0, 200*time.Millisecond) {
			break
		}
	}
	return succeeded
}

// publish sends messages either once, or with an idempotency key until that works.
func (c *client) publish(ctx context.Context, notes []history.Message, messages []api.NewMessage) {
	req := post("/v1/publish", api.Batch{Messages: messages})
	if len(messages) == 1 {
		messages[0].Topic = nil
		req = post(c.topicPath()+"/messages", messages[0])
	}
	send := func() bool {
		var reply struct {
			api.Published
			Messages []api.Published `json:"messages"`
		}
		op := history.Op{Kind: history.Publish}
		if c.call(&op, req, &reply); op.Outcome == history.OK && len(messages) == 1 {
			reply.Messages = []api.Published{reply.Published}
		}
		op.Messages = answered(notes, reply.Messages)
		c.record(op)
		return op.Outcome == history.OK
	}
	if c.chance(3) {
		send()
		return
	}
	req.idempotencyKey = c.topic + "-" + notes[0].Label
	c.persist(ctx, send)
}

func (c *client) sendPlain(ctx context.Context) {
	notes, messages := c.draft(1 + c.random.IntN(3))
	c.publish(ctx, notes, messages)
}

// sendDelayed sets a timer, and cancels some: at once, or just as they fall due.
func (c *client) sendDelayed(ctx context.Context) {
	notes, messages := c.draft(1)
	delay, raced := between(c.random, 200*time.Millisecond, 3*time.Second), c.chance(4)
	if raced {
		delay = 200 * time.Millisecond
	}
	note := &notes[0]
	note.Due = time.Now().Add(delay).Truncate(time.Millisecond)
	messages[0].DeliverAt, messages[0].Timer = &note.Due, &note.Label
	c.publish(ctx, notes, messages)
	if raced {
		pause(ctx, time.Until(note.Due)-between(c.random, 0, 20*time.Millisecond))
	} else if !c.chance(4) {
		return
	}
	c.cancel(ctx, *note)
}

// cancel deletes the timer that is named for a message.
func (c *client) cancel(ctx context.Context, note history.Message) {
	c.persist(ctx, func() bool {
		op := history.Op{Kind: history.Cancel}
		code := c.call(&op, request{method: http.MethodDelete, path: c.topicPath() + "/timers/" + note.Label}, nil)
		note.Stale = code == api.ProblemCodeNotFound
		op.Messages = []history.Message{note}
		c.record(op)
		return op.Outcome == history.OK || code == api.ProblemCodeNotFound
	})
}

// verdict is one of the two ways to decide a transaction.
type verdict struct {
	kind            history.Kind // also the last part of its path, and the answer to a check
	state, opposite api.TransactionState
}

var (
	commit   = verdict{history.Commit, api.TransactionStateCommitted, api.TransactionStateRolledBack}
	rollback = verdict{history.Rollback, api.TransactionStateRolledBack, api.TransactionStateCommitted}
)

// sendTransaction prepares messages, and then decides, leaves that to the check, or races
// the check with the opposite decision. The id ends in the answer that checks will get.
func (c *client) sendTransaction(ctx context.Context) {
	notes, messages := c.draft(1 + c.random.IntN(3))
	if c.chance(4) {
		notes[0].Due, messages[0].Delay = time.Now().Add(time.Second), new("1s")
	}
	intent, contrary := commit, rollback
	if c.chance(3) {
		intent, contrary = rollback, commit
	}
	id := fmt.Sprintf("%s:%s", notes[0].Label, intent.kind)
	body, raced := api.NewTransaction{ID: &id, Messages: messages}, c.chance(4)
	if raced {
		body.CheckAfter = new("100ms")
	}
	prepared := c.prepare(ctx, body, notes)
	switch {
	case !prepared:
	case raced:
		c.rest(ctx, 70*time.Millisecond, 150*time.Millisecond)
		c.decide(ctx, id, contrary, notes)
		c.decide(ctx, id, intent, notes)
	case !c.chance(3):
		c.decide(ctx, id, intent, notes)
	}
}

// prepare reports whether the transaction is surely stored.
func (c *client) prepare(ctx context.Context, body api.NewTransaction, notes []history.Message) bool {
	return c.persist(ctx, func() bool {
		var reply api.Prepared
		op := history.Op{Kind: history.Prepare, Transaction: *body.ID, OrderKey: value(body.OrderKey)}
		code := c.call(&op, post(c.producerPath()+"/transactions", body), &reply)
		op.State, op.Messages = reply.State, answered(notes, reply.Messages)
		if code == api.ProblemCodeAlreadyDecided {
			op.State = api.TransactionStateRolledBack
		}
		c.record(op)
		return op.Outcome == history.OK
	})
}

// decide reports whether a reply said that the commit waits for an earlier transaction.
func (c *client) decide(ctx context.Context, id string, v verdict, notes []history.Message) (waited bool) {
	c.persist(ctx, func() bool {
		var reply api.Decision
		op := history.Op{Kind: v.kind, Transaction: id}
		code := c.call(&op, post(fmt.Sprintf("%s/transactions/%s/%s", c.producerPath(), id, v.kind), struct{}{}), &reply)
		op.State, op.Messages = reply.State, answered(notes, reply.Messages)
		if code == api.ProblemCodeAlreadyDecided {
			op.State = v.opposite
		}
		waited = waited || reply.WaitingFor != nil
		c.record(op)
		return op.State != ""
	})
	return waited
}

// startTransactions creates the topic's producer with its check endpoint, and starts clients that use it.
func (r *run) startTransactions(send func(*client, context.Context)) {
	endpoint := httptest.NewServer(http.HandlerFunc(r.answerCheck))
	r.put(r.producerPath(), object{
		"check_url": endpoint.URL, "check_after": "500ms", "check_interval": "500ms", "check_timeout": "1s", "max_checks": 1000,
	})
	r.startProducers("half", 2, 400*time.Millisecond, send)
	r.beforeAudit = append(r.beforeAudit, func(auditor *client) {
		defer endpoint.Close()
		auditor.await("the transactions to be decided", func() bool {
			var page api.TransactionPage
			return auditor.fetch(r.producerPath()+"/transactions?state=prepared&limit=1", &page) && len(page.Transactions) == 0
		})
		auditor.await("the commits that wait to take effect", func() bool {
			var page api.TransactionPage
			return auditor.fetch(r.producerPath()+"/transactions?waiting=true&limit=1", &page) && len(page.Transactions) == 0
		})
		auditor.await("the list of transactions", auditor.listTransactions)
	})
}

// listTransactions records the state of every transaction, and reports whether it got through them.
func (c *client) listTransactions() bool {
	for params := (url.Values{"limit": {"500"}}); ; {
		var page api.TransactionPage
		op := history.Op{Kind: history.Inquire}
		if c.call(&op, get(c.producerPath()+"/transactions?"+params.Encode()), &page); op.Outcome != history.OK {
			return false
		}
		for _, transaction := range page.Transactions {
			op.Transaction, op.State = transaction.ID, transaction.State
			c.record(op)
		}
		if page.NextPage == nil {
			return true
		}
		params.Set("page", *page.NextPage)
	}
}

// answerCheck is the producer's check endpoint.
func (r *run) answerCheck(w http.ResponseWriter, req *http.Request) {
	var check api.CheckRequest
	if body, err := io.ReadAll(req.Body); err != nil || json.Unmarshal(body, &check) != nil {
		return // its node died
	}
	v, other := commit, rollback
	if strings.HasSuffix(check.TransactionID, string(rollback.kind)) {
		v, other = rollback, commit
	}
	op := history.Op{Kind: history.Answer, Outcome: history.Failed, Start: time.Now(), Client: "endpoint", Transaction: check.TransactionID}
	switch {
	case r.checksHang.Load():
		<-req.Context().Done()
	case r.checksFail.Load():
		// A server that heeded this would reach an outcome that nobody asked for.
		w.WriteHeader(http.StatusInternalServerError)
		_ = json.NewEncoder(w).Encode(api.CheckReply{State: string(other.kind)})
	default:
		op.Outcome, op.State = history.Unknown, v.state
		r.saw(checkAnswered, 1)
		_ = json.NewEncoder(w).Encode(api.CheckReply{State: string(v.kind)})
	}
	op.End = time.Now()
	r.record(op)
}
