package e2e

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

var (
	groupModes       = []string{"cluster", "broadcast", "shared", "ordered"}
	groupOffsetModes = groupModes[:2]
	groupAckModes    = groupModes[2:]
)

// rigQuiet is how long a test watches for something that must not happen.
const rigQuiet = 200 * time.Millisecond

// rig is a topic of a test's own, and one of its groups.
type rig struct {
	*apitest.Client
	t                      *testing.T
	name, topic, groupPath string
}

// newRig makes a topic on the shared node. Unless the settings say otherwise, it has one queue.
func newRig(t *testing.T, settings ...apitest.JSON) *rig {
	t.Helper()
	return newRigOn(t, shared(t), settings...)
}

func newRigOn(t *testing.T, c *apitest.Client, settings ...apitest.JSON) *rig {
	t.Helper()
	r := &rig{Client: c, t: t, name: name(t)}
	r.topic = "/v1/topics/" + r.name
	r.Put(r.topic, append(settings, apitest.JSON{"queues": 1})[0]).Want(201)
	return r
}

// inGroupModes runs a test once for each mode, on a topic with one queue and a group with the settings.
func inGroupModes(t *testing.T, modes []string, settings apitest.JSON, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t).group("g", mode, settings))
		})
	}
}

// group makes a group, and returns a rig for it.
func (r *rig) group(name, mode string, settings apitest.JSON) *rig {
	r.t.Helper()
	body := apitest.JSON{"mode": mode}
	maps.Copy(body, settings)
	g := *r
	g.groupPath = r.topic + "/groups/" + name
	g.Put(g.groupPath, body).Want(201)
	return &g
}

// via returns the same rig on another node.
func (r *rig) via(c *apitest.Client) *rig {
	other := *r
	other.Client = c
	return &other
}

// send publishes messages, and returns their ids. A message without a body gets its index.
func (r *rig) send(messages ...apitest.JSON) (ids []string) {
	r.t.Helper()
	for i, m := range messages {
		if m["topic"] = r.name; m["body"] == nil {
			m["body"] = i
		}
	}
	for chunk := range slices.Chunk(messages, 1000) {
		reply := r.Post("/v1/publish", apitest.JSON{"messages": chunk}).Want(201)
		ids = append(ids, reply.Texts("messages.*.id")...)
	}
	return ids
}

// fill publishes n messages that have the same fields.
func (r *rig) fill(n int, fields ...apitest.JSON) []string {
	r.t.Helper()
	messages := make([]apitest.JSON, n)
	for i := range messages {
		messages[i] = maps.Clone(append(fields, apitest.JSON{})[0])
	}
	return r.send(messages...)
}

// unchecked returns a client that spends no time checking large replies against the contract.
func (r *rig) unchecked() *apitest.Client {
	c := apitest.NewClient(r.t, r.URL)
	c.HTTP.Transport = nil
	return c
}

// flood publishes thousands of messages that have the same fields.
func (r *rig) flood(thousands int, fields apitest.JSON) {
	r.t.Helper()
	fields["topic"], fields["body"] = r.name, 0
	batch := rigJSON(r.t, apitest.JSON{"messages": slices.Repeat([]apitest.JSON{fields}, 1000)})
	for range thousands {
		r.unchecked().Post("/v1/publish", batch).Want(201)
	}
}

// spread publishes n messages to each queue, and returns how many that makes.
func (r *rig) spread(n int) int {
	r.t.Helper()
	queues, keys := r.Get(r.topic).Int("queues"), map[int]bool{}
	for key := 'a'; len(keys) < queues; key++ {
		keys[r.Post(r.topic+"/messages", apitest.JSON{"body": 0, "order_key": string(key)}).Want(201).Int("queue")] = true
		r.fill(n, apitest.JSON{"order_key": string(key)})
	}
	return r.Get(r.topic).Int("stored")
}

func (r *rig) call(action string, body any) *apitest.Document {
	r.t.Helper()
	return &r.Post(r.groupPath+"/"+action, body).Want(200).Document
}

// poll receives what is ready now.
func (r *rig) poll(consumer string, most int) *apitest.Document {
	r.t.Helper()
	return r.call("receive", apitest.JSON{"consumer": consumer, "max": most})
}

// await receives, waiting for at least one message.
func (r *rig) await(consumer string, most int) *apitest.Document {
	r.t.Helper()
	reply := r.call("receive", apitest.JSON{"consumer": consumer, "max": most, "wait": "30s"})
	reply.Text("messages.0.id")
	return reply
}

// brief receives under the shortest lease, and waits for that to end.
func (r *rig) brief(consumer string, most int) *apitest.Document {
	r.t.Helper()
	reply := r.call("receive", apitest.JSON{"consumer": consumer, "max": most, "wait": "30s", "lease": "100ms"})
	r.until("in_flight", 0)
	return reply
}

// nothing checks that a consumer gets no message.
func (r *rig) nothing(consumer string) {
	r.t.Helper()
	r.poll(consumer, 10).Has("messages", []any{})
}

// later starts a call, and returns a function that waits for its reply.
func (r *rig) later(method, path string, body any) func() *apitest.Reply {
	var reply *apitest.Reply
	done := make(chan error, 1)
	go func() {
		var err error
		reply, err = r.Try(r.t.Context(), method, path, body)
		done <- err
	}()
	return func() *apitest.Reply {
		r.t.Helper()
		if err := <-done; err != nil {
			r.t.Fatal(err)
		}
		return reply
	}
}

// waiter starts a long poll by a consumer that the group has not seen, and returns once it is there.
func (r *rig) waiter(consumer string) func() *apitest.Reply {
	r.t.Helper()
	reply := r.later("POST", r.groupPath+"/receive", apitest.JSON{"consumer": consumer, "wait": "30s"})
	r.untilActive(consumer)
	return reply
}

func (r *rig) untilActive(consumer string) {
	r.t.Helper()
	apitest.Eventually(r.t, consumer+" to be active", func() bool { return slices.Contains(r.status().Texts("consumers.*.name"), consumer) })
}

// settle sends receipts, none of which may be stale.
func (r *rig) settle(action string, receipts ...string) {
	r.t.Helper()
	r.call(action, apitest.JSON{"receipts": receipts}).Has("stale", []any{})
}

// stale checks that no call accepts the receipts.
func (r *rig) stale(receipts ...string) {
	r.t.Helper()
	for _, action := range []string{"extend", "release", "nack", "ack"} {
		r.call(action, apitest.JSON{"receipts": receipts}).Has("stale", receipts)
	}
}

func (r *rig) nack(fields apitest.JSON, receipts ...string) {
	r.t.Helper()
	fields["receipts"] = receipts
	r.call("nack", fields).Has("stale", []any{})
}

// bury dead-letters messages.
func (r *rig) bury(cause string, receipts ...string) {
	r.t.Helper()
	r.nack(apitest.JSON{"dead": true, "error": cause}, receipts...)
}

func (r *rig) commit(consumer string, offsets any) *apitest.Document {
	r.t.Helper()
	return r.call("commit", apitest.JSON{"consumer": consumer, "offsets": offsets})
}

func (r *rig) status() *apitest.Document {
	r.t.Helper()
	return &r.Get(r.groupPath).Want(200).Document
}

// until waits for a number in the group's status.
func (r *rig) until(field string, want int) {
	r.t.Helper()
	apitest.Eventually(r.t, "the group's "+field+" to change", func() bool { return r.status().Int(field) == want })
}

// untilStored waits for retention to leave so many messages.
func (r *rig) untilStored(want int) {
	r.t.Helper()
	apitest.Eventually(r.t, "retention", func() bool { return r.Get(r.topic).Int("stored") == want })
}

func rigReceipts(reply *apitest.Document) []string { return reply.Texts("messages.*.receipt") }

func rigJSON(t *testing.T, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// rigNumber runs a query that gives one number on the shared node's database.
func rigNumber(t *testing.T, query string, args ...any) int64 {
	t.Helper()
	conn := tablesConn(t, sharedDatabase(t))
	defer conn.Close(context.WithoutCancel(t.Context()))
	return sqlValue[int64](t, conn, query, args...)
}
