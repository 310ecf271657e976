package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

const smallBudget = 256 << 10

func TestOverload(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, "--max-waiting=2", fmt.Sprint("--max-bytes-in-flight=", smallBudget),
		"--max-body-bytes=1000000", "--max-request-bytes=1500000", "--max-request-messages=3", "--max-keys=1", "--max-delay=1h")
	// In turn, as they use up what the node has.
	for label, test := range map[string]func(*testing.T, site, *apitest.Node){
		"limits follow their flags, in SQL too":            limitsFollowFlags,
		"past max-waiting a poll or stream gets a 429":     waitingIsBounded,
		"past max-bytes-in-flight a large body gets a 429": bytesAreBounded,
		"a slow uploader costs others nothing":             slowUploadersAreHarmless,
		"a stalled stream costs others nothing":            stalledStreamsAreHarmless,
	} {
		t.Run(label, func(t *testing.T) { test(t, newSiteOn(t, node.For(t)), node) })
		apitest.Eventually(t, "polls and streams to end", func() bool {
			return strings.Contains(string(metricsOf(node.Client)), "\nhalfpast_waiting_requests 0\n")
		})
	}
}

func TestARefusalDoesNotWaitForABodyThatNeverComes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.path = "/v1/topics/-"
	wantStatusOn(t, startUpload(t, s, 100, 1), 400)
}

// dialAndSend writes the start of a request on a connection of its own.
func dialAndSend(t *testing.T, s site, format string, args ...any) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.NodeURL(), "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(apitest.Patience))
	method, rest, _ := strings.Cut(fmt.Sprintf(format, args...), " ")
	if _, err := fmt.Fprint(conn, method+" "+strings.TrimPrefix(s.URL, s.NodeURL())+rest); err != nil {
		t.Fatal(err)
	}
	return conn
}

// startUpload promises a raw body of one size, and sends only some of it.
func startUpload(t *testing.T, s site, promised, sent int) net.Conn {
	t.Helper()
	return dialAndSend(t, s, "POST %s/raw HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", s.path, promised, make([]byte, sent))
}

func wantStatusOn(t *testing.T, conn net.Conn, want int) {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(); _ = resp.Body.Close() }) // the body may be a stream
	if resp.StatusCode != want {
		t.Errorf("got status %d, want %d", resp.StatusCode, want)
	}
}

func wantOverloaded(t *testing.T, got *apitest.Reply, flag string) {
	t.Helper()
	if got.Problem(429, "overloaded", flag).Header.Get("Retry-After") == "" {
		t.Error("a 429 without Retry-After")
	}
}

func limitsFollowFlags(t *testing.T, s site, node *apitest.Node) {
	s.send(apitest.JSON{"body": strings.Repeat("a", 999_999)}).Problem(413, "too_large", "body")
	s.send(`{"body": 1, "keys": ["a", "b"]}`).Problem(413, "too_large", "keys")
	s.send(`{"body": 1, "delay": "61m"}`).Problem(400, "invalid", "delay")
	s.send(`{"body": 1, "delay_level": 18}`).Problem(400, "invalid", "delay")
	s.Post("/v1/publish", `{"messages": [`+strings.Repeat(","+s.message(`"body": 1`), 4)[1:]+`]}`).Problem(413, "too_large")
	// With no length given, and refused before a byte is sent.
	s.send(io.MultiReader(strings.NewReader(`{"body": 1}`+strings.Repeat(" ", 1_500_000)))).Problem(413, "too_large")
	wantStatusOn(t, startUpload(t, s, 1<<40, 0), 413)

	conn := sqlConn(t, node.DatabaseURL)
	wantSQLState(t, conn, s.publishSQL(`to_json(repeat('a', 999999))`), "22023", "body")
	wantSQLState(t, conn, s.publishSQL(`'1', keys => '{a,b}'`), "22023", "keys")
	wantSQLState(t, conn, s.publishSQL(`'1', delay => '61 minutes'`), "22023", "delay")
	s.holds(0, 0)
}

func waitingIsBounded(t *testing.T, s site, _ *apitest.Node) {
	group := s.path + "/groups/g"
	s.Put(group, `{"mode": "shared"}`).Want(201)
	first, second := s.Stream(s.path+"/stream"), s.Stream(s.path+"/stream")
	for _, path := range []string{s.path + "/stream", group + "/stream", s.path + "/messages?wait=1s"} {
		wantOverloaded(t, s.Get(path), "--max-waiting")
	}
	wantOverloaded(t, s.Post(group+"/receive", `{"wait": "1s"}`), "--max-waiting")

	// What does not wait goes on.
	s.send(`{"body": 1}`).Want(201)
	receipts := s.Post(group+"/receive", nil).Want(200).Texts("messages.*.receipt")
	second.Next().Has("body", 1)

	// After a 4xx nothing was written, not even the ack that came with the poll.
	if s.Post(group+"/receive", apitest.JSON{"ack": receipts, "wait": "1ms"}).Want(200, 429).Status == 429 {
		s.Get(group).Has("lag", 1)
	}
	first.Close()
	apitest.Eventually(t, "a place to come free", func() bool { return s.Post(group+"/receive", `{"wait": "1ms"}`).Status == 200 })
}

func bytesAreBounded(t *testing.T, s site, _ *apitest.Node) {
	var holder net.Conn
	var refused *apitest.Reply
	// The holder itself is refused if its bytes arrive during the other request.
	apitest.Eventually(t, "a large body to be refused", func() bool {
		holder = startUpload(t, s, 2*smallBudget, 2*smallBudget-1)
		for range 5 {
			s.send(`{"body": "small"}`).Want(201)
			if refused = s.Post(s.path+"/raw", make([]byte, smallBudget/2)); refused.Status != 201 {
				return true
			}
		}
		_ = holder.Close()
		return false
	})
	wantOverloaded(t, refused, "--max-bytes-in-flight")
	before := s.send(`{"body": "small"}`).Want(201).Int("offset")

	_ = holder.Close()
	apitest.Eventually(t, "the bytes to be given back", func() bool { return s.Post(s.path+"/raw", make([]byte, smallBudget/2)).Status == 201 })
	s.holds(before+2, 0)
}

func slowUploadersAreHarmless(t *testing.T, s site, _ *apitest.Node) {
	var slow net.Conn
	for range 50 {
		slow = startUpload(t, s, 1_000_000, 10)
	}
	s.Post(s.path+"/raw", make([]byte, smallBudget)).Want(201)
	if _, err := slow.Write(make([]byte, 1_000_000-10)); err != nil {
		t.Fatal(err)
	}
	wantStatusOn(t, slow, 201)
	s.holds(2, 0)
}

func stalledStreamsAreHarmless(t *testing.T, s site, _ *apitest.Node) {
	const messages = 10 // more than the sockets' buffers hold
	wantStatusOn(t, dialAndSend(t, s, "GET %s/stream HTTP/1.1\r\nHost: localhost\r\n\r\n", s.path), 200)
	for range messages {
		s.Post(s.path+"/raw", make([]byte, 700_000)).Want(201)
	}
	reader := s.Stream(s.path + "/stream")
	s.send(`{"body": "last"}`).Want(201)
	reader.Next().Has("offset", messages)
	s.Get(s.path+"/messages?max=1").Want(200).Has("messages.0.offset", 0)
}
