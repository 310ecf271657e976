package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestOfConcurrentPutsThatOnlyCreateOneWinsAndNoneOverwrites(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	creator := r.via(r.With(apitest.Header("If-None-Match", "*")))
	for path, c := range map[string]struct{ first, second, field, kept string }{
		r.topic + "-new":              {`{"retention": "1h"}`, `{"retention": "2h"}`, "retention", "1h"},
		r.topic + "/groups/g":         {`{"lease": "1h"}`, `{"lease": "2h"}`, "lease", "1h"},
		r.topic + "/schedules/s":      {`{"cron": "@yearly", "message": {"body": 1}}`, `{"cron": "@daily"}`, "cron", "@yearly"},
		"/v1/producers/" + r.name:     {`{"check_after": "1h"}`, `{"check_after": "2h"}`, "check_after", "1h"},
		"/v1/namespaces/created_once": {`{}`, `{"quotas": {"topics": 1}}`, "name", "created_once"},
	} {
		var replies []func() *apitest.Reply
		for range 3 {
			replies = append(replies, creator.later(http.MethodPut, path, c.first))
		}
		var statuses []int
		for _, reply := range replies {
			statuses = append(statuses, reply().Status)
		}
		slices.Sort(statuses)
		if !slices.Equal(statuses, []int{201, 412, 412}) {
			t.Errorf("%s answered %v", path, statuses)
		}
		creator.Put(path, c.second).Problem(412, "already_exists")
		r.Put(path, c.second, apitest.Header("If-None-Match", `"*"`)).Problem(400, "invalid", "If-None-Match")
		r.Get(path).Has(c.field, c.kept).Has("quotas.topics", nil)
	}
	r.Delete("/v1/namespaces/created_once").Want(204)
}
