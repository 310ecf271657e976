//go:build unix

package clients

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

// goDriver is the driver of the Go client. It speaks the protocol from within the test's process, which saves a build.
type goDriver struct {
	ctx context.Context

	writing sync.Mutex
	output  *json.Encoder

	mu   sync.Mutex
	asks []chan string // by number, less 1
}

func startGo(t *testing.T) *driver {
	requests, input := io.Pipe()
	output, events := io.Pipe()
	g := &goDriver{ctx: t.Context(), output: json.NewEncoder(events)}
	go g.serve(json.NewDecoder(requests))
	t.Cleanup(func() { _ = errors.Join(input.Close(), events.Close()) })
	return newDriver(input, output)
}

func (g *goDriver) serve(lines *json.Decoder) {
	stops := map[int]context.CancelFunc{}
	for {
		var r request
		if lines.Decode(&r) != nil {
			return
		}
		switch {
		case r.Stop != 0:
			stops[r.Stop]()
		case r.Answer != 0:
			g.mu.Lock()
			g.asks[r.Answer-1] <- r.Do
			g.mu.Unlock()
		default:
			ctx, stop := context.WithCancel(g.ctx)
			stops[r.ID] = stop
			go func() {
				defer stop()
				result, err := g.run(ctx, r)
				result.ID = r.ID
				result.Done = true
				result.Error = describe(err)
				g.write(result)
			}()
		}
	}
}

func (g *goDriver) write(e event) {
	g.writing.Lock()
	defer g.writing.Unlock()
	_ = g.output.Encode(e) // The test may be over.
}

// ask reports a callback, and returns what the test wants it to.
func (g *goDriver) ask(r request, e event) error {
	answer := make(chan string, 1)
	g.mu.Lock()
	g.asks = append(g.asks, answer)
	e.Ask = len(g.asks)
	g.mu.Unlock()
	e.ID = r.ID
	g.write(e)
	select {
	case do := <-answer:
		told := errors.New("told to fail")
		return map[string]error{
			"fail": told, "retry": client.RetryAfter(told, time.Second), "release": client.ReleaseAfter(time.Second), "dead": client.DeadLetter(told),
		}[do]
	case <-g.ctx.Done():
		return g.ctx.Err()
	}
}

func (g *goDriver) run(ctx context.Context, r request) (event, error) {
	c, err := client.New(r.URL, client.Options{Token: r.Token, RetryFor: millis(r.RetryForMS), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return event{}, err
	}
	defer c.API().HTTP.CloseIdleConnections()
	handle := func(_ context.Context, m api.Message) error { return g.ask(r, event{Message: fromGo(m)}) }
	switch r.Op {
	case "publish":
		results := make([]published, len(r.Messages))
		var all sync.WaitGroup
		for i, m := range toGo(r.Messages) {
			all.Go(func() {
				result, err := c.Publish(ctx, m)
				results[i] = published{ID: result.ID, Error: describe(err)}
			})
		}
		all.Wait()
		return event{Published: results}, nil
	case "consume":
		s := client.Subscription{Topic: r.Topic, Group: r.Group, Consumer: r.Consumer, Concurrency: r.Concurrency, Lease: millis(r.LeaseMS)}
		return event{}, c.Consume(ctx, s, handle)
	case "read":
		for read, err := range c.Read(ctx, client.Reading{Topic: r.Topic, Start: r.Start, Cursor: r.Cursor}) {
			if err != nil {
				return event{}, err
			}
			_ = g.ask(r, event{Message: fromGo(read.Message), Cursor: read.Cursor, Gap: read.Gap}) // A reader has no verdict.
		}
		return event{}, nil
	case "serve_push":
		handler, err := client.PushHandler(handle, r.Secret)
		if err != nil {
			return event{}, err
		}
		return event{}, g.serveHTTP(ctx, r, handler)
	default:
		return g.runProducer(ctx, c, r)
	}
}

func (g *goDriver) runProducer(ctx context.Context, c *client.Client, r request) (event, error) {
	address, err := url.Parse(r.Database)
	if err != nil {
		return event{}, err
	}
	driverName, source := "pgx", r.Database
	if address.Scheme == "mysql" {
		driverName, source = "mysql", fmt.Sprintf("%s@tcp(%s)%s", address.User, address.Host, address.Path)
	}
	db, err := sql.Open(driverName, source)
	if err != nil {
		return event{}, err
	}
	defer db.Close()
	producer := client.NewSQLProducer(c, r.Producer, db)
	if address.Scheme == "mysql" {
		producer = client.NewMySQLProducer(c, r.Producer, db)
	}
	switch r.Op {
	case "create_barrier":
		return event{}, producer.CreateBarrier(ctx)
	case "serve_checks":
		handler, err := producer.CheckHandler(r.Secret)
		if err != nil {
			return event{}, err
		}
		return event{}, g.serveHTTP(ctx, r, handler)
	case "transact":
		t := client.Transaction{ID: r.Transaction, OrderKey: r.OrderKey, Messages: toGo(r.Messages), CancelTimers: r.CancelTimers}
		decision, err := producer.Transact(ctx, t, func(tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, r.SQL); err != nil {
				return err
			}
			return g.ask(r, event{})
		})
		return event{State: string(decision.State), WaitingFor: decision.WaitingFor}, err
	case "resolve":
		count, err := producer.Resolve(ctx, 0)
		return event{Count: count}, err
	case "prune":
		count, err := producer.PruneBarrier(ctx)
		return event{Count: int(count)}, err
	default:
		return event{}, fmt.Errorf("no call is named %q", r.Op)
	}
}

func (g *goDriver) serveHTTP(ctx context.Context, r request, handler http.Handler) error {
	server := httptest.NewServer(handler)
	defer server.Close()
	err := g.ask(r, event{URL: server.URL})
	<-ctx.Done()
	return err
}

func millis(count int) time.Duration { return time.Duration(count) * time.Millisecond }

func toGo(messages []message) []client.Message {
	out := make([]client.Message, len(messages))
	for i, m := range messages {
		out[i] = client.Message{
			Topic: m.Topic, Body: json.RawMessage(m.Body), Tag: m.Tag, OrderKey: m.OrderKey, Priority: m.Priority,
			Delay: millis(m.DelayMS), Timer: m.Timer,
		}
		if m.BodyBase64 != nil {
			out[i].Body = m.BodyBase64
		}
	}
	return out
}

func fromGo(m api.Message) message {
	return message{ID: m.ID, Topic: m.Topic, Body: string(m.Body), BodyBase64: m.BodyBase64, Tag: m.Tag, OrderKey: m.OrderKey, Attempt: m.Attempt}
}

func describe(err error) failure {
	refusal, refused := errors.AsType[*api.Error](err)
	switch {
	case err == nil:
		return failure{}
	case errors.Is(err, client.ErrOutcomeUnknown):
		return failure{Kind: "outcome_unknown", Text: err.Error()}
	case errors.Is(err, client.ErrOverruled):
		return failure{Kind: "overruled", Text: err.Error()}
	case refused:
		return failure{Kind: "refused", Code: string(refusal.Code), Text: err.Error()}
	default:
		return failure{Kind: "other", Text: err.Error()}
	}
}
