package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/apitest"
)

const traceparentSample = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func TestAMessageComesBackWithAllItsFields(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	id := s.send(`{"body": null, "content_type": "My/Type; x=1", "tag": "已付", "keys": ["订单-1", "b"], "order_key": "用户",
		"properties": {"s": "<b>", "n": 1.10, "big": 9007199254740993, "yes": true, "empty": ""}}`).
		Want(201).Has("queue", 0).Has("offset", 0).Text("id")
	if err := uuid.Validate(id); err != nil {
		t.Error(err)
	}
	got := s.Get(s.path+"/messages/"+id).Want(200).Has("state", "stored").Has("topic", s.topic).
		Has("content_type", "My/Type; x=1").Has("tag", "已付").Has("keys", []string{"订单-1", "b"}).Has("order_key", "用户").
		Has("properties", apitest.JSON{"s": "<b>", "n": "1.10", "big": "9007199254740993", "yes": "true", "empty": ""})
	if !bytes.Contains(got.Body, []byte(`"body":null`)) {
		t.Errorf("a null body is missing from %s", got.Body)
	}
	if stored := got.Time("stored_at"); stored.Nanosecond()%1e6 != 0 || stored.Location() != time.UTC {
		t.Errorf("stored_at is %v, want whole milliseconds in UTC", stored)
	}
}

func TestAJSONBodyComesBackAsSentOnEveryPath(t *testing.T) {
	t.Parallel()
	const body = `{"z":"中文😀<b>&` + "\u2028" + `","a":[9007199254740993,1.10,1E+999,-0.0],"e":"\u00e9\/\n\u0000\ud83d\ude00","z":2}`
	s := newSite(t)
	p := newProducer(t, s.Client, `{}`)
	s.send(`{"body": ` + body + `}`).Want(201)
	s.send(`{"body": ` + body + `, "delay": "1ms"}`).Want(201)
	s.Post(s.path+"/raw", body, apitest.Header("Content-Type", "application/json")).Want(201)
	s.Post("/v1/publish", `{"messages": [`+s.message(`"body": `+body)+`]}`).Want(201)
	p.prepare("tx", s.message(`"body": `+body)).Want(201)
	p.act("tx", "commit").Want(200)
	sqlExec(t, sqlConn(t, sharedDatabase(t)), `SELECT halfpast.publish($1, $2::text)`, s.topic, body)

	log := s.await(6)
	s.Put(s.path+"/groups/g", `{"mode": "shared"}`).Want(201)
	schedule := s.Put(s.path+"/schedules/s", `{"cron": "@yearly", "message": {"body": `+body+`}}`).Want(201)
	for _, c := range []struct {
		reply []byte
		want  int
	}{
		{log.Body, 6},
		{s.Post(s.path+"/groups/g/receive", nil).Body, 6},
		{s.Get(s.path + "/messages/" + log.Text("messages.0.id")).Body, 1},
		{s.Stream(s.path + "/stream?start=earliest").Next().Body, 1},
		{schedule.Body, 1},
		{s.Get(s.path + "/schedules/s").Body, 1},
	} {
		if got := bytes.Count(c.reply, []byte(body)); got != c.want {
			t.Errorf("the body is %d times in this reply, want %d: %s", got, c.want, c.reply)
		}
	}
}

func TestBytesComeBackInBase64(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	want := []string{"AP/+AQ==", "", "eyJhIjoxfQ=="}
	for _, text := range want {
		s.send(apitest.JSON{"body_base64": text}).Want(201)
	}
	s.send(`{"body_base64": "AP/+\r\nAQ==\n"}`).Want(201) // as the base64 command wraps it
	s.log().Has("messages.*.body_base64", append(want, want[0])).Has("messages.*.body", make([]any, 4))
}

func TestRawBytesComeBackAsTheirContentTypeSays(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, c := range []struct {
		contentType, sent, field string
		want                     any
	}{
		{"application/json", ` {"a": 1}` + "\n", "body", apitest.JSON{"a": 1}},
		{"Application/JSON; charset=utf-8", `"s"`, "body", "s"},
		{"application/cloudevents+json", `[1]`, "body", []int{1}},
		{"text/plain", "你好\r\n\"\x00", "body", "你好\r\n\"\x00"},
		{"text/csv", `{"a": 1}`, "body", `{"a": 1}`},
		{"text/plain", "", "body", ""},
		{"application/x-www-form-urlencoded", "delay=1h&a=b+c", "body", "delay=1h&a=b+c"},
		{"text/plain", "\xff", "body_base64", []byte("\xff")},
		{"application/octet-stream", "text", "body_base64", []byte("text")},
		{"", "text", "body_base64", []byte("text")},
		{"", "", "body_base64", ""},
	} {
		t.Run(c.contentType, func(t *testing.T) {
			s := s.in(t)
			id := s.Post(s.path+"/raw", c.sent, apitest.Header("Content-Type", c.contentType)).Want(201).Has("timer", nil).Text("id")
			got := s.Get(s.path+"/messages/"+id).Want(200).Has(c.field, c.want)
			if c.contentType != "" {
				got.Has("content_type", c.contentType)
			}
		})
	}
	s.Post(s.path+"/raw", `{"a": `, apitest.Header("Content-Type", "application/json")).Problem(400, "malformed_json")
}

func TestRawTakesItsFieldsFromTheQuery(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Post(s.path+"/raw?tag=paid&key=a,b&key=%E8%AE%A2&order_key=u&property=p=1=2&property=q=&delay=1h&timer=t", "x").Want(201)
	s.Get(s.path+"/timers/t").Want(200).Has("tag", "paid").Has("keys", []string{"a,b", "订"}).Has("order_key", "u").
		Has("properties", apitest.JSON{"p": "1=2", "q": ""})

	// An unescaped + reaches the server as a space.
	at := time.Now().Add(time.Hour).Truncate(time.Second)
	s.Post(s.path+"/raw?deliver_at="+at.In(time.FixedZone("", 8*3600)).Format(time.RFC3339), "x").Want(201).Has("deliver_at", at.UTC())

	for _, bad := range []string{
		"delay=30", "delay=", "delay=1h&delay=2h", "delay_level=x", "delay_level=", "deliver_at=", "property=novalue",
		"delay=1h;tag=a", "delay=1h%", "tag=%FF", "key=%00",
	} {
		t.Run(bad, func(t *testing.T) { s.For(t).Post(s.path+"/raw?"+bad, "x").Want(400) })
	}
	s.holds(0, 2)
}

func TestAFileSavedOnWindowsPublishesAsTheCleanOneDoes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const body = "{\r\n\t\"note\": \"a b\",\r\n\t\"n\": 1.10\r\n}"
	save := func(text string) string { return "\uFEFF" + text + "\r\n\r\n" }
	s.send(save(`{"body": ` + body + `}`)).Want(201)
	s.Post(s.path+"/raw", save(body), apitest.Header("Content-Type", "application/json")).Want(201)
	s.Post("/v1/publish", save(`{"messages": [`+s.message(`"body": `+body)+`]}`)).Want(201)
	stream := s.Stream(s.path + "/stream?start=earliest")
	for range 3 {
		if got := stream.Next().Body; !bytes.Contains(got, []byte(`{"note":"a b","n":1.10}`)) {
			t.Errorf("got %s", got)
		}
	}
}

func TestBrokenTextIsKeptOrRefusedAndHarmsNoOtherRequest(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var bodies []string
	for _, text := range []string{`\u0000`, "\x00", "\xff", `\ud800`, `\udc00x`, "\xed\xa0\x80"} {
		for _, form := range []string{
			`{"body": "%s"}`, `{"body": {"%s": 1}}`, `{"body": 1, "tag": "%s"}`, `{"body": 1, "keys": ["%s"]}`,
			`{"body": 1, "order_key": "%s"}`, `{"body": 1, "content_type": "%s"}`, `{"body": 1, "%s": 1}`,
			`{"body": 1, "properties": {"p": "%s"}}`, `{"body": 1, "properties": {"%s": "v"}}`,
		} {
			bodies = append(bodies, `{"body": "valid"}`, fmt.Sprintf(form, text))
		}
		s.Get(s.path+"/lookup?key="+url.QueryEscape(text)).Want(200, 400)
	}
	kept := 0
	for i, got := range atOnce(t, len(bodies), func(i int) (*apitest.Reply, error) {
		return s.Try(t.Context(), http.MethodPost, s.path+"/messages", bodies[i])
	}) {
		if i%2 == 0 || got.Status != 400 {
			got.Want(201)
			kept++
		}
	}
	log := s.log()
	inView := sqlValue[int](t, sqlConn(t, sharedDatabase(t)), `SELECT count(m::text) FROM halfpast.messages m WHERE topic = $1`, s.topic)
	if log.Len("messages") != kept || inView != kept || bytes.ContainsRune(log.Body, '\uFFFD') {
		t.Errorf("%d were accepted and the view has %d; want them unchanged in %s", kept, inView, log.Body)
	}
}

func TestBrokenTextInANackErrorIsKeptOrRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dead := 0
	for _, text := range []string{`\u0000`, "\xff", `\ud800`, strings.Repeat("错", 2000)} {
		s.send(`{"body": 1}`).Want(201)
		nack := `{"receipts": ["` + s.receipt() + `"], "dead": true, "error": "` + text + `"}`
		if s.Post(s.path+"/groups/g/nack", nack).Want(200, 400, 413).Status == 200 {
			dead++
		}
	}
	if got := s.Get(s.path + "/groups/g/dead-letters").Want(200).Len("messages"); got != dead {
		t.Errorf("got %d dead letters, want %d", got, dead)
	}
}

func TestConcurrentPublishesGetGaplessOffsetsAndKeysKeepToOneQueue(t *testing.T) {
	t.Parallel()
	c, path := shared(t), "/v1/topics/"+name(t)
	replies := atOnce(t, 60, func(i int) (*apitest.Reply, error) {
		return c.Try(t.Context(), http.MethodPost, path+"/messages", apitest.JSON{"body": i, "order_key": fmt.Sprint("k", i%12)})
	})
	offsets, answered := map[int][]int{}, map[string][3]int{}
	for i, got := range replies {
		queue := got.Want(201).Has("queue", replies[i%12].Int("queue")).Int("queue")
		offsets[queue] = append(offsets[queue], got.Int("offset"))
		answered[got.Text("id")] = [3]int{queue, got.Int("offset"), i}
	}
	for queue, got := range offsets {
		if slices.Sort(got); len(slices.Compact(got)) != len(got) || got[len(got)-1] != len(got)-1 || len(got) == len(replies) {
			t.Errorf("queue %d has the offsets %v", queue, got)
		}
	}
	log := c.Get(path + "/messages?max=100").Want(200)
	for i, id := range log.Texts("messages.*.id") {
		at := fmt.Sprint("messages.", i)
		log.Has(at+".queue", answered[id][0]).Has(at+".offset", answered[id][1]).Has(at+".body", answered[id][2])
	}
	c.Get(path).Has("appended", 60).Has("stored", 60)
}

func TestABatchIsAllOrNothingAcrossTopics(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	old := a.send(`{"body": "old", "delay": "1h", "timer": "t"}`).Want(201).Text("id")
	batch := func(last string) *apitest.Reply {
		return a.Post("/v1/publish", `{"cancel_timers": [`+a.timerRef("t")+`,`+b.timerRef("t")+`], "messages": [`+
			a.message(`"body": 0`)+`,`+b.message(`"body": 1`)+`,`+a.message(`"body": 2, "delay": "1h", "timer": "t"`)+`,`+last+`]}`)
	}
	batch(b.message(`"body": 3, "delay": 5`)).Problem(400, "invalid").Has("field", "messages[3].delay")
	batch(b.message(`"body": 3, "dealy": "5s"`)).Problem(400, "unknown_field").Has("field", "messages[3].dealy")
	batch(`{"body": 3}`).Problem(400, "invalid").Has("field", "messages[3].topic")
	batch(`null`).Want(400)
	a.holds(0, 1)
	b.holds(0, 0)
	a.Get(a.path+"/timers/t").Has("id", old)

	got := batch(a.message(`"body": 3`)).Want(201).Has("messages.*.offset", []any{0, 0, nil, 1}).
		Has("messages.2.timer", "t").Has("messages.2.replaced", nil).
		Has("timers.*.topic", []string{a.topic, b.topic}).Has("timers.*.cancelled", []bool{true, false})
	a.log().Has("messages.*.body", []int{0, 3})
	b.log().Has("messages.*.id", []string{got.Text("messages.1.id")})
	a.Get(a.path+"/timers/t").Has("body", 2)
}

func TestAnAckInsideAPublishMakesItHappenOnce(t *testing.T) {
	t.Parallel()
	in, out := newSite(t), newSite(t)
	in.send(`{"body": 1}`).Want(201)
	batch := `{"ack": ["` + in.receipt() + `"], "messages": [` + out.message(`"body": 2`) + `]}`
	won := 0
	for _, got := range postAtOnce(t, in.Client, 10, "/v1/publish", batch) {
		if got.Status == 201 {
			won++
		} else {
			got.Problem(409, "stale_receipt")
		}
	}
	if won != 1 {
		t.Errorf("%d publishes won, want 1", won)
	}
	out.holds(1, 0)
	in.Get(in.path+"/groups/g").Has("lag", 0)
}

func TestOneStaleReceiptUndoesTheWholePublish(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	a.send(`{"body": 1}`).Want(201)
	a.send(`{"body": 1, "delay": "1h", "timer": "t"}`).Want(201)
	b.send(`{"body": 1}`).Want(201)
	good, stale := a.receipt(), b.receipt()
	b.Post(b.path+"/groups/g/release", apitest.JSON{"receipts": []string{stale}}).Want(200)
	rest := `"], "cancel_timers": [` + a.timerRef("t") + `], "messages": [` + a.message(`"body": 2`) + `]}`
	a.Post("/v1/publish", `{"ack": ["`+good+`", "`+stale+rest).Problem(409, "stale_receipt")
	a.Post("/v1/publish", `{"ack": ["`+good+`", "nonsense`+rest).Want(400, 409)
	a.holds(1, 1)
	a.Post("/v1/publish", `{"ack": ["`+good+`", "`+b.receipt()+rest).Want(201)
	a.holds(2, 0)
	b.Get(b.path+"/groups/g").Has("lag", 0)
}

func TestATraceparentHeaderBecomesAProperty(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Client = s.With(apitest.Header("traceparent", traceparentSample))
	p := newProducer(t, s.Client, `{}`)
	s.send(`{"body": 1, "properties": {"a": "b"}}`).Want(201)
	s.Post(s.path+"/raw", "x").Want(201)
	s.Post("/v1/publish", `{"messages": [`+s.message(`"body": 1`)+`]}`).Want(201)
	p.prepare("tx", s.message(`"body": 1`)).Want(201)
	p.act("tx", "commit").Want(200)
	s.send(`{"body": 1, "properties": {"traceparent": "own"}}`).Want(201)
	s.send(`{"body": 1}`, apitest.Header("traceparent", "\xffnonsense")).Want(201)
	s.log().Has("messages.0.properties.a", "b").
		Has("messages.*.properties.traceparent", append(slices.Repeat([]any{traceparentSample}, 4), "own", nil))
}

func TestEmptyBodiesAreKeptWhereverAMessageIsShown(t *testing.T) {
	t.Parallel()
	for _, body := range []string{`"body":null`, `"body":""`, `"body":{}`, `"body":[]`, `"body":0`, `"body_base64":""`} {
		t.Run(body, func(t *testing.T) {
			t.Parallel()
			s, e := newSite(t), newEndpoint(t, 200, "")
			p := newProducer(t, s.Client, e.manual())
			s.send(`{` + body + `, "keys": ["k"]}`).Want(201)
			s.send(`{` + body + `, "delay": "1h"}`).Want(201)
			s.Post(s.path+"/groups/g/nack", apitest.JSON{"receipts": []string{s.receipt()}, "dead": true}).Want(200)
			s.Put(s.path+"/schedules/s", `{"cron": "@yearly", "message": {`+body+`}}`).Want(201)
			p.prepare("tx", s.message(body)).Want(201)
			p.act("tx", "check").Want(200)
			shown := map[string][]byte{"the check": e.checks()[0].body}
			for _, path := range []string{"/messages", "/lookup?key=k", "/timers", "/schedules", "/groups/g/dead-letters"} {
				shown[path] = s.Get(s.path + path).Want(200).Body
			}
			s.Put(s.path+"/schedules/s", `{"cron": "* * * * * *"}`).Want(200)
			shown["an occurrence"] = s.Get(s.path + "/messages/" + s.await(2).Text("messages.1.id")).Body
			s.Delete(s.path + "/schedules/s").Want(204)
			for where, got := range shown {
				if !bytes.Contains(got, []byte(body)) {
					t.Errorf("%s lacks the body: %s", where, got)
				}
			}
		})
	}
}

func TestLargeBodiesComeBackWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.HTTP = &http.Client{} // checking so much against the contract is slow
	const part = 3 << 16    // the server writes a body in parts of this size
	var want []any
	for _, size := range []int{part + 1, 2 * part} {
		body := bytes.Repeat([]byte("\x00\xff12345"), size)[:size]
		s.Post(s.path+"/raw", body).Want(201)
		want = append(want, body)
	}
	text := strings.Repeat("长文", part/4)
	s.send(apitest.JSON{"body": text}).Want(201)
	s.Put(s.path+"/groups/g", `{"mode": "shared"}`).Want(201)
	for _, got := range []*apitest.Reply{s.log(), s.Post(s.path+"/groups/g/receive", nil)} {
		got.Has("messages.*.body_base64", append(want, nil)).Has("messages.2.body", text)
	}
	s.Stream(s.path+"/stream?start=earliest").Next().Has("body_base64", want[0])
}
