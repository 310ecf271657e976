package e2e

import (
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestHealthSaysThatABacklogHasNoConsumer(t *testing.T) {
	inGroupModes(t, []string{"shared"}, apitest.JSON{}, func(_ *testing.T, g *rig) {
		g.status().Has("health.status", "ok").Has("health.reasons", []any{})
		g.flood(2, apitest.JSON{})
		g.status().Has("health.status", "warning").Has("health.reasons.*.code", []string{"no_consumer"})
		g.poll("a", 1)
		g.status().Has("health.status", "ok")
	})
}

func TestAMessageThatComesAgainAtOnceIsListedAndSkipped(t *testing.T) {
	nack := func(g *rig, fields apitest.JSON) {
		fields["delay"] = "0s"
		g.nack(fields, rigReceipts(g.await("a", 1))...)
	}
	for name, c := range map[string]struct {
		fail     func(*rig)
		attempts int
		cause    string
	}{
		"expired lease": {func(g *rig) { g.brief("a", 1) }, 1, "lease expired"},
		"no delay":      {func(g *rig) { nack(g, apitest.JSON{"error": "bad row"}) }, 1, "bad row"},
		"in flight after a nack": {func(g *rig) {
			g.brief("a", 1)
			nack(g, apitest.JSON{"error": "bad row"})
			g.await("a", 1)
		}, 2, "bad row"},
		"in flight after an expired lease": {func(g *rig) {
			nack(g, apitest.JSON{"error": "bad row"})
			g.brief("a", 1)
			g.await("a", 1)
		}, 2, "lease expired"},
	} {
		t.Run(name, func(t *testing.T) {
			inGroupModes(t, []string{"cluster", "ordered"}, apitest.JSON{"max_attempts": 0}, func(_ *testing.T, g *rig) {
				ids := g.fill(2, apitest.JSON{"order_key": "k"})
				c.fail(g)
				g.status().Has("health.reasons.*.code", []string{"held_up"})
				blocked := g.Get(g.groupPath + "/blocked").Want(200)
				blocked.Has("messages.*.id", ids[:1]).Has("messages.0.attempt", c.attempts).Has("messages.0.error", c.cause)
				blocked.Text("messages.0.deliver_at")

				g.call("blocked/skip", apitest.JSON{"ids": ids}).Has("count", 1)
				g.Get(g.groupPath+"/dead-letters").Has("messages.*.id", ids[:1]).
					Has("messages.0.attempt", c.attempts).Has("messages.0.error", c.cause)
				g.await("a", 10).Has("messages.*.id", ids[1:])
				g.status().Has("health.reasons.*.code", []string{"dead_letters"})
			})
		})
	}
}

func TestALossIsAReasonUntilItIsDismissed(t *testing.T) {
	t.Parallel()
	g := newRig(t, apitest.JSON{"queues": 1, "retention": "1ms", "keep_unconsumed": false}).group("g", "shared", nil)
	g.fill(3)
	g.until("expired", 3)
	g.Post(g.groupPath+"/dismiss-loss", apitest.JSON{"expired": 4}).Problem(400, "invalid", "expired")
	g.call("dismiss-loss", apitest.JSON{"expired": 2}).Has("health.reasons.*.code", []string{"messages_lost"}).
		Has("health.reasons.0.detail", "1 lost to retention or consumer expiry, and not dismissed")
	g.call("dismiss-loss", nil).Has("health.status", "ok").Has("expired", 3)
	g.call("dismiss-loss", apitest.JSON{"expired": 1}).Has("health.status", "ok")

	g.fill(1)
	g.until("expired", 4)
	g.status().Has("health.reasons.*.code", []string{"messages_lost"})
}
