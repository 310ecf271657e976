package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
)

// unaudited are the operations that move messages or store nothing. Every other but a GET must be in auditedCalls.
var unaudited = strings.Fields(`publishMessage publishRaw runSchedule publishBatch moveTimer cancelTimer
	receiveMessages commitOffsets ackMessages nackMessages extendLeases releaseMessages
	prepareTransaction commitTransaction rollbackTransaction checkTransaction testProducer testPush createTicket`)

const (
	auditedTopic = "/v1/topics/t"
	auditedGroup = auditedTopic + "/groups/g"
	// hush stands wherever a secret or a body may be.
	hush        = "hush-hush"
	auditedPush = `{"push": {"url": "http://u:` + hush + `@127.0.0.1:1/hook?t=` + hush + `", "headers": {"X-Token": "` + hush + `"}}}`
)

// auditedCall is a request, and the event that it leaves. has maps paths in the event's detail to their values.
type auditedCall struct {
	action, request, body string
	has                   apitest.JSON
}

// auditedCalls run in order. One with no action must leave no event.
var auditedCalls = []auditedCall{
	{"putTopic", "PUT " + auditedTopic, `{"queues": 1}`, apitest.JSON{"created": true, "settings.queues": 1}},
	{"", "PUT " + auditedTopic, `{"queues": 1}`, nil},
	{"", "PUT " + auditedTopic, `{"queues": 2}`, nil},
	{"putTopic", "PUT " + auditedTopic, `{"retention": "1h"}`, apitest.JSON{"settings": apitest.JSON{"retention": "1h"}, "was.retention": "72h"}},
	{"putGroup", "PUT " + auditedGroup, `{"mode": "ordered"}`, apitest.JSON{"created": true, "settings.mode": "ordered"}},
	{"", "PUT " + auditedGroup, `{"mode": "ordered"}`, nil},
	{"putGroup", "PUT " + auditedGroup, `{"lease": "1m"}`, apitest.JSON{"settings.lease": "1m", "was": apitest.JSON{"lease": "30s"}}},
	{"", "POST " + auditedTopic + "/messages", `{"body": "` + hush + `"}`, nil},
	{"pauseGroup", "POST " + auditedGroup + "/pause", "", nil},
	{"resumeGroup", "POST " + auditedGroup + "/resume", "", nil},
	{"retryNow", "POST " + auditedGroup + "/retry-now", "", nil},
	{"dismissLoss", "POST " + auditedGroup + "/dismiss-loss", "", apitest.JSON{"expired": 0}},
	{"", "DELETE " + auditedTopic, "", nil},
	{"", "POST " + auditedGroup + "/seek", `{"to": "latest", "dry_run": true}`, nil},
	{"seekGroup", "POST " + auditedGroup + "/seek", `{"to": "latest"}`, apitest.JSON{"to": "latest", "skipped": 1, "redelivered": 0}},
	{"skipBlocked", "POST " + auditedGroup + "/blocked/skip", `{"ids": ["019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10"]}`, apitest.JSON{
		"count": 0, "ids": []string{"019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10"},
	}},
	{"", "POST " + auditedGroup + "/dead-letters/redrive", `{"all": true, "dry_run": true}`, nil},
	{"redriveDeadLetters", "POST " + auditedGroup + "/dead-letters/redrive", `{"all": true}`, apitest.JSON{"by": "all", "count": 0}},
	{"", "POST " + auditedGroup + "/dead-letters/purge", `{"all": true, "dry_run": true}`, nil},
	{"purgeDeadLetters", "POST " + auditedGroup + "/dead-letters/purge", `{"error": "` + hush + `"}`, apitest.JSON{"by": "error"}},
	{"putGroup", "PUT " + auditedGroup, auditedPush, apitest.JSON{"settings": apitest.JSON{
		"push.url": "http://127.0.0.1:1/hook", "push.timeout": "10s", "push.format": "message", "push.headers": "(hidden)", "push.secret": "(hidden)",
	}}},
	{"", "PUT " + auditedGroup, auditedPush, nil},
	{"rotateGroupSecret", "POST " + auditedGroup + "/rotate-secret", `{"overlap": "1h"}`, nil},
	{"putGroup", "PUT " + auditedGroup, `{"push": null, "rate": 5}`, apitest.JSON{"settings.rate": 5}},
	{"deleteGroup", "DELETE " + auditedGroup, "", nil},
	{"", "DELETE " + auditedGroup, "", nil},

	{"putSchedule", "PUT " + auditedTopic + "/schedules/s", `{"cron": "0 0 1 1 *", "message": {"body": 1}}`, apitest.JSON{"schedule": "s"}},
	{"", "PUT " + auditedTopic + "/schedules/s", `{"cron": "0 0 1 1 *", "message": {"body": 1}}`, nil},
	{"putSchedule", "PUT " + auditedTopic + "/schedules/s", `{"message": {"body": "` + hush + `"}}`, apitest.JSON{"settings.message": "(hidden)"}},
	{"pauseSchedule", "POST " + auditedTopic + "/schedules/s/pause", "", apitest.JSON{"schedule": "s", "settings.paused": true}},
	{"pauseSchedule", "POST " + auditedTopic + "/schedules/s/pause", "", nil},
	{"", "POST " + auditedTopic + "/schedules/s/run", "", nil},
	{"resumeSchedule", "POST " + auditedTopic + "/schedules/s/resume", "", apitest.JSON{"schedule": "s"}},
	{"deleteSchedule", "DELETE " + auditedTopic + "/schedules/s", "", apitest.JSON{"schedule": "s"}},
	{"", "DELETE " + auditedTopic + "/schedules/s", "", nil},
	{"deleteTopic", "DELETE " + auditedTopic + "?force=true", "", apitest.JSON{"force": true}},

	{"putProducer", "PUT /v1/producers/p", `{"check_url": "http://u:` + hush + `@127.0.0.1:1/check?t=` + hush + `"}`, apitest.JSON{
		"settings.check_url": "http://127.0.0.1:1/check",
	}},
	{"", "PUT /v1/producers/p", `{}`, nil},
	{"putProducer", "PUT /v1/producers/p", `{"check_url": "http://127.0.0.1:1/check"}`, apitest.JSON{"was.check_url": "http://127.0.0.1:1/check"}},
	{"rotateProducerSecret", "POST /v1/producers/p/rotate-secret", `{"overlap": "1h"}`, nil},
	{"recheckTransactions", "POST /v1/producers/p/recheck", "", apitest.JSON{"count": 0}},
	{"deleteProducer", "DELETE /v1/producers/p", "", nil},

	{"putNamespace", "PUT /v1/namespaces/shop", "", apitest.JSON{"namespace": "shop", "created": true}},
	{"", "PUT /ns/shop/v1/topics/t", "", nil}, // It is in the trail of shop, which is now open.
	{"", "PUT /v1/namespaces/shop", "", nil},
	{"putNamespace", "PUT /v1/namespaces/shop", `{"quotas": {"topics": 5}}`, apitest.JSON{"settings": apitest.JSON{"topics": 5}}},
	{"", "PUT /v1/namespaces/shop", `{"quotas": {"topics": 5}}`, nil},
	{"putNamespace", "PUT /v1/namespaces/default", `{"quotas": {"waiting": 5}}`, apitest.JSON{"settings.waiting": 5}},
	{"", "DELETE /v1/namespaces/shop", "", nil},
	{"deleteNamespace", "DELETE /ns/shop/v1/namespaces/shop?force=true", "", apitest.JSON{"namespace": "shop"}},

	{"createApiKey", "POST /v1/api-keys", `{"name": "k", "grants": [{"actions": ["read"], "topics": ["t"]}]}`, apitest.JSON{
		"name": "k", "grants.0.topics": []string{"t"},
	}},
	{"revokeApiKey", "DELETE /v1/api-keys/{id}", "", apitest.JSON{"name": "k"}},
	{"", "DELETE /v1/api-keys/{id}", "", nil},
}

func TestEveryOperationIsAuditedOrExempt(t *testing.T) {
	t.Parallel()
	for _, op := range operations(t, "t") {
		tested := slices.ContainsFunc(auditedCalls, func(c auditedCall) bool { return c.action == op.OperationID })
		exempt := slices.Contains(unaudited, op.OperationID)
		if op.method != "GET" && tested == exempt || exempt != (op.Extensions["x-audited"] == false) {
			t.Errorf("%s must be in auditedCalls, or else in unaudited and have x-audited: false", op.OperationID)
		}
	}
}

// failWrites makes the database seem unavailable to whatever writes a row that meets a condition, until mend.
func failWrites(t *testing.T, db *pgx.Conn, table, condition string) (mend func()) {
	t.Helper()
	sqlExec(t, db, `CREATE FUNCTION public.fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE lock_not_available; END';
		CREATE TRIGGER fail BEFORE INSERT OR UPDATE ON halfpast.`+table+` FOR EACH ROW WHEN (`+condition+`) EXECUTE FUNCTION public.fail()`)
	return func() { sqlExec(t, db, `DROP FUNCTION public.fail CASCADE`) }
}

func TestAChangeAndItsAuditEventAreStoredTogether(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, apitest.InDefault)
	db := sqlConn(t, n.DatabaseURL)
	// All that the calls change. A group's revision is left out, as it moves after a call that has failed too.
	const stored = `SELECT concat_ws(' ', ARRAY(SELECT t::text FROM halfpast.topics t), ARRAY(SELECT (id, settings, paused)::text FROM halfpast.groups),
		ARRAY(SELECT s::text FROM halfpast.schedules s), ARRAY(SELECT p::text FROM halfpast.producers p),
		ARRAY(SELECT k::text FROM halfpast.api_keys k), ARRAY(SELECT (to_jsonb(n) - 'closed_at')::text FROM halfpast.namespaces n ORDER BY name),
		(SELECT max(version) FROM halfpast.group_states WHERE group_id IN (SELECT id FROM halfpast.groups)))`
	secrets := []string{hush}
	var lastID string
	var actions []string
	for _, c := range auditedCalls {
		method, path, _ := strings.Cut(strings.Replace(c.request, "{id}", lastID, 1), " ")
		if c.action != "" {
			before := sqlValue[string](t, db, stored)
			mend := failWrites(t, db, "audit_events", "true")
			n.Do(method, path, c.body).Want(503)
			mend()
			if sqlValue[string](t, db, stored) != before {
				t.Fatalf("%s made its change without its event", c.request)
			}
			actions = slices.Insert(actions, 0, c.action)
		}
		reply := n.Do(method, path, c.body)
		trail := n.Get("/v1/audit?limit=1000").Has("events.*.action", actions).Has("events.0.actor", "admin").Has("events.0.actor_id", nil)
		for field, want := range c.has {
			trail.Has("events.0.detail."+field, want)
		}
		if c.action == "" || reply.Want(200, 201, 204).Status == 204 {
			continue
		}
		for field, part := range map[string]string{"topic": "/topics/t", "group": "/groups/g", "producer": "/producers/p"} {
			if strings.Contains(path, part) {
				trail.Has("events.0."+field, field[:1])
			}
		}
		for _, field := range []string{"key", "secret", "push.secret"} {
			if secret, ok := reply.Value(field).(string); ok {
				secrets = append(secrets, secret)
			}
		}
		lastID, _ = reply.Value("id").(string)
	}
	trail := string(n.Get("/v1/audit?limit=1000").Body)
	for _, secret := range secrets {
		if strings.Contains(trail, secret) {
			t.Errorf("the trail has %s", secret)
		}
	}
}

func TestWorkThatStopsHalfwayLeavesATrueTrail(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	db := tablesConn(t, n.DatabaseURL)
	n.Put(auditedGroup, `{"mode": "broadcast"}`).Want(201)
	n.Post(auditedTopic+"/messages", `{"body": 1}`).Want(201)
	for _, consumer := range []string{"a", "b", "c"} {
		receipts := n.Post(auditedGroup+"/receive", apitest.JSON{"consumer": consumer}).Want(200).Texts("messages.*.receipt")
		n.Post(auditedGroup+"/nack", apitest.JSON{"receipts": receipts, "dead": true}).Want(200)
	}
	// Each consumer is a step of its own, and the third now fails.
	mend := failWrites(t, db, "group_states", "NEW.consumer = 'c'")
	n.Post(auditedGroup+"/dead-letters/purge", `{"all": true}`).Want(503)
	n.Post(auditedGroup+"/dead-letters/redrive", `{"all": true}`).Want(503)
	n.Get(auditedGroup+"/dead-letters").Has("messages.*.consumer", []string{"c"})
	n.Post(auditedGroup+"/seek", `{"to": "earliest", "consumer": "c"}`).Want(503)
	n.Post(auditedGroup+"/seek", `{"to": "earliest"}`).Want(503)
	mend()
	n.Post(auditedGroup+"/dead-letters/redrive", `{"all": true}`).Want(200)

	n.Get("/v1/audit").Has("events.*.action", []string{"redriveDeadLetters", "seekGroup", "purgeDeadLetters", "putGroup"}).
		Has("events.0.detail.count", 1).
		Has("events.1.detail", apitest.JSON{"to": "earliest", "consumers": 3, "consumers_moved": 2, "redelivered": 2, "skipped": 0}).
		Has("events.2.detail.count", 2)
}

func aChangeOfQuotasIsInBothTrails(t *testing.T, g guarded) {
	const path = "/v1/namespaces/limited"
	g.admin = inNamespace(g.admin, "default")
	g.admin.Put(path, `{"quotas": {"topics": 1}}`).Want(201)
	g.admin.Put(path, `{"quotas": {"topics": 1}}`).Want(200)
	g.admin.Put(path, `{"quotas": {"topics": 2}}`).Want(200)
	own := inNamespace(g.admin, "limited").Get("/v1/audit").Has("events.*.action", []string{"putNamespace", "putNamespace"}).
		Has("events.*.detail.settings.topics", []int{2, 1}).Has("events.0.detail.was.topics", 1)
	if trail := g.admin.Get("/v1/audit?limit=1000&since=" + own.Text("events.1.at")); !strings.Contains(string(trail.Body), `"namespace":"limited"`) {
		t.Errorf("the trail of default has %s", trail.Body)
	}
}

func theTrailSaysWhoAndIsKeptFor90Days(t *testing.T, g guarded) {
	admin := newNamespace(g.admin, "trail")
	team, key := makeKey(admin, nil)
	team.Put("/v1/topics/a", nil).Want(201)
	team.Put("/v1/topics/b", nil).Want(201)
	admin.Put("/v1/topics/a/groups/g", nil).Want(201)

	team.Get("/v1/audit").Has("events.*.actor", []string{"admin", "temp", "temp", "admin"}).Has("events.1.actor_id", key.Text("id"))
	team.Get("/v1/audit?topic=a").Has("events.*.action", []string{"putGroup", "putTopic"})
	team.Get("/v1/audit?actor="+key.Text("id")).Has("events.*.topic", []string{"b", "a"})
	page := team.Get("/v1/audit?actor=temp&limit=1").Has("events.*.topic", []string{"b"})
	team.Get("/v1/audit?actor=temp&page="+page.Text("next_page")).Has("events.*.topic", []string{"a"}).Has("next_page", nil)
	team.Get("/v1/audit?since="+page.Text("events.0.at")).Has("events.1.topic", "b").Has("events.3", nil)
	team.Get("/v1/audit?since=yesterday").Problem(400, "invalid", "since")
	g.admin.Get("/v1/audit?actor="+key.Text("id")).Has("events", []any{})

	sqlExec(t, tablesConnIn(t, g.node.DatabaseURL, "trail"), `UPDATE halfpast.audit_events
		SET at = at - CASE WHEN actor = 'admin' THEN interval '91 days' ELSE interval '89 days' END`)
	apitest.Eventually(t, "the old events to go", func() bool { return team.Get("/v1/audit").Len("events") < 4 })
	team.Get("/v1/audit").Has("events.*.actor", []string{"temp", "temp"})
}
