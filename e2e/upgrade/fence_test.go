//go:build unix

package upgrade

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// answeredFromMemory are the operations that tell nothing of what is stored and change none of it. A ticket names the
// key that made it, which today's nodes look up.
var answeredFromMemory = []string{"getHealth", "getOpenApi", "getMetrics", "getIdentity", "createTicket"}

// oldUpkeepRound is long enough for each of the release's background jobs to run twice.
const oldUpkeepRound = 3 * time.Second

func upgradeAndTryTheOldNode(t *testing.T, source, binary string) {
	producer := httptest.NewServer(http.HandlerFunc(answerByID))
	t.Cleanup(producer.Close)
	databaseURL := pgtest.URL(t)
	db := connect(t, databaseURL)
	db.setClock(time.Now().AddDate(0, 0, -10))
	old := apitest.StartOther(t, binary, databaseURL, adminFlag)
	operations := operationsOf(t, source)

	// Every request succeeds before the upgrade, so none fails after it for a reason of its own.
	control := newScene(t, asAdmin(old), "control", producer.URL)
	for _, op := range operations {
		if status, reply := control.try(op); status >= 300 {
			t.Fatalf("before the upgrade, %s answered %d %s", op.id, status, reply)
		}
	}
	fenced := newScene(t, asAdmin(old), "fenced", producer.URL)
	unseenKey := newAdminKey(asAdmin(old)).Text("key")
	stream := fenced.Stream("/v1/topics/fenced/stream")

	// The old node has the scene's key in its cache, and never learns that it is revoked.
	today := apitest.StartOn(t, databaseURL, adminFlag)
	asAdmin(today).Delete("/v1/api-keys/" + fenced.keyID).Want(204)
	asAdmin(today).Post("/v1/topics/fenced/messages", `{"body": "not for a revoked key"}`).Want(201)
	unseenTicket := today.Post("/v1/topics/fenced/tickets", nil, apitest.Token(unseenKey)).Want(201).Text("ticket")
	asAdmin(today).Put("/v1/topics/garbage/groups/garbage", nil).Want(201)
	asAdmin(today).Delete("/v1/topics/garbage").Want(204)
	today.Kill()
	db.exec(`SELECT halfpast.publish('fenced', '1'::json)`)
	before := db.dump()

	old.Get("/readyz").Want(503)
	old.Get("/v1/whoami", apitest.Token(unseenKey)).Want(500, 503)
	old.Get("/v1/topics/fenced/messages?ticket="+unseenTicket).Want(500, 503)
	for _, op := range operations {
		status, reply := fenced.try(op)
		if status < 500 && !slices.Contains(answeredFromMemory, op.id) {
			t.Errorf("after the upgrade, the old node answered %s with %d %.300s", op.id, status, reply)
		}
	}

	// Days later, timers, schedules, checks, retention and every sweep have work to do.
	db.setClock(time.Now().Add(-time.Minute))
	time.Sleep(oldUpkeepRound)
	for table, rows := range db.dump() {
		if rows != before[table] {
			t.Errorf("the old node changed %s from\n%.2000s\nto\n%.2000s", table, before[table], rows)
		}
	}
	old.Stop()
	for _, event := range stream.Rest() {
		t.Errorf("the old node streamed %s", event.Body)
	}
}

// operation is one of the release's routes.
type operation struct{ id, method, path string }

// operationsOf lists a release's operations in an order in which all can succeed: reads, writes, then deletes from the
// inside out.
func operationsOf(t *testing.T, source string) (operations []operation) {
	t.Helper()
	spec, err := openapi3.NewLoader().LoadFromData(readFile(t, source, "openapi.yaml"))
	check(t, err)
	for path, item := range spec.Paths.Map() {
		for method, op := range item.Operations() {
			operations = append(operations, operation{id: op.OperationID, method: method, path: path})
		}
	}
	methods := []string{http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodPost, http.MethodDelete}
	slices.SortFunc(operations, func(a, b operation) int {
		return cmp.Or(slices.Index(methods, a.method)-slices.Index(methods, b.method), len(b.path)-len(a.path), cmp.Compare(a.id, b.id))
	})
	return operations
}

// scene is a topic and a producer with something for every operation to act on, all in the node's caches.
type scene struct {
	*apitest.Client
	t          *testing.T
	key, keyID string            // the API key that makes the requests
	names      map[string]string // for the parameters of paths
	requests   map[string]request
}

// request is what an operation needs besides the scene's names.
type request struct {
	names map[string]string
	query string
	body  any
}

func newAdminKey(admin *apitest.Client) *apitest.Reply {
	return admin.Post("/v1/api-keys", adminKey).Want(201)
}

const adminKey = `{"name": "key", "grants": [{"actions": ["admin"], "topics": ["*"], "producers": ["*"]}]}`

func newScene(t *testing.T, admin *apitest.Client, name, checkURL string) *scene {
	t.Helper()
	caller := newAdminKey(admin)
	c := admin.With(apitest.Token(caller.Text("key")))
	topic := "/v1/topics/" + name
	producer := "/v1/producers/" + name

	c.Put(topic, `{"queues": 1, "retention": "2h", "keep_unconsumed": false}`).Want(201)
	var ids []string
	for i := range 8 {
		key := apitest.Header("Idempotency-Key", strconv.Itoa(i))
		ids = append(ids, c.Post(topic+"/messages", `{"body": 1, "keys": ["k"]}`, key).Want(201).Text("id"))
	}
	receive := func(group, settings string) []string {
		c.Put(topic+"/groups/"+group, settings).Want(201)
		return c.Post(topic+"/groups/"+group+"/receive", `{"consumer": "worker", "max": 7}`).Want(200).Texts("messages.*.receipt")
	}
	receipts := receive("shared", `{"mode": "shared", "lease": "1h", "backoff": ["1h"]}`)
	c.Post(topic+"/groups/shared/nack", object{"receipts": receipts[4:5]}).Want(200)
	c.Post(topic+"/groups/shared/nack", object{"receipts": receipts[5:], "dead": true}).Want(200)
	blocked := receive("blocked", `{"lease": "1h", "max_attempts": 1, "on_exhausted": "block"}`)
	c.Post(topic+"/groups/blocked/nack", object{"receipts": blocked[:1]}).Want(200)
	receive("broadcast", `{"mode": "broadcast", "lease": "1h", "consumer_expiry": "2h"}`)

	c.Post(topic+"/messages", `{"body": 1, "delay": "1h", "timer": "timer"}`).Want(201)
	c.Put(topic+"/schedules/schedule", `{"cron": "@hourly", "message": {"body": 1}}`).Want(201)
	c.Put(producer, object{"check_url": checkURL, "check_after": "1h"}).Want(201)
	c.Put(producer+"-idle", nil).Want(201)
	c.Put(topic+"-half", nil).Want(201)
	half := func(id string) object {
		return object{"id": id, "messages": []object{{"topic": name + "-half", "body": 1}}}
	}
	for _, id := range []string{"to-commit", "to-roll-back", "committed-by-check"} {
		c.Post(producer+"/transactions", half(id)).Want(201)
	}

	return &scene{
		Client: c, t: t, key: caller.Text("key"), keyID: caller.Text("id"),
		names: map[string]string{
			"topic": name, "group": "shared", "timer": "timer", "schedule": "schedule", "id": ids[0],
			"producer": name, "transaction": "committed-by-check", "api_key": newAdminKey(admin).Text("id"),
		},
		requests: map[string]request{
			"putTopic":            {body: `{"retention": "3h"}`},
			"deleteTopic":         {query: "?force=true"},
			"publishMessage":      {body: `{"body": 1, "delay": "1h"}`},
			"publishBatch":        {body: object{"messages": []object{{"topic": name, "body": 1}}}},
			"streamMessages":      {query: "?start=earliest"},
			"lookupMessages":      {query: "?key=k"},
			"putGroup":            {body: `{"max_attempts": 9}`},
			"deleteGroup":         {query: "?force=true"},
			"seekGroup":           {body: `{"to": "earliest"}`},
			"skipBlocked":         {names: map[string]string{"group": "blocked"}, body: object{"ids": ids[:1]}},
			"commitOffsets":       {names: map[string]string{"group": "broadcast"}, body: `{"consumer": "worker", "offsets": [{"queue": 0, "next_offset": 1}]}`},
			"ackMessages":         {body: object{"receipts": receipts[0:1]}},
			"nackMessages":        {body: object{"receipts": receipts[1:2]}},
			"extendLeases":        {body: object{"receipts": receipts[2:3]}},
			"releaseMessages":     {body: object{"receipts": receipts[3:4]}},
			"redriveDeadLetters":  {body: object{"ids": ids[5:6]}},
			"purgeDeadLetters":    {body: object{"ids": ids[6:7]}},
			"moveTimer":           {body: `{"delay": "2h"}`},
			"putSchedule":         {body: `{"cron": "@monthly"}`},
			"putProducer":         {body: `{"max_checks": 9}`},
			"deleteProducer":      {names: map[string]string{"producer": name + "-idle"}},
			"prepareTransaction":  {body: half("new")},
			"commitTransaction":   {names: map[string]string{"transaction": "to-commit"}},
			"rollbackTransaction": {names: map[string]string{"transaction": "to-roll-back"}},
			"createApiKey":        {body: adminKey},
		},
	}
}

// try makes an operation's request. A stream cannot refuse by its status, so one that sends no message counts as a 503.
func (s *scene) try(op operation) (status int, reply []byte) {
	s.t.Helper()
	request := s.requests[op.id]
	names := maps.Clone(s.names)
	maps.Copy(names, request.names)
	path := op.path + request.query
	for parameter, name := range names {
		path = strings.ReplaceAll(path, "{"+parameter+"}", name)
	}
	if strings.HasSuffix(op.path, "/stream") {
		return s.firstEvent(path)
	}
	answer := s.Do(op.method, path, request.body)
	return answer.Status, answer.Body
}

func (s *scene) firstEvent(path string) (status int, data []byte) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), apitest.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+path, nil)
	check(s.t, err)
	apitest.Token(s.key)(request)
	response, err := s.HTTP.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return response.StatusCode, nil
	}
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte("data:")) {
			return http.StatusOK, lines.Bytes()
		}
	}
	check(s.t, lines.Err())
	return http.StatusServiceUnavailable, nil
}
