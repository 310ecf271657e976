package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/halfpast/halfpast/internal/mq"
)

// Timers, schedules and the outbox all move rows to the log in bounded steps, one topic to a job. This file has what
// they share: how the jobs of one commit divide it, and how a step gets past a row that cannot be applied.

// One commit moves at most this much, so that cancels and live publishes get their turn.
const (
	maxStepRows  = 1000
	maxStepBytes = 2 << 20 // past the first row
	// minStepRows is what each topic may move however many share the commit.
	minStepRows = 16
)

// rowShare returns how many rows one of the jobs of a commit may move, if it asks for up to limit.
func rowShare(limit, jobs int) int32 { return int32(min(limit, max(maxStepRows/jobs, minStepRows))) }

// fairShare is a query for those of the candidate rows that fit a number of bytes, and always at least one. Each
// candidate has a size, and upto: the sum of the sizes in its own line, up to and including itself. Taking them by upto
// keeps each line's order, and serves a line that has little before one that has much.
func fairShare(candidates, maxBytes string) string {
	return `SELECT * FROM (
		SELECT *, sum(size) OVER (ORDER BY upto ROWS UNBOUNDED PRECEDING) - size AS before FROM (` + candidates + `) c) c
		WHERE before < ` + maxBytes
}

// SetAsideError says that a step has set a row aside. The work behind that row can go on at once.
type SetAsideError struct{ Cause error }

func (e *SetAsideError) Error() string {
	return "set aside a row that cannot be applied: " + e.Cause.Error()
}

func (e *SetAsideError) Unwrap() error { return e.Cause }

// errBadRow marks an error as coming from what a row holds.
var errBadRow = errors.New("bad row")

func badRow(cause error) error { return fmt.Errorf("%w: %s", errBadRow, cause.Error()) }

// rowFaultClasses are the SQLSTATE classes that a row's content can cause: bad data, a broken constraint, one of
// PostgreSQL's size limits, and an exception from somebody's trigger. Any other is the fault of more than the row.
var rowFaultClasses = []string{"22", "23", "54", "P0"}

func isRowFault(err error) bool {
	if mq.Transient(err) {
		return false
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return slices.ContainsFunc(rowFaultClasses, func(class string) bool { return strings.HasPrefix(e.Code, class) })
	}
	return errors.Is(err, errBadRow)
}

// line is one topic's rows that wait for the log.
type line struct {
	topic mq.TopicRef // only its id, or only its name
	// move moves up to limit rows from the front.
	move func(limit int) error
	// setAside queues the statement that takes out the first row of the last move.
	setAside func(t *tx, cause string)
}

// step moves rows of a line. If a row fails the move, it tries ever fewer, until it has moved some from before that
// row or is down to that row alone, which it then sets aside.
func (r *database) step(ctx context.Context, l line) error {
	const narrowing = 8
	err := l.move(maxStepRows)
	for limit := maxStepRows / narrowing; limit > 0 && isRowFault(err); limit /= narrowing {
		err = l.move(limit) // the last is 1
	}
	if !isRowFault(err) || !errors.Is(err, errBadRow) && !r.takesMessages(ctx, l.topic) {
		return err
	}
	failure := r.write(ctx, func(t *tx) error {
		l.setAside(t, mq.CleanText(err.Error(), mq.MaxErrorBytes))
		return t.flush()
	})
	if errors.Is(failure, ErrConflict) { // no row was named, or it has gone since: the next step will tell
		return err
	}
	if failure != nil {
		return failure
	}
	return r.noteSetAside(err)
}

// isToBlame reports whether an error in applying a transaction, which touches the given topics, comes from what it holds.
// Trying again would then only fail again.
func (r *database) isToBlame(ctx context.Context, err error, topics []mq.TopicRef) bool {
	if errors.Is(err, errBadRow) || errors.Is(err, ErrTopicGone) {
		return true
	}
	takesNone := func(name string) bool { return !r.takesMessages(ctx, mq.TopicRef{Name: name}) }
	return isRowFault(err) && !slices.ContainsFunc(mq.TopicNames(topics), takesNone)
}

var errTrial = errors.New("only a trial")

// takesMessages tries to append a blank message to a topic, and rolls it back. If even that fails, no row is to blame,
// and setting them all aside would only make work for an operator.
func (r *database) takesMessages(ctx context.Context, topic mq.TopicRef) bool {
	err := r.write(ctx, func(t *tx) error {
		var w mq.Write
		topics, err := t.topics(`id = $1 OR name = $2`, topic.ID, topic.Name)
		for _, topic := range topics {
			blank := &mq.Message{Meta: []byte(`{}`), Body: []byte(`null`)}
			w.Drafts = append(w.Drafts, mq.Draft{Topic: topic.TopicRef, Message: blank})
		}
		return cmp.Or(err, r.apply(t, []*mq.Write{&w}), t.flush(), errTrial)
	})
	return errors.Is(err, errTrial)
}

func (r *database) noteSetAside(cause error) error {
	e := &SetAsideError{Cause: cause}
	r.events.SetAside.emit(e)
	return e
}

// requireOneRow ends a statement that sets a row aside in a WITH query named aside.
const requireOneRow = ` SELECT halfpast.expect(count(*) = 1, 'HP409') FROM aside`

// IsSetAside reports whether an error is a SetAsideError.
func IsSetAside(err error) bool {
	_, ok := errors.AsType[*SetAsideError](err)
	return ok
}
