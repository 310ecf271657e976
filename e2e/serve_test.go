package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestThePrivatePostgreSQLKeepsItsDataAndNeverOutlivesTheNode(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my 数据")
	// Under root, PostgreSQL runs as another user, who has to pass through.
	for _, parent := range []string{filepath.Dir(dir), filepath.Dir(filepath.Dir(dir))} {
		if err := os.Chmod(parent, 0o711); err != nil {
			t.Fatal(err)
		}
	}
	postgresGone := func() bool {
		lock := flock.New(filepath.Join(dir, "postgres.lock")) // held by every PostgreSQL process
		defer lock.Close()
		free, err := lock.TryLock()
		return free && err == nil
	}
	n := apitest.StartOn(t, "", "--data-dir", dir)
	s := newSiteOn(t, n.Client)
	s.send(`{"body": "kept"}`).Want(201)
	if postgresGone() {
		t.Fatal("no PostgreSQL runs in the directory")
	}
	wantRefusal(t, dir, "--data-dir", dir)

	n.Kill()
	n.Restart()
	s.log().Has("messages.*.body", []string{"kept"})
	n.Stop()
	if !postgresGone() {
		t.Error("PostgreSQL is left after SIGTERM")
	}
	n.Restart()
	s.holds(1, 0)
	n.Kill()
	apitest.Eventually(t, "PostgreSQL to follow the killed node", postgresGone)
}

// wantRefusal checks that serve fails with a message that has the phrase.
func wantRefusal(t *testing.T, phrase string, flags ...string) {
	t.Helper()
	out, err := apitest.Command(t, append([]string{"serve", "--listen=127.0.0.1:0"}, flags...)...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), phrase) || strings.Contains(string(out), "goroutine ") {
		t.Errorf("serve %v: got %v and %q, want a failure that mentions %s", flags, err, out, phrase)
	}
}

func TestServeRefusesUnsafeOrWrongFlagsAndNamesTheWayOut(t *testing.T) {
	t.Parallel()
	database := "--database-url=" + pgtest.URL(t)
	wantRefusal(t, "--admin-token", database, "--listen=0.0.0.0:0")
	wantRefusal(t, "--tls-key", database, "--tls-cert", os.Args[0])
	wantRefusal(t, "--webhook-allow", database, "--webhook-allow", "shop")
	wantRefusal(t, "list each origin", database, "--allow-origin=https://*.example.com")
	wantRefusal(t, "--max-body-bytes", database, "--max-body-bytes=0")
	wantRefusal(t, "address already in use", database, "--listen="+strings.TrimPrefix(shared(t).NodeURL(), "http://"))
}

func TestEveryFlagOfServeIsAVariable(t *testing.T) {
	t.Parallel()
	help, err := apitest.Command(t, "serve", "--help").Output()
	flags := regexp.MustCompile(`(?m)^ {2,8}--(?:\[no-\])?([a-z-]+)`).FindAllStringSubmatch(string(help), -1)
	if err != nil || len(flags) < 10 || !strings.Contains(string(help), "127.0.0.1:1230") {
		t.Fatalf("got %v and the help %s", err, help)
	}
	for _, flag := range flags {
		variable := "HALFPAST_" + strings.ToUpper(strings.ReplaceAll(flag[1], "-", "_"))
		if flag[1] != "json" && !strings.Contains(string(help), variable) { // --json is the client commands'
			t.Errorf("the help does not name %s", variable)
		}
	}

	serve := apitest.Command(t, "serve")
	serve.Env = append(serve.Env, "HALFPAST_LISTEN=127.0.0.1:0", "HALFPAST_DATABASE_URL="+pgtest.URL(t),
		"HALFPAST_ADMIN_TOKEN="+adminToken, "HALFPAST_AUTO_CREATE=false")
	stdout, _ := serve.StdoutPipe() // fails only after Start
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = serve.Wait() }) // it is killed when the test ends
	ready, _ := bufio.NewReader(stdout).ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(ready), "Halfpast is ready at ")
	if !ok {
		t.Fatalf("serve printed %q", ready)
	}
	c := apitest.NewClient(t, address)
	c.Get("/v1/topics").Want(401)
	c.Post("/v1/topics/t/raw", "x", apitest.Token(adminToken)).Want(404)
}

func TestOnSIGTERMPollsAreAnsweredAndStreamsEnd(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, "--log-format", "json")
	s, e := newSiteOn(t, n.Client), newEndpoint(t, 200, "")
	e.hold(t, "")
	p := newProducer(t, n.Client, e.eager(1))
	p.prepare("tx", s.message(`"body": 1`)).Want(201)
	e.await(t, 1)
	s.Put(s.path+"/groups/g", nil).Want(201)
	polled := make(chan string, 1)
	go func() {
		got, err := s.Try(t.Context(), http.MethodPost, s.path+"/groups/g/receive", `{"consumer": "poller", "wait": "60s"}`)
		if err != nil {
			polled <- err.Error()
			return
		}
		polled <- fmt.Sprint(got.Status)
	}()
	apitest.Eventually(t, "the poll to wait", func() bool { return s.Get(s.path+"/groups/g").Len("consumers") == 1 })
	streams := []*apitest.Stream{s.Stream(s.path + "/stream"), s.Stream(s.path + "/groups/g/stream?consumer=streamer")}

	n.Stop()
	if got := <-polled; got != "200" {
		t.Errorf("the poll got %s, want 200", got)
	}
	for _, stream := range streams {
		stream.Rest()
	}
	for line := range strings.Lines(n.Logs()) {
		if !json.Valid([]byte(line)) || strings.Contains(line, `"level":"ERROR"`) {
			t.Errorf("the log has %q", line)
		}
	}

	// The check that the stop cut short is made again, and has not used up the transaction's only one.
	e.say(200, `{"state": "commit"}`)
	n.Restart()
	p.await("tx", "committed")
}

func TestAfterAKillNothingIsLostOrRepeated(t *testing.T) {
	t.Parallel()
	const settled, workers, timers = 1000, 25, 200
	n := apitest.Start(t)
	s, timed, e := newSiteOn(t, n.Client), newSiteOn(t, n.Client), newEndpoint(t, 200, `{"state": "commit"}`)
	p := newProducer(t, n.Client, e.manual())
	keyed := s.send(`{"body": 1}`, idempotencyKey("k")).Want(201)
	// Unchecked against the contract, which would take most of the time.
	bulk := *n.Client
	bulk.HTTP = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workers}}
	atOnce(t, workers, func(worker int) (got *apitest.Reply, err error) {
		for i := worker; i < settled && err == nil; i += workers {
			prepare := fmt.Sprintf(`{"id": "%d", "messages": [%s]}`, i, s.message(`"body": 1`))
			if _, err = bulk.Try(t.Context(), http.MethodPost, p.path+"/transactions", prepare); err == nil {
				got, err = bulk.Try(t.Context(), http.MethodPost, fmt.Sprint(p.path, "/transactions/", i, []string{"/commit", "/rollback"}[i%2]), nil)
			}
		}
		return got, err
	})
	var messages []string
	for i := range timers {
		messages = append(messages, timed.message(fmt.Sprintf(`"body": %d, "delay": "%dms"`, i, 1+i*5)))
	}
	ids := s.Post("/v1/publish", `{"messages": [`+strings.Join(messages, ",")+`]}`).Want(201).Texts("messages.*.id")
	timed.await(1)

	n.Kill()
	n.Restart()
	wantReplay(t, keyed, s.send(`{"body": 1}`, idempotencyKey("k")))
	timed.await(timers).Has("messages.*.id", ids)
	p.Get(p.path).Has("prepared", 0)
	p.act("0", "commit").Want(200)
	p.act("1", "commit").Want(409)
	p.transaction("0").Has("next_check_at", nil)
	p.Post(p.path+"/transactions", `{"id": "open", "check_after": "1ms", "messages": [`+s.message(`"body": 1`)+`]}`).Want(201)
	p.await("open", "committed")
	if got := len(e.checks()); got != 1 {
		t.Errorf("got %d checks, want only the one for the open transaction", got)
	}
	s.holds(1+settled/2+1, 0)
}

func TestWithAutoCreateOffNothingCreatesATopicButItsPut(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, "--auto-create=false")
	const batch, way = `{"messages": [{"topic": "t", "body": 1}]}`, "PUT /v1/topics/t"
	n.Post("/v1/topics/t/messages", `{"body": 1}`).Problem(404, "not_found", way)
	n.Post("/v1/topics/t/raw", "x").Problem(404, "not_found", way)
	n.Post("/v1/publish", batch).Problem(404, "not_found", way)
	n.Post(newProducer(t, n.Client, nil).path+"/transactions", batch).Problem(404, "not_found", way)
	n.Put("/v1/topics/t/groups/g", nil).Problem(404, "not_found", way)
	wantSQLState(t, sqlConn(t, n.DatabaseURL), `SELECT halfpast.publish('t', '1')`, "22023", way)
	n.Get("/v1/topics").Has("topics", []any{})

	n.Put("/v1/topics/t", nil).Want(201)
	publish := apitest.Command(t, "publish", "t", `{"from": "the command line"}`)
	publish.Env = append(publish.Env, "HALFPAST_URL="+n.URL)
	if out, err := publish.CombinedOutput(); err != nil {
		t.Fatalf("publish: %v: %s", err, out)
	}
	n.Get("/v1/topics/t/messages").Has("messages.*.body.from", []string{"the command line"})
}
