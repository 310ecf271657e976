package e2e

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func idempotencyKey(key string) apitest.Option { return apitest.Header("Idempotency-Key", key) }

func wantReplay(t *testing.T, first, again *apitest.Reply) {
	t.Helper()
	if again.Want(201).Header.Get("Idempotent-Replayed") != "true" || !bytes.Equal(first.Body, again.Body) {
		t.Errorf("got %s with the headers %v, want a replay of %s", again.Body, again.Header, first.Body)
	}
}

func TestConcurrentRepeatsOfAKeyPublishOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	key := s.topic // one key for all, as it is scoped to the path
	for path, body := range map[string]string{
		s.path + "/messages":              `{"body": 1}`,
		s.path + "/raw?delay=1h&timer=t1": "x",
		"/v1/publish":                     `{"messages": [` + s.message(`"body": 1`) + `,` + s.message(`"body": 2, "delay": "1h"`) + `]}`,
	} {
		replies := postAtOnce(t, s.Client, 12, path, body, idempotencyKey(key))
		fresh := 0
		for _, got := range replies {
			if got.Want(201).Header.Get("Idempotent-Replayed") == "" {
				fresh++
			}
			got.Has("", replies[0].Value(""))
		}
		if fresh != 1 {
			t.Errorf("%s: %d replies are not marked as replays, want 1", path, fresh)
		}
		wantReplay(t, replies[0], s.Post(path, body, idempotencyKey(`"`+key+`"`)))
	}
	s.holds(2, 2)
}

func TestAKeyWithAnotherRequestIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	c := s.With(idempotencyKey(s.topic))
	c.Post(s.path+"/messages", `{"body": 1}`).Want(201)
	c.Post(s.path+"/messages", `{"body": 2}`).Problem(422, "idempotency_mismatch")
	c.Post(s.path+"/messages", `{"body": 1, "delay": "1h"}`).Problem(422, "idempotency_mismatch")
	c.Post(s.path+"/raw?tag=a", "x").Want(201)
	c.Post(s.path+"/raw?tag=b", "x").Problem(422, "idempotency_mismatch")
	c.Post(s.path+"/raw?tag=a", "y").Problem(422, "idempotency_mismatch")
	batch := `{"messages": [` + s.message(`"body": 1`) + `]`
	c.Post("/v1/publish", batch+`}`).Want(201)
	c.Post("/v1/publish", batch+`, "cancel_timers": [`+s.timerRef("t")+`]}`).Problem(422, "idempotency_mismatch")

	won := 0
	for _, got := range atOnce(t, 10, func(i int) (*apitest.Reply, error) {
		return s.Try(t.Context(), http.MethodPost, s.path+"/messages", apitest.JSON{"body": i}, idempotencyKey("race"))
	}) {
		if got.Want(201, 422).Status == 201 {
			won++
		}
	}
	if won != 1 {
		t.Errorf("%d different requests won one key", won)
	}
	s.holds(4, 0)
}

func TestAReplayIgnoresTheTraceAndRepeatsNoEffect(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const body = `{"body": 1, "delay": "1h", "timer": "t", "properties": {"a": 1, "b": 2, "c": 3, "d": 4}}`
	first := s.send(body, idempotencyKey("k")).Want(201)
	s.Delete(s.path + "/timers/t").Want(204)
	for range 5 {
		wantReplay(t, first, s.send(body, idempotencyKey("k"), apitest.Header("traceparent", traceparentSample)))
	}
	s.holds(0, 0)
}

func TestOnlySuccessIsRememberedAndTheKeyComesBeforeAnyReceipt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	c := s.With(idempotencyKey(s.topic))
	s.send(`{"body": 1}`).Want(201)
	stale := s.receipt()
	s.Post(s.path+"/groups/g/release", apitest.JSON{"receipts": []string{stale}}).Want(200)
	batch := func(receipt string) string {
		return `{"ack": ["` + receipt + `"], "messages": [` + s.message(`"body": 2`) + `]}`
	}
	c.Post("/v1/publish", `{"messages": [{}]}`).Want(400)
	c.Post("/v1/publish", batch(stale)).Problem(409, "stale_receipt")

	good := batch(s.receipt())
	replies := postAtOnce(t, c, 8, "/v1/publish", good)
	for _, got := range replies {
		got.Want(201).Has("", replies[0].Value(""))
	}
	c.Post("/v1/publish", batch(stale)).Problem(422, "idempotency_mismatch")
	s.Delete(s.path + "/groups/g").Want(204)
	wantReplay(t, replies[0], c.Post("/v1/publish", good))
	s.holds(2, 0)
}

func TestKeysAreKeptForADayAndDecisionsForThree(t *testing.T) {
	t.Parallel()
	s, conn := newSite(t), sqlConn(t, sharedDatabase(t))
	p := newProducer(t, s.Client, nil)
	sent := map[string]*apitest.Reply{}
	for id, hours := range map[string][2]int{"kept": {23, 71}, "forgotten": {25, 73}} {
		sent[id] = s.send(`{"body": 1}`, idempotencyKey(id)).Want(201)
		p.prepare(id, s.message(`"body": 1`)).Want(201)
		p.act(id, "rollback").Want(200)
		sqlExec(t, conn, `UPDATE halfpast.idempotency_keys SET used_at = now() - $2 * interval '1 hour'
			WHERE position($1::text::bytea IN reply) > 0`, sent[id].Text("id"), hours[0])
		sqlExec(t, conn, `UPDATE halfpast.transactions SET prepared_at = now() - interval '9 days', decided_at = now() - $3 * interval '1 hour'
			WHERE producer_id = (SELECT id FROM halfpast.producers WHERE name = $1) AND id = $2`, p.name, id, hours[1])
	}
	apitest.Eventually(t, "the old key and decision to be forgotten", func() bool {
		return p.Get(p.path+"/transactions/forgotten").Status == 404 &&
			s.send(`{"body": 1}`, idempotencyKey("forgotten")).Want(201).Text("id") != sent["forgotten"].Text("id")
	})
	wantReplay(t, sent["kept"], s.send(`{"body": 1}`, idempotencyKey("kept")))
	p.act("kept", "commit").Problem(409, "already_decided")
}
