//go:build unix

package faults

import (
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestThroughPgBouncer(t *testing.T) {
	t.Parallel()
	a, b := twoNodes(t, pgtest.PgBouncer(t, pgtest.URL(t)))
	mainFlow(t, a, b)
}

func TestOldestAndNewestPostgreSQL(t *testing.T) {
	t.Parallel()
	for _, major := range []string{"14", "18"} {
		t.Run(major, func(t *testing.T) {
			t.Parallel()
			variable := "HALFPAST_TEST_PG" + major + "_BIN"
			if os.Getenv(variable) == "" {
				pgtest.Missing(t, "PostgreSQL "+major+" (set "+variable+")")
			}
			db := startPostgres(t, os.Getenv(variable), nil)
			if got := query[int](t, pgtest.Connect(t, db.url()), `SELECT current_setting('server_version_num')::int / 10000`); strconv.Itoa(got) != major {
				t.Fatalf("%s has PostgreSQL %d", variable, got)
			}
			a, b := twoNodes(t, db.url())
			mainFlow(t, a, b)
		})
	}
}

func TestAsAPlainRoleBesideAnApplication(t *testing.T) {
	t.Parallel()
	const outsideOurSchema = `SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class
		WHERE relnamespace::regnamespace::text NOT IN ('halfpast', 'pg_toast', 'pg_catalog', 'information_schema')`
	u, err := url.Parse(pgtest.URL(t))
	must(t, err)
	app, database := pgtest.Connect(t, u.String()), u.Path[1:]
	role := "plain_" + database
	pgtest.Exec(t, app,
		`CREATE ROLE `+role+` LOGIN PASSWORD 'plain'`,
		`GRANT CREATE ON DATABASE `+database+` TO `+role,
		// The application has names that we might use, and they come first on the search path.
		`CREATE TABLE schema_migrations AS SELECT 9999 AS version, true AS dirty`,
		`CREATE TABLE messages AS SELECT 'theirs' AS body`,
		`CREATE TABLE topics ()`, `CREATE TABLE groups ()`, `CREATE TABLE timers ()`, `CREATE TABLE transactions ()`,
		// Small numbers are what applications lock.
		`SELECT count(pg_advisory_lock(n)), count(pg_advisory_lock(n / 10, n % 10)) FROM generate_series(0, 99) n`)
	before := query[string](t, app, outsideOurSchema)

	u.User = url.UserPassword(role, "plain")
	a, b := twoNodes(t, u.String())
	mainFlow(t, a, b)

	if after := query[string](t, app, outsideOurSchema); after != before {
		t.Errorf("outside the schema halfpast there was %q, and now there is %q", before, after)
	}
	wantTexts(t, query[[]string](t, app, `SELECT array_agg(body) FROM messages`), "theirs")
}

func TestBackupRestoresToAWorkingService(t *testing.T) {
	t.Parallel()
	const producer = "/v1/producers/shop"
	old := apitest.Start(t)
	topic := newTopic(t, old, "t")
	shared, cluster := topic+"/groups/shared", topic+"/groups/cluster"
	old.Put(shared, object{"mode": "shared", "lease": "1h"}).Want(201)
	old.Put(cluster, nil).Want(201)
	send(t, old, topic, "settled", "dead", "held")
	receipts := old.Post(shared+"/receive", nil).Want(200).Texts("messages.*.receipt")
	old.Post(shared+"/ack", object{"receipts": receipts[:1]}).Want(200)
	old.Post(shared+"/nack", object{"receipts": receipts[1:2], "dead": true, "error": "poison"}).Want(200)
	offsets := old.Post(cluster+"/receive", object{"consumer": "c", "max": 2}).Want(200).Value("offsets")
	old.Post(cluster+"/commit", object{"consumer": "c", "offsets": offsets}).Want(200)
	cursor := old.Get(topic + "/messages").Want(200).Text("cursor")
	due := old.Post(topic+"/messages", object{"body": "timer", "timer": "later", "delay": "1h"}).Want(201).Text("deliver_at")
	old.Put(topic+"/schedules/yearly", object{"cron": "@yearly", "message": object{"body": "tick"}}).Want(201)
	secret := old.Put(producer, object{"check_url": checkEndpoint(t, func() string { return "commit" }), "check_after": "1h"}).Want(201).Text("secret")
	old.Post(producer+"/transactions", half("open", "t", "half")).Want(201)
	old.Post(producer+"/transactions", half("dropped", "t", "dropped")).Want(201)
	old.Post(producer+"/transactions/dropped/rollback", nil).Want(200)

	dump, restored := filepath.Join(t.TempDir(), "dump"), pgtest.URL(t)
	runTool(t, "pg_dump", "--format=custom", "--schema=halfpast", "--file", dump, "--dbname", old.DatabaseURL)
	old.Stop()
	runTool(t, "pg_restore", "--single-transaction", "--dbname", restored, dump)
	n := apitest.StartOn(t, restored)

	send(t, n, topic, "held") // its idempotency key still holds
	wantTexts(t, stored(t, n, topic), "settled", "dead", "held")
	n.Get(shared).Want(200).Has("in_flight", 1).Has("dead", 1)
	n.Post(shared+"/ack", object{"receipts": receipts}).Want(200).Has("stale", receipts[:2])
	n.Get(shared+"/dead-letters").Want(200).Has("messages.*.error", []string{"poison"})
	n.Post(shared+"/dead-letters/redrive", object{"all": true}).Want(200).Has("count", 1)
	n.Post(shared+"/receive", nil).Want(200).Has("messages.*.body", []string{"dead"})
	n.Post(cluster+"/receive", object{"consumer": "c"}).Want(200).Has("messages.*.body", []string{"held"})

	n.Get(producer).Want(200).Has("secret", secret)
	n.Post(producer+"/transactions/dropped/commit", nil).Problem(409, "already_decided")
	n.Post(producer+"/transactions/open/check", nil).Want(200)
	n.Get(topic+"/schedules/yearly").Want(200).Has("cron", "@yearly")
	n.Get(topic+"/timers/later").Want(200).Has("deliver_at", due)
	n.Patch(topic+"/timers/later", object{"delay": "50ms"}).Want(200)
	awaitStored(t, n, topic, "settled", "dead", "held", "half", "timer")
	n.Get(topic+"/messages?cursor="+cursor).Want(200).Has("messages.*.offset", []int{3, 4}).Has("gap", nil)
	flowOfGroups(t, n, n) // what is new gets ids that the restored rows do not have
}

func TestNewerSchemaIsRefused(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	n.Stop()
	pgtest.Exec(t, pgtest.Connect(t, n.DatabaseURL), `UPDATE halfpast.schema_migrations SET version = version + 1;
		UPDATE halfpast.settings SET oldest_binary = (SELECT version FROM halfpast.schema_migrations)`)
	var output strings.Builder
	serve := apitest.Command(t, "serve", "--listen=127.0.0.1:0", "--database-url", n.DatabaseURL)
	serve.Stdout, serve.Stderr = &output, &output
	must(t, serve.Start())
	defer time.AfterFunc(apitest.Patience, func() { _ = serve.Process.Kill() }).Stop()
	if err := serve.Wait(); serve.ProcessState.ExitCode() <= 0 || !strings.Contains(output.String(), "schema is newer") {
		t.Errorf("serve ended with %v, want a refusal that names the schema:\n%s", err, &output)
	}
}
