package scheduler

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/wake"
)

const heartbeatEvery = time.Second

func (s *Scheduler) runHeartbeat(ctx context.Context) {
	var era int64
	for ok := true; ok; ok = sleep(ctx, heartbeatEvery) {
		beat, err := s.repo.Nodes.Heartbeat(ctx)
		if err != nil {
			if ctx.Err() == nil && !s.away.Swap(true) {
				s.Log.Warn("the database is away", "error", err)
			}
			continue
		}
		if s.away.Swap(false) {
			s.Log.Info("the database is back")
		}
		if beat.Peers {
			s.hub.SawPeers()
		}
		if beat.Ended > 0 {
			s.Log.Warn("ended database sessions of a stuck node", "sessions", beat.Ended)
		}
		if beat.Era != era {
			era = beat.Era
			s.hub.WakeLocal(wake.Key{Kind: wake.Resync})
		}
	}
}
