package scheduler

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/cadence"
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

	home    watched
	workers map[string]*watched // by address; only watchWorkers uses the map
}

// watched is what one beat on a server remembers for the next.
type watched struct {
	attrs    []any // name a Citus worker in the log
	beating  atomic.Bool
	era      int64
	obstacle repo.Obstacle // why writes failed at the last beat, if they did
	warned   []string      // the values of Heartbeat.Powerless that have been logged
}

// NewHeartbeat returns a heartbeat.
func NewHeartbeat(r *repo.Repo, relay *wake.Relay, log *slog.Logger, troubles *trouble.Reporter) *Heartbeat {
	return &Heartbeat{repo: r, relay: relay, log: log, trouble: troubles, workers: map[string]*watched{}}
}

func awaitBeat(ctx context.Context) bool {
	return cadence.Node().In(cadence.Heartbeat).Wait(ctx, heartbeatEvery)
}

// Run beats until ctx ends.
func (h *Heartbeat) Run(ctx context.Context) {
	// A probe may wait seconds for a standby, and the beats must go on meanwhile.
	var probes sync.WaitGroup
	defer probes.Wait()
	probes.Go(func() {
		for awaitBeat(ctx) {
			h.repo.Health.Probe(ctx)
		}
	})
	probes.Go(func() { h.watchWorkers(ctx) })

	h.beat(ctx, &h.home, h.repo.Nodes.Heartbeat)
	for awaitBeat(ctx) {
		h.beat(ctx, &h.home, h.repo.Nodes.Heartbeat)
	}
}

// watchWorkers beats on each Citus worker apart, so that one which hangs holds up no other.
func (h *Heartbeat) watchWorkers(ctx context.Context) {
	var beats sync.WaitGroup
	defer beats.Wait()
	for awaitBeat(ctx) {
		for _, worker := range h.repo.Nodes.Workers() {
			w := h.workers[worker.Address]
			if w == nil {
				w = &watched{attrs: []any{"worker", worker.Address}}
				h.workers[worker.Address] = w
			}
			if w.beating.CompareAndSwap(false, true) {
				beats.Go(func() {
					defer w.beating.Store(false)
					h.beat(ctx, w, worker.Heartbeat)
				})
			}
		}
	}
}

func (h *Heartbeat) beat(ctx context.Context, w *watched, heartbeat func(context.Context) (repo.Heartbeat, error)) {
	beat, err := heartbeat(ctx)
	if ctx.Err() != nil {
		return
	}
	h.noteObstacle(w, err)
	if beat.Shortage != nil {
		h.trouble.Report("connections", beat.Shortage, w.attrs...)
	}
	if beat.Powerless != "" && !slices.Contains(w.warned, beat.Powerless) {
		w.warned = append(w.warned, beat.Powerless)
		h.log.With(w.attrs...).Warn("this node cannot end the database sessions of a frozen one", "reason", beat.Powerless)
	}
	if beat.Ended > 0 {
		h.log.With(w.attrs...).Warn("ended database sessions of a stuck node", "sessions", beat.Ended)
	}
	if beat.Peers {
		h.relay.SawPeers()
	}
	if beat.Era != 0 && beat.Era != w.era {
		w.era = beat.Era
		h.relay.Resync()
	}
}

// noteObstacle reports why writes fail. It also logs each change, as a cause that comes back soon is not news to Trouble.
func (h *Heartbeat) noteObstacle(w *watched, err error) {
	before := w.obstacle
	w.obstacle = ""
	if err != nil {
		w.obstacle = repo.ObstacleOf(err)
		h.trouble.Report("database", err, w.attrs...)
	}
	switch w.obstacle {
	case before:
	case "":
		h.log.With(w.attrs...).Info("the database takes writes again")
	default:
		h.log.With(w.attrs...).Warn("the database does not take writes", "cause", w.obstacle)
	}
}
