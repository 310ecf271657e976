package main

import (
	"fmt"

	"github.com/halfpast/halfpast/internal/metrics"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

// readStandby returns the standby that serves catch-up reads, or nil if the node has none.
func (c *serveCommand) readStandby(counts *metrics.Metrics, troubles *trouble.Reporter) (standby *repo.ReadStandby, err error) {
	if c.StandbyURL == "" {
		return standby, nil
	}
	standby, err = repo.NewReadStandby(repo.ReadStandbyOptions{
		URL: c.StandbyURL, PoolSize: c.PoolSize, Count: counts.StandbyReads(),
		Report: func(err error, attrs ...any) { troubles.Report("standby", err, attrs...) },
	})
	if err != nil {
		return nil, fmt.Errorf("--standby-url: %w", err)
	}
	counts.WatchStandby(standby.Up)
	return standby, nil
}
