package scheduler

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

const heartbeatEvery = time.Second

// Heartbeat watches the database for a whole node, so that trouble there is in the log even while no request comes.
type Heartbeat struct {
	repo    *repo.Repo
	relay   *wake.Relay
	log     *slog.Logger
	trouble *trouble.Reporter

	// What one beat remembers for the next.
	era      int64
	obstacle repo.Obstacle   // why writes failed at the last beat, if they did
	warned   map[string]bool // the values of Heartbeat.Powerless that have been logged
}

// NewHeartbeat returns a heartbeat.
func NewHeartbeat(r *repo.Repo, relay *wake.Relay, log *slog.Logger, troubles *trouble.Reporter) *Heartbeat {
	return &Heartbeat{repo: r, relay: relay, log: log, trouble: troubles, warned: map[string]bool{}}
}

// Run beats until ctx ends.
func (h *Heartbeat) Run(ctx context.Context) {
	// A probe may wait seconds for a standby, and the beats must go on meanwhile.
	var probes sync.WaitGroup
	defer probes.Wait()
	probes.Go(func() {
		for sleep(ctx, heartbeatEvery) {
			h.repo.Health.Probe(ctx)
		}
	})

	h.beat(ctx)
	for sleep(ctx, heartbeatEvery) {
		h.beat(ctx)
	}
}

func (h *Heartbeat) beat(ctx context.Context) {
	beat, err := h.repo.Nodes.Heartbeat(ctx)
	if ctx.Err() != nil {
		return
	}
	h.noteObstacle(err)
	if beat.Shortage != nil {
		h.trouble.Report("connections", beat.Shortage)
	}
	if beat.Powerless != "" && !h.warned[beat.Powerless] {
		h.warned[beat.Powerless] = true
		h.log.Warn("this node cannot end the database sessions of a frozen one", "reason", beat.Powerless)
	}
	if beat.Ended > 0 {
		h.log.Warn("ended database sessions of a stuck node", "sessions", beat.Ended)
	}
	if beat.Peers {
		h.relay.SawPeers()
	}
	if beat.Era != 0 && beat.Era != h.era {
		h.era = beat.Era
		h.relay.Resync()
	}
}

// noteObstacle reports why writes fail. It also logs each change, as a cause that comes back soon is not news to Trouble.
func (h *Heartbeat) noteObstacle(err error) {
	before := h.obstacle
	h.obstacle = ""
	if err != nil {
		h.obstacle = repo.ObstacleOf(err)
		h.trouble.Report("database", err)
	}
	switch h.obstacle {
	case before:
	case "":
		h.log.Info("the database takes writes again")
	default:
		h.log.Warn("the database does not take writes", "cause", h.obstacle)
	}
}
