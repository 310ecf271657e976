package e2e

import (
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestMaxInFlightHoldsAStreamBackUntilAnAckOrAChange(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"max_in_flight": 2}, func(_ *testing.T, g *rig) {
		ids := g.fill(5)
		stream := g.Stream(g.groupPath + "/stream?consumer=a")
		first := stream.Next().Has("id", ids[0]).Text("receipt")
		stream.Next().Has("id", ids[1])
		g.status().Has("max_in_flight", 2).Has("in_flight", 2).Has("rate", nil)
		g.settle("ack", first)
		stream.Next().Has("id", ids[2])
		g.status().Has("in_flight", 2)
		g.Put(g.groupPath, apitest.JSON{"max_in_flight": nil}).Want(200).Has("max_in_flight", nil)
		stream.Next().Has("id", ids[3])
	})
}

func TestRateSpacesDeliveriesOutAndCanBeChanged(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"rate": 0.001}, func(t *testing.T, g *rig) {
		ids := g.fill(60)
		began := time.Now()
		g.settle("ack", rigReceipts(g.poll("a", 10).Has("messages.*.id", ids[:1]))...)
		g.nothing("a")
		stream := g.Stream(g.groupPath + "/stream?consumer=a&max_in_flight=100")
		g.Put(g.groupPath, apitest.JSON{"rate": 100}).Want(200).Has("rate", 100)
		for _, id := range ids[1:] {
			stream.Next().Has("id", id)
		}
		if took := time.Since(began); took < 585*time.Millisecond {
			t.Errorf("59 deliveries at 100 a second, with the burst used up, took %v", took)
		}
	})
}
