//go:build unix

package clients

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

// transactions runs its steps in turn, so that a session that waits for a lock in the database is the step's own.
func transactions(s *scene, db *database) {
	for range 2 {
		s.start(request{Op: "create_barrier", Database: db.url, Producer: s.name}).succeeded()
	}
	for name, step := range map[string]func(*scene, *database){
		"commit and repeat":           commitAndRepeat,
		"failed work":                 failedWork,
		"check during a commit":       func(s *scene, db *database) { checkRacesOpenTransaction(s, db, "ok", "committed") },
		"check during a rollback":     func(s *scene, db *database) { checkRacesOpenTransaction(s, db, "fail", "rolled_back") },
		"check before the work":       checkComesFirst,
		"lost connection":             lostConnection,
		"overruled":                   overruled,
		"order key's lock":            orderKeyLock,
		"order key behind a stranded": behindStranded,
		"resolve":                     resolve,
		"prune":                       prune,
	} {
		s.step(name, func(s *scene) {
			s.admin.Put(s.topic(), `{"queues": 1}`).Want(201)
			s.admin.Put(s.producer(), nil).Want(201)
			step(s, db)
		})
	}
}

// transaction asks for one that stores a row and publishes its own id.
func (s *scene) transaction(db *database, id string) request {
	return request{
		Op: "transact", Database: db.url, Producer: s.name, Transaction: id,
		Messages: []message{{Topic: s.name, Body: `"` + id + `"`}},
		SQL:      fmt.Sprintf(`INSERT INTO orders VALUES ('%s', '%s')`, s.name, id),
	}
}

// wantCommitted checks that the local database and the topic each have these transactions, and the topic in this order.
func (s *scene) wantCommitted(db *database, ids ...string) {
	s.Helper()
	same(s, "local rows", db.count(s, `SELECT count(*) FROM orders WHERE producer = '`+s.name+`'`), len(ids))
	same(s, "messages", fmt.Sprint(s.admin.Get(s.topic()+"/messages").Texts("messages.*.body")), fmt.Sprint(ids))
}

func (s *scene) awaitState(id, state string) *apitest.Reply {
	s.Helper()
	var reply *apitest.Reply
	apitest.Eventually(s, "the state "+state, func() bool {
		reply = s.admin.Get(s.producer() + "/transactions/" + id).Want(200)
		return reply.Text("state") == state
	})
	return reply
}

// strand prepares a transaction, as a process does that then dies.
func (s *scene) strand(id, orderKey string) {
	s.Helper()
	body := api.NewTransaction{ID: id, OrderKey: orderKey, Messages: []api.NewMessage{{Topic: s.name, Body: []byte(`"` + id + `"`)}}}
	s.admin.Post(s.producer()+"/transactions", body).Want(201)
}

func (s *scene) serveChecks(db *database) {
	s.Helper()
	secret := s.admin.Put(s.producer(), nil).Want(200).Text("secret")
	url := s.start(request{Op: "serve_checks", Database: db.url, Producer: s.name, Secret: secret}).take().URL
	s.admin.Put(s.producer(), apitest.JSON{"check_url": url, "check_interval": "1s"}).Want(200)
	s.wantUnsignedRefused(url, fmt.Sprintf(`{"producer": %q, "transaction_id": "a"}`, s.name))
}

func commitAndRepeat(s *scene, db *database) {
	s.admin.Post(s.topic()+"/messages", `{"body": "timeout", "delay": "1h", "timer": "unpaid"}`).Want(201)
	r := s.transaction(db, "a")
	r.Messages = append(r.Messages, message{Topic: s.name, Body: `"reminder"`, DelayMS: 3_600_000, Timer: "remind"})
	r.CancelTimers = []api.TimerRef{{Topic: s.name, Timer: "unpaid"}}
	c := s.start(r)
	c.take()
	same(s, "the state", c.succeeded().State, "committed")
	same(s, "the repeat's state", s.start(r).succeeded().State, "committed")
	s.wantCommitted(db, "a")
	s.admin.Get(s.topic() + "/timers/unpaid").Want(404)
	s.admin.Get(s.topic() + "/timers/remind").Want(200)

	// Ids differ by case, whatever the database's collation.
	c = s.start(s.transaction(db, "A"))
	c.take()
	c.succeeded()
	s.wantCommitted(db, "a", "A")
}

func failedWork(s *scene, db *database) {
	c := s.start(s.transaction(db, "a"))
	c.answer(c.asked(), "fail")
	if got := c.ended().Error; got.Kind != "other" || !strings.Contains(got.Text, "told to fail") {
		s.Fatalf("got %+v; want the work's own error", got)
	}
	s.admin.Get(s.producer()+"/transactions/a").Has("state", "rolled_back")
	s.wantFailure(s.start(s.transaction(db, "a")).ended().Error, "refused", "already_decided")
	s.wantCommitted(db)
}

// The check must wait for the open local transaction, and answer with its outcome. The library's own decision is
// kept from the server, so that only the check can decide.
func checkRacesOpenTransaction(s *scene, db *database, do, state string) {
	s.serveChecks(db)
	r := s.transaction(db, "a")
	r.URL = s.proxy(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/transactions") {
			server.ServeHTTP(w, r)
			return
		}
		refuse(w, 403, "forbidden")
	})
	c := s.start(r)
	work := c.asked()
	checked := make(chan error, 1)
	go func() {
		_, err := s.admin.Try(s.Context(), http.MethodPost, s.producer()+"/transactions/a/check", nil)
		checked <- err
	}()
	db.awaitBlocked(s)
	c.answer(work, do)
	s.check(await(s, "the check", checked))
	result := c.ended()
	s.awaitState("a", state).Has("decided_by", "check")
	if do == "fail" {
		s.wantFailure(result.Error, "other", "")
		s.wantCommitted(db)
		return
	}
	same(s, "the error", result.Error, failure{})
	same(s, "the state that the library knows", result.State, "prepared")
	s.wantCommitted(db, "a")
}

// A check that comes between the prepare and the local transaction rolls it back, and the work never runs.
func checkComesFirst(s *scene, db *database) {
	s.serveChecks(db)
	r := s.transaction(db, "a")
	r.URL = s.proxy(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, r)
		if strings.HasSuffix(r.URL.Path, "/transactions") {
			if _, err := s.admin.Try(r.Context(), http.MethodPost, s.producer()+"/transactions/a/check", nil); err != nil {
				s.Error(err)
			}
		}
		relay(w, reply)
	})
	s.wantFailure(s.start(r).ended().Error, "other", "")
	s.awaitState("a", "rolled_back").Has("decided_by", "check")
	s.wantCommitted(db)
}

// The database drops the connection during the work. The commit then fails, and the barrier says what became of it.
func lostConnection(s *scene, db *database) {
	r := s.transaction(db, "a")
	r.SQL = db.noteSQL
	c := s.start(r)
	work := c.asked()
	db.exec(s, fmt.Sprintf(db.killSQL, db.count(s, db.notedSQL)))
	c.answer(work, "ok")
	s.wantFailure(c.ended().Error, "other", "")
	s.admin.Get(s.producer()+"/transactions/a").Has("state", "rolled_back")
	s.wantCommitted(db)
}

func overruled(s *scene, db *database) {
	c := s.start(s.transaction(db, "a"))
	work := c.asked()
	s.admin.Post(s.producer()+"/transactions/a/rollback", nil).Want(200)
	c.answer(work, "ok")
	s.wantFailure(c.ended().Error, "overruled", "")
}

// While the Go client holds a key, the library waits for it, and does so before it prepares.
func orderKeyLock(s *scene, db *database) {
	ordered := func(id, key string) request {
		r := s.transaction(db, id)
		r.OrderKey = key
		return r
	}
	first := s.startOn(startGo(s.T), ordered("first", "订单-1"))
	work := first.asked()
	other := s.start(ordered("other", "订单-2"))
	other.take()
	other.succeeded()

	second := s.start(ordered("second", "订单-1"))
	db.awaitBlocked(s)
	s.admin.Get(s.producer() + "/transactions/second").Want(404)
	first.answer(work, "ok")
	first.succeeded()
	second.take()
	second.succeeded()

	// The lock is free again after work that failed.
	failed := s.start(ordered("failed", "订单-1"))
	failed.answer(failed.asked(), "fail")
	failed.ended()
	last := s.startOn(first.driver, ordered("last", "订单-1"))
	last.take()
	last.succeeded()
	s.wantCommitted(db, "other", "first", "second", "last")
}

// A commit waits behind a stranded transaction of its key. A repeat of that one has lost its turn, and is rolled back.
func behindStranded(s *scene, db *database) {
	s.strand("stranded", "key")
	r := s.transaction(db, "later")
	r.OrderKey = "key"
	c := s.start(r)
	c.take()
	same(s, "waiting_for", c.succeeded().WaitingFor, "stranded")

	r = s.transaction(db, "stranded")
	r.OrderKey = "key"
	s.wantFailure(s.start(r).ended().Error, "other", "")
	s.awaitState("stranded", "rolled_back")
	s.wantCommitted(db, "later")
}

func resolve(s *scene, db *database) {
	s.strand("done", "")
	s.strand("undone", "")
	db.exec(s, s.transaction(db, "done").SQL)
	db.exec(s, `INSERT INTO halfpast_barrier (producer, transaction_id, state, created_at) VALUES ('`+s.name+`', 'done', 'commit', now())`)
	same(s, "decided", s.start(request{Op: "resolve", Database: db.url, Producer: s.name}).succeeded().Count, 2)
	s.awaitState("undone", "rolled_back")
	s.wantCommitted(db, "done")
}

func prune(s *scene, db *database) {
	const day = 24 * time.Hour
	insert := func(producer, id string, age time.Duration) {
		db.exec(s, fmt.Sprintf(`INSERT INTO halfpast_barrier (producer, transaction_id, state, created_at) VALUES ('%s', '%s', 'commit', '%s')`,
			producer, id, time.Now().Add(-age).UTC().Format(time.DateTime)))
	}
	insert(s.name, "recent", 3*day)
	insert(s.name+"-other", "old", 10*day)
	r := request{Op: "prune", Database: db.url, Producer: s.name}
	for _, known := range []string{"", "known"} {
		if known != "" {
			s.strand(known, "")
		}
		insert(s.name, "old", 5*day)
		same(s, "pruned", s.start(r).succeeded().Count, 1)
		same(s, "rows left", db.count(s, `SELECT count(*) FROM halfpast_barrier WHERE producer IN ('`+s.name+`', '`+s.name+`-other')`), 2)
	}
}
