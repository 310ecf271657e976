package scheduler

import (
	"context"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

const heartbeatEvery = time.Second

// heartbeat is what one beat remembers for the next.
type heartbeat struct {
	*Scheduler
	era      int64
	obstacle repo.Obstacle   // why writes failed at the last beat, if they did
	warned   map[string]bool // the values of Heartbeat.Powerless that have been logged
}

// runHeartbeat watches the database, so that trouble there is in the log even while no request comes.
func (s *Scheduler) runHeartbeat(ctx context.Context) {
	// A probe may wait seconds for a standby, and the beats must go on meanwhile.
	var probes sync.WaitGroup
	defer probes.Wait()
	probes.Go(func() {
		for sleep(ctx, heartbeatEvery) {
			s.repo.Health.Probe(ctx)
		}
	})

	h := &heartbeat{Scheduler: s, warned: map[string]bool{}}
	h.beat(ctx)
	for sleep(ctx, heartbeatEvery) {
		h.beat(ctx)
	}
}

func (h *heartbeat) beat(ctx context.Context) {
	beat, err := h.repo.Nodes.Heartbeat(ctx)
	if ctx.Err() != nil {
		return
	}
	h.noteObstacle(err)
	if beat.Shortage != nil {
		h.Trouble.Report("connections", beat.Shortage)
	}
	if beat.Powerless != "" && !h.warned[beat.Powerless] {
		h.warned[beat.Powerless] = true
		h.Log.Warn("this node cannot end the database sessions of a frozen one", "reason", beat.Powerless)
	}
	if beat.Ended > 0 {
		h.Log.Warn("ended database sessions of a stuck node", "sessions", beat.Ended)
	}
	if beat.Peers {
		h.hub.SawPeers()
	}
	if beat.Era != 0 && beat.Era != h.era {
		h.era = beat.Era
		h.hub.WakeLocal(wake.Key{Kind: wake.Resync})
	}
}

// noteObstacle reports why writes fail. It also logs each change, as a cause that comes back soon is not news to Trouble.
func (h *heartbeat) noteObstacle(err error) {
	before := h.obstacle
	h.obstacle = ""
	if err != nil {
		h.obstacle = repo.ObstacleOf(err)
		h.Trouble.Report("database", err)
	}
	switch h.obstacle {
	case before:
	case "":
		h.Log.Info("the database takes writes again")
	default:
		h.Log.Warn("the database does not take writes", "cause", h.obstacle)
	}
}
