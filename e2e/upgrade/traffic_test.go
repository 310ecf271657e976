//go:build unix

package upgrade

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

const (
	trafficTopic    = "/v1/topics/traffic"
	trafficProducer = "/v1/producers/traffic"
	// pace is the pause between a client's rounds, and between its retries.
	pace = 10 * time.Millisecond
)

var trafficModes = []string{"shared", "ordered", "cluster", "broadcast"}

// traffic is a set of clients behind a load balancer that knows nothing of readiness. It keeps what they were promised.
type traffic struct {
	t         *testing.T
	turn      atomic.Int64
	producing sync.WaitGroup
	consuming sync.WaitGroup
	done      atomic.Bool // the producers are to end their rounds
	stop      func()      // ends every client, and waits for them

	mu       sync.Mutex
	nodes    []*apitest.Client
	rounds   map[string]int             // by client
	promised []string                   // the bodies that must be in the log
	settled  map[string]map[string]bool // bodies, by group
}

// answerTrafficCheck commits every transaction that is left to a check, and is unsure of the others.
func answerTrafficCheck(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		ID string `json:"transaction_id"`
	}
	if json.NewDecoder(r.Body).Decode(&asked) == nil && strings.HasPrefix(asked.ID, "check-") {
		_, _ = fmt.Fprint(w, `{"state": "commit"}`)
	}
}

func startTraffic(t *testing.T, databaseURL, checkURL string, nodes ...*apitest.Client) *traffic {
	t.Helper()
	tr := &traffic{t: t, nodes: nodes, rounds: map[string]int{}, settled: map[string]map[string]bool{}}
	nodes[0].Put(trafficProducer, object{"check_url": checkURL, "check_after": "100ms", "check_interval": "100ms", "check_timeout": "2s"}).Want(201)
	for _, mode := range trafficModes {
		nodes[0].Put(trafficTopic+"/groups/"+mode, object{"mode": mode, "lease": "5s", "max_attempts": 0}).Want(201)
		tr.settled[mode] = map[string]bool{}
	}
	db := connect(t, databaseURL)
	viewer := connect(t, databaseURL)

	ctx, cancel := context.WithCancel(t.Context())
	tr.stop = func() {
		cancel()
		tr.producing.Wait()
		tr.consuming.Wait()
	}
	t.Cleanup(tr.stop)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for name, round := range map[string]func(ctx context.Context, body string) (promised bool){
		"publish":  func(ctx context.Context, body string) bool { return tr.publish(ctx, body, object{}) },
		"timer":    func(ctx context.Context, body string) bool { return tr.publish(ctx, body, object{"delay": "200ms"}) },
		"cancel":   tr.setAndCancel,
		"commit":   func(ctx context.Context, body string) bool { return tr.transact(ctx, body, "commit") },
		"rollback": func(ctx context.Context, body string) bool { return !tr.transact(ctx, body, "rollback") },
		"check":    tr.prepare,
		"sql": func(ctx context.Context, body string) bool {
			_, err := db.Exec(ctx, `SELECT halfpast.publish('traffic', to_json($1::text))`, body)
			if err != nil && ctx.Err() == nil {
				t.Errorf("publish from SQL: %v", err)
			}
			return err == nil
		},
		"view": func(ctx context.Context, _ string) bool {
			_, err := viewer.Exec(ctx, `SELECT FROM halfpast.messages LIMIT 1`)
			if err != nil && ctx.Err() == nil {
				t.Errorf("read the view: %v", err)
			}
			return false
		},
	} {
		tr.rounds[name] = 0
		tr.producing.Go(func() { tr.produce(ctx, name, round) })
	}
	for _, mode := range trafficModes {
		tr.rounds[mode] = 0
		tr.consuming.Go(func() { tr.consume(ctx, mode) })
	}
	return tr
}

func (tr *traffic) addNode(node *apitest.Client) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.nodes = append(tr.nodes, node)
}

func (tr *traffic) nextNode() *apitest.Client {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.nodes[int(tr.turn.Add(1))%len(tr.nodes)]
}

// call tries one node after another until one gives an answer that is not a 5xx. It returns nil if that is not among
// those wanted, or once ctx has ended.
func (tr *traffic) call(ctx context.Context, method, path string, body any, key string, want ...int) *apitest.Reply {
	for ctx.Err() == nil {
		reply, err := tr.nextNode().Try(ctx, method, path, body, apitest.Header("Idempotency-Key", key))
		switch {
		case err != nil || reply.Status >= http.StatusInternalServerError:
			time.Sleep(pace)
		case slices.Contains(want, reply.Status):
			return reply
		default:
			tr.t.Errorf("%s %s: got %d %s, want %v", method, path, reply.Status, reply.Body, want)
			return nil
		}
	}
	return nil
}

func (tr *traffic) produce(ctx context.Context, name string, round func(context.Context, string) bool) {
	for number := 0; !tr.done.Load() && ctx.Err() == nil; number++ {
		body := fmt.Sprint(name, "-", number)
		promised := round(ctx, body)
		tr.mu.Lock()
		tr.rounds[name]++
		if promised {
			tr.promised = append(tr.promised, body)
		}
		tr.mu.Unlock()
		time.Sleep(pace)
	}
}

func (tr *traffic) publish(ctx context.Context, body string, message object) bool {
	message["body"] = body
	message["order_key"] = body[len(body)-1:]
	return tr.call(ctx, http.MethodPost, trafficTopic+"/messages", message, body, 201) != nil
}

// setAndCancel reports whether the timer fired first.
func (tr *traffic) setAndCancel(ctx context.Context, body string) bool {
	tr.publish(ctx, body, object{"delay": "100ms", "timer": body})
	reply := tr.call(ctx, http.MethodDelete, trafficTopic+"/timers/"+body, nil, "", 204, 404)
	return reply != nil && reply.Status == http.StatusNotFound
}

func (tr *traffic) prepare(ctx context.Context, body string) bool {
	transaction := object{"id": body, "messages": []object{{"topic": "traffic", "body": body}}}
	return tr.call(ctx, http.MethodPost, trafficProducer+"/transactions", transaction, "", 200, 201) != nil
}

func (tr *traffic) transact(ctx context.Context, body, decision string) bool {
	return tr.prepare(ctx, body) && tr.call(ctx, http.MethodPost, trafficProducer+"/transactions/"+body+"/"+decision, nil, "", 200) != nil
}

// consume is a group's only consumer, so it knows that a message which it has settled must never come again.
func (tr *traffic) consume(ctx context.Context, mode string) {
	group := trafficTopic + "/groups/" + mode
	for {
		var got received
		if !tr.decode(tr.call(ctx, http.MethodPost, group+"/receive", `{"consumer": "only", "max": 100, "wait": "1s"}`, "", 200), &got) {
			return
		}
		if len(got.Messages) == 0 {
			continue
		}
		var receipts []string
		for _, m := range got.Messages {
			receipts = append(receipts, m.Receipt)
		}
		var acked struct{ Stale []string }
		if !tr.decode(tr.call(ctx, http.MethodPost, group+"/ack", object{"receipts": receipts}, "", 200), &acked) {
			return
		}
		tr.noteSettled(mode, got.Messages, acked.Stale)
		time.Sleep(pace)
	}
}

func (tr *traffic) decode(reply *apitest.Reply, into any) bool {
	if reply == nil {
		return false
	}
	err := json.Unmarshal(reply.Body, into)
	if err != nil {
		tr.t.Errorf("%v: %s", err, reply.Body)
	}
	return err == nil
}

func (tr *traffic) noteSettled(mode string, messages []message, stale []string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.rounds[mode]++
	for _, m := range messages {
		if tr.settled[mode][m.Body] {
			tr.t.Errorf("the %s group got %s again after it was settled", mode, m.Body)
		}
		if !slices.Contains(stale, m.Receipt) {
			tr.settled[mode][m.Body] = true
		}
	}
}

// awaitRounds waits until every client has made some more rounds.
func (tr *traffic) awaitRounds() {
	tr.t.Helper()
	const more = 15
	tr.mu.Lock()
	for name := range tr.rounds {
		tr.rounds[name] = 0
	}
	tr.mu.Unlock()
	tr.awaitLocked("every client to make progress", func() bool {
		for _, rounds := range tr.rounds {
			if rounds < more {
				return false
			}
		}
		return true
	})
}

func (tr *traffic) awaitLocked(what string, done func() bool) {
	tr.t.Helper()
	apitest.Eventually(tr.t, what, func() bool {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		return done()
	})
}

// finish stops the producers, and checks that the log and every group have just what was promised.
func (tr *traffic) finish(node *apitest.Client, db database) {
	tr.t.Helper()
	tr.done.Store(true)
	tr.producing.Wait()
	await(tr.t, node, trafficProducer, "prepared", 0)
	await(tr.t, node, trafficTopic, "timers", 0)
	apitest.Eventually(tr.t, "the outbox to drain", func() bool { return value[bool](db, `SELECT NOT EXISTS (SELECT FROM halfpast.outbox)`) })

	surplus := map[string]int{}
	for _, body := range value[[]string](db, `SELECT array_agg(body #>> '{}') FROM halfpast.messages WHERE topic = 'traffic'`) {
		surplus[body]++
	}
	for _, body := range tr.promised {
		surplus[body]--
	}
	for body, count := range surplus {
		if count != 0 {
			tr.t.Fatalf("the log has %+d of %s, against what was acknowledged", count, body)
		}
	}
	for _, mode := range trafficModes {
		tr.awaitLocked("the "+mode+" group to settle every message", func() bool { return len(tr.settled[mode]) == len(tr.promised) })
	}
	tr.stop()
	tr.t.Logf("%d messages were acknowledged, stored once and settled by each group", len(tr.promised))
}
