package cli_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func numbers(from, to int) (lines []string) {
	for i := from; i <= to; i++ {
		lines = append(lines, strconv.Itoa(i))
	}
	return lines
}

func jsonLines(lines ...string) string { return strings.Join(lines, "\n") + "\n" }

func (s shell) stored(topic string) output {
	s.t.Helper()
	return s.run("tail", topic, "--no-follow", "--json")
}

func TestOneMessageArrivesAsItWasMeant(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	const exact = `{"z":9007199254740993,"a":1.10,"html":"<b>&","text":"订单"}`
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{exact}, `"body":` + exact},
		{[]string{"你好 <world>"}, `"body":"你好 <world>"`},
		{[]string{""}, `"body":""`},
		{[]string{"42", "--text"}, `"body":"42"`},
		{[]string{"42", "--binary"}, `"body_base64":"NDI="`},
		{[]string{"-f", sh.file("windows.json", "\ufeff{\r\n \"a\": 1.10\r\n}\r\n")}, `"body":{"a":1.10}`},
		{[]string{"-f", sh.file("powershell.json", "\xff\xfe[\x001\x00]\x00")}, `"body":[1]`},
		{[]string{"-f", sh.file("note.txt", "\ufeffhello\n")}, `"body":"hello\n"`},
		{[]string{"-f", sh.file("image.png", "\x89PNG\x00")}, `"body_base64":"iVBORwA="`},
		{[]string{"--file=-"}, `"body":{"from":"stdin"}`},
	} {
		id := sh.pipe("{\n\"from\": \"stdin\"}").run(append([]string{"publish", "orders", "--json"}, c.args...)...).field("id")[0]
		if got := n.Get("/v1/topics/orders/messages/" + id).Want(200).Body; !strings.Contains(string(got), c.want) {
			t.Errorf("%q was stored as %s", c.args, got)
		}
	}

	args := []string{"publish", "labelled", "1", "--tag=paid", "--key=a,b", "--key=张三", "--order-key=o", "--property=q=a=b;c", "--idempotency-key=k"}
	sh.run(args...).says("Published ", "offset 0")
	sh.run(args...).says("offset 0")
	n.Get("/v1/topics/labelled/messages").Has("messages.*.tag", []string{"paid"}).
		Has("messages.0.keys", []string{"a,b", "张三"}).Has("messages.0.order_key", "o").Has("messages.0.properties.q", "a=b;c")
}

func TestAMistakePublishesNothing(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	for _, c := range []struct {
		args []string
		says string
	}{
		{[]string{`{"a": 1`}, "not valid JSON"},
		{[]string{"\xff"}, "UTF-8"},
		{[]string{"-"}, "--file=-"},
		{[]string{"-f", sh.file("a.jsonl", "{}\n{}\n")}, "--lines"},
		{[]string{"-f", sh.file("empty.json", "")}, "not valid JSON"},
		{[]string{"-f", "no-such-file"}, "no-such-file"},
		{[]string{"1", "--delay=30"}, "not a duration"},
		{[]string{"1", "--dealy=30s"}, "--delay"},
		{[]string{"1", "--deliver-at=tomorrow"}, "RFC 3339"},
		{[]string{"1", "--delay=1s", "--delay-level=2"}, "--delay-level"},
		{[]string{"1", "--delay-level=19"}, "halfpast: delay_level"},
		{[]string{"1", "--lines=x"}, "only one"},
		{[]string{"--idempotency-key=k"}, "one message"},
	} {
		sh.exits(2, append([]string{"publish", "orders"}, c.args...)...).says(c.says)
	}
	n.Get("/v1/topics/orders").Want(404)
}

func TestALoadTakesLinesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	long := strings.Repeat("长", 1<<20)
	input := "\ufeff1.10\r\n\r\n  \t\r\n\"" + long + "\"\r\n\ufeff{\"a\": \"<b>\"}\n" + strings.Join(numbers(1, 2500), "\r\n")
	sh.pipe(input).run("publish", "orders", "--order-key=k").says("Published 2503 messages.")
	sh.stored("orders").has("body", append([]string{"1.10", long, `{"a":"<b>"}`}, numbers(1, 2500)...)...)
	sh.run("publish", "orders", "--json").has("published", "0")

	file := sh.file("messages.jsonl", jsonLines(
		`{"body": 1, "keys": ["own"], "properties": {"total": 1.10, "vip": true}}`,
		`{"body_base64": "AA==", "tag": "own"}`,
		`{"body": null, "topic": "timeouts", "delay": "7d", "timer": "week"}`,
	))
	sh.run("publish", "full", "--lines", file, "--envelope", "--tag=usual", "--key=usual", "--order-key=k", "--property=from=file")
	n.Get("/v1/topics/full/messages").Has("messages.*.tag", []string{"usual", "own"}).Has("messages.*.keys.0", []string{"own", "usual"}).
		Has("messages.0.properties", map[string]string{"total": "1.10", "vip": "true", "from": "file"}).Has("messages.1.body_base64", "AA==")
	n.Get("/v1/topics/timeouts/timers/week").Want(200)
}

func TestALoadFitsAServerWithLowerLimits(t *testing.T) {
	t.Parallel()
	_, sh := start(t, "--max-request-messages=70")
	sh.pipe(jsonLines(numbers(1, 1200)...)).run("publish", "orders", "--order-key=k")
	sh.stored("orders").has("body", numbers(1, 1200)...)
}

func TestALoadStopsExactlyAtABadLine(t *testing.T) {
	t.Parallel()
	_, sh := start(t)
	envelopes := func(from, to int) string {
		return `{"body": ` + strings.Join(numbers(from, to), "}\n{\"body\": ") + "}\n"
	}
	for i, c := range []struct{ line, says string }{
		{`{"body": 1`, "not one JSON value"},
		{"{\"body\": \"\xff\"}", "UTF-8"},
		{`{"body": 1, "dealy": "1h"}`, `unknown field "dealy"`},
		{`{"body": 1, "delay": 30}`, "delay cannot be a JSON number"},
		{`{"tag": "x"}`, "exactly one of"},
		{`{"body": 1, "delay_level": 99}`, "line 1101: delay_level"}, // only the server knows
	} {
		topic := fmt.Sprint("topic", i)
		load := sh.pipe(envelopes(1, 1099) + "\n" + c.line + "\n" + envelopes(1100, 1110))
		load.exits(2, "publish", topic, "--envelope", "--order-key=k").
			says("line 1101: ", c.says, "Published 1099 messages, from lines 1 to 1100.", "--from-line=1101")
		load.run("publish", topic, "--envelope", "--order-key=k", "--from-line=1102", "--json").has("published", "11")
		sh.stored(topic).has("body", numbers(1, 1110)...)
	}
}

func TestASlowPipeIsPublishedAsItFlows(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	n.Put("/v1/topics/orders", nil).Want(201)
	load := sh.background("publish", "orders")
	_, err := io.WriteString(load.stdin, "1\n2\n")
	sh.check(err)
	apitest.Eventually(t, "the lines to be published", func() bool { return n.Get("/v1/topics/orders").Int("appended") == 2 })
	load.interrupt(130)
	load.line().says("Published 2 messages, from lines 1 to 2.", "--from-line=3")
}

func TestALoadSaysWhichLinesAreInDoubt(t *testing.T) {
	t.Parallel()
	var taken, doubted atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch struct{ Messages []any }
		if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
			t.Error(err)
		}
		if !taken.CompareAndSwap(0, int64(len(batch.Messages))) {
			doubted.Store(int64(len(batch.Messages)))
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, `{}`)
	}))
	defer server.Close()
	shell{t: t, url: server.URL}.pipe(jsonLines(numbers(1, 2500)...)).exits(7, "publish", "orders", "--retry-for=0", "--json").
		has("published", fmt.Sprint(taken.Load())).has("next_line", fmt.Sprint(taken.Load()+1)).
		has("unknown_through", fmt.Sprint(taken.Load()+doubted.Load()))
}
