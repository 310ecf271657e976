package e2e

import (
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

// The rule: admin on a producer covers the transactions that others have prepared under it, in every topic, and
// nothing else of those topics. No lesser grant on the producer reaches them.
func aProducersAdminDecidesItsTransactions(t *testing.T, g guarded) {
	s := newSiteOn(t, g.admin)
	p := newProducer(t, g.admin, nil)
	e := newEndpoint(t, 200, `{"state": "commit"}`)
	owner, _ := g.key(grant("admin", p.name))
	lesser, _ := g.key(grant("publish consume read", p.name), grant("admin", name(t)))
	transactions := p.path + "/transactions"
	var half string
	for _, id := range []string{"commit", "rollback", "check", "left"} {
		half = p.prepare(id, s.message(`"body": "private"`)).Want(201).Text("messages.0.id")
	}

	lesser.Put(p.path, e.manual()).Problem(403, "forbidden")
	lesser.Put(p.path, `{"on_exhausted": "rollback"}`).Problem(403, "forbidden")
	lesser.Delete(p.path).Problem(403, "forbidden")
	for _, call := range []string{"/transactions/commit/commit", "/transactions/rollback/rollback", "/transactions/check/check", "/recheck"} {
		lesser.Post(p.path+call, nil).Problem(403, "forbidden")
	}
	lesser.Get(transactions+"/left").Want(200).Has("messages.0", apitest.JSON{"id": half, "topic": s.topic})

	owner.Put(p.path, e.manual()).Want(200)
	owner.Post(transactions+"/commit/commit", nil).Want(200).Has("state", "committed")
	owner.Post(transactions+"/rollback/rollback", nil).Want(200).Has("state", "rolled_back")
	owner.Post(transactions+"/check/check", nil).Want(200).Has("state", "committed")
	owner.Post(p.path+"/recheck", nil).Want(200)
	s.holds(2, 0)

	for _, c := range []*apitest.Client{owner, lesser} {
		c.Post(transactions, `{"messages": [`+s.message(`"body": 1`)+`]}`).Problem(403, "forbidden", s.topic)
		c.Post(transactions, `{"cancel_timers": [`+s.timerRef("t")+`]}`).Problem(403, "forbidden", s.topic)
		for _, path := range []string{"/messages", "/messages/" + half, "/messages/" + half + "/raw", "/lookup?key=k"} {
			c.Get(s.path+path).Problem(403, "forbidden", s.topic)
		}
	}
}
