package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

const indentedJSON = "\uFEFF {\r\n\t\"note\" : \"a  b\\n 1\",\r\n\t\"名\": [ 1.50, 2 ]\r\n}\r\n"

func (s site) sendRaw(query, contentType, body string) string {
	s.t.Helper()
	return s.Post(s.path+"/raw"+query, body, apitest.Header("Content-Type", contentType)).Want(201).Text("id")
}

func (s site) wantRaw(id, want string) {
	s.t.Helper()
	if got := s.Get(s.path + "/messages/" + id + "/raw").Want(200).Body; string(got) != want {
		s.t.Errorf("the route has %.200q, want %.200q", got, want)
	}
}

func TestWhatIsPostedRawComesBackByteForByte(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	conn := sqlConn(t, sharedDatabase(t))
	for _, c := range []struct{ contentType, sent, bodyBytes string }{
		{"application/json", `{"a":1}`, `{"a":1}`},
		{"application/json", "{\"a\": 1}\n", `{"a": 1}`},
		{"application/json", " 12", `12`},
		{"application/json", `"text"`, `"text"`},
		{"application/json; charset=utf-8", indentedJSON, `{"note":"a  b\n 1","名":[1.50,2]}`},
		{"text/x+json", "\"text\"\n", `"text"`},
		{"text/x+json", `"text"`, `"text"`},
		{"application/json", "[" + strings.Repeat("\n  1,", 50_000) + "1]", "[" + strings.Repeat("1,", 50_000) + "1]"},
		{"Text/Plain ; charset=utf-8", "\uFEFFa \"b\"\r\n<é😀>", "\"\uFEFFa \\\"b\\\"\\r\\n<é😀>\""},
		{"text/csv", "\x00a\\u0000\\\x00", `"\u0000a\\u0000\\\u0000"`},
		{"text/plain", "", `""`},
		{"text/plain", "caf\xe9", "caf\xe9"},
		{"text/plain; a=1; a=2", `"x"`, `"x"`},
		{"application/x-www-form-urlencoded", "a=b+c&d=%22", `"a=b+c&d=%22"`},
		{"", "\x00\xff {}\n", "\x00\xff {}\n"},
		{"image/png", "", ""},
	} {
		id := s.sendRaw("", c.contentType, c.sent)
		s.wantRaw(id, c.sent)
		for column, want := range map[string]string{"raw_bytes": c.sent, "body_bytes": c.bodyBytes} {
			got := sqlValue[[]byte](t, conn, `SELECT `+column+` FROM halfpast.messages WHERE topic = $1 AND id = $2`, s.topic, id)
			if got == nil || string(got) != want {
				t.Errorf("%s of %s is %.200q, want %.200q", column, c.contentType, got, want)
			}
		}
	}
	s.log() // the contract's check refuses any stored member that leaks into a reply
}

func TestRawBytesLastThroughTimersDeadLettersAndRetention(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	group := s.path + "/groups/g"
	s.Put(group, `{"mode": "shared"}`).Want(201)
	id := s.sendRaw("?delay=1h&timer=t&key=k", "application/json", indentedJSON)
	s.wantRaw(id, indentedJSON)
	s.Patch(s.path+"/timers/t", `{"delay": "0s"}`).Want(200)
	s.Stream(s.path+"/stream?start=earliest").Next().Has("id", id).Has("keys", []string{"k"})

	s.Post(group+"/nack", apitest.JSON{"receipts": []string{s.receipt()}, "dead": true}).Want(200)
	s.wantRaw(id, indentedJSON)
	s.Put(s.path, `{"retention": "1ms"}`).Want(200)
	apitest.Eventually(t, "retention", func() bool { return s.Get(s.path).Int("stored") == 0 })
	s.wantRaw(id, indentedJSON)
	other := newSite(t)
	other.Get(other.path+"/messages/"+id+"/raw").Problem(404, "not_found")

	s.Post(group+"/dead-letters/redrive", `{"all": true}`).Want(200)
	s.Post(group+"/receive", `{"wait": "60s"}`).Has("messages.0.id", id).Has("messages.0.body.note", "a  b\n 1")
	s.wantRaw(id, indentedJSON)
}

func TestAMessageThatWasNotPostedRawHasBytesToo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for fields, want := range map[string]string{
		"\"body\": {\n\"a\": 1}":                       `{"a":1}`,
		`"body": "a\n"`:                                `"a\n"`,
		`"body": "a\n", "content_type": "text/plain"`:  "a\n",
		`"body": [1], "content_type": "text/plain"`:    `[1]`,
		`"body_base64": "AP8="`:                        "\x00\xff",
		`"body": 1, "properties": {"spaced": true}`:    `1`,
		`"body": 1, "tag": "\",\"spaced\":true}"`:      `1`,
		`"body": "<script>", "content_type": "text/x"`: "<script>",
	} {
		s.wantRaw(s.send("{"+fields+"}").Want(201).Text("id"), want)
	}
	half := newProducer(t, s.Client, nil).prepare("tx", s.message(`"body": 7`)).Want(201)
	s.wantRaw(half.Text("messages.0.id"), "7")
}

func TestNoBrowserRunsADownloadedBody(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	id := s.sendRaw("", "text/html", "<script>alert(1)</script>")
	got := s.Get(s.path + "/messages/" + strings.ToUpper(id) + "/raw").Want(200)
	for name, want := range map[string]string{
		"Content-Type":            "application/octet-stream",
		"Content-Disposition":     fmt.Sprintf("attachment; filename=%q", id),
		"X-Content-Type-Options":  "nosniff",
		"Content-Security-Policy": "default-src 'none'; sandbox",
	} {
		if !slices.Equal(got.Header.Values(name), []string{want}) {
			t.Errorf("%s is %q, want %q", name, got.Header.Values(name), want)
		}
	}
	if !bytes.HasPrefix(got.Body, []byte("<script>")) {
		t.Errorf("got %q", got.Body)
	}
}
