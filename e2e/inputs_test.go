package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

// headerLines sends a header once for each value, even an empty one.
func headerLines(name string, values ...string) apitest.Option {
	return func(req *http.Request) { req.Header[http.CanonicalHeaderKey(name)] = values }
}

func TestATagListMatchesAnyPartOfATag(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	tags := []string{"paid||gift", " gift wrap || paid ", "paid|gift", "||"}
	for _, tag := range tags {
		s.send(apitest.JSON{"body": 1, "tag": tag}).Want(201)
	}
	for list, want := range map[string][]string{"paid": tags[:2], "gift": tags[:1], "gift wrap || x": tags[1:2], "*": tags} {
		s.Get(s.path+"/messages?tags="+url.QueryEscape(list)).Has("messages.*.tag", want)
	}
	s.Put(s.path+"/groups/g", `{"mode": "shared", "tags": "gift"}`).Want(201)
	s.Post(s.path+"/groups/g/receive", `{"wait": "60s"}`).Has("messages.*.tag", tags[:1])
}

func TestANacksErrorIsCleanedAndNeverRefused(t *testing.T) {
	t.Parallel()
	for sent, want := range map[string]string{
		`no \ud83d`:               "no \uFFFD",
		`\ude00 no`:               "\uFFFD no",
		"caf\xe9 \\ud83d\\ude00":  "caf\uFFFD 😀",
		`a\u0000b`:                "a\uFFFDb",
		strings.Repeat("界", 1000): strings.Repeat("界", 682),
	} {
		s := newSite(t)
		group := s.path + "/groups/g"
		s.send(`{"body": 1}`).Want(201)
		s.Post(group+"/nack", `{"receipts": ["`+s.receipt()+`"], "dead": true, "error": "`+sent+`"}`).Want(200).Has("stale", []any{})
		s.Get(group+"/dead-letters").Has("messages.0.error", want)
		if strings.HasPrefix(sent, "no") {
			s.Post(group+"/dead-letters/purge", `{"error": "`+sent+`"}`).Want(200).Has("count", 1)
		}
	}
}

func TestRepliesEchoDurationsSoThatAnyClientReadsThem(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for written, want := range map[string]string{
		"1m 30s": "1m30s", " 90 S ": "1m30s", "0.25d": "6h", "1H": "1h", "90s": "90s", "1.5m": "1.5m", "1500000µs": "1500000µs",
	} {
		settings := apitest.JSON{"lease": written, "backoff": []string{written}, "consumer_expiry": written}
		s.Put(s.path+"/groups/g", settings).Has("lease", want).Has("backoff.0", want).Has("consumer_expiry", want)
		if _, err := time.ParseDuration(want); err != nil {
			t.Error(err)
		}
	}
	s.Put(s.path, `{"retention": "3d"}`).Has("retention", "3d")
	s.Put(s.path, `{"retention": "7 D"}`).Has("retention", "7d")
	s.Put("/v1/producers/"+name(t), `{"check_after": "1m 1s", "check_interval": "2 m", "check_timeout": "5S"}`).
		Has("check_after", "1m1s").Has("check_interval", "2m").Has("check_timeout", "5s")
}

func TestTraceHeadersAreKeptAndNeverCauseARefusal(t *testing.T) {
	t.Parallel()
	parent := headerLines("traceparent", traceparentSample)
	state := headerLines("tracestate", "a=1")
	baggage := headerLines("baggage", "user=%E5%BC%A0;x")
	full := map[string]string{}
	for i := range 127 {
		full[fmt.Sprint("p", i)] = ""
	}
	type properties = map[string]string
	for label, c := range map[string]struct {
		headers   []apitest.Option
		own, want properties
	}{
		"all three": {
			headers: []apitest.Option{parent, state, baggage},
			want:    properties{"traceparent": traceparentSample, "tracestate": "a=1", "baggage": "user=%E5%BC%A0;x"},
		},
		"repeats are joined": {
			headers: []apitest.Option{parent, headerLines("tracestate", "a=1", "", "b=2"), headerLines("baggage", "c=3", "d=4")},
			want:    properties{"traceparent": traceparentSample, "tracestate": "a=1,b=2", "baggage": "c=3,d=4"},
		},
		"two parents": {
			headers: []apitest.Option{headerLines("traceparent", traceparentSample, traceparentSample), state, headerLines("baggage", "c=3")},
			want:    properties{"baggage": "c=3"},
		},
		"empty":     {headers: []apitest.Option{headerLines("traceparent", ""), headerLines("tracestate", ""), headerLines("baggage", "")}},
		"not UTF-8": {headers: []apitest.Option{headerLines("tracestate", "\xff"), headerLines("baggage", "caf\xe9")}},
		"too long":  {headers: []apitest.Option{headerLines("baggage", strings.Repeat("a", 8193))}},
		"no room":   {headers: []apitest.Option{parent, state, baggage}, own: full, want: properties{"traceparent": traceparentSample}},
		"own win": {
			headers: []apitest.Option{parent, state, baggage},
			own:     properties{"traceparent": "mine", "baggage": "mine"},
			want:    properties{"traceparent": "mine", "baggage": "mine"},
		},
	} {
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			traced := s.With(c.headers...)
			message := apitest.JSON{"topic": s.topic, "body": 1, "properties": c.own}
			batch := apitest.JSON{"messages": []any{message}}
			query := url.Values{}
			for name, value := range c.own {
				query.Add("property", name+"="+value)
			}
			key := idempotencyKey(s.topic)

			traced.Post(s.path+"/messages", message, key).Want(201)
			traced.Post(s.path+"/raw?"+query.Encode(), "x").Want(201)
			traced.Post("/v1/publish", batch).Want(201)
			transactions := newProducer(t, s.Client, nil).path + "/transactions"
			s.Post(transactions+"/"+traced.Post(transactions, batch).Want(201).Text("id")+"/commit", nil).Want(200)
			s.send(message, key).Want(201) // a repeat without the headers is the same request

			log := s.log()
			for _, name := range []string{"traceparent", "tracestate", "baggage"} {
				var want any
				if value, kept := c.want[name]; kept {
					want = value
				}
				log.Has("messages.*.properties."+name, slices.Repeat([]any{want}, 4))
			}
		})
	}
}

func TestAScheduleShowsItsRunsInItsZoneAndWarnsOfOtherDialects(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	path := s.path + "/schedules/s"
	s.Put(path, `{"cron": "0 15 10 ? * 6L", "timezone": "Asia/Kolkata", "message": {"body": 1}}`).Want(201)
	got := s.Get(s.path + "/schedules").Want(200)
	if warnings := got.Texts("schedules.0.warnings"); len(warnings) != 1 || !strings.Contains(warnings[0], "FRIL") {
		t.Errorf("the warnings are %q", warnings)
	}
	runs := got.Texts("schedules.0.upcoming")
	if len(runs) != 5 || !got.Time("schedules.0.upcoming.0").Equal(got.Time("schedules.0.next_at")) {
		t.Errorf("the runs are %q", runs)
	}
	for i, run := range runs {
		at := got.Time(fmt.Sprint("schedules.0.upcoming.", i))
		if !strings.HasSuffix(run, "T10:15:00+05:30") || at.Weekday() != time.Saturday || at.AddDate(0, 0, 7).Month() == at.Month() {
			t.Errorf("%s is not 10:15 on a month's last Saturday", run)
		}
	}

	every := s.Put(path, `{"cron": "@every 1h 30m"}`).Want(200).Has("warnings", []any{})
	if gap := every.Time("upcoming.4").Sub(every.Time("next_at")); gap != 6*time.Hour || !strings.HasSuffix(every.Text("upcoming.4"), "+05:30") {
		t.Errorf("the runs are %q", every.Texts("upcoming"))
	}
}
