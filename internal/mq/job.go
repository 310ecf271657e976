package mq

import "time"

// JobKind is a kind of background work. The values are stored, and show in a topic's errors, in metrics and in the log.
type JobKind string

// The kinds that work on a topic.
const (
	JobFire     JobKind = "fire"     // moves due timers to the log
	JobOutbox   JobKind = "outbox"   // moves what SQL has published to the log or to timers
	JobSchedule JobKind = "schedule" // publishes for due schedules
	JobRetain   JobKind = "retain"   // deletes messages that are past retention
	JobIndex    JobKind = "index"    // extends the lookup index
	JobForget   JobKind = "forget"   // forgets idle broadcast consumers
)

// The other kinds.
const (
	JobIndexHalf JobKind = "index_half" // extends the lookup index over one producer's undecided transactions
	JobRelease   JobKind = "release"    // lets the waiting commits of one order key take effect
	JobFree      JobKind = "free"       // deletes the rows of one deleted topic, group or producer
	JobSweep     JobKind = "sweep"      // deletes old idempotency keys, decisions and audit events
)

// Job is one kind of background work on one subject.
type Job struct {
	Kind JobKind
	ID   int64  // of the topic, or of whatever else the kind works on
	Name string // of the topic, in place of its id, for the outbox: the topic may not exist yet
}

// JobError says that one of a topic's jobs is failing.
type JobError struct {
	Kind  JobKind
	Error string
	Since time.Time
}
