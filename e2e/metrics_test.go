package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestMetricsShowWhatHappened(t *testing.T) {
	t.Parallel()
	n, e := apitest.Start(t), newEndpoint(t, 200, "")
	s := newSiteOn(t, n.Client)
	p := newProducer(t, n.Client, e.eager(2))
	s.send(`{"body": 1}`).Want(201)
	s.Post(s.path+"/groups/g/nack", apitest.JSON{"receipts": []string{s.receipt()}, "dead": true}).Want(200)
	s.send(`{"body": 1, "delay": "1ms"}`).Want(201)
	s.send(`{"body": 1, "delay": "1h"}`).Want(201)
	s.send(`{}`).Want(400)
	p.prepare("tx", s.message(`"body": 1`)).Want(201)
	p.await("tx", "unresolved")
	s.await(2)
	s.Get("/v1/a-path-that-must-not-become-a-label").Want(404)

	names := strings.NewReplacer("TOPIC", s.topic, "PRODUCER", p.name)
	for _, sample := range []string{
		`database_up 1`,
		`http_requests_total{operation="publishMessage",status="201"} 3`,
		`http_requests_total{operation="publishMessage",status="400"} 1`,
		`http_requests_total{operation="other",status="404"} 1`,
		`http_request_duration_seconds_count{operation="publishMessage"} 4`,
		`messages_appended_total 2`,
		`messages_delivered_total 1`,
		`topic_timers{topic="TOPIC"} 1`,
		`group_lag{group="g",topic="TOPIC"} 1`,
		`group_dead_letters{group="g",topic="TOPIC"} 1`,
		`group_oldest_age_seconds{group="g",topic="TOPIC"} (0\.|[1-9]).*`,
		`timer_lateness_seconds_count 1`,
		`transactions_undecided{producer="PRODUCER",state="unresolved"} 1`,
		`checks_total{outcome="unknown"} 2`,
		`db_pool_connections{state="idle"} \d+`,
	} {
		line := regexp.MustCompile(`(?m)^halfpast_` + names.Replace(sample) + `$`)
		apitest.Eventually(t, "the sample "+sample, func() bool { return line.Match(metricsOf(n.Client)) })
	}

	s.Delete(s.path + "/groups/g?force=true").Want(204)
	if strings.Contains(string(metricsOf(n.Client)), "halfpast_group_lag{") {
		t.Error("a deleted group still has samples")
	}
}
