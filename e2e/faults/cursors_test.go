//go:build unix

package faults

import (
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// clockAhead makes it look as if what is in the log was stored by a server whose clock is an hour ahead of every
// later one's. stored_at never goes back, so all later messages get the same one, and times tell them apart no more.
func clockAhead(p *postgres) {
	p.session(func(conn *pgx.Conn) {
		pgtest.Exec(p.t, conn, `UPDATE halfpast.log SET stored_at = stored_at + interval '1 hour'`)
	})
}

// readOn reads from a cursor, once the node has found its database.
func readOn(t *testing.T, n *apitest.Node, topic, cursor string) *apitest.Reply {
	t.Helper()
	return insist(t, n, http.MethodGet, topic+"/messages?cursor="+cursor, nil).Want(200)
}

func TestCursorsAcrossAPromotionOfAStandbyWhoseClockIsBehind(t *testing.T) {
	t.Parallel()
	db := startPair(t, nil)
	n := apitest.StartOn(t, db.url())
	// Each topic loses two messages, and then gets these.
	fresh := map[string][]string{
		newTopic(t, n, "fewer"):   {"new1"},
		newTopic(t, n, "as-many"): {"new1", "new2"},
		newTopic(t, n, "more"):    {"new1", "new2", "new3"},
		newTopic(t, n, "expired"): {"new1", "new2"},
	}
	const expired = "/v1/topics/expired"
	safe := map[string]string{}
	for topic := range fresh {
		send(t, n, topic, "kept")
	}
	clockAhead(db.primary)
	for topic := range fresh {
		safe[topic] = n.Get(topic + "/messages?start=latest").Want(200).Text("cursor")
	}
	db.primary.awaitStandby()
	db.standby.crash()

	lost := map[string][]string{}
	for topic := range fresh {
		stream := n.Stream(topic + "/stream")
		send(t, n, topic, "lost1", "lost2")
		stream.Next().Has("body", "lost1")
		stream.Next().Has("body", "lost2")
		lost[topic] = []string{
			stream.LastID,
			readOn(t, n, topic, safe[topic]).Text("cursor"),
			n.Get(topic + "/messages?start=latest").Want(200).Text("cursor"),
		}
		stream.Close()
	}
	// This stream stays open. Its node is frozen, so that it sees the new log only when that is past its cursor.
	frozen := apitest.StartOn(t, db.url())
	open := frozen.Stream("/v1/topics/more/stream")
	open.NextBlock()
	frozen.Freeze()

	db.primary.crash()
	db.standby.start()
	db.standby.promote()
	for topic, bodies := range fresh {
		send(t, n, topic, bodies...)
	}
	frozen.Thaw()
	if event := open.Next(); event.Name != "gap" {
		t.Errorf("the open stream went on with %s", event.Body)
	}
	open.Next().Has("body", "new1")

	for topic, bodies := range fresh {
		readOn(t, n, topic, safe[topic]).Has("gap", nil).Has("messages.*.body", bodies)
		for _, cursor := range lost[topic] {
			next := readOn(t, n, topic, cursor).Has("gap", true).Has("messages.*.body", bodies).Text("cursor")
			readOn(t, n, topic, next).Has("gap", nil).Has("messages", []any{})
		}
	}

	// Retention takes just as many as the cursor had passed, so that no message is left to show what happened.
	caughtUp := readOn(t, n, expired, safe[expired]).Text("cursor")
	db.standby.session(func(conn *pgx.Conn) {
		pgtest.Exec(t, conn, `UPDATE halfpast.log SET stored_at = stored_at - interval '2 hours'
			WHERE topic_id = (SELECT id FROM halfpast.topics WHERE name = 'expired')`)
	})
	n.Put(expired, object{"retention": "1ms"}).Want(200)
	apitest.Eventually(t, "retention", func() bool { return n.Get(expired).Want(200).Int("stored") == 0 })
	readOn(t, n, expired, lost[expired][0]).Has("gap", true)
	readOn(t, n, expired, caughtUp).Has("gap", nil)
}

func TestRestartsOfPostgreSQLGiveCursorsNoGap(t *testing.T) {
	t.Parallel()
	db := startPostgres(t, installedBinaries(t), nil)
	n := apitest.StartOn(t, db.url())
	restart := func() {
		db.crash()
		db.start()
	}
	busy, emptied := newTopic(t, n, "busy"), newTopic(t, n, "emptied")
	send(t, n, busy, "one")
	send(t, n, emptied, "gone")
	n.Put(emptied, object{"retention": "1ms"}).Want(200)
	apitest.Eventually(t, "retention", func() bool { return n.Get(emptied).Want(200).Int("stored") == 0 })
	restart()

	// These are given out by a later PostgreSQL than the one that wrote what they have passed.
	read := readOn(t, n, busy, "").Has("messages.*.body", []string{"one"}).Text("cursor")
	latest := n.Get(busy + "/messages?start=latest").Want(200).Text("cursor")
	atFloor := readOn(t, n, emptied, "").Text("cursor")
	send(t, n, busy, "two")
	restart()

	send(t, n, busy, "three")
	for _, cursor := range []string{read, latest} {
		readOn(t, n, busy, cursor).Has("gap", nil).Has("messages.*.body", []string{"two", "three"})
	}
	readOn(t, n, emptied, atFloor).Has("gap", nil)
}
