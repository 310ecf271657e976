package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestPutOfATopicKeepsWhatIsLeftOutAndNullRestoresTheDefault(t *testing.T) {
	t.Parallel()
	c, path := shared(t), "/v1/topics/"+name(t)
	c.Put(path, `{"queues": 64}`).Want(201).Has("retention", "72h").Has("keep_unconsumed", true).Has("offsets.63.head", 0)
	c.Put(path, `{"retention": "7d", "keep_unconsumed": false}`).Want(200).Has("queues", 64)
	c.Put(path, `{"queues": 64}`).Want(200).Has("retention", "7d").Has("keep_unconsumed", false)
	c.Put(path, `{"retention": null}`).Want(200).Has("retention", "72h").Has("keep_unconsumed", false)

	c.Put(path, `{"queues": 8, "retention": "1h"}`).Problem(409, "immutable_field", "queues")
	c.Put(path, `{"queues": null}`).Problem(409, "immutable_field", "queues")
	c.Put(path, `{"priority_levels": 3}`).Problem(409, "immutable_field", "priority_levels")
	c.Get(path).Want(200).Has("queues", 64).Has("retention", "72h")
}

func TestBadTopicSettingsCreateNothing(t *testing.T) {
	t.Parallel()
	c, path := shared(t), "/v1/topics/"+name(t)
	for body, field := range map[string]string{
		`{"queues": 0}`: "queues", `{"queues": 65}`: "queues", `{"queues": "4"}`: "queues", `{"retention": 72}`: "retention",
		`{"priority_levels": 1}`: "priority_levels", `{"priority_levels": 11}`: "priority_levels",
		`{"priority_levels": 2, "queues": 2}`: "priority_levels", `{"keep_unconsumed": "no"}`: "keep_unconsumed",
	} {
		c.Put(path, body).Problem(400, "invalid", field).Has("field", field)
	}
	c.Get(path).Want(404)
}

func TestConcurrentPutsCreateOnce(t *testing.T) {
	t.Parallel()
	c, topic := shared(t), name(t)
	for _, path := range []string{"/v1/topics/" + topic, "/v1/topics/" + name(t) + "/groups/g", "/v1/producers/" + topic} {
		created := 0
		for _, got := range atOnce(t, 8, func(int) (*apitest.Reply, error) { return c.Try(t.Context(), http.MethodPut, path, nil) }) {
			if got.Want(200, 201).Status == 201 {
				created++
			}
		}
		if created != 1 {
			t.Errorf("%s was created %d times", path, created)
		}
	}
}

func TestAPriorityTopicHasAQueueForEachLevel(t *testing.T) {
	t.Parallel()
	c, path := shared(t), "/v1/topics/"+name(t)
	c.Put(path, `{"priority_levels": 3}`).Want(201).Has("queues", 3)
	c.Put(path, nil).Want(200).Has("priority_levels", 3)
	c.Put(path, `{"priority_levels": 4}`).Problem(409, "immutable_field")
	c.Post(path+"/messages", `{"body": 1}`).Want(201).Has("queue", 0)
	c.Post(path+"/raw?priority=2", "x").Want(201).Has("queue", 2)
	c.Post(path+"/messages", `{"body": 1, "priority": 3}`).Problem(400, "invalid", "priority")
	c.Post(path+"/messages", `{"body": 1, "order_key": "k"}`).Problem(400, "invalid", "order_key")
}

func TestOnlyAnAcceptedWriteCreatesAMissingTopic(t *testing.T) {
	t.Parallel()
	c := shared(t)
	producer := newProducer(t, c, `{}`)
	for label, write := range map[string]func(topic, extra string) *apitest.Reply{
		"publish": func(topic, extra string) *apitest.Reply {
			return c.Post("/v1/topics/"+topic+"/messages", `{"body": 1`+extra+`}`)
		},
		"batch": func(topic, extra string) *apitest.Reply {
			message := `{"topic": "` + topic + `", "body": 1`
			return c.Post("/v1/publish", `{"messages": [`+message+`}, `+message+extra+`}]}`)
		},
		"prepare": func(topic, extra string) *apitest.Reply {
			return c.Post(producer.path+"/transactions", `{"messages": [{"topic": "`+topic+`", "body": 1`+extra+`}]}`)
		},
	} {
		topic := name(t) + label
		write(topic, `, "delay": "soon"`).Want(400)
		c.Get("/v1/topics/" + topic).Want(404)
		write(topic, "").Want(201)
		c.Get("/v1/topics/"+topic).Want(200).Has("queues", 4).Has("retention", "72h")
	}

	// Nor does a batch that fails later, or one that only cancels.
	s, topic := newSite(t), name(t)
	s.send(`{"body": 1}`).Want(201)
	ack := `"ack": ["` + s.receipt() + `"]`
	c.Post("/v1/publish", `{`+ack+`}`).Want(201)
	c.Post("/v1/publish", `{`+ack+`, "messages": [{"topic": "`+topic+`", "body": 1}]}`).Problem(409, "stale_receipt")
	c.Post("/v1/publish", `{"cancel_timers": [{"topic": "`+topic+`", "timer": "t"}]}`).Want(201, 404)
	c.Get("/v1/topics/" + topic).Want(404)
}

func TestDeletingATopicThatHoldsWorkNeedsForce(t *testing.T) {
	t.Parallel()
	for label, fill := range map[string]func(site){
		"timer": func(s site) { s.send(`{"body": 1, "delay": "1h"}`).Want(201) },
		"unconsumed": func(s site) {
			s.Put(s.path+"/groups/g", nil).Want(201)
			s.send(`{"body": 1}`).Want(201)
		},
		"dead letter": func(s site) {
			s.send(`{"body": 1}`).Want(201)
			s.Post(s.path+"/groups/g/nack", apitest.JSON{"receipts": []string{s.receipt()}, "dead": true}).Want(200)
			s.Delete(s.path+"/groups/g").Problem(409, "in_use", "force=true")
		},
	} {
		t.Run(label, func(t *testing.T) {
			s := newSite(t)
			fill(s)
			s.Delete(s.path).Problem(409, "in_use", label, "force=true")
			s.Delete(s.path + "?force=false").Want(409)
			s.Delete(s.path + "?force=true").Want(204)
			s.Delete(s.path).Want(404)
		})
	}
}

func TestARecreatedTopicStartsAfresh(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	id := s.send(`{"body": "old", "keys": ["k"]}`).Want(201).Text("id")
	s.Post(s.path+"/groups/g/ack", apitest.JSON{"receipts": []string{s.receipt()}}).Want(200)
	s.Put(s.path+"/schedules/s", `{"cron": "@yearly", "message": {"body": 1}}`).Want(201)
	s.Delete(s.path).Want(204)

	s.send(`{"body": "new"}`).Want(201).Has("offset", 0)
	s.Get(s.path).Has("queues", 4)
	s.log().Has("messages.*.body", []string{"new"})
	for _, gone := range []string{"/groups/g", "/schedules/s", "/messages/" + id} {
		s.Get(s.path + gone).Want(404)
	}
}

func TestTopicsAndProducersAreListedByNameInPages(t *testing.T) {
	t.Parallel()
	c := shared(t)
	for _, noun := range []string{"topics", "producers"} {
		want := []string{name(t), name(t), name(t)}
		for _, each := range want {
			c.Put("/v1/"+noun+"/"+each, nil).Want(201)
		}
		c.Get("/v1/"+noun+"?limit=2").Want(200).Has(noun+".2", nil).Text("next_page")
		got := allPages(c, "/v1/"+noun+"?limit=50", noun+".*.name")
		if !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) != len(got) ||
			slices.ContainsFunc(want, func(each string) bool { return !slices.Contains(got, each) }) {
			t.Errorf("got the %s %v, want them in order, once each, with %v", noun, got, want)
		}
	}
}
