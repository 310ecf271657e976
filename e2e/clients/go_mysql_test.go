//go:build unix

package clients

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/internal/apitest"
)

// These are the hazards that only MySQL has, and that the scenarios' protocol cannot express.
func TestTheGoClientOnMySQL(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	s := &scene{T: t, admin: node.Client, name: "shop"}
	db := newMariaDB(t).newDatabase(t)
	c, err := client.New(node.URL, client.Options{HTTPClient: node.HTTP})
	s.check(err)
	producer := client.NewMySQLProducer(c, s.name, db.db)
	s.check(producer.CreateBarrier(t.Context()))
	s.admin.Put(s.producer(), nil).Want(201)
	transact := func(id string, work func(*sql.Tx) error) error {
		messages := []client.Message{{Topic: s.name, Body: id}}
		_, err := producer.Transact(t.Context(), client.Transaction{ID: id, OrderKey: "A-1001", Messages: messages}, work)
		return err
	}

	// A check gives up on a transaction that stays open, and the lock has the name that the manual gives.
	s.check(transact("long", func(*sql.Tx) error {
		same(s, "the lock is free", db.count(s, `SELECT IS_FREE_LOCK('halfpast:c5af999b7d99ea29')`), 0)
		decided, err := producer.Resolve(t.Context(), 0)
		same(s, "decided", decided, 0)
		return err
	}))

	// A deadlock ends a transaction as this does, and the commit that follows succeeds.
	db.db.SetMaxOpenConns(1)
	err = transact("undone", func(tx *sql.Tx) error {
		_, err := tx.ExecContext(t.Context(), "ROLLBACK")
		s.check(err)
		_, err = tx.ExecContext(t.Context(), "INSERT INTO orders VALUES ('shop', 'undone')")
		return err
	})
	if err == nil || errors.Is(err, client.ErrOutcomeUnknown) {
		t.Errorf("work that was rolled back ended with %v", err)
	}
	s.admin.Get(s.topic()+"/messages").Has("messages.*.body", []string{"long"})
	same(s, "locks left on the pool's connection", db.count(s, `SELECT RELEASE_ALL_LOCKS()`), 0)
	same(s, "rows of the work that went on", db.count(s, `SELECT count(*) FROM orders`), 0)
	same(s, "the connection's autocommit", db.count(s, `SELECT @@SESSION.autocommit`), 1)
	same(s, "its wait", db.count(s, `SELECT @@SESSION.innodb_lock_wait_timeout`), 50)

	db.exec(s, `INSERT INTO halfpast_barrier SELECT 'shop', seq, 'commit', UTC_TIMESTAMP() - INTERVAL 5 DAY FROM seq_1_to_501`)
	pruned, err := producer.PruneBarrier(t.Context())
	s.check(err)
	same(s, "rows pruned", pruned, 501)
}
