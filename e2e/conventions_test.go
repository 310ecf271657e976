package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/halfpast/halfpast"
	"github.com/halfpast/halfpast/internal/apitest"
)

// operation is one operation of openapi.yaml, with names in place of its path's parameters.
type operation struct {
	*openapi3.Operation
	method, template, path string
}

// operations uses the name for topics and producers, and "x" for all below them.
func operations(t *testing.T, name string) (all []operation) {
	t.Helper()
	const noID = "019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10"
	fill := strings.NewReplacer("{topic}", name, "{producer}", name, "{id}", noID, "{api_key}", noID,
		"{namespace}", "x", "{group}", "x", "{timer}", "x", "{schedule}", "x", "{transaction}", "x")
	paths := apitest.Spec(t).Paths.Map()
	for _, template := range slices.Sorted(maps.Keys(paths)) {
		for method, op := range paths[template].Operations() {
			path := fill.Replace(template)
			if op.OperationID == "lookupMessages" {
				path += "?key=k"
			}
			all = append(all, operation{op, method, template, path})
		}
	}
	return all
}

func (op operation) with(parameter string) string {
	if strings.Contains(op.path, "?") {
		return op.path + "&" + parameter
	}
	return op.path + "?" + parameter
}

func TestEveryOperationNamesAnUnknownFieldOrParameter(t *testing.T) {
	t.Parallel()
	for _, op := range operations(t, name(t)) {
		if !strings.HasPrefix(op.path, "/v1/") {
			continue
		}
		t.Run(op.OperationID, func(t *testing.T) {
			c := shared(t)
			c.Do(op.method, op.with("dealy=1"), nil).Problem(400, "unknown_field", "dealy")
			if op.method != http.MethodGet && op.method != http.MethodDelete && op.OperationID != "publishRaw" {
				c.Do(op.method, op.path, `{"dealy": 1}`).Problem(400, "unknown_field", "dealy")
			}
		})
	}
}

func TestEveryOperationRefusesABadName(t *testing.T) {
	t.Parallel()
	for _, bad := range []string{"-a", "a%20b", "a%00", "%FF", "%E8%AE%A2", strings.Repeat("a", 128)} {
		for _, op := range operations(t, bad) {
			if strings.Contains(op.template, "{topic}") || strings.Contains(op.template, "{producer}") {
				if got := shared(t).Do(op.method, op.path, nil); got.Status != 400 {
					t.Errorf("%s %s: got %d %s, want 400", op.method, op.path, got.Status, got.Body)
				}
			}
		}
	}
}

func TestNamesAreCaseSensitiveAndMayBeEscaped(t *testing.T) {
	t.Parallel()
	c, topic := shared(t), name(t)
	topic += ":_." + strings.Repeat("a", 124-len(topic))
	c.Put("/v1/topics/"+topic, nil).Want(201)
	c.Get("/v1/topics/"+strings.ToUpper(topic)).Problem(404, "not_found")
	// As encodeURIComponent writes it.
	c.Get("/v1/topics/"+strings.ReplaceAll(topic, ":", "%3A")).Want(200).Has("name", topic)
}

func TestNothingButATopicIsCreatedByBeingUsed(t *testing.T) {
	t.Parallel()
	c, missing := shared(t), name(t)
	for _, op := range operations(t, missing) {
		if op.method != http.MethodPut && op.OperationID != "publishRaw" && strings.Contains(op.template, "{") {
			if got := c.Do(op.method, op.path, nil); got.Status != 404 && (got.Status != 400 || op.RequestBody == nil) {
				t.Errorf("%s %s: got %d %s, want 404", op.method, op.path, got.Status, got.Body)
			}
		}
	}
	c.Put("/v1/topics/"+missing+"/schedules/s", `{"cron": "@daily", "message": {"body": 1}}`).Problem(404, "not_found")
	c.Get("/v1/topics/"+missing).Problem(404, "not_found", "PUT /v1/topics/"+missing)
	c.Get("/v1/producers/"+missing).Problem(404, "not_found", "PUT /v1/producers/"+missing)
}

func TestUnknownRoutesAndMethodsGetProblems(t *testing.T) {
	t.Parallel()
	c := shared(t)
	c.Get("/v1/nothing").Problem(404, "not_found")
	got := c.Delete("/v1/publish").Problem(405, "method_not_allowed")
	if allow := got.Header.Get("Allow"); !strings.Contains(allow, "POST") {
		t.Errorf("Allow is %q, want POST", allow)
	}
}

func TestHealthAndTheContractAreServed(t *testing.T) {
	t.Parallel()
	c := shared(t)
	c.Get("/healthz").Want(200).Has("status", "ok")
	c.Get("/readyz").Want(200).Has("status", "ok")
	c.Do(http.MethodHead, "/healthz", nil).Want(200)
	c.Do(http.MethodHead, "/readyz", nil).Want(200)
	c.Get("/v1/whoami").Want(200).Has("access_control", false)
	if !bytes.Equal(c.Get("/openapi.yaml").Want(200).Body, halfpast.OpenAPI) {
		t.Error("/openapi.yaml is not the project's file")
	}
}

func TestABodyIsJSONWhateverItsContentType(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, contentType := range []string{"", "application/x-www-form-urlencoded", "text/plain", "no;such=="} {
		s.send(`{"body": "a=b&c+d%20"}`, apitest.Header("Content-Type", contentType)).Want(201)
	}
	s.log().Has("messages.*.body", slices.Repeat([]string{"a=b&c+d%20"}, 4))
	for _, empty := range []string{"", " \r\n", "\uFEFF"} {
		s.Put(s.path, empty).Want(200)
	}
}

func TestBadMessagesAreRefusedByFieldAndNothingIsStored(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, c := range []struct{ body, code, phrase string }{
		{``, "invalid", "body"},
		{`{"body": 1`, "malformed_json", ""},
		{`{"body": 1} {"body": 2}`, "malformed_json", ""},
		{`{"body": 1,}`, "malformed_json", ""},
		{`hello`, "malformed_json", "raw"},
		{`{"body": {"total": NaN}}`, "malformed_json", "body"},
		{"// an order\n{\"body\": 1}", "malformed_json", "'/'"},
		{"```json\n{\"body\": 1}\n```", "malformed_json", "'`'"},
		{`{"body": 1, "delay_level": "3"}`, "invalid", "without quotes"},
		{"\xff\xfe{\x00}\x00", "malformed_json", "UTF-"},
		{`[{"body": 1}]`, "invalid", ""},
		{`{"body": 1, "Delay": "1h"}`, "unknown_field", "Delay"},
		{`{"body": 1, "body_base64": "AA=="}`, "invalid", "body_base64"},
		{`{"body_base64": "*"}`, "invalid", "body_base64"},
		{`{"body": 1, "tag": 7}`, "invalid", "tag"},
		{`{"body": 1, "keys": "k"}`, "invalid", "keys"},
		{`{"body": 1, "keys": [null]}`, "invalid", "keys"},
		{`{"body": 1, "properties": {"a": {}}}`, "invalid", "properties"},
		{`{"body": 1, "properties": {"a": null}}`, "invalid", "properties"},
		{`{"body": 1, "topic": "another"}`, "invalid", "topic"},
		{`{"body": 1, "priority": 1}`, "invalid", "priority"},
		{`{"body": 1, "delay": 30}`, "invalid", `"30m"`},
		{`{"body": 1, "delay": "30"}`, "invalid", `"30m"`},
		{`{"body": 1, "delay": ""}`, "invalid", "delay"},
		{`{"body": 1, "delay": "-1s"}`, "invalid", "delay"},
		{`{"body": 1, "delay": "3700d"}`, "invalid", "delay"},
		{`{"body": 1, "delay": "9223372036854775807s"}`, "invalid", "delay"},
		{`{"body": 1, "delay": "18446744073709551616ms"}`, "invalid", "delay"},
		{`{"body": 1, "delay_level": 19}`, "invalid", "delay_level"},
		{`{"body": 1, "delay_level": -1}`, "invalid", "delay_level"},
		{`{"body": 1, "delay_level": 1.5}`, "invalid", "delay_level"},
		{`{"body": 1, "delay_level": 1, "delay": "1s"}`, "invalid", "delay"},
		{`{"body": 1, "delay": "1s", "deliver_at": "2020-01-02T03:04:05Z"}`, "invalid", "deliver_at"},
		{`{"body": 1, "deliver_at": "2020-01-02T03:04:05"}`, "invalid", "zone"},
		{`{"body": 1, "deliver_at": 1800000000}`, "invalid", "RFC 3339"},
		{`{"body": 1, "deliver_at": "9999-01-02T03:04:05Z"}`, "invalid", "deliver_at"},
		{`{"body": 1, "timer": "t"}`, "invalid", "timer"},
		{`{"body": 1, "timer": "a b", "delay": "1h"}`, "invalid", "timer"},
	} {
		t.Run(c.body, func(t *testing.T) { s.in(t).send(c.body).Problem(400, c.code, c.phrase) })
	}
	s.send(`{"body": 1, "delay": "1h", "delay": "0s"}`).Want(400)
	s.holds(0, 0)
}

func TestDurationsAndTimesAreReadInEveryFormAndAnsweredInUTC(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"600250ms": 600250 * time.Millisecond, "30m": 30 * time.Minute, "1h30m": 90 * time.Minute, "7d": 7 * day, "3652d": 3652 * day,
	} {
		timer := s.send(apitest.JSON{"body": 1, "delay": text}).Want(201).Text("timer")
		got := s.Get(s.path + "/timers/" + timer).Want(200)
		wantDelay(t, got.Time("published_at"), got.Time("deliver_at"), want)
	}
	at := time.Now().Add(day).Truncate(time.Second)
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05-07:00", "2006-01-02T15:04:05.000-0700"} {
		text := at.In(time.FixedZone("", 8*3600)).Format(layout)
		s.send(apitest.JSON{"body": 1, "deliver_at": text}).Want(201).Has("deliver_at", at.UTC())
	}
}

// wantDelay allows for the rounding of both times to milliseconds.
func wantDelay(t *testing.T, from, due time.Time, want time.Duration) {
	t.Helper()
	if got := due.Sub(from); got < want || got > want+time.Millisecond {
		t.Errorf("the delay is %v, want %v", got, want)
	}
}

func TestTheLimitsHoldToTheByte(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	text := func(n int) string { return strings.Repeat("a", n) }
	field := func(name string, value any) any { return apitest.JSON{"body": 1, name: value} }
	for _, c := range []struct {
		field   string
		most    int
		message func(n int) any
	}{
		{"tag", 256, func(n int) any { return field("tag", text(n)) }},
		{"order_key", 256, func(n int) any { return field("order_key", text(n)) }},
		{"keys", 256, func(n int) any { return field("keys", []string{text(n)}) }},
		{"keys", 16, func(n int) any { return field("keys", slices.Repeat([]string{"k"}, n)) }},
		{"properties", 16 << 10, func(n int) any { return field("properties", apitest.JSON{"p": text(n - 1)}) }},
		{"properties", 128, func(n int) any {
			properties := apitest.JSON{}
			for i := range n {
				properties[fmt.Sprint(i)] = i
			}
			return field("properties", properties)
		}},
	} {
		s.send(c.message(c.most)).Want(201)
		s.send(c.message(c.most+1)).Problem(413, "too_large", c.field)
	}
	s.send(`{"body": 1}`, idempotencyKey(text(256))).Want(201)
	s.send(`{"body": 1}`, idempotencyKey(text(257))).Problem(413, "too_large", "Idempotency-Key")
	s.Post(s.path+"/raw", make([]byte, 4<<20)).Want(201)
	s.Post(s.path+"/raw", make([]byte, 4<<20+1)).Problem(413, "too_large")

	batch := func(n int) string { return `{"messages": [` + strings.Repeat(","+s.message(`"body": 1`), n)[1:] + `]}` }
	s.Post("/v1/publish", batch(1000)).Want(201)
	s.Post("/v1/publish", batch(1001)).Problem(413, "too_large", "messages")
	s.holds(1008, 0)
}

func TestNestingIsLimitedTheSameOnEveryRoute(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for depth, want := range map[int][]int{256: {201}, 257: {400, 413}, 20_000: {400, 413}} {
		body := strings.Repeat("[", depth) + strings.Repeat("]", depth)
		s.send(`{"body": ` + body + `}`).Want(want...)
		s.Post(s.path+"/raw", body, apitest.Header("Content-Type", "application/json")).Want(want...)
		s.Post("/v1/publish", `{"messages": [`+s.message(`"body": `+body)+`]}`).Want(want...)
	}
	s.send(`{"body": "` + strings.Repeat("[", 300) + `"}`).Want(201)
	s.holds(4, 0)
}

func TestListsRefuseABadLimitOrPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Put(s.path+"/groups/x", nil).Want(201)
	s.Put("/v1/producers/"+s.topic, nil).Want(201)
	for _, op := range operations(t, s.topic) {
		if op.Parameters.GetByInAndName("query", "page") == nil {
			continue
		}
		t.Run(op.OperationID, func(t *testing.T) {
			c := s.For(t)
			c.Get(op.with("limit=1")).Want(200)
			for _, bad := range []string{"limit=0", "limit=1001", "limit=many", "page=%00%FF"} {
				field, _, _ := strings.Cut(bad, "=")
				c.Get(op.with(bad)).Problem(400, "invalid", field)
			}
		})
	}
}
