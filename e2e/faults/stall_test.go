//go:build unix

package faults

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// stuckBody is the message at which a link stalls.
const stuckBody = "stuck-in-the-middle"

// jam is a node that stopped halfway through a write, with its locks held, and a healthy node beside it.
type jam struct {
	stuck, other *apitest.Node
	way          *link
	topic        string
}

func newJam(t *testing.T) *jam {
	t.Helper()
	url := pgtest.URL(t)
	j := &jam{way: newLink(t, url)}
	j.stuck, j.other = apitest.StartOn(t, j.way.url), apitest.StartOn(t, url)
	t.Cleanup(j.way.heal) // before the node is asked to stop
	j.topic = newTopic(t, j.stuck, "t")
	send(t, j.stuck, j.topic, "before")
	return j
}

// begin sends a request with stuckBody in it, and waits until its half-finished transaction holds a lock.
func (j *jam) begin(t *testing.T, path string, body object, options ...apitest.Option) (reply func() *apitest.Reply) {
	t.Helper()
	db := pgtest.Connect(t, j.other.DatabaseURL)
	j.way.set(trouble{stallAt: []byte(stuckBody)})
	reply = inBackground(t, j.stuck, path, body, options...)
	apitest.Eventually(t, "the write to stall with a lock held", func() bool {
		return j.way.current().stall != nil && query[bool](t, db, `
			SELECT EXISTS (SELECT FROM pg_stat_activity JOIN pg_locks USING (pid)
			WHERE datname = current_database() AND wait_event = 'ClientRead' AND backend_xid IS NOT NULL AND granted AND mode = 'ExclusiveLock'
			  AND locktype = 'advisory')`)
	})
	return reply
}

func TestLinkStalledInTheMiddleOfAPublish(t *testing.T) {
	t.Parallel()
	const stall = 15 * time.Second
	j, key := newJam(t), apitest.Header("Idempotency-Key", stuckBody)
	reader := j.other.Stream(j.topic + "/stream?start=earliest")
	reader.Next().Has("body", "before")
	reply, healAt := j.begin(t, j.topic+"/messages", object{"body": stuckBody}, key), time.Now().Add(stall)

	send(t, j.other, j.topic, "during")
	reader.Next().Has("body", "during").Has("offset", 1)
	pause(t.Context(), time.Until(healAt))
	j.way.heal()

	got := reply().Want(201, 503)
	send(t, j.stuck, j.topic, "after")
	if landed := slices.Contains(stored(t, j.other, j.topic), stuckBody); got.Status == http.StatusCreated && !landed ||
		got.Value("code") == string(api.ProblemCodeUnavailable) && landed {
		t.Errorf("the stalled publish answered %s, but whether it is in the log is %t", got.Body, landed)
	}
	send(t, j.stuck, j.topic, stuckBody)
	awaitStored(t, j.other, j.topic, "before", "during", "after", stuckBody)
	for _, text := range stored(t, j.other, j.topic)[2:] {
		reader.Next().Has("body", text)
	}
}

// The stall only fixes the moment of the freeze. Frozen, the node cannot time out and let go, so the others must free themselves.
func TestFrozenNodeDoesNotKeepItsLocks(t *testing.T) {
	t.Parallel()
	j := newJam(t)
	group := j.topic + "/groups/g"
	j.stuck.Put(group, object{"mode": "shared", "lease": "1h"}).Want(201)
	receipts := j.stuck.Post(group+"/receive", nil).Want(200).Texts("messages.*.receipt")
	reply := j.begin(t, "/v1/publish", object{"ack": receipts, "messages": []object{{"topic": "t", "body": stuckBody}}})
	j.stuck.Freeze()

	insist(t, j.other, http.MethodPost, group+"/ack", object{"receipts": receipts}).Want(200).Has("stale", []string{})
	send(t, j.other, j.topic, "during")
	j.way.heal()
	j.stuck.Thaw()

	reply().Want(409, 503) // its receipt is stale by now
	send(t, j.stuck, j.topic, "after")
	wantTexts(t, stored(t, j.stuck, j.topic), "before", "during", "after")
}

func TestAnotherClientsOpenTransactionBlocksNothing(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	a, b := twoNodes(t, url)
	// Like a report or a backup, it has an id, a snapshot, and a reader's lock on each of our tables.
	report := pgtest.Connect(t, url)
	tables := query[string](t, report, `SELECT string_agg(format('halfpast.%I', tablename), ', ') FROM pg_tables WHERE schemaname = 'halfpast'`)
	pgtest.Exec(t, report, `BEGIN ISOLATION LEVEL REPEATABLE READ`, `LOCK `+tables+` IN ACCESS SHARE MODE`,
		`CREATE TABLE report AS SELECT count(*) FROM halfpast.messages`)
	mainFlow(t, a, b)
	awaitPromptWakes(t, a, b, "wakes")
	pgtest.Exec(t, report, `SELECT FROM report`, `COMMIT`) // nobody has ended it
}
