package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// holdUpKeys puts so many keys of an ordered group in backoff, and returns the ids of their messages.
func (r *rig) holdUpKeys(keys int, cause string) []string {
	r.t.Helper()
	messages := make([]apitest.JSON, keys)
	for i := range messages {
		messages[i] = apitest.JSON{"order_key": fmt.Sprint("key-", i)}
	}
	ids := r.send(messages...)
	for nacked := 0; nacked < keys; {
		receipts := rigReceipts(r.poll("a", 1000))
		r.nack(apitest.JSON{"delay": "1h", "error": cause}, receipts...)
		nacked += len(receipts)
	}
	return ids
}

func journalStart(t *testing.T, db *pgx.Conn) int64 {
	t.Helper()
	return sqlValue[int64](t, db, `SELECT journal_from FROM halfpast.group_states`)
}

// walPerAck acks receipts one at a time, and returns the bytes of WAL that the database's transactions wrote for each.
// It leaves out images of whole pages, as those follow the checkpoints that other tests cause.
func walPerAck(g *rig, db *pgx.Conn, receipts []string) int {
	t := g.t
	t.Helper()
	journal := journalStart(t, db)
	sqlExec(t, db, `SELECT pg_create_physical_replication_slot(current_database(), true, true)`) // keeps the WAL
	from := sqlValue[string](t, db, `SELECT pg_current_wal_flush_lsn()::text`)
	for _, receipt := range receipts {
		g.settle("ack", receipt)
	}
	if journalStart(t, db) == journal {
		t.Fatal("the acks are too few to pay for starting the journal afresh")
	}
	bytes := sqlValue[int](t, db, `
		SELECT sum(bytes)::bigint FROM (
		    SELECT sum(record_length - fpi_length) AS bytes
		    FROM pg_get_wal_records_info($1::text::pg_lsn, pg_current_wal_flush_lsn()) WHERE xid::text <> '0' GROUP BY xid::text
		    HAVING bool_or(block_ref LIKE (SELECT '%/' || oid || '/%' FROM pg_database WHERE datname = current_database()))) own`, from)
	sqlExec(t, db, `SELECT pg_drop_replication_slot(current_database())`)
	return bytes / len(receipts)
}

func TestAnAckWritesLittleHoweverMuchIsUnfinished(t *testing.T) {
	t.Parallel()
	const acks = 800
	for mode, prepare := range map[string]func(*rig) []string{
		"ordered": func(g *rig) []string {
			g.holdUpKeys(10_000, strings.Repeat("the warehouse is down. ", 12))
			g.flood(1, apitest.JSON{})
			return rigReceipts(g.poll("a", acks))
		},
		"shared": func(g *rig) (scattered []string) {
			g.flood(80, apitest.JSON{})
			for range 80 {
				var acked []string
				for pair := range slices.Chunk(rigReceipts(g.poll("a", 1000)), 2) {
					acked = append(acked, pair[0])
					if len(acked)%(40_000/acks) == 0 {
						scattered = append(scattered, pair[1])
					}
				}
				g.settle("ack", acked...)
			}
			g.status().Has("in_flight", 40_000)
			return scattered
		},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			n := apitest.Start(t)
			db := tablesConn(t, n.DatabaseURL)
			if _, err := db.Exec(t.Context(), `CREATE EXTENSION pg_walinspect`); err != nil {
				pgtest.Missing(t, "pg_walinspect, of PostgreSQL 15 and later,")
			}
			g := newRigOn(t, n.Client, apitest.JSON{"queues": 4}).group("g", mode, apitest.JSON{"lease": "1h"})
			g = g.via(g.unchecked())
			bytes := walPerAck(g, db, prepare(g))
			t.Logf("%s: %d bytes of WAL for each ack", mode, bytes)
			if bytes == 0 || bytes >= 8000 {
				t.Errorf("an ack writes %d bytes of WAL", bytes)
			}
		})
	}
}

func TestALargeStateIsSharedByNodesAndFreedWithItsGroup(t *testing.T) {
	t.Parallel()
	one := apitest.Start(t)
	two := apitest.StartOn(t, one.DatabaseURL)
	db := sqlConn(t, one.DatabaseURL)
	g := newRigOn(t, one.Client).group("g", "ordered", nil)
	cause := strings.Repeat("long ", 100) + "error"
	ids := g.via(g.unchecked()).holdUpKeys(2000, cause)
	nodes := []*rig{g, g.via(two.Client)}
	takeTurns := func(turns int) {
		for turn := range turns {
			sent := g.fill(1, apitest.JSON{"order_key": "healthy"})
			nodes[1-turn%2].settle("ack", rigReceipts(nodes[turn%2].poll("a", 10).Has("messages.*.id", sent))...)
		}
	}
	for began := journalStart(t, db); journalStart(t, db) == began; {
		takeTurns(1)
	}
	takeTurns(2)

	// Each node loses to the other at every step. Neither reads the whole state again, or it would find it spoiled.
	start := journalStart(t, db)
	whole := sqlValue[[]byte](t, db, `SELECT entry FROM halfpast.group_journals WHERE version = $1`, start)
	sqlExec(t, db, `UPDATE halfpast.group_journals SET entry = '' WHERE version = $1`, start)
	takeTurns(6)
	if journalStart(t, db) != start {
		t.Fatal("the journal was started afresh")
	}
	sqlExec(t, db, `UPDATE halfpast.group_journals SET entry = $2 WHERE version = $1`, start, whole)

	one.Kill()
	one.Restart()
	g.status().Has("retrying", 2000).Has("lag", 2000)
	g.Get(g.groupPath+"/blocked?limit=2").Has("messages.*.id", ids[:2]).Has("messages.*.error", []string{cause, cause})
	g.Get(g.topic+"/messages/"+ids[7]).Has("groups.0.error", cause)
	g.call("blocked/skip", apitest.JSON{"ids": ids[7:8]}).Has("count", 1)
	g.Get(g.groupPath+"/dead-letters").Has("messages.*.error", []string{cause})
	if rows := sqlValue[int](t, db, `SELECT count(*) FROM halfpast.hold_up_errors`); rows != 1999 {
		t.Errorf("there are %d errors", rows)
	}
	g.Delete(g.groupPath + "?force=true").Want(204)
	apitest.Eventually(t, "the group's rows to be freed", func() bool {
		return !sqlValue[bool](t, db, `SELECT EXISTS (SELECT FROM halfpast.group_journals) OR EXISTS (SELECT FROM halfpast.hold_up_errors)`)
	})
}

func TestAGroupThatCannotBeReadFailsOnlyItself(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	n.ExpectInternalErrors()
	for what, spoil := range map[string]string{
		"settings of another shape": `UPDATE halfpast.groups SET settings = '{"mode": 7}' WHERE id = $1`,
		"settings out of range":     `UPDATE halfpast.groups SET settings = settings || '{"lease": "never"}' WHERE id = $1`,
		"state of a later format":   `UPDATE halfpast.group_states SET state = '\x63' WHERE group_id = $1`,
		"state of another topic":    `UPDATE halfpast.group_states SET state = (SELECT state FROM halfpast.group_states ORDER BY length(state) DESC LIMIT 1) WHERE group_id = $1`,
		"no state":                  `DELETE FROM halfpast.group_states WHERE group_id = $1`,
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			db := sqlConn(t, n.DatabaseURL)
			other := newRigOn(t, n.For(t), apitest.JSON{"queues": 64, "retention": "1ms"}).group("g", "shared", nil)
			bad := newRigOn(t, n.For(t), apitest.JSON{"queues": 1, "retention": "1ms"}).group("bad", "shared", nil)
			good := bad.group("good", "shared", nil)
			id := good.fill(1)[0]
			sqlExec(t, db, spoil, sqlValue[int64](t, db,
				`SELECT g.id FROM halfpast.groups g JOIN halfpast.topics t ON t.id = topic_id WHERE t.name = $1 AND g.name = 'bad'`, bad.name))

			if cause := bad.status().Text("error"); !strings.Contains(cause, "cannot be read") {
				t.Errorf("the error is %q", cause)
			}
			awaitLogged(t, n, bad.name)
			bad.unchecked().Post(bad.groupPath+"/receive", nil).Problem(500, "internal", "cannot be read")
			bad.unchecked().Post(bad.groupPath+"/seek", apitest.JSON{"to": "latest"}).Problem(500, "internal")
			bad.Get(bad.groupPath + "/dead-letters").Want(200)
			bad.Get(bad.topic+"/groups").Has("groups.*.name", []string{"bad", "good"}).Has("groups.1.error", nil)
			bad.Get(bad.topic+"/messages/"+id).Has("groups.*.group", []string{"good"})
			wantMetric(t, n, `group_lag{group="good",topic="`+good.name+`"} 1`)
			good.settle("ack", rigReceipts(good.poll("a", 1))...)

			other.fill(1)
			other.settle("ack", rigReceipts(other.poll("a", 1))...)
			other.untilStored(0)
			apitest.Eventually(t, "retention to say why it waits", func() bool { return bad.Get(bad.topic).Len("errors") > 0 })
			bad.Get(bad.topic).Has("stored", 1).Has("errors.*.job", []string{"retain"})

			bad.Delete(bad.topic).Problem(409, "in_use", "cannot be read")
			bad.Delete(bad.groupPath).Problem(409, "in_use", "force")
			bad.Delete(bad.groupPath + "?force=true").Want(204)
			bad.untilStored(0)
		})
	}
}

func TestAGroupWhoseStepsAreRefusedFailsNoOtherInItsCommit(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	db := tablesConn(t, n.DatabaseURL)
	n.ExpectInternalErrors()
	topic := newRigOn(t, n.Client)
	var groups []*rig
	for i := range 12 {
		groups = append(groups, topic.group(fmt.Sprint("g", i), "shared", nil))
	}
	topic.fill(5)
	// The sleep makes the saves queue up, so that they share commits.
	sqlExec(t, db, `
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		    PERFORM pg_sleep(0.002);
		    IF NEW.group_id IN (SELECT id FROM halfpast.groups WHERE name IN ('g3', 'g7', 'g11')) THEN RAISE 'refused'; END IF;
		    RETURN NEW;
		END $$;
		CREATE TRIGGER refuse BEFORE INSERT ON halfpast.group_states FOR EACH ROW EXECUTE FUNCTION refuse()`)
	for range 5 {
		replies := atOnce(t, len(groups), func(i int) (*apitest.Reply, error) {
			return topic.unchecked().Try(t.Context(), "POST", groups[i].groupPath+"/receive", apitest.JSON{"max": 1})
		})
		for i, reply := range replies {
			if i%4 == 3 {
				reply.Want(500)
			} else {
				reply.Want(200).Text("messages.0.receipt")
			}
		}
	}
}
