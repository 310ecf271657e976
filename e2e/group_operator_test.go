package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// seekCounts makes a seek as a dry run and then for real, and checks that both count alike.
func (r *rig) seekCounts(request apitest.JSON, redelivered, skipped int) {
	r.t.Helper()
	for _, dryRun := range []bool{true, false} {
		request["dry_run"] = dryRun
		r.call("seek", request).Has("redelivered", redelivered).Has("skipped", skipped).Has("exact", true)
	}
}

func toOffset(offset int) apitest.JSON {
	return apitest.JSON{"offsets": []apitest.JSON{{"queue": 0, "next_offset": offset}}}
}

func TestSeekCountsLeasedParkedAndSettledMessages(t *testing.T) {
	inGroupModes(t, groupAckModes, nil, func(_ *testing.T, g *rig) {
		g.fill(10)
		receipts := rigReceipts(g.poll("a", 8))
		g.settle("ack", receipts[0], receipts[4], receipts[7])
		g.nack(apitest.JSON{"delay": "1h"}, receipts[1], receipts[5])
		g.seekCounts(toOffset(3), 2, 2) // 4 and 7 come again; 1 and 2 never do
		g.status().Has("lag", 7).Has("retrying", 0)
		g.seekCounts(apitest.JSON{"to": "latest"}, 0, 7)
		g.seekCounts(apitest.JSON{"to": "earliest"}, 10, 0)
	})
}

func TestSeekCountsMessagesThatWaitBehindAKey(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "ordered", nil)
	for range 4 {
		g.send(apitest.JSON{"order_key": "stuck"}, apitest.JSON{})
	}
	g.settle("ack", rigReceipts(g.poll("a", 10).Has("messages.*.offset", []int{0, 1, 3, 5, 7}))[1:]...)
	g.seekCounts(toOffset(3), 3, 2) // 3, 5 and 7 come again; 0 and 2 never do
}

func TestSeekCountsOverAllTheConsumersThatItMoves(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "broadcast", nil)
	g.fill(10)
	g.settle("ack", rigReceipts(g.poll("ahead", 8))...)
	g.settle("ack", rigReceipts(g.poll("behind", 1))...)
	g.seekCounts(toOffset(5), 3, 4)
	g.seekCounts(apitest.JSON{"to": "earliest", "consumer": "ahead"}, 5, 0)
}

func TestSeekLeavesOutWhatTheFilterRefuses(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"tags": "paid"}, func(_ *testing.T, g *rig) {
		for range 4 {
			g.send(apitest.JSON{"tag": "paid"}, apitest.JSON{"tag": "new"})
		}
		g.settle("ack", rigReceipts(g.poll("a", 2))...)
		g.seekCounts(toOffset(1), 1, 0)
		g.seekCounts(apitest.JSON{"to": "latest"}, 0, 3)
		g.seekCounts(apitest.JSON{"to": "earliest"}, 4, 0)
	})
}

func TestSeekSaysWhenItCouldNotTryTheFilterOnAll(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "broadcast", apitest.JSON{"tags": "paid"})
	g.nothing("a")
	g.nothing("b")
	g.flood(101, apitest.JSON{})
	g.call("seek", apitest.JSON{"to": "latest", "dry_run": true}).Has("exact", false).Has("skipped", 2000)
}

func TestASearchOfDeadLettersGoesOnToTheLast(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", apitest.JSON{"max_attempts": 1, "lease": "100ms"})
	const text = `订单 "1" $t`
	ids := g.send(apitest.JSON{"keys": []string{"other", text}}, apitest.JSON{"order_key": text}, apitest.JSON{"tag": text})
	g.flood(10, apitest.JSON{})
	ids = append(ids, g.fill(1, apitest.JSON{"keys": []string{text}, "delay": "1ms", "timer": "late"})...)
	apitest.Eventually(t, "all to die", func() bool {
		g.unchecked().Post(g.groupPath+"/receive", apitest.JSON{"max": 1000}).Want(200)
		return g.status().Int("dead") == 10_004
	})
	search := func(text string, limit int) (found []string, pages int) {
		path := fmt.Sprintf("%s/dead-letters?search=%s&limit=%d", g.groupPath, url.QueryEscape(text), limit)
		for next := ""; ; {
			page := g.Get(path + next).Want(200)
			found = append(found, page.Texts("messages.*.id")...)
			pages++
			if page.Value("next_page") == nil {
				return found, pages
			}
			next = "&page=" + page.Text("next_page")
		}
	}
	for _, c := range []struct {
		text  string
		limit int
		want  []string
	}{
		{text, 1, []string{ids[0], ids[1], ids[3]}},
		{text, 10, []string{ids[0], ids[1], ids[3]}},
		{"late", 10, ids[3:]},
		{strings.ToUpper(ids[2]), 10, ids[2:3]},
		{"订单", 10, nil},
	} {
		if found, pages := search(c.text, c.limit); !slices.Equal(found, c.want) || pages < 2 {
			t.Errorf("%q finds %v in %d pages, want %v in several", c.text, found, pages, c.want)
		}
	}
}

func TestPurgeTakesExactlyWhatWasShown(t *testing.T) {
	inGroupModes(t, []string{"shared", "broadcast"}, nil, func(_ *testing.T, g *rig) {
		die := func(consumer, cause string) { g.bury(cause, rigReceipts(g.poll(consumer, 1))...) }
		letters := g.groupPath + "/dead-letters"
		ids := g.fill(8)
		for _, cause := range []string{"timeout", "timeout", "read timeout", ""} {
			die("a", cause)
		}
		g.Get(letters+"?error_equals=").Has("messages.*.id", ids[3:4])
		tokens := []string{
			g.Get(letters+"?error_equals=timeout").Has("messages.*.id", ids[:2]).Text("through"),
			g.Get(letters+"/errors").Has("errors.0", apitest.JSON{"error": "timeout", "count": 2}).Text("through"),
			g.call("dead-letters/purge", apitest.JSON{"error_equals": "timeout", "dry_run": true}).Has("count", 2).Text("through"),
		}

		// One that was shown dies again, and two that were not die for the first time.
		g.call("dead-letters/redrive", apitest.JSON{"ids": ids[:1]}).Has("count", 1)
		die("a", "timeout")
		die("a", "timeout")
		die("b", "timeout")
		for _, through := range tokens {
			g.Get(letters+"?error_equals=timeout&through="+through).Has("messages.*.id", ids[1:2]).Has("through", through)
		}
		g.call("dead-letters/purge", apitest.JSON{"error_equals": "timeout", "through": tokens[0]}).Has("count", 1)
		g.call("dead-letters/redrive", apitest.JSON{"all": true, "through": tokens[1]}).Has("count", 2)
		g.call("dead-letters/purge", apitest.JSON{"error_equals": "timeout"}).Has("count", 3)
		g.status().Has("dead", 0)
	})
}

func TestSelectionsOfDeadLettersThatMakeNoSenseAreRefused(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", nil)
	foreign := g.Get(g.group("other", "shared", nil).groupPath + "/dead-letters").Text("through")
	purge := g.groupPath + "/dead-letters/purge"
	g.Post(purge, apitest.JSON{"all": true, "through": foreign}).Problem(400, "invalid", "another group")
	g.Post(purge, apitest.JSON{"all": true, "through": ""}).Problem(400, "invalid", "not a token")
	g.Post(purge, apitest.JSON{"error": "a", "error_equals": "a"}).Problem(400, "invalid", "exactly one")
	g.Post(purge, apitest.JSON{"error_equals": "\x00"}).Problem(400, "invalid", "error_equals")
	g.Get(g.groupPath+"/dead-letters?error=a&error_equals=a").Problem(400, "invalid", "one of them")
}

// duringADeath makes a request while a step has stored a dead letter and not committed, and returns the reply. The
// request must wait for that step.
func duringADeath(g *rig, db *pgx.Conn, method, path string) *apitest.Reply {
	t := g.t
	t.Helper()
	untilWaiting := func(sessions int) {
		apitest.Eventually(t, "a wait for a lock", func() bool {
			return sessions == sqlValue[int](t, db, `SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'advisory'
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
		})
	}
	g.fill(1)
	receipts := rigReceipts(g.poll("a", 1))
	sqlExec(t, db, `SELECT pg_advisory_lock(1)`)
	nack := g.later("POST", g.groupPath+"/nack", apitest.JSON{"receipts": receipts, "dead": true})
	untilWaiting(1)
	reply := g.later(method, path, nil)
	untilWaiting(2)
	sqlExec(t, db, `SELECT pg_advisory_unlock(1)`)
	nack().Want(200)
	return reply()
}

func TestADeadLetterThatIsBeingStoredIsNotMissed(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	db := tablesConn(t, n.DatabaseURL)
	sqlExec(t, db, `CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END $$`)
	clients := map[string]*apitest.Client{"halfpast": n.Client}
	if !pgtest.OnCitus() { // where the first is a namespace already
		clients["halfpast_other"] = newNamespace(n.Client, "other")
	}
	for schema, c := range clients {
		sqlExec(t, db, `CREATE TRIGGER linger AFTER INSERT ON `+schema+`.dead_letters FOR EACH ROW EXECUTE FUNCTION linger()`)
		for _, mode := range []string{"shared", "broadcast"} {
			g := newRigOn(t, c).group("g", mode, nil)
			duringADeath(g, db, "DELETE", g.groupPath).Problem(409, "in_use", "dead letters")

			shown := duringADeath(g, db, "GET", g.groupPath+"/dead-letters").Want(200)
			g.call("dead-letters/purge", apitest.JSON{"all": true, "through": shown.Text("through")}).Has("count", shown.Len("messages"))
		}
	}
}
