//go:build unix

package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	// pollWait is how long consumers and readers wait for messages.
	pollWait = "500ms"
	// shunFor is how long a client avoids a node that failed it, as a load balancer would.
	shunFor = 1500 * time.Millisecond
)

var errReplyLost = errors.New("the reply was lost")

// recorder collects operations, and counts what has happened.
type recorder struct {
	mu     sync.Mutex
	ops    []history.Op
	events map[event]int
}

// event is something that a workload is meant to bring about. Each kind of operation is one, when it succeeds.
type event string

const (
	viaPgBouncer  event = "request served through PgBouncer"
	checkAnswered event = "check answered"
)

func (r *recorder) record(op history.Op) {
	r.mu.Lock()
	r.ops = append(r.ops, op)
	r.mu.Unlock()
	if op.Outcome == history.OK {
		r.saw(event(op.Kind), 1)
	}
}

func (r *recorder) recorded() []history.Op {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ops
}

func (r *recorder) saw(e event, times int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.events == nil {
		r.events = map[event]int{}
	}
	r.events[e] += times
}

// missing returns the events that have not happened.
func (r *recorder) missing(events []event) []event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(events), func(e event) bool { return r.events[e] > 0 })
}

// client is one sequential user of the service, who sends each request to any node.
type client struct {
	*run
	name    string
	random  *rand.Rand
	timeout time.Duration
	shunned [nodeCount]time.Time
	sent    int // messages drafted
	streams int // streams opened
}

type request struct {
	method, path   string
	body           any
	idempotencyKey string
}

func post(path string, body any) request {
	return request{method: http.MethodPost, path: path, body: body}
}

func get(path string) request { return request{method: http.MethodGet, path: path} }

// call sends a request once, decodes a 2xx reply into out, and fills in the operation's
// times and outcome. It returns the code of a problem. The caller records the operation.
func (c *client) call(op *history.Op, req request, out any) api.ProblemCode {
	node := c.chooseNode()
	op.Client, op.Start = c.name, time.Now()
	status, body, err := c.exchange(node, req)
	op.End = time.Now()

	var problem api.Problem
	if status >= http.StatusBadRequest {
		out = &problem
	}
	if err == nil && out != nil {
		if err = json.Unmarshal(body, out); err != nil {
			c.t.Errorf("%s %s answered %d with %q: %v", req.method, req.path, status, body, err)
		}
	}
	op.Outcome, op.Note = outcomeOf(status, problem.Code, err), fmt.Sprintf("(node %d: %d %s)", node, status, problem.Code)
	if err != nil {
		op.Note = fmt.Sprintf("(node %d: %v)", node, err)
	}
	if status == http.StatusServiceUnavailable || err != nil && !errors.Is(err, errReplyLost) {
		c.shunned[node] = op.End.Add(shunFor)
	}
	if op.Outcome == history.OK && c.pooled && node == pooledNode {
		c.saw(viaPgBouncer, 1)
	}
	c.checkRefusal(op, req, problem)
	return problem.Code
}

// outcomeOf holds the server to its word: a 4xx or an "unavailable" wrote nothing.
func outcomeOf(status int, code api.ProblemCode, err error) history.Outcome {
	if refused, ok := errors.AsType[*net.OpError](err); ok && refused.Op == "dial" {
		return history.Failed
	}
	switch {
	case err != nil:
		return history.Unknown
	case status < http.StatusMultipleChoices:
		return history.OK
	case status < http.StatusInternalServerError || code == api.ProblemCodeUnavailable:
		return history.Failed
	default:
		return history.Unknown
	}
}

// checkRefusal fails the test on a refusal that no fault explains, such as a 404 for the topic.
func (c *client) checkRefusal(op *history.Op, req request, problem api.Problem) {
	switch problem.Code {
	case "", api.ProblemCodeUnavailable, api.ProblemCodeOutcomeUnknown, api.ProblemCodeOverloaded, api.ProblemCodeRequestTimeout:
	case api.ProblemCodeAlreadyDecided:
	default:
		if problem.Code != api.ProblemCodeNotFound || op.Kind != history.Cancel {
			c.t.Errorf("%s %s was refused: %s\n%v", req.method, req.path, problem.Detail, op)
		}
	}
}

func (c *client) chooseNode() (node int) {
	for _, node = range c.random.Perm(nodeCount) {
		if time.Now().After(c.shunned[node]) {
			break
		}
	}
	return node
}

func (c *client) exchange(node int, r request) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), c.timeout)
	defer cancel()
	if r.body != nil {
		if body, err = json.Marshal(r.body); err != nil {
			return 0, nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.nodes[node].URL+r.path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	if r.idempotencyKey != "" {
		req.Header.Set("Idempotency-Key", r.idempotencyKey)
	}
	// Else the transport may send it a second time, and report only how that went.
	req.GetBody = nil
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	if c.losingReplies.Load() && c.random.IntN(2) == 0 {
		return 0, nil, errReplyLost
	}
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

// fetch gets a document, and reports whether that worked. It records nothing.
func (c *client) fetch(path string, out any) bool {
	var op history.Op
	c.call(&op, get(path), out)
	return op.Outcome == history.OK
}

// chance is true once in so many times.
func (c *client) chance(times int) bool { return c.random.IntN(times) == 0 }

func (c *client) rest(ctx context.Context, least, most time.Duration) bool {
	return pause(ctx, between(c.random, least, most))
}

func observe(messages []api.Message) []history.Message {
	seen := make([]history.Message, len(messages))
	for i, m := range messages {
		seen[i] = history.Message{
			Label: string(bytes.Trim(m.Body, `"`)), ID: m.ID, Key: value(m.OrderKey), Epoch: value(m.Epoch),
			Place: &history.Place{Queue: value(m.Queue), Offset: value(m.Offset)}, StoredAt: value(m.StoredAt),
			Schedule: value(m.Schedule), Receipt: value(m.Receipt), Attempt: value(m.Attempt), Redriven: value(m.Redriven),
			DeadAt: value(m.DeadAt), Consumer: value(m.Consumer), ExpiresAt: value(m.ExpiresAt),
		}
		if m.Schedule != nil { // all of its runs have one body
			seen[i].Label += "@" + m.ID
		}
	}
	return seen
}

func value[T any](p *T) (v T) {
	if p != nil {
		return *p
	}
	return v
}
