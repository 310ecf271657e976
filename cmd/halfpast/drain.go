package main

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

const maxDrainPeriod = time.Hour

// drain is the time between a signal and the stop. A load balancer goes on sending requests until it has seen /readyz
// fail, so a node that stopped at once would drop them.
type drain struct {
	period  time.Duration
	log     *slog.Logger
	serving atomic.Bool // set once the node takes requests; before that there is nothing to wait for
	begun   atomic.Bool
}

// delay returns a context that ends one drain period after the given one.
func (d *drain) delay(signalled context.Context) context.Context {
	ctx, stop := context.WithCancel(context.WithoutCancel(signalled))
	context.AfterFunc(signalled, func() {
		if d.period == 0 || !d.serving.Load() {
			stop()
			return
		}
		d.begun.Store(true)
		d.log.Info("draining", "period", d.period.String())
		time.AfterFunc(d.period, stop)
	})
	return ctx
}
