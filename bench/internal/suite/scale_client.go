package suite

import (
	"log"

	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/stats"
	"github.com/halfpast/halfpast/bench/internal/system"
	"github.com/halfpast/halfpast/client"
)

// clientGain is how many times the rate of single requests the Go client's batching must reach.
const clientGain = 3

// clientTurns is how often each side is measured, so that one slow second does not decide.
const clientTurns = 3

// goClient has 64 callers publish one message at a time through the Go client, with its batching off and on. The
// bench's own single requests, which have no idempotency key and a leaner HTTP client, are there for scale.
func goClient(c trial) {
	measure := func(batching client.Batching) (rate float64) {
		c.apart(func(c trial) {
			node := c.Node(c.Database())
			shared, err := client.New("http://"+node.Addr, client.Options{Batching: batching})
			c.Must(err)
			defer shared.API().HTTP.CloseIdleConnections()
			topic := system.NewTopic(c.Turn, "bench", "shared", c.bodies, node)
			run := load.New(c.Turn, system.ThroughClient{Topic: topic, Client: shared}, c.bodies)
			rate = run.PublishRate(load.Singles, c.Duration)
			log.Printf("go-client: %.0f a second, and microseconds of processor time for each: %s", rate, run.Cost)
			run.Drain()
		})
		return rate
	}
	c.record("Single publishes, without the client", c.publishRate(load.Singles), report.Rate)
	var singles, batches []float64
	for range clientTurns {
		singles = append(singles, measure(client.BatchingOff))
		batches = append(batches, measure(client.BatchingAuto))
	}
	single := stats.Median(singles)
	batched := stats.Median(batches)
	c.share("Go client, a request for each message", single, "Go client, batching", batched)
	if batched < clientGain*single {
		c.Failf("batching gave %.1f times the rate of single requests, and must give %d", batched/single, clientGain)
	}
}
