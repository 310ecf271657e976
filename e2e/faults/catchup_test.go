//go:build unix

package faults

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// backlog is enough messages for a read of them to count as catching up.
const backlog = 200

func standbyFlag(url string) string { return "--standby-url=" + url }

// fill publishes a backlog of texts to a topic with one queue, which it creates if need be. A node caches none of them
// unless the topic has a reader there.
func fill(t testing.TB, n *apitest.Node, topic, prefix string) (texts []string) {
	t.Helper()
	base, name, _ := strings.Cut(topic, "/v1/topics/")
	var messages []object
	for i := range backlog {
		texts = append(texts, fmt.Sprint(prefix, i))
		messages = append(messages, object{"topic": name, "body": texts[i]})
	}
	insist(t, n, http.MethodPut, topic, object{"queues": 1}).Want(200, 201)
	insist(t, n, http.MethodPost, base+"/v1/publish", object{"messages": messages}, apitest.Header("Idempotency-Key", name+prefix)).Want(201)
	return texts
}

// metric returns the value of one series, whose name goes on from halfpast_.
func metric(t testing.TB, n *apitest.Node, series string) int {
	t.Helper()
	found := regexp.MustCompile(`(?m)^halfpast_` + regexp.QuoteMeta(series) + ` (\d+)$`).FindSubmatch(n.Get("/metrics").Want(200).Body)
	if found == nil {
		t.Fatalf("the metrics lack %s", series)
	}
	value, err := strconv.Atoi(string(found[1]))
	must(t, err)
	return value
}

func standbyReads(t testing.TB, n *apitest.Node, outcome string) int {
	t.Helper()
	return metric(t, n, `standby_reads_total{outcome="`+outcome+`"}`)
}

func awaitStandbyInUse(t testing.TB, n *apitest.Node) {
	t.Helper()
	apitest.Eventually(t, "the standby to be in use", func() bool { return metric(t, n, "standby_up") == 1 })
}

// wantReplay checks that a topic's log has some texts, and that the standby had an outcome in reading them. A busy
// machine can make the standby too slow for one read, which then proves nothing about the outcome.
func wantReplay(t testing.TB, n *apitest.Node, outcome, topic string, want ...[]string) {
	t.Helper()
	wantOutcome(t, n, outcome, func() { wantTexts(t, stored(t, n, topic), slices.Concat(want...)...) })
}

func wantOutcome(t testing.TB, n *apitest.Node, outcome string, read func()) {
	t.Helper()
	if outcome != "unavailable" {
		awaitStandbyInUse(t, n)
	}
	before := standbyReads(t, n, outcome) + standbyReads(t, n, "unavailable")
	read()
	if standbyReads(t, n, outcome)+standbyReads(t, n, "unavailable") == before {
		t.Errorf("no read counted as %s", outcome)
	}
}

func wantLogged(t testing.TB, n *apitest.Node, phrase string) {
	t.Helper()
	apitest.Eventually(t, "the log to say "+phrase, func() bool { return strings.Contains(n.Logs(), phrase) })
}

// awaitReplay waits until the standby shows all that the primary has written so far.
func (p *pair) awaitReplay() {
	t := p.primary.t
	t.Helper()
	var written string
	p.primary.session(func(conn *pgx.Conn) { written = query[string](t, conn, `SELECT pg_current_wal_flush_lsn()::text`) })
	p.standby.session(func(conn *pgx.Conn) {
		apitest.Eventually(t, "the standby to replay", func() bool {
			return query[bool](t, conn, `SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn`, written)
		})
	})
}

// pauseReplay makes the standby lag. It goes on receiving, so synchronous commits do not wait for it.
func (p *pair) pauseReplay() (resume func()) {
	t, standby := p.standby.t, p.standby
	t.Helper()
	standby.session(func(conn *pgx.Conn) {
		pgtest.Exec(t, conn, `SELECT pg_wal_replay_pause()`)
		apitest.Eventually(t, "replay to pause", func() bool { return query[string](t, conn, `SELECT pg_get_wal_replay_pause_state()`) == "paused" })
	})
	return func() {
		standby.session(func(conn *pgx.Conn) { pgtest.Exec(t, conn, `SELECT pg_wal_replay_resume()`) })
	}
}

func TestCatchUpReadsGoToAStandbyThatHasThem(t *testing.T) {
	t.Parallel()
	const topics, team, late = "/v1/topics/", "/ns/team/v1/topics/t", "/ns/late/v1/topics/t"
	db := startPair(t, nil)
	way := newLink(t, db.standby.url())
	n := apitest.StartOn(t, db.primary.url(), standbyFlag(way.url))
	n.Put("/v1/namespaces/team", nil).Want(201)
	texts := map[string][]string{team: fill(t, n, team, "team")}
	for _, name := range []string{"read", "consumed", "grown", "remade", "trimmed", "hung", "dead", "restarted"} {
		texts[name] = fill(t, n, topics+name, name)
	}
	send(t, n, topics+"live", "one")
	db.awaitReplay()
	awaitStandbyInUse(t, n)

	wantTexts(t, stored(t, n, topics+"live"), "one")
	if standbyReads(t, n, "served") > 0 {
		t.Error("a live reader went to the standby")
	}
	wantReplay(t, n, "served", topics+"read", texts["read"])
	wantReplay(t, n, "served", team, texts[team])
	wantOutcome(t, n, "served", func() {
		n.Put(topics+"consumed/groups/g", object{"mode": "shared", "start": "earliest"}).Want(201)
		n.Post(topics+"consumed/groups/g/receive", object{"max": backlog}).Want(200).Has("messages.*.body", texts["consumed"])
	})
	if standbyReads(t, n, "served") == 0 {
		t.Error("the standby has served nothing")
	}

	// It lags behind publishes, a new namespace, a topic's delete and retention.
	resume := db.pauseReplay()
	wantReplay(t, n, "behind", topics+"grown", texts["grown"], fill(t, n, topics+"grown", "more"))
	n.Put("/v1/namespaces/late", nil).Want(201)
	wantReplay(t, n, "behind", late, fill(t, n, late, "late"))
	n.Delete(topics + "remade?force=true").Want(204)
	wantReplay(t, n, "behind", topics+"remade", fill(t, n, topics+"remade", "anew"))
	kept := fill(t, n, topics+"trimmed", "kept")
	pgtest.Exec(t, pgtest.Connect(t, db.primary.url()), fmt.Sprintf(`
		UPDATE halfpast.log SET stored_at = stored_at - CASE WHEN first_offset < %d THEN interval '2 hours' ELSE interval '2 minutes' END
		WHERE topic_id = (SELECT id FROM halfpast.topics WHERE name = 'trimmed')`, backlog))
	n.Put(topics+"trimmed", object{"retention": "1h"}).Want(200)
	apitest.Eventually(t, "retention", func() bool { return n.Get(topics+"trimmed").Want(200).Int("stored") == backlog })
	wantReplay(t, n, "behind", topics+"trimmed", kept)
	if standbyReads(t, n, "unavailable") == 0 {
		wantLogged(t, n, "lacks messages that are over a minute old")
	}
	resume()

	awaitStandbyInUse(t, n)
	way.set(trouble{stall: make(chan struct{})})
	wantReplay(t, n, "unavailable", topics+"hung", texts["hung"])
	if metric(t, n, "standby_up") != 0 || metric(t, n, `failures_total{source="standby"}`) == 0 {
		t.Error("the metrics do not show that the standby hangs")
	}
	n.Get("/readyz").Want(200)
	way.heal()
	awaitStandbyInUse(t, n)

	db.standby.crash()
	wantReplay(t, n, "unavailable", topics+"dead", texts["dead"])
	wantLogged(t, n, "the standby cannot be read")

	// A node starts without it. Once it is back, it serves even what an earlier run of the primary wrote.
	n.Stop()
	must(t, db.primary.server.Stop())
	db.primary.start()
	n.Restart()
	db.standby.start()
	wantReplay(t, n, "served", topics+"restarted", texts["restarted"])
}

func TestADivergedStandbyServesNothingWrong(t *testing.T) {
	t.Parallel()
	const copied, forked, shortened, promoted = "/v1/topics/copied", "/v1/topics/forked", "/v1/topics/shortened", "/v1/topics/promoted"
	db := startPair(t, nil)
	n := apitest.StartOn(t, db.primary.url())
	common := map[string][]string{}
	for _, topic := range []string{copied, forked, shortened, promoted} {
		common[topic] = fill(t, n, topic, "common")
	}
	n.Stop()

	// The URL names a copy of the database, whose topics have the same ids and whose rows are of the same era.
	inCopy := func(url string) string { return strings.Replace(url, "/postgres?", "/copy?", 1) }
	db.primary.session(func(conn *pgx.Conn) { pgtest.Exec(t, conn, `CREATE DATABASE copy TEMPLATE postgres`) })
	n.Restart()
	fill(t, n, copied, "original")
	reader := apitest.StartOn(t, inCopy(db.primary.url()), standbyFlag(db.standby.url()))
	own := fill(t, reader, copied, "copy")
	db.awaitReplay()
	wantReplay(t, reader, "diverged", copied, common[copied], own)
	reader.Stop()

	// The standby is promoted beside a primary that goes on, and each takes its own messages.
	reader = apitest.StartOn(t, db.primary.url(), standbyFlag(db.standby.url()))
	awaitStandbyInUse(t, reader)
	db.standby.promote()
	rival := apitest.StartOn(t, db.standby.url())
	fill(t, rival, promoted, "rival")
	wantReplay(t, reader, "unavailable", promoted, common[promoted], fill(t, n, promoted, "own"))
	wantLogged(t, reader, "the standby cannot be read")
	reader.Stop()

	// The old primary comes back as a standby on its old timeline, with messages that the new one never had.
	fill(t, n, forked, "lost")
	fill(t, n, shortened, "lost")
	n.Stop()
	must(t, db.primary.server.Stop())
	must(t, os.WriteFile(filepath.Join(db.primary.data(), "standby.signal"), nil, 0o644)) //nolint:gosec // PostgreSQL may run as another user
	db.primary.start()
	fresh := fill(t, rival, forked, "fresh")
	reader = apitest.StartOn(t, db.standby.url(), standbyFlag(db.primary.url()))
	wantReplay(t, reader, "diverged", forked, common[forked], fresh)
	wantReplay(t, reader, "diverged", shortened, common[shortened])
	if standbyReads(t, reader, "diverged") > 0 {
		wantLogged(t, reader, "may not be the primary's")
	}
	if served := standbyReads(t, reader, "served"); served > 0 {
		t.Errorf("a diverged standby served %d reads", served)
	}
}

func TestAStandbyURLThatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"--standby-url needs --database-url":           {"--data-dir", t.TempDir()},
		"--standby-url: the database URL is not valid": {"--database-url", pgtest.URL(t)},
	} {
		serve := apitest.Command(t, append([]string{"serve", "--listen=127.0.0.1:0"}, args...)...)
		serve.Env = append(serve.Environ(), "HALFPAST_STANDBY_URL=postgres://app:se/cret@127.0.0.1/app")
		output, err := serve.CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) || strings.Contains(string(output), "cret") {
			t.Errorf("serve ended with %v, want %q and no password:\n%s", err, want, output)
		}
	}
}
