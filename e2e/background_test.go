package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
)

// topicID is SQL for the id of the site's topic.
func (s site) topicID() string {
	return `(SELECT id FROM halfpast.topics WHERE name = '` + s.topic + `')`
}

// until waits for a number in the topic's status.
func (s site) until(field string, want int) {
	s.t.Helper()
	apitest.Eventually(s.t, fmt.Sprintf("%s of %s to be %d", field, s.topic, want), func() bool {
		return s.Get(s.path).Want(200).Int(field) == want
	})
}

// untilFailing waits until the topic's status shows these jobs as failing, and no others.
func (s site) untilFailing(jobs ...string) (status *apitest.Reply) {
	s.t.Helper()
	apitest.Eventually(s.t, fmt.Sprintf("the failing jobs of %s to be %v", s.topic, jobs), func() bool {
		status = s.Get(s.path).Want(200)
		return fmt.Sprint(status.Texts("errors.*.job")) == fmt.Sprint(jobs)
	})
	return status
}

// refuse makes the log refuse the rows that meet a condition, until the function that it returns is called.
func refuse(t *testing.T, db *pgx.Conn, event, condition string) (mend func()) {
	t.Helper()
	sqlExec(t, db, `
		CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'refused by a trigger'; END $$;
		CREATE TRIGGER refuse BEFORE `+event+` ON halfpast.log FOR EACH ROW WHEN (`+condition+`) EXECUTE FUNCTION refuse()`)
	return func() { sqlExec(t, db, `DROP TRIGGER refuse ON halfpast.log`) }
}

func TestATimerMayBeNamedAfterTheIDOfAnother(t *testing.T) {
	t.Parallel()
	s, db := newSite(t), sqlConn(t, sharedDatabase(t))
	second := sqlValue[string](t, db, fmt.Sprintf(`SELECT halfpast.publish('%s', '2'::json, delay => '2h',
		timer => halfpast.publish('%[1]s', '1'::json, delay => '1h')::text)::text`, s.topic))
	s.Get(s.path+"/timers").Want(200).Has("timers.*.id", []string{second})

	p := newProducer(t, s.Client, nil)
	half := p.prepare("tx", s.message(`"body": 3, "delay": "1h"`)).Want(201).Text("messages.0.id")
	later := s.send(apitest.JSON{"body": 4, "delay": "1h", "timer": half}).Want(201).Text("id")
	p.act("tx", "commit").Want(200).Has("messages.0.superseded_by", later)
	s.Get(s.path).Has("timers", 2).Has("set_aside", 0)
}

func TestARowThatCannotBeAppliedIsSetAside(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	db := sqlConn(t, n.DatabaseURL)
	tables := tablesConn(t, n.DatabaseURL)

	outbox := newSiteOn(t, n.Client)
	bad := `INSERT INTO halfpast.outbox (published_at, id, is_binary, topic, fields, body) VALUES (now(), gen_random_uuid(), false, '%s', '%s', '%s');`
	sqlExec(t, db, outbox.publishSQL(`1`)+`;`+
		fmt.Sprintf(bad, outbox.topic, `{"keys": 5}`, `0`)+fmt.Sprintf(bad, outbox.topic, `{}`, `{`)+fmt.Sprintf(bad, `no name`, `{}`, `0`)+
		outbox.publishSQL(`2`))
	outbox.await(2).Has("messages.*.body", []int{1, 2})
	outbox.until("set_aside", 2)

	timers := newSiteOn(t, n.Client)
	for i := range 4 {
		timers.send(apitest.JSON{"body": i, "delay": "1h", "timer": fmt.Sprint("t", i)}).Want(201)
	}
	sqlExec(t, tables, `UPDATE halfpast.timers SET due_at = now(), meta = CASE name WHEN 't0' THEN '' ELSE meta END,
		queue = CASE name WHEN 't2' THEN 9 ELSE queue END`)
	timers.await(2).Has("messages.*.body", []int{1, 3})
	timers.Get(timers.path).Has("set_aside", 2).Has("timers", 0).Has("errors", []any{})

	refused := newSiteOn(t, n.Client)
	mend := refuse(t, tables, "INSERT", `position('poison' IN NEW.messages) > 0`)
	sqlExec(t, db, refused.publishSQL(`'"poison"'`)+`;`+refused.publishSQL(`'"sound"'`))
	refused.await(1).Has("messages.*.body", []string{"sound"})
	wantMetric(t, n, `set_aside_rows{kind="outbox"} 4`)
	wantMetric(t, n, `set_aside_rows{kind="timers"} 2`)
	awaitLogged(t, n, "refused by a trigger")

	// The manual's way back.
	mend()
	sqlExec(t, db, strings.ReplaceAll(manualSQL(t, "background.md"), "'orders'", "'"+refused.topic+"'"))
	refused.await(2).Has("messages.*.body", []string{"sound", "poison"})
	refused.until("set_aside", 0)
}

func TestAScheduleOrTransactionThatCannotBeReadStopsNoOther(t *testing.T) {
	t.Parallel()
	s, db := newSite(t), tablesConn(t, sharedDatabase(t))
	for _, name := range []string{"bad", "good"} {
		s.Put(s.path+"/schedules/"+name, `{"cron": "@yearly", "message": {"body": "run"}}`).Want(201)
	}
	sqlExec(t, db, `UPDATE halfpast.schedules SET next_at = now(), message = CASE name WHEN 'bad' THEN '{' ELSE message END
		WHERE topic_id = `+s.topicID())
	s.await(1).Has("messages.*.schedule", []string{"good"})
	apitest.Eventually(t, "the schedule to show its error", func() bool { return s.Get(s.path+"/schedules").Want(200).Value("schedules.0.error") != nil })

	p := newProducer(t, s.Client, nil)
	p.prepare("bad", s.message(`"body": "bad"`)).Want(201)
	p.prepare("good", s.message(`"body": "good"`)).Want(201)
	p.Put(p.path, newEndpoint(t, 200, `{"state": "commit"}`).manual()).Want(200)
	sqlExec(t, db, `UPDATE halfpast.transactions SET next_check_at = now(), plan = CASE id WHEN 'bad' THEN '[' ELSE plan END
		WHERE producer_id = (SELECT id FROM halfpast.producers WHERE name = $1)`, p.name)
	p.await("good", "committed")
	if cause := p.await("bad", "unresolved").Text("checks.0.error"); !strings.Contains(cause, "set aside") {
		t.Errorf("the history says %q", cause)
	}
	p.Get(p.path+"/transactions").Want(200).Has("transactions.*.id", []string{"bad", "good"})
	p.act("bad", "rollback").Want(200)
}

func TestAFailingJobIsItsTopicsAlone(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	db := sqlConn(t, n.DatabaseURL)
	tables := tablesConn(t, n.DatabaseURL)
	broken, sound := newSiteOn(t, n.Client), newSiteOn(t, n.Client)
	id := fmt.Sprint(sqlValue[int64](t, db, `SELECT `+broken.topicID()))

	mend := refuse(t, tables, "DELETE", `OLD.topic_id = `+id)
	for _, s := range []site{broken, sound} {
		s.Put(s.path, `{"retention": "1ms"}`).Want(200)
		s.send(`{"body": 1}`).Want(201)
	}
	sound.until("stored", 0)
	if cause := broken.untilFailing("retain").Text("errors.0.error"); !strings.Contains(cause, "refused by a trigger") {
		t.Errorf("the status says %q", cause)
	}
	wantMetric(t, n, `topic_failing_jobs{topic="`+broken.topic+`"} 1`)
	if times := strings.Count(n.Logs(), "refused by a trigger"); times != 1 {
		t.Errorf("the cause is in the log %d times", times)
	}
	mend()
	broken.until("stored", 0)
	broken.untilFailing()

	// No row is to blame when a topic takes none, so all wait for it. A new node takes the errors over.
	mend = refuse(t, tables, "INSERT", `NEW.topic_id = `+id)
	for _, s := range []site{broken, sound} {
		s.send(`{"body": 2, "delay": "1ms"}`).Want(201)
		sqlExec(t, db, s.publishSQL(`3`))
	}
	sound.until("appended", 3)
	broken.untilFailing("fire", "outbox").Has("set_aside", 0)
	wantMetric(t, n, `outbox_rows 1`)
	n.Kill()
	mend()
	n.Restart()
	broken.until("appended", 3)
	broken.untilFailing()
}

func TestTheOutboxOutlivesItsSequenceBeingSetBack(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	s, db := newSiteOn(t, n.Client), sqlConn(t, n.DatabaseURL)
	const rounds = 20 // each lets the node raise its floor
	for i := range rounds {
		sqlExec(t, db, s.publishSQL(`1`))
		s.await(i + 1)
	}
	sqlExec(t, db, `SELECT setval('halfpast.outbox_seq_seq', 1)`)
	id := sqlValue[string](t, db, s.publishSQL(`2`))
	s.Get(s.path + "/messages/" + id).Want(200)

	// Only the sweep can find a row below the floor while the sequence is above it.
	sqlExec(t, db, `SELECT setval('halfpast.outbox_seq_seq', 1000)`)
	for i := range rounds {
		sqlExec(t, db, s.publishSQL(`3`))
		s.await(rounds + i + 2)
	}
	sqlExec(t, db, `INSERT INTO halfpast.outbox OVERRIDING SYSTEM VALUE VALUES (5, now(), gen_random_uuid(), false, $1, '{}', '4')`, s.topic)
	s.await(2*rounds + 2)
}

func TestALockOnOneTopicHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	stuck, free := newSiteOn(t, n.Client), newSiteOn(t, n.Client)
	db, holder := tablesConn(t, n.DatabaseURL), tablesConn(t, n.DatabaseURL)

	// A delete that has taken its locks, and waits for a row.
	sqlExec(t, holder, `BEGIN; SELECT FROM halfpast.floors WHERE topic_id = `+stuck.topicID()+` FOR UPDATE`)
	deleted := make(chan int, 1)
	go func() {
		reply, err := stuck.Try(t.Context(), "DELETE", stuck.path, nil)
		if err != nil {
			reply = new(apitest.Reply)
		}
		deleted <- reply.Status
	}()
	apitest.Eventually(t, "the delete to wait", func() bool {
		return sqlValue[bool](t, db, `SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)
	})

	free.send(`{"body": 1}`).Want(201)
	free.send(`{"body": 2, "delay": "1ms", "timer": "t"}`).Want(201)
	sqlExec(t, sqlConn(t, n.DatabaseURL), free.publishSQL(`3`))
	p := newProducer(t, n.Client, nil)
	p.prepare("tx", free.message(`"body": 4`)).Want(201)
	p.act("tx", "commit").Want(200)
	free.await(4)

	sqlExec(t, holder, `ROLLBACK`)
	if status := <-deleted; status != 204 {
		t.Errorf("the delete got %d, so the others waited until it gave up", status)
	}
}

func TestLookupAndDeleteFindHalfMessagesThroughTheirIndex(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	s, rare, db := newSiteOn(t, n.Client), newSiteOn(t, n.Client), tablesConn(t, n.DatabaseURL)
	p := newProducer(t, n.Client, nil)
	early := p.prepare("early", rare.message(`"body": 1, "keys": ["k"]`)).Want(201).Text("messages.0.id")
	p.prepare("filler", s.message(`"body": 0`)).Want(201)
	sqlExec(t, db, `
		INSERT INTO halfpast.transactions (producer_id, id, fingerprint, prepared_at, plan, topic_ids, hashes, messages)
		SELECT producer_id, 'copy' || i, 0, prepared_at + i / 3 * interval '1 us', plan, topic_ids, hashes, messages
		FROM halfpast.transactions, generate_series(1, 1500) i WHERE id = 'filler'`)
	runs := func() int { return sqlValue[int](t, db, `SELECT count(*) FROM halfpast.half_runs`) }
	apitest.Eventually(t, "the runs", func() bool { return runs() == 2 })
	late := p.prepare("late", rare.message(`"body": 2, "keys": ["k"]`)).Want(201).Text("messages.0.id")

	rare.Get(rare.path+"/lookup?key=k").Want(200).Has("messages.*.id", []string{early, late})
	p.act("late", "rollback").Want(200)
	rare.Delete(rare.path+"?force=true").Problem(409, "in_use", "undecided")
	p.act("early", "rollback").Want(200)
	rare.Get(rare.path+"/lookup?key=k").Want(200).Has("messages", []any{})
	rare.Delete(rare.path).Want(204)

	sqlExec(t, db, `DELETE FROM halfpast.transactions`)
	apitest.Eventually(t, "the runs to go", func() bool { return runs() == 0 })
}

func TestAScheduleThatIsLateSkipsNoRun(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	s, db := newSiteOn(t, n.Client), sqlConn(t, n.DatabaseURL)
	s.Put(s.path+"/schedules/tick", `{"cron": "* * * * * *", "message": {"body": 1}}`).Want(201)
	s.await(1)

	// Held up for three runs.
	sqlExec(t, db, `BEGIN; SELECT FROM halfpast.schedules FOR UPDATE`)
	const runsLeft = `SELECT (SELECT count(*) FROM halfpast.messages) - extract(epoch FROM next_at)::bigint FROM halfpast.schedules`
	before := sqlValue[int64](t, db, runsLeft)
	sqlExec(t, db, `SELECT pg_sleep(3); ROLLBACK`)
	s.await(4)
	if after := sqlValue[int64](t, db, runsLeft); after != before {
		t.Errorf("%d runs were skipped", before-after)
	}
}

// manualSQL returns the last block of SQL on a page of the manual.
func manualSQL(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile("../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	blocks := strings.Split(string(text), "```sql\n")
	sql, _, _ := strings.Cut(blocks[len(blocks)-1], "```")
	return sql
}

func TestOnlyForceDeletesANamespaceWithRowsSetAside(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, apitest.InDefault)
	n.Put("/v1/namespaces/other", nil).Want(201)
	sqlExec(t, sqlConn(t, n.DatabaseURL), `INSERT INTO halfpast_other.set_aside (source, topic, error, content) VALUES ('outbox', 'gone', 'bad', '{}')`)
	n.Delete("/v1/namespaces/other").Problem(409, "in_use", "set aside")
	n.Delete("/v1/namespaces/other?force=true").Want(204)
}
