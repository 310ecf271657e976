package suite

import (
	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// contender is a system in the peers suite.
type contender struct {
	name, title string
	open        func(setup) system.System

	onlyConsumes bool // it publishes as another contender does
	onlyAccepts  bool // it keeps nothing
	noTimers     bool
	// external is a server that the rig did not start, so it is charged whatever else the machine does.
	external bool
	// shortBacklog has it drain only what it published in its turn, because it would take long to load in full.
	shortBacklog bool
	// notes are by workload.
	notes map[string]string
}

// setup is what a contender is opened with.
type setup struct {
	*rig.Turn
	Options
	db     rig.Database
	bodies *body.Pool
	binary string // of Halfpast; empty for the rig's own
	timers bool
}

const (
	baselineName = "baseline"
	looseAcks    = "acks are not awaited"
)

var contenders = []contender{
	{name: "halfpast", title: "Halfpast", open: halfpast("shared", false)},
	{name: "cluster", title: "Halfpast cluster", onlyConsumes: true, open: halfpast("cluster", false)},
	{name: "sse", title: "Halfpast SSE", onlyConsumes: true, open: halfpast("shared", true)},
	{name: baselineName, title: "Baseline", open: func(s setup) system.System { return system.Baseline(s.Turn, s.db) }},
	{
		name: "river", title: "River", shortBacklog: true,
		open:  func(s setup) system.System { return system.River(s.Turn, s.db) },
		notes: map[string]string{"drain": looseAcks, "live": looseAcks, "timers": "its scheduler runs every 5 s"},
	},
	{
		name: "pgmq", title: "PGMQ", external: true, shortBacklog: true,
		open: func(s setup) system.System { return system.PGMQ(s.Turn, s.PGMQ) },
	},
	{
		name: "nats", title: "NATS JetStream", shortBacklog: true,
		open:  func(s setup) system.System { return system.NATS(s.Turn, s.timers) },
		notes: map[string]string{"drain": looseAcks, "live": looseAcks},
	},
	{
		name: "rabbitmq", title: "RabbitMQ quorum", external: true, noTimers: true, shortBacklog: true,
		open:  func(s setup) system.System { return system.RabbitMQ(s.Turn, s.RabbitMQ) },
		notes: map[string]string{"drain": looseAcks, "live": looseAcks},
	},
	{
		name: "ceiling", title: "HTTP ceiling", onlyAccepts: true,
		open:  func(s setup) system.System { return system.Ceiling(s.Turn) },
		notes: map[string]string{"single": "stores nothing", "batch": "stores nothing"},
	},
}

func halfpast(mode string, sse bool) func(setup) system.System {
	return func(s setup) system.System {
		topic := system.NewTopic(s.Turn, "bench", mode, s.bodies, s.NodeOf(s.binary, s.db))
		topic.SSE = sse
		return topic
	}
}

// Systems returns the names that [Options.Systems] may hold.
func Systems() (names []string) {
	for _, c := range contenders {
		names = append(names, c.name)
	}
	return names
}

// enters reports whether the contender runs a workload. Those that vary Halfpast or only bound it skip the other
// kinds of body, to save time.
func (c contender) enters(o Options, w workload, kind string) bool {
	switch {
	case !o.wants(c.name), c.name == "rabbitmq" && o.RabbitMQ == "", c.name == "pgmq" && o.PGMQ == "":
		return false
	case c.onlyConsumes:
		return w.consumes && kind == mainBodies
	case c.onlyAccepts:
		return !w.consumes && kind == mainBodies
	}
	return !c.noTimers || w.name != "timers"
}
