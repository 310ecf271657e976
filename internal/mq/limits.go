package mq

import (
	"errors"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/filter"
)

// Fixed limits and defaults.
const (
	MaxQueues         = 64
	MaxPriorityLevels = 10
	MaxNameBytes      = 127
	MaxErrorBytes     = 2 << 10
	MaxBackoffSteps   = 64
	MaxPage           = 1000
	DefaultPage       = 100
	DefaultMax        = 10
	MinLease          = 100 * time.Millisecond
	MaxLease          = 12 * time.Hour
	MinRate           = 0.001
	Year              = 8766 * time.Hour // 365.25 days
	Forever           = 100 * Year       // the longest duration that a setting takes

	// DecisionMemory is how long a decided transaction is kept.
	DecisionMemory = 72 * time.Hour
	// IdempotencyMemory is how long an idempotency key is kept.
	IdempotencyMemory = 24 * time.Hour
	// CountLimit stops a count that would otherwise grow with the backlog.
	CountLimit = 10_000
)

// Limits are the bounds on requests that an operator may change.
type Limits struct {
	BodyBytes     int
	RequestBytes  int
	Messages      int // in one request
	Keys          int
	Properties    int
	PropertyBytes int // in all
	LabelBytes    int // a key, tag, order key, content type or idempotency key
	JSONDepth     int
	Filter        filter.Limits
	Delay         time.Duration
	Wait          time.Duration
	Max           int // messages in one reply
	ReplyBytes    int
}

// DefaultLimits returns the limits of a server started with no flags.
func DefaultLimits() Limits {
	return Limits{
		BodyBytes: 4 << 20, RequestBytes: 32 << 20, Messages: 1000,
		Keys: 16, Properties: 128, PropertyBytes: 16 << 10, LabelBytes: 256,
		JSONDepth: 256, Filter: filter.Limits{Bytes: 8 << 10, Depth: 64},
		Delay: 10*Year + 12*time.Hour, // ten calendar years hold up to three leap days
		Wait:  time.Minute, Max: 1000, ReplyBytes: 8 << 20,
	}
}

// CompileFilter compiles a tag expression and a SQL filter. The result is nil if they accept everything.
func (l *Limits) CompileFilter(tags, sql string) (*filter.Filter, error) {
	f, err := l.Filter.Compile(tags, sql)
	if e, ok := errors.AsType[*filter.Error](err); ok {
		return nil, &Error{Code: api.ProblemCodeInvalidFilter, Field: e.Field, Position: e.Position, Detail: e.Error()}
	}
	return f, err
}

// CheckCount refuses a list that is longer than one request may carry.
func (l *Limits) CheckCount(field string, n int) error {
	if most := max(l.Messages, l.Max); n > most {
		return TooLarge(field, "%d entries are over the limit of %d; split the request", n, most)
	}
	return nil
}

// ParseMax reads the most messages that a reply may hold.
func (l *Limits) ParseMax(field string, n *int) (int, error) {
	if n == nil {
		return min(DefaultMax, l.Max), nil
	}
	return *n, CheckRange(field, *n, 1, l.Max)
}

// ParseWait reads how long a poll may wait.
func (l *Limits) ParseWait(wait *string) (time.Duration, error) {
	if wait == nil {
		return 0, nil
	}
	return ParseDuration("wait", *wait, 0, l.Wait)
}

// ParseLease reads a lease. One that was left out is 0, which stands for the group's.
func ParseLease(lease *string) (time.Duration, error) {
	if lease == nil {
		return 0, nil
	}
	return ParseDuration("lease", *lease, MinLease, MaxLease)
}
