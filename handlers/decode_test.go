package handlers

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// requests returns an empty value of every type that a handler decodes.
func requests() []any {
	return []any{
		new(api.NewMessage), new(api.Batch), new(api.NewTransaction), new(api.ScheduleSettings), new(api.TimerMove),
		new(api.TopicSettings), new(api.GroupSettings), new(api.ProducerSettings), new(api.ReceiveRequest),
		new(api.CommitRequest), new(api.Receipts), new(api.NackRequest), new(api.ExtendRequest), new(api.SeekRequest),
		new(api.SkipRequest), new(api.DeadLetterSelection), new(api.NewAPIKey), new(api.NewTicket), new(struct{}),
	}
}

var messageSeeds = []string{
	`{"body": {"order": "A-1001", "total": 120}, "tag": "paid", "keys": ["A-1001", "张三"], "order_key": "u1"}`,
	"{\r\n  \"body\": {\r\n    \"b\": 1.10,\r\n    \"b\": [12345678901234567890, 1e400]\r\n  }\r\n}\r\n",
	`{"body": "\u0000 \u00e9 \ud83d\ude00 \/ \n <b>", "content_type": "text/html"}`,
	`{"body": null, "tag": null, "keys": null, "properties": null, "body_base64": null}`,
	`{"b\u006fdy": 1, "properties": {"n": 1.50, "ok": true, "a\"b": "\r\ndata: x", "binary": true}}`,
	`{"body": 1, "tag": "\",\"binary\":true}"}`,
	`{"body_base64": "AP8K-_8", "delay": "1h30m", "timer": "unpaid-1"}`,
	`{"body_base64": "", "deliver_at": "2030-01-02 23:04:05+08:00"}`,
	`{"body": [[[[[[[[[1]]]]]]]]], "delay_level": 18, "priority": 0}`,
	`{"body": 1, "body": 2}`, `{"body": 1, "delay": 30}`, `{"body": 1, "dealy": "1s"}`, `{"body": "\ud800"}`,
	`{"body": 1, "keys": ["a", 2]}`, `{"body": 1, "properties": {"a": {}}}`, "{\"body\": \"\xff\"}", `{"body": `,
}

var requestSeeds = []string{
	``, "\uFEFF{}\r\n", `null`, `[]`, `"text"`, `{} {}`, `{,}`, `{"": 1}`,
	`{"messages": [null], "cancel_timers": [{"topic": "a", "timer": "b"}], "ack": ["AQAAAQ"]}`,
	`{"id": "pay-1", "messages": [], "check_after": "1s"}`,
	`{"cron": "30 2 * * *", "timezone": null, "message": {"body": 1}}`,
	`{"delay": "10m", "deliver_at": 5}`,
	`{"queues": 8, "priority_levels": null, "retention": "7d", "keep_unconsumed": false}`,
	`{"mode": "shared", "tags": "a || b", "max_attempts": 99999999999999999999, "backoff": ["1s", 2]}`,
	`{"check_url": "https://shop.example.com/check", "max_checks": 3, "on_exhausted": "park"}`,
	`{"consumer": "w", "max": 10, "wait": "20s", "commit": [{"queue": 0, "next_offset": 1, "epoch": 2}]}`,
	`{"consumer": "w", "offsets": [{"queue": 0}, null, {"queue": "0", "other": 1}]}`,
	`{"receipts": ["a"], "error": "no", "dead": true, "lease": "1s"}`,
	`{"to": "earliest", "dry_run": true}`, `{"ids": ["a"], "all": true}`, `{"ttl": "1h", "filter": "a > 1"}`,
	`{"name": "shop", "grants": [{"actions": ["publish"], "topics": ["orders*"], "producers": []}]}`,
}

// FuzzDecodeJSON reads every input as every request. The standard library's decoder is the judge.
func FuzzDecodeJSON(f *testing.F) {
	for _, seed := range requestSeeds {
		f.Add([]byte(seed))
	}
	for _, seed := range messageSeeds {
		f.Add([]byte(seed))
		f.Add([]byte(`{"messages": [{"body": 0}, ` + seed + `]}`))
		f.Add([]byte(`{"message": ` + seed + `}`))
	}
	// Small enough for short inputs to reach.
	limits := mq.DefaultLimits()
	limits.Messages, limits.Keys, limits.Properties, limits.JSONDepth = 3, 3, 5, 8

	f.Fuzz(func(t *testing.T, data []byte) {
		text := trimJSON(data)
		for _, request := range requests() {
			buffer := bytes.Clone(data)
			err := decodeJSON(buffer, request, &limits)
			if _, isSchedule := request.(*api.ScheduleSettings); isSchedule {
				clear(buffer) // as the next request would
			}
			if err != nil {
				wantRefusal(t, request, err)
				if mq.CodeOf(err) == api.ProblemCodeMalformedJSON && strings.Contains(err.Error(), errNotJSON.Error()) {
					t.Fatalf("%T: refused %q, in which jsontext finds no fault", request, data)
				}
				continue
			}
			if len(text) > 0 && (!json.Valid(text) || !utf8.Valid(text)) {
				t.Fatalf("%T: took %q, which is not JSON", request, data)
			}
			messages, sent := messagesOf(t, request, text)
			for i := range messages {
				checkReply(t, &limits, &messages[i], sent[i])
			}
		}
	})
}

func wantRefusal(t *testing.T, request any, err error) {
	t.Helper()
	e, ok := errors.AsType[*mq.Error](err)
	if !ok || statuses[e.Code]/100 != 4 || e.Detail == "" {
		t.Fatalf("%T: got %#v, want an *mq.Error with a 4xx code and a detail", request, err)
	}
}

type members = map[string]json.RawMessage

// messagesOf returns the messages of a decoded request, and each as it was sent.
func messagesOf(t *testing.T, request any, text []byte) (messages []api.NewMessage, sent []members) {
	t.Helper()
	if len(text) == 0 {
		return nil, nil
	}
	switch r := request.(type) {
	case *api.NewMessage:
		return []api.NewMessage{*r}, []members{parse[members](t, text)}
	case *api.ScheduleSettings:
		if r.Message != nil {
			return []api.NewMessage{*r.Message}, []members{parse[struct{ Message members }](t, text).Message}
		}
		return nil, nil
	case *api.Batch:
		messages = r.Messages
	case *api.NewTransaction:
		messages = r.Messages
	default:
		return nil, nil
	}
	if sent = parse[struct{ Messages []members }](t, text).Messages; len(sent) != len(messages) {
		t.Fatalf("%T: decoded %d messages of %d", request, len(messages), len(sent))
	}
	return messages, sent
}

// checkReply follows a decoded message to the bytes that a consumer gets.
func checkReply(t *testing.T, limits *mq.Limits, in *api.NewMessage, sent members) {
	t.Helper()
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	draft, err := limits.NewDraft(in, mq.TopicRef{ID: 1, Name: "orders", Queues: 4}, mq.Origin{Now: now})
	if err != nil {
		wantRefusal(t, in, err)
		return
	}
	m := draft.Message
	if !draft.Due.IsZero() {
		m = m.Fired(draft.Due)
	}
	m.StoredAt = now
	m = m.Clone()
	reply := append(m.AppendMembers([]byte("{"), "orders"), '}')
	if !utf8.Valid(reply) || bytes.ContainsAny(reply, "\r\n") || len(reply) > m.Size() {
		t.Fatalf("the reply is not one line of UTF-8 within %d bytes: %q", m.Size(), reply)
	}

	got := parse[members](t, reply)
	if have, want := compact(t, got["body"]), compact(t, sent["body"]); have != want {
		t.Fatalf("the body came back as %s, want %s", have, want)
	}
	labels := parse[api.Message](t, reply)
	if !reflect.DeepEqual(labels.BodyBase64, in.BodyBase64) || !maps.Equal(labels.Properties, in.Properties) {
		t.Fatalf("the bytes %q and properties %q came back as %s", in.BodyBase64, in.Properties, reply)
	}
	for name, have := range map[string]*string{
		"tag": labels.Tag, "order_key": labels.OrderKey, "content_type": labels.ContentType, "timer": labels.Timer,
	} {
		if want := parse[string](t, sent[name]); mq.Deref(have) != want {
			t.Fatalf("%s came back as %q, want %q", name, mq.Deref(have), want)
		}
	}
	if want := parse[[]string](t, sent["keys"]); !slices.Equal(labels.Keys, want) {
		t.Fatalf("the keys came back as %q, want %q", labels.Keys, want)
	}
}

// parse gives the zero value for a member that is missing.
func parse[T any](t *testing.T, data []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(data, &v); err != nil && data != nil {
		t.Fatalf("%q: %v", data, err)
	}
	return v
}

// compact drops the whitespace between tokens, and keeps key order, digits and escapes.
func compact(t *testing.T, value json.RawMessage) string {
	t.Helper()
	var out bytes.Buffer
	if err := json.Compact(&out, value); err != nil && value != nil {
		t.Fatalf("%q: %v", value, err)
	}
	return out.String()
}
