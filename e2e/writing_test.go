package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// site is a topic of one queue that belongs to one test, so that its log has one order.
type site struct {
	*apitest.Client
	t           *testing.T
	topic, path string
}

func newSite(t *testing.T) site { t.Helper(); return newSiteOn(t, shared(t)) }

func newSiteOn(t *testing.T, c *apitest.Client) site {
	t.Helper()
	topic := name(t)
	s := site{Client: c, t: t, topic: topic, path: "/v1/topics/" + topic}
	s.Put(s.path, `{"queues": 1}`).Want(201)
	return s
}

// in returns the site for a subtest.
func (s site) in(t *testing.T) site {
	s.Client, s.t = s.For(t), t
	return s
}

func (s site) send(body any, options ...apitest.Option) *apitest.Reply {
	s.t.Helper()
	return s.Post(s.path+"/messages", body, options...)
}

// message is a message for a batch or a transaction, with the given JSON fields.
func (s site) message(fields string) string { return fmt.Sprintf(`{"topic": %q, %s}`, s.topic, fields) }

func (s site) timerRef(timer string) string {
	return fmt.Sprintf(`{"topic": %q, "timer": %q}`, s.topic, timer)
}

// log reads all that the topic holds now.
func (s site) log() *apitest.Reply {
	s.t.Helper()
	return s.Get(s.path + "/messages?max=1000").Want(200)
}

// await reads the log once it has at least n messages.
func (s site) await(n int) *apitest.Reply {
	s.t.Helper()
	apitest.Eventually(s.t, fmt.Sprintf("%d messages in %s", n, s.topic), func() bool {
		return s.Get(s.path).Want(200).Int("appended") >= n
	})
	return s.log()
}

// holds checks how many messages entered the log, and how many timers are pending.
func (s site) holds(messages, timers int) {
	s.t.Helper()
	s.Get(s.path).Want(200).Has("appended", messages).Has("timers", timers)
}

// receipt consumes the topic's next message in a shared group.
func (s site) receipt() string {
	s.t.Helper()
	s.Put(s.path+"/groups/g", `{"mode": "shared", "lease": "1h"}`).Want(200, 201)
	return s.Post(s.path+"/groups/g/receive", `{"max": 1, "wait": "60s"}`).Want(200).Text("messages.0.receipt")
}

// atOnce sends n requests at the same time, and returns the replies in order.
func atOnce(t *testing.T, n int, request func(i int) (*apitest.Reply, error)) []*apitest.Reply {
	t.Helper()
	replies := make([]*apitest.Reply, n)
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() {
			var err error
			if replies[i], err = request(i); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	for _, reply := range replies {
		if reply == nil {
			t.FailNow()
		}
	}
	return replies
}

// postAtOnce sends the same request n times at once.
func postAtOnce(t *testing.T, c *apitest.Client, n int, path string, body any, options ...apitest.Option) []*apitest.Reply {
	t.Helper()
	return atOnce(t, n, func(int) (*apitest.Reply, error) {
		return c.Try(t.Context(), http.MethodPost, path, body, options...)
	})
}

// allPages follows next_page, and returns the strings at the path in every page.
func allPages(c *apitest.Client, list, path string) (all []string) {
	for page := c.Get(list).Want(200); ; page = c.Get(list + "&page=" + page.Text("next_page")).Want(200) {
		all = append(all, page.Texts(path)...)
		if page.Value("next_page") == nil {
			return all
		}
	}
}

func sqlConn(t *testing.T, databaseURL string) *pgx.Conn {
	t.Helper()
	conn := pgtest.Connect(t, databaseURL)
	if inTestsNamespace(t, conn) {
		return rewriteFor(conn, apitest.Namespace, nil)
	}
	return conn
}

func sqlExec(t *testing.T, conn *pgx.Conn, sql string, args ...any) {
	t.Helper()
	if _, err := conn.Exec(t.Context(), sqlFor(conn, sql), args...); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

func sqlValue[T any](t *testing.T, conn *pgx.Conn, sql string, args ...any) (value T) {
	t.Helper()
	if err := conn.QueryRow(t.Context(), sqlFor(conn, sql), args...).Scan(&value); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}
