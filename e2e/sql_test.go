package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// publishSQL is a call of halfpast.publish on the site's topic.
func (s site) publishSQL(arguments string) string {
	return fmt.Sprintf(`SELECT halfpast.publish('%s', %s)::text`, s.topic, arguments)
}

func wantSQLState(t *testing.T, conn *pgx.Conn, sql, state, phrase string) {
	t.Helper()
	_, err := conn.Exec(t.Context(), sqlFor(conn, sql))
	if e, ok := errors.AsType[*pgconn.PgError](err); !ok || e.Code != state || !strings.Contains(e.Message, phrase) {
		t.Errorf("%s: got %v, want the state %s and %q", sql, err, state, phrase)
	}
}

func TestTheMessagesViewShowsWhatIsStored(t *testing.T) {
	t.Parallel()
	s, conn := newSite(t), sqlConn(t, sharedDatabase(t))
	p := newProducer(t, s.Client, nil)
	p.prepare("half", s.message(`"body": 0`)).Want(201)
	s.Post("/v1/publish", `{"messages": [`+s.message(`"body_base64": "AP8="`)+`,`+s.message(`"body": 0, "delay": "1h"`)+`,`+
		s.message(`"body": {"b":1.10,"a":"中"}, "tag": "paid", "keys": ["k", "订"], "order_key": "u", "properties": {"n": 1}`)+`]}`).Want(201)

	got := sqlValue[[]string](t, conn, `SELECT array_agg(concat_ws(' ', queue, "offset", tag, keys, order_key, properties,
		coalesce(body::text, body_bytes::text)) ORDER BY "offset") FROM halfpast.messages WHERE topic = $1`, s.topic)
	if want := `0 0 {} {} \x00ff|0 1 paid {k,订} u {"n": "1"} {"b":1.10,"a":"中"}`; strings.Join(got, "|") != want {
		t.Errorf("got %q, want %s", got, want)
	}
	log := s.log()
	if !sqlValue[bool](t, conn, `SELECT published_at = $3 AND stored_at = $4 FROM halfpast.messages WHERE topic = $1 AND id = $2`,
		s.topic, log.Text("messages.1.id"), log.Time("messages.1.published_at"), log.Time("messages.1.stored_at")) {
		t.Error("the view's times are not the API's")
	}
}

func TestSQLPublishTakesNamedArguments(t *testing.T) {
	t.Parallel()
	s, conn := newSite(t), sqlConn(t, sharedDatabase(t))
	sqlExec(t, conn, `SET timezone = 'Asia/Shanghai'; SET datestyle = 'SQL, DMY'; SET search_path = ''`)
	stream := s.Stream(s.path + "/stream")
	old := s.send(`{"body": 1, "delay": "1h", "timer": "t"}`).Want(201).Text("id")
	timer := sqlValue[string](t, conn, s.publishSQL(`body => '2', delay => '30 minutes', timer => 't'`))
	id := sqlValue[string](t, conn, s.publishSQL(`'{"a": 1}', tag => '已付', keys => ARRAY['k1', 'k2'], order_key => 'u',
		properties => '{"s": "x", "n": 1.10, "b": true}', content_type => 'my/type'`))
	stream.Next().Has("id", id).Has("body.a", 1).Has("tag", "已付").Has("keys", []string{"k1", "k2"}).Has("order_key", "u").
		Has("properties", apitest.JSON{"s": "x", "n": "1.10", "b": "true"}).Has("content_type", "my/type")

	got := s.Get(s.path+"/timers/t").Want(200).Has("id", timer)
	wantDelay(t, got.Time("published_at"), got.Time("deliver_at"), 30*time.Minute)
	s.Get(s.path + "/messages/" + old).Want(404)
	s.Get(s.path+"/messages/"+timer).Want(200).Has("state", "scheduled")
	s.Get(s.path+"/messages/"+id).Want(200).Has("state", "stored")

	for _, when := range []string{`delay => '20 ms'`, `deliver_at => now() - interval '1 day'`, `deliver_at => '-infinity'`} {
		id = sqlValue[string](t, conn, s.publishSQL(`'3', `+when))
		stream.Next().Has("id", id)
	}
}

func TestSQLPublishTakesEveryTypeOfBodyInOrder(t *testing.T) {
	t.Parallel()
	s, conn := newSite(t), sqlConn(t, sharedDatabase(t))
	sqlExec(t, conn, `BEGIN`)
	for _, body := range []string{
		`'{"a": 1}'`, `E'{\r\n"a": 2}'::json`, `jsonb_build_object('a', 3)`, `'"text"'::text`, `to_json('中'::text)`, `7`, `true`,
		`to_json(ARRAY[1, 2])`, `(SELECT row_to_json(r) FROM (SELECT 4 AS a) r)`, `'null'::jsonb`, `'\x00ff'::bytea`, `''::bytea`,
	} {
		sqlExec(t, conn, s.publishSQL(body))
	}
	sqlExec(t, conn, `COMMIT`)
	type object = apitest.JSON
	s.await(12).Has("messages.10.body_base64", "AP8=").Has("messages.11.body_base64", "").Has("messages.*.body",
		[]any{object{"a": 1}, object{"a": 2}, object{"a": 3}, "text", "中", 7, true, []int{1, 2}, object{"a": 4}, nil, nil, nil})
	stream := s.Stream(s.path + "/stream?start=earliest")
	stream.Next()
	stream.Next().Has("body.a", 2) // its line break would end the event's line
}

func TestSQLPublishTakesADriversParameters(t *testing.T) {
	t.Parallel()
	s, conn := newSite(t), sqlConn(t, sharedDatabase(t))
	sqlExec(t, conn, `SELECT halfpast.publish($1, $2, keys => $3, properties => $4, delay => $5)`,
		s.topic, `{"a": 1}`, []string{"k"}, map[string]int{"n": 1}, time.Millisecond)
	s.await(1).Has("messages.0.body.a", 1).Has("messages.0.properties.n", "1")
}

func TestASQLMessageExistsOnlyIfItsTransactionCommitsAndBlocksNobodyMeanwhile(t *testing.T) {
	t.Parallel()
	s, open, other := newSite(t), sqlConn(t, sharedDatabase(t)), sqlConn(t, sharedDatabase(t))
	fresh := site{Client: s.Client, t: t, topic: name(t)}
	fresh.path = "/v1/topics/" + fresh.topic
	sqlExec(t, other, `BEGIN;`+s.publishSQL(`'"rolled back"'`)+`;`+fresh.publishSQL(`'0'`)+`; ROLLBACK`)
	sqlExec(t, open, `BEGIN;`+s.publishSQL(`'"slow"', order_key => 'k'`)+`;`+s.publishSQL(`'0', delay => '1h', timer => 't'`)+
		`; SAVEPOINT s;`+s.publishSQL(`'"undone"'`)+`; ROLLBACK TO s`)

	s.send(`{"body": "api", "order_key": "k"}`).Want(201)
	s.send(`{"body": 0, "delay": "1h", "timer": "t"}`).Want(201)
	s.Put(s.path, `{"retention": "1h"}`).Want(200)
	sqlExec(t, other, s.publishSQL(`'"quick"', order_key => 'k'`))
	s.await(2).Has("messages.*.body", []string{"api", "quick"})
	fresh.Get(fresh.path).Want(404)

	sqlExec(t, open, fresh.publishSQL(`'1'`)+`; COMMIT`)
	s.await(3).Has("messages.*.body", []string{"api", "quick", "slow"})
	apitest.Eventually(t, "the topic to be created", func() bool { return fresh.Get(fresh.path).Status == 200 })
	fresh.await(1).Has("messages.*.body", []int{1})
}

func TestASQLTimerIsPendingFromItsCommitOn(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t) // on a node of its own the outbox is idle, and polled slowly
	conn := sqlConn(t, n.DatabaseURL)
	cancel := func(s site) string { return `"cancel_timers": [{"topic": "` + s.topic + `", "timer": "t"}]` }
	for call, use := range map[string]func(s site, publish func()){
		"get":    func(s site, publish func()) { publish(); s.Get(s.path + "/timers/t").Want(200) },
		"list":   func(s site, publish func()) { publish(); s.Get(s.path+"/timers").Has("timers.0.timer", "t") },
		"move":   func(s site, publish func()) { publish(); s.Patch(s.path+"/timers/t", `{"delay": "2h"}`).Want(200) },
		"delete": func(s site, publish func()) { publish(); s.Delete(s.path + "/timers/t").Want(204) },
		"lookup": func(s site, publish func()) {
			publish()
			s.Get(s.path+"/lookup?key=k").Has("messages.0.state", "scheduled")
		},
		"drop": func(s site, publish func()) { publish(); s.Delete(s.path).Problem(409, "in_use", "force") },
		"batch": func(s site, publish func()) {
			publish()
			s.Post("/v1/publish", "{"+cancel(s)+"}").Has("timers.0.cancelled", true)
		},
		"replace": func(s site, publish func()) {
			publish()
			s.send(`{"body": 1, "delay": "1h", "timer": "t"}`).Text("replaced")
		},
		"commit": func(s site, publish func()) {
			s.Put("/v1/producers/shop", nil).Want(201)
			s.Post("/v1/producers/shop/transactions", `{"id": "paid", `+cancel(s)+"}").Want(201)
			publish()
			s.Post("/v1/producers/shop/transactions/paid/commit", nil).Has("timers.0.cancelled", true)
		},
	} {
		t.Run(call, func(t *testing.T) {
			s := site{Client: n.For(t), t: t, topic: call, path: "/v1/topics/" + call}
			use(s, func() { sqlExec(t, conn, s.publishSQL(`'0', delay => '1h', timer => 't', keys => '{k}'`)) })
		})
	}
}

func TestASQLMessageWhoseTopicChangedMeanwhileIsStillDelivered(t *testing.T) {
	t.Parallel()
	s, conn := newSite(t), sqlConn(t, sharedDatabase(t))
	sqlExec(t, conn, `BEGIN;`+s.publishSQL(`'1', order_key => 'k'`))
	s.Delete(s.path).Want(204)
	s.Put(s.path, `{"priority_levels": 2}`).Want(201)
	sqlExec(t, conn, `COMMIT;`+s.publishSQL(`'2', priority => 1`))
	s.await(2)
	wantSQLState(t, conn, s.publishSQL(`'3', order_key => 'k'`), "22023", "order_key")
	wantSQLState(t, conn, s.publishSQL(`'3', priority => 2`), "22023", "priority")
}

func TestSQLPublishNeedsOneGrantWhichGivesNothingElse(t *testing.T) {
	t.Parallel()
	s, conn := newSite(t), sqlConn(t, sharedDatabase(t))
	role := `"` + s.topic[:40] + `"`
	sqlExec(t, conn, `CREATE ROLE `+role+`; SET ROLE `+role)
	const denied = "42501"
	wantSQLState(t, conn, s.publishSQL(`'1'`), denied, "publish")
	sqlExec(t, conn, `RESET ROLE; GRANT EXECUTE ON FUNCTION halfpast.publish TO `+role+`; SET ROLE `+role)
	sqlExec(t, conn, s.publishSQL(`'1'`))
	s.await(1)
	if open := sqlValue[string](t, conn, `SELECT coalesce(string_agg(relname, ' '), '') FROM pg_class
		WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'halfpast.log'::regclass) AND relkind IN ('r', 'v', 'p')
		AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE')`); open != "" {
		t.Errorf("the role may use %s", open)
	}
	sqlExec(t, conn, `RESET ROLE; GRANT SELECT ON halfpast.messages TO `+role)
	if pgtest.OnCitus() { // which reads the view's tables on the worker, as the reader
		sqlExec(t, conn, `ALTER ROLE `+role+` LOGIN PASSWORD 'secret'; GRANT SELECT ON halfpast.topics, halfpast.log TO `+role)
		letCitusSignIn(t, conn, s.topic[:40])
	}
	sqlExec(t, conn, `SET ROLE `+role)
	if got := sqlValue[int](t, conn, `SELECT count(*) FROM halfpast.messages WHERE topic = $1`, s.topic); got != 1 {
		t.Errorf("the view shows %d messages, want 1", got)
	}
}

func TestSQLPublishRunsNoCastOfTheCallersWithItsOwnersRights(t *testing.T) {
	t.Parallel()
	s, conn := newSite(t), sqlConn(t, sharedDatabase(t))
	role := `"` + s.topic[:40] + `"`
	sqlExec(t, conn, `CREATE ROLE `+role+`; GRANT EXECUTE ON FUNCTION halfpast.publish TO `+role+`; SET ROLE `+role+`;
		CREATE TYPE pg_temp.mood AS ENUM ('fine');
		CREATE FUNCTION pg_temp.who() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
			ASSERT current_user::text = current_setting('role'), 'the cast ran as ' || current_user;
			RETURN '1';
		END $$;
		CREATE FUNCTION pg_temp.as_text(pg_temp.mood) RETURNS text LANGUAGE sql AS 'SELECT pg_temp.who()';
		CREATE FUNCTION pg_temp.as_json(pg_temp.mood) RETURNS json LANGUAGE sql AS 'SELECT pg_temp.who()::json';
		CREATE CAST (pg_temp.mood AS text) WITH FUNCTION pg_temp.as_text(pg_temp.mood);
		CREATE CAST (pg_temp.mood AS json) WITH FUNCTION pg_temp.as_json(pg_temp.mood)`)
	for _, body := range []string{`'fine'::pg_temp.mood`, `ARRAY['fine'::pg_temp.mood]`, `ROW('fine'::pg_temp.mood)`} {
		// It may be published or refused.
		if _, err := conn.Exec(t.Context(), sqlFor(conn, s.publishSQL(body))); err != nil && !strings.Contains(err.Error(), "22023") {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestSQLPublishRefusesWhatTheAPIRefuses(t *testing.T) {
	t.Parallel()
	s, conn := newSite(t), sqlConn(t, sharedDatabase(t))
	long := strings.Repeat("长", 86) // 258 bytes
	deep := strings.Repeat("[", 257) + strings.Repeat("]", 257)
	for _, c := range []struct{ field, sql, json string }{
		{"body", `NULL`, `"tag": "a"`},
		{"body", `'{"a": '`, `"body": {"a": `},
		{"body", `'"\ud800"'`, `"body": "\ud800"`},
		{"body", `'` + deep + `'`, `"body": ` + deep},
		{"body", `to_json(repeat('a', 4194303))`, ``},
		{"tag", `'1', tag => '` + long + `'`, `"body": 1, "tag": "` + long + `"`},
		{"order_key", `'1', order_key => '` + long + `'`, `"body": 1, "order_key": "` + long + `"`},
		{"keys", `'1', keys => '{` + long + `}'`, `"body": 1, "keys": ["` + long + `"]`},
		{"keys", `'1', keys => '{NULL}'`, `"body": 1, "keys": [null]`},
		{"keys", `'1', keys => array_fill('k'::text, '{17}')`, `"body": 1, "keys": ["k"` + strings.Repeat(`, "k"`, 16) + `]`},
		{"properties", `'1', properties => '[]'`, `"body": 1, "properties": []`},
		{"properties", `'1', properties => '{"a": [1]}'`, `"body": 1, "properties": {"a": [1]}`},
		{"properties", `'1', properties => '{"a": null}'`, `"body": 1, "properties": {"a": null}`},
		{"properties", `'1', properties => jsonb_build_object('a', repeat('a', 16384))`, ``},
		{"delay", `'1', delay => '-1s'`, `"body": 1, "delay": "-1s"`},
		{"delay", `'1', delay => '11 years'`, `"body": 1, "delay": "4017d"`},
		{"delay", `'1', delay => '1s', deliver_at => now()`, `"body": 1, "delay": "1s", "deliver_at": "2020-01-01T00:00:00Z"`},
		{"deliver_at", `'1', deliver_at => 'infinity'`, `"body": 1, "deliver_at": "9999-01-01T00:00:00Z"`},
		{"timer", `'1', timer => 't'`, `"body": 1, "timer": "t"`},
		{"timer", `'1', timer => E't\n', delay => '1s'`, `"body": 1, "timer": "t\n", "delay": "1s"`},
		{"ttl", `'1', ttl => '0s'`, `"body": 1, "ttl": "0s"`},
		{"ttl", `'1', ttl => '-1s'`, `"body": 1, "ttl": 60`},
		{"ttl", `'1', ttl => '101 years'`, `"body": 1, "ttl": "36526d"`},
		{"priority", `'1', priority => 1`, `"body": 1, "priority": 1`},
	} {
		wantSQLState(t, conn, s.publishSQL(c.sql), "22023", c.field)
		if c.json != "" {
			s.send(`{`+c.json+`}`).Want(400, 413)
		}
	}
	wantSQLState(t, conn, `SELECT halfpast.publish('a b', '1')`, "22023", "topic")
	wantSQLState(t, conn, `SELECT halfpast.publish(NULL, '1')`, "22023", "topic")
	sqlExec(t, conn, s.publishSQL(`'1', keys => '{}', properties => '{}', tag => '', delay => '0s'`))
	s.await(1)
	s.holds(1, 0)
}
