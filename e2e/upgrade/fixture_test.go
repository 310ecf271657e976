//go:build unix

package upgrade

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

const (
	fixturePath = "testdata/first-release.json.gz"
	// checkURLMark stands in the fixture for the address of its producers, which is another in each run.
	checkURLMark = "{check_url}"
)

// fixture is what the first release left behind.
type fixture struct {
	StoppedAt time.Time         // by the database's clock
	Tables    map[string]string // as COPY writes them

	Exchanges []exchange
	View      string // the rows of viewQuery

	IDs      map[string]string          // of messages, by body
	Receipts map[string]string          // by group and body
	Offsets  map[string]json.RawMessage // received and not committed, by group
	Tokens   map[string]string          // cursors, tickets, API keys and secrets

	Options map[string][]string // each command's flags and variables
	Metrics []string
}

// exchange is a request that changes nothing, and the release's reply to it.
type exchange struct {
	Method, Path, Body string
	Header             map[string]string
	Status             int
	Replayed           string // the header Idempotent-Replayed
	Reply              string
}

func (e exchange) send(c *apitest.Client) *apitest.Reply {
	for name, text := range e.Header {
		c = c.With(apitest.Header(name, text))
	}
	return c.Do(e.Method, e.Path, e.Body)
}

// viewQuery reads every released column of the view, for every kind of message.
const viewQuery = `SELECT json_agg(m)::text FROM (
	SELECT topic, queue, "offset", id, published_at, stored_at, tag, keys, order_key, properties, content_type,
	       producer, transaction_id, md5(body::text) AS body, md5(body_bytes) AS body_bytes
	FROM halfpast.messages WHERE topic = 'kinds' ORDER BY queue, "offset") m`

// loadFixture reads the fixture, with its producers at checkURL.
func loadFixture(t *testing.T, checkURL string) *fixture {
	t.Helper()
	unzipped, err := gzip.NewReader(bytes.NewReader(readFile(t, fixturePath)))
	check(t, err)
	var text bytes.Buffer
	_, err = text.ReadFrom(unzipped)
	check(t, err)
	f := new(fixture)
	check(t, json.Unmarshal(bytes.ReplaceAll(text.Bytes(), []byte(checkURLMark), []byte(checkURL)), f))
	return f
}

func (f *fixture) save(t *testing.T, checkURL string) {
	t.Helper()
	text, err := json.MarshalIndent(f, "", "\t")
	check(t, err)
	var zipped bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&zipped, gzip.BestCompression)
	check(t, err)
	_, err = zipper.Write(bytes.ReplaceAll(text, []byte(checkURL), []byte(checkURLMark)))
	check(t, err)
	check(t, zipper.Close())
	check(t, os.WriteFile(fixturePath, zipped.Bytes(), 0o644))
}

// dump returns the rows of every table.
func (db database) dump() map[string]string {
	db.t.Helper()
	tables := map[string]string{}
	for _, table := range db.tables() {
		var rows strings.Builder
		_, err := db.PgConn().CopyTo(db.t.Context(), &rows, `COPY halfpast.`+table+` TO STDOUT`)
		check(db.t, err)
		tables[table] = rows.String()
	}
	return tables
}

// restore makes an empty database what the release left. The schema comes from the release's one migration, which
// TestTheReleasedMigrationIsUnchanged pins.
func (db database) restore(f *fixture) {
	db.t.Helper()
	db.exec(`CREATE SCHEMA halfpast; CREATE TABLE halfpast.schema_migrations (version bigint PRIMARY KEY, dirty boolean NOT NULL)`)
	db.exec(string(readFile(db.t, root, "migrations", "0001_init.up.sql")))
	db.exec(`DELETE FROM halfpast.settings`)
	for table, rows := range f.Tables {
		_, err := db.PgConn().CopyFrom(db.t.Context(), strings.NewReader(rows), `COPY halfpast.`+table+` FROM STDIN`)
		check(db.t, err)
	}
	db.exec(`SELECT setval(pg_get_serial_sequence('halfpast.outbox', 'seq'), max(seq)) FROM halfpast.outbox`)
}
