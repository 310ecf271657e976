package e2e

import (
	"fmt"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

// A plan made on an empty table is kept while the table grows. If it finds a row by walking another index that merely
// starts with the same column, each call costs as much as the table is long.
func TestPlansMadeOnEmptyTablesFindRowsByTheirKeys(t *testing.T) {
	t.Parallel()
	const calls = 30
	n := apitest.Start(t)
	n.Put("/v1/producers/shop", nil).Want(201)
	n.Put("/v1/topics/orders/groups/g", `{"mode": "shared", "backoff": ["1ms"]}`).Want(201)
	for i := range calls {
		n.Post("/v1/producers/shop/transactions", fmt.Sprintf(`{"id": "t%d", "messages": [{"topic": "orders", "body": 1}]}`, i)).Want(201)
		n.Post(fmt.Sprintf("/v1/producers/shop/transactions/t%d/commit", i), nil).Want(200)
		n.Post("/v1/topics/orders/messages", `{"body": 1, "delay": "1h", "timer": "unpaid"}`).Want(201)
		n.Delete("/v1/topics/orders/timers/unpaid").Want(204)
		for _, settle := range []string{"nack", "ack"} {
			receipts := n.Post("/v1/topics/orders/groups/g/receive", `{"wait": "30s"}`).Want(200).Texts("messages.*.receipt")
			n.Post("/v1/topics/orders/groups/g/"+settle, apitest.JSON{"receipts": receipts}).Want(200)
		}
	}
	n.Stop() // a backend reports its counts when it exits

	db := tablesConn(t, n.DatabaseURL)
	for index, each := range map[string]int{"transactions_pkey": 1, "timers_pkey": 3, "retries_pkey": 1} {
		apitest.Eventually(t, index+" to have been used by every call", func() bool {
			// On Citus the index is a shard's, with its id after the name.
			return sqlValue[int](t, db, `SELECT sum(idx_scan) FROM pg_stat_user_indexes WHERE starts_with(indexrelname, $1)`, index) >= each*calls
		})
	}
}
