package e2e

import (
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestEveryWayToPublishTakesATTLThatCountsFromTheLog(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	db := sqlConn(t, sharedDatabase(t))
	s.send(`{"body": 1, "ttl": "1h"}`).Want(201)
	s.Post("/v1/publish", `{"messages": [`+s.message(`"body_base64": "AP8=", "ttl": "60m"`)+`]}`).Want(201)
	const spaced = "{\n  \"a\": 1\n}"
	raw := s.Post(s.path+"/raw?ttl=1h", spaced, apitest.Header("Content-Type", "application/json")).Want(201).Text("id")
	s.send(`{"body": 1, "ttl": "1h", "delay": "1h", "timer": "t"}`).Want(201)
	s.Get(s.path+"/timers/t").Has("ttl", "1h").Has("expires_at", nil)
	s.Patch(s.path+"/timers/t", `{"delay": "20ms"}`).Want(200)
	p := newProducer(t, s.Client, nil)
	p.prepare("tx", s.message(`"body": 1, "ttl": "1h"`)).Want(201)
	s.Post(p.path+"/transactions/tx/commit", nil).Want(200)
	sqlExec(t, db, s.publishSQL(`'1', ttl => '1 hour'`))
	s.Put(s.path+"/schedules/s", `{"cron": "* * * * * *", "message": {"body": 1, "ttl": "1h"}}`).Want(201).Has("message.ttl", "1h")

	const ways = 7
	stream := s.Stream(s.path + "/stream?start=earliest")
	for range ways {
		m := stream.Next().Has("ttl", nil)
		want := m.Time("stored_at").Add(time.Hour)
		m.Has("expires_at", want)
		s.Get(s.path+"/messages/"+m.Text("id")).Has("expires_at", want)
	}
	s.Delete(s.path + "/schedules/s").Want(204)
	if got := s.Get(s.path + "/messages/" + raw + "/raw").Body; string(got) != spaced {
		t.Errorf("the raw bytes are %q", got)
	}
	if !sqlValue[bool](t, db, `SELECT every(expires_at IS NOT DISTINCT FROM stored_at + '1 h') FROM halfpast.messages WHERE topic = $1`, s.topic) {
		t.Error("the view has another expires_at")
	}
	s.send(`{"body": 1, "ttl": "1h"}`, idempotencyKey("k")).Want(201)
	s.send(`{"body": 1, "ttl": "2h"}`, idempotencyKey("k")).Problem(422, "idempotency_mismatch")
}

func TestAMessagePastItsTTLIsCountedAndStillRead(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(t *testing.T, g *rig) {
		ids := g.send(apitest.JSON{"ttl": "1ms"}, apitest.JSON{}, apitest.JSON{"ttl": "1h"})
		expires := g.Get(g.topic+"/messages?start=earliest").Has("messages.*.id", ids).Has("messages.1.expires_at", nil).Time("messages.0.expires_at")
		apitest.Eventually(t, "the ttl to end", func() bool { return time.Now().After(expires) })
		g.poll("a", 10).Has("messages.*.id", ids[1:]).Time("messages.1.expires_at")
		g.status().Has("ttl_expired", 1).Has("expired", 0).Has("finished", 1).Has("lag", 2)
	})
}

func TestMetricsCountMessagesPastTheirTTL(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	g := newRigOn(t, n.Client).group("g", "shared", nil)
	g.fill(2, apitest.JSON{"ttl": "1ms"})
	apitest.Eventually(t, "the messages to be finished", func() bool {
		g.poll("a", 10)
		g.call("seek", apitest.JSON{"to": "earliest"})
		return g.status().Int("ttl_expired") > 0
	})
	wantMetric(t, n, `group_ttl_expired_total{group="g",topic="`+g.name+`"} 2`)
}
