//go:build unix

package upgrade

import (
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

// The next release does not exist, so its migration is made up, and today's binary is the one that is put back.
func TestANodeGoesBackPastAMigrationThatOnlyAdds(t *testing.T) {
	t.Parallel()
	const group = "/v1/topics/orders/groups/points"
	n := apitest.Start(t)
	n.Put(group, `{"mode": "ordered"}`).Want(201)
	publish := func(body string) {
		t.Helper()
		n.Post("/v1/topics/orders/messages", object{"body": body, "order_key": "k"}).Want(201)
	}
	publish("before")

	// Every table gains a column, which would break a statement that relied on * or on the order of columns.
	db := connect(t, n.DatabaseURL)
	for _, table := range db.tables() {
		db.exec(`ALTER TABLE halfpast.` + table + ` ADD from_the_next_release text`)
	}
	db.exec(`CREATE TABLE halfpast.from_the_next_release (); UPDATE halfpast.schema_migrations SET version = version + 1`)
	newer := value[int](db, `SELECT version FROM halfpast.schema_migrations`)
	publish("beside")

	n.Restart()
	n.Get("/readyz").Want(200)
	publish("put back")
	db.exec(`SELECT halfpast.publish('orders', '"from SQL"'::json, order_key => 'k', delay => '1 ms')`)
	await(t, n.Client, "/v1/topics/orders", "appended", 4)
	n.Put("/v1/producers/shop", nil).Want(201)
	n.Post("/v1/producers/shop/transactions", `{"id": "t", "messages": [{"topic": "orders", "body": "committed", "order_key": "k"}]}`).Want(201)
	n.Post("/v1/producers/shop/transactions/t/commit", nil).Want(200)
	opened{Client: n.Client, t: t}.wantDeliveries(group, "worker", "before #1", "beside #1", "put back #1", "from SQL #1", "committed #1")
	if got := value[int](db, `SELECT version FROM halfpast.schema_migrations`); got != newer {
		t.Errorf("the schema's version went from %d to %d", newer, got)
	}

	n.Stop()
	db.exec(`UPDATE halfpast.settings SET oldest_binary = $1`, newer)
	out, err := apitest.Command(t, "serve", "--listen=127.0.0.1:0", "--database-url", n.DatabaseURL).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "upgrade Halfpast") {
		t.Errorf("a node that the schema shuts out ended with %v:\n%s", err, out)
	}
}
