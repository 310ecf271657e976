package e2e

import (
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

// A namespace that is restored beside its original has the same topic ids, and soon other messages at the same offsets.
func TestACopyOfANamespaceNeverGetsTheOriginalsMessages(t *testing.T) {
	t.Parallel()
	const path = "/v1/topics/orders"
	n := apitest.Start(t, apitest.InDefault)
	db := sqlConn(t, n.DatabaseURL)
	names := []string{"original", "copy"}
	for _, name := range names {
		newNamespace(n.Client, name).Put(path, `{"queues": 1}`).Want(201)
		sqlExec(t, db, `UPDATE halfpast_`+name+`.topics SET id = 42; UPDATE halfpast_`+name+`.floors SET topic_id = 42`)
	}
	for _, name := range names {
		c := inNamespace(n.Client, name)
		c.Put(path+"/groups/billing", `{"mode": "shared"}`).Want(201)
		c.Post(path+"/messages", apitest.JSON{"body": name}).Want(201)
		c.Post(path+"/groups/billing/receive", nil).Want(200).Has("messages.*.body", []string{name})
		c.Get(path+"/messages").Want(200).Has("messages.*.body", []string{name})
	}
}
