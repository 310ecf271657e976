package mq

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Severity is how badly a group is doing.
type Severity int

// The severities, from the best to the worst.
const (
	SeverityOK Severity = iota
	SeverityWarning
	SeverityCritical
)

func (s Severity) String() string { return [...]string{"ok", "warning", "critical"}[s] }

// The thresholds of the verdict. docs/consuming.md lists them.
const (
	// Between two polls a consumer has nothing in flight, so a small and fresh backlog does not show that there is none.
	unattendedAge = 30 * time.Second
	unattendedLag = 1000

	lateRetryAge = time.Minute // a busy group always has a few early retries
	behindAge    = 5 * time.Minute
	stalledAge   = 15 * time.Minute // what stops messages for this long is critical
)

// Vitals is what a group's health is judged by. It is all stored, so every node comes to the same verdict.
type Vitals struct {
	Unreadable error
	Paused     bool
	PushStatus string // "" for a pull group
	Paced      bool   // it has a rate, and so rests between deliveries
	Consumers  int    // named ones that are active

	Lag, InFlight, Retrying, Blocked, Dead int64

	Lost      int64         // expired messages that nobody has dismissed
	HeldUp    int64         // messages that have failed and hold up a key or a queue, Blocked included
	OldestAge time.Duration // of the oldest unfinished message
	NextRetry time.Duration // how long until the first retry that holds nothing up; 0 if it is due, or there is none
}

// HealthReason is one thing that is wrong with a group.
type HealthReason struct {
	Code     string
	Severity Severity
	Detail   string
}

// Health is all that is wrong with a group, the worst first.
type Health []HealthReason

// Severity returns the verdict.
func (h Health) Severity() Severity {
	if len(h) == 0 {
		return SeverityOK
	}
	return h[0].Severity
}

// Judge gives the verdict on a group.
func (v *Vitals) Judge() Health {
	if v.Unreadable != nil { // its counts are not known
		return Health{{"unreadable", SeverityCritical, v.Unreadable.Error()}}
	}
	health := slices.Concat(v.judgeEndpoint(), v.judgeFailures(), v.judgeBacklog(), v.judgeLosses())
	slices.SortStableFunc(health, func(a, b HealthReason) int { return cmp.Compare(b.Severity, a.Severity) })
	return health
}

func (v *Vitals) judgeEndpoint() Health {
	switch v.PushStatus {
	case "gone":
		return Health{{"endpoint_gone", SeverityCritical, "its endpoint answered 410, so nothing is pushed until it is resumed"}}
	case "failing":
		return Health{{"endpoint_failing", SeverityCritical, "its endpoint keeps failing, and is only probed"}}
	case "throttled":
		return Health{{"endpoint_throttled", SeverityWarning, "its endpoint answered 429, so pushes wait"}}
	default:
		return nil
	}
}

func (v *Vitals) judgeFailures() (health Health) {
	if v.Blocked > 0 {
		detail := fmt.Sprintf("%d out of attempts; later messages of the same key or queue wait", v.Blocked)
		health = append(health, HealthReason{"blocked", SeverityCritical, detail})
	}
	switch {
	case v.HeldUp > v.Blocked:
		detail := fmt.Sprintf("%d to be tried again; later messages of the same key or queue wait", v.HeldUp-v.Blocked)
		health = append(health, HealthReason{"held_up", v.stallSeverity(), detail})
	case v.Retrying > 0 && v.OldestAge+v.NextRetry >= lateRetryAge:
		health = append(health, HealthReason{"retrying", SeverityWarning, fmt.Sprintf("%d to be tried again", v.Retrying)})
	}
	return health
}

func (v *Vitals) judgeBacklog() Health {
	backlog := fmt.Sprintf("%d unfinished, the oldest for %s", v.Lag, FormatDuration(v.OldestAge.Truncate(time.Second)))
	switch {
	case v.Paused && v.Lag == 0:
		return Health{{"paused", SeverityWarning, "nothing is delivered"}}
	case v.Paused:
		return Health{{"paused", SeverityWarning, backlog}}
	case v.unattended():
		return Health{{"no_consumer", v.stallSeverity(), backlog + "; none is in flight, and no named consumer is active"}}
	case v.unpushed():
		return Health{{"not_pushed", v.stallSeverity(), backlog + "; none is being pushed, and the server's log may say why"}}
	case v.OldestAge >= behindAge:
		return Health{{"behind", SeverityWarning, backlog}}
	default:
		return nil
	}
}

// unattended reports whether messages could be delivered, and nobody seems to ask for them.
func (v *Vitals) unattended() bool {
	if v.PushStatus != "" || v.Paced || v.HeldUp > 0 || v.Consumers > 0 || v.InFlight > 0 {
		return false
	}
	ready := v.Lag - v.Retrying
	// With retries about, the oldest message may be one of them, and says nothing of how long the others have waited.
	return ready >= unattendedLag || ready > 0 && v.Retrying == 0 && v.OldestAge >= unattendedAge
}

// unpushed reports whether a push group leaves messages waiting that neither its endpoint nor its settings hold back,
// as when the log cannot be read.
func (v *Vitals) unpushed() bool {
	if v.PushStatus != string(PushOK) || v.Paced || v.HeldUp > 0 || v.InFlight > 0 || v.Retrying > 0 {
		return false
	}
	return v.Lag > 0 && v.OldestAge >= unattendedAge
}

func (v *Vitals) judgeLosses() (health Health) {
	if v.Dead > 0 {
		health = append(health, HealthReason{"dead_letters", SeverityWarning, fmt.Sprintf("%d to redrive or purge", v.Dead)})
	}
	if v.Lost > 0 {
		detail := fmt.Sprintf("%d lost to retention or consumer expiry, and not dismissed", v.Lost)
		health = append(health, HealthReason{"messages_lost", SeverityWarning, detail})
	}
	return health
}

func (v *Vitals) stallSeverity() Severity {
	if v.OldestAge >= stalledAge {
		return SeverityCritical
	}
	return SeverityWarning
}
