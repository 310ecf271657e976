package repo

import (
	"context"
	"fmt"
	"time"
)

const heartbeatTimeout = 3 * time.Second

// Heartbeat is what a node learns about once a second.
type Heartbeat struct {
	Era   int64 // zero if the database did not answer
	Peers bool  // other nodes are listening for hints
	Ended int   // stuck sessions that this call ended

	Powerless string // why this node could not end a stuck session, if it could not
	Shortage  error  // set while the database gives the node fewer connections than it asks for
}

// Heartbeat reads the database's clock and condition, and ends the sessions of a node that is frozen or cut off. It
// fails if a write would, and even then returns what it has learnt.
func (r Nodes) Heartbeat(ctx context.Context) (Heartbeat, error) {
	beat, err := r.beat(ctx, r.home)
	if err != nil {
		return beat, err
	}
	return beat, r.knownObstacle()
}

// firstBeats learns what must be known of a server before it is used.
func (r Nodes) firstBeats(ctx context.Context, s *server) error {
	for range 3 { // the first samples of the clock include the time to connect
		if _, err := r.beat(ctx, s); err != nil && ObstacleOf(err) != ReadOnly {
			return err
		}
	}
	return nil
}

func (r Nodes) beat(ctx context.Context, s *server) (beat Heartbeat, err error) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	connected := false
	err = r.runOn(ctx, s, s.watch, func(t *tx) error {
		connected = true
		var now, era time.Time
		var tracked, mayEnd bool
		sent := time.Now()
		t.queue(`SELECT clock_timestamp(), pg_postmaster_start_time(), current_setting('track_activities')::boolean,
			has_function_privilege(session_user, 'pg_terminate_backend(int, bigint)', 'EXECUTE')`).scan(&now, &era, &tracked, &mayEnd)
		if err := t.flush(); err != nil {
			return err
		}
		s.clock.observe(sent, now, time.Now())
		beat.Era = era.UnixMicro()

		switch {
		case !tracked:
			beat.Powerless = "track_activities is off; turn it on"
		case !mayEnd:
			beat.Powerless = "the role may not call pg_terminate_backend; grant it EXECUTE"
		}
		if err := r.watchSessions(t, &beat); err != nil {
			return err
		}
		// This comes last because it reads a table. A migration may have locked that, and be waiting for a stuck session.
		return r.readCondition(t)
	})
	if short := s.currentShortage(); short != nil {
		beat.Shortage = short.cause
	}
	if s.isWorker() {
		s.noteReachable(connected, err)
	}
	return beat, err
}

// noteReachable records whether a heartbeat got a connection. One that is refused leaves the open ones working.
func (s *server) noteReachable(connected bool, err error) {
	if connected || refusedByServer(err) {
		s.down.Store(nil)
		return
	}
	s.down.Store(new(fmt.Errorf("the worker %s is down: %w", s.address, causeOf(err))))
}

// watchSessions looks at the sessions of all nodes, and ends any that holds locks and has not heard from its node for
// seconds. Session timeouts cannot do that: they do not run in the middle of a pipeline, nor survive a pooler.
func (r Nodes) watchSessions(t *tx, beat *Heartbeat) error {
	// Sessions belong to the role that signed in. One that the URL has switched to can neither see into them nor end them.
	t.queue(`SELECT set_config('role', 'none', true)`)
	if beat.Powerless == "" {
		t.queue(`
			SELECT count(*) FROM pg_stat_activity WHERE CASE
			    WHEN (datname = current_database() AND application_name = $1 AND usename = session_user AND wait_event_type = 'Client'
			          AND xact_start < now() - interval '4 s' AND state_change < now() - interval '2 s') IS NOT TRUE THEN false
			    WHEN backend_xid IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' OR mode = 'RowExclusiveLock')
			    THEN pg_terminate_backend(pid) END`, applicationName).scan(&beat.Ended)
	}
	// A role without pg_read_all_stats sees that a standby is connected, but not whether it is the synchronous one.
	var strangers, standbyDoubt bool
	listener := r.listenerPID.Load()
	t.queue(`
		SELECT count(*) FILTER (WHERE application_name = $2 AND pid <> $3) > 0,
		       count(*) FILTER (WHERE application_name = $1 AND usename <> session_user) > 0,
		       current_setting('synchronous_standby_names') <> '' AND (
		           count(*) FILTER (WHERE wait_event = 'SyncRep' AND state_change < now() - interval '2 s') > 0
		           OR NOT EXISTS (SELECT FROM pg_stat_replication WHERE coalesce(sync_state, 'sync') IN ('sync', 'quorum')))
		FROM pg_stat_activity WHERE datname = current_database()`,
		applicationName, listenerName, int32(listener)).scan(&beat.Peers, &strangers, &standbyDoubt)
	if err := t.flush(); err != nil {
		return err
	}
	beat.Peers = beat.Peers && listener == r.listenerPID.Load() // a listener that is new may be this node's own
	t.place.server.standbyDoubt.Store(standbyDoubt)
	if strangers && beat.Powerless == "" {
		beat.Powerless = "another node signs in as another role; give every node the same"
	}
	return nil
}
