//go:build unix

package faults

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	pushTaken      event = "push that the endpoint took"
	probing        event = "push group that only probes"
	outageSurvived event = "push taken after an outage"

	pushTimeout = time.Second
)

// pushed has an ordered group whose messages go to an endpoint, which is down from time to time.
var pushed = workload{
	name: "pushed",
	topic: func(int) history.Topic {
		return history.Topic{Push: &history.Push{Name: "push", MaxInFlight: 2, Lease: pushTimeout + 5*time.Second}}
	},
	start: func(r *run) {
		e := &pushEndpoint{run: r}
		server := httptest.NewServer(e)
		r.t.Cleanup(server.Close)
		path := r.groupPath(r.Push.Name)
		r.put(path, object{
			"mode": "ordered", "max_attempts": 0, "backoff": []string{"20ms"}, "max_in_flight": r.Push.MaxInFlight,
			"push": object{"url": server.URL, "timeout": pushTimeout.String()},
		})
		r.startProducers("plain", 2, 500*time.Millisecond, (*client).sendPlain)
		r.startProducers("breaker", 1, 5*time.Second, func(c *client, ctx context.Context) { e.goDown(ctx, c) })
		r.afterAudit = append(r.afterAudit, func(auditor *client, _ []history.Message) {
			auditor.await("the push group to finish", func() bool {
				var g api.Group
				return auditor.fetch(path, &g) && g.Lag == 0
			})
		})
	},
	wants: []event{pushTaken, probing, outageSurvived},
}

// pushEndpoint records each push, and what it answered.
type pushEndpoint struct {
	*run
	down    atomic.Bool
	wasDown atomic.Bool
	took    atomic.Bool // a push, since it was last down
}

func (e *pushEndpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	op := history.Op{Kind: history.Pushed, Outcome: history.OK, Client: "endpoint", Start: time.Now()}
	var message api.Message
	if json.NewDecoder(r.Body).Decode(&message) != nil { // its node was killed half way
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	switch {
	case e.down.Load():
		op.Outcome = history.Failed
		w.WriteHeader(http.StatusInternalServerError)
	case e.wasDown.Load():
		e.took.Store(true)
		e.saw(outageSurvived, 1)
	default:
		e.took.Store(true)
		e.saw(pushTaken, 1)
	}
	op.Messages = observe([]api.Message{message})
	op.End = time.Now()
	e.record(op)
}

// goDown fails every push until the group has only probed for a while. It does nothing until one has been taken since the
// last time, or outages could meet every probe, and leave them further apart than a round waits.
func (e *pushEndpoint) goDown(ctx context.Context, c *client) {
	if !e.took.Swap(false) {
		return
	}
	e.down.Store(true)
	defer e.down.Store(false)
	for c.rest(ctx, 200*time.Millisecond, 400*time.Millisecond) {
		var g api.Group
		if c.fetch(e.groupPath(e.Push.Name), &g) && g.Push.Status == api.PushStatusFailing {
			e.saw(probing, 1)
			e.wasDown.Store(true)
			c.rest(ctx, time.Second, 2500*time.Millisecond)
			return
		}
	}
}
