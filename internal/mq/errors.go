// Package mq is the server's own vocabulary: the nouns, their limits and their validation. It does no I/O.
package mq

import (
	"errors"
	"fmt"

	"github.com/halfpast/halfpast/internal/api"
)

// Error is a refusal that a user will read. Detail names the cause and the way out.
type Error struct {
	Code     api.ProblemCode
	Detail   string
	Field    string
	Position int
	Cause    error // for the log only
}

func (e *Error) Error() string {
	if e.Cause != nil {
		return e.Detail + ": " + e.Cause.Error()
	}
	return e.Detail
}

func (e *Error) Unwrap() error { return e.Cause }

// Errorf makes an Error that is about no one field.
func Errorf(code api.ProblemCode, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// FieldErrorf makes an Error about one field.
func FieldErrorf(code api.ProblemCode, field, format string, args ...any) *Error {
	return &Error{Code: code, Field: field, Detail: field + ": " + fmt.Sprintf(format, args...)}
}

// Invalid refuses a field's value.
func Invalid(field, format string, args ...any) *Error {
	return FieldErrorf(api.ProblemCodeInvalid, field, format, args...)
}

// TooLarge refuses a field's size.
func TooLarge(field, format string, args ...any) *Error {
	return FieldErrorf(api.ProblemCodeTooLarge, field, format, args...)
}

// NotFound says that a resource is missing.
func NotFound(format string, args ...any) *Error {
	return Errorf(api.ProblemCodeNotFound, format, args...)
}

// IsNotFound reports whether an error says that a resource is missing.
func IsNotFound(err error) bool { return CodeOf(err) == api.ProblemCodeNotFound }

// InUse refuses to delete a resource that still holds something.
func InUse(format string, args ...any) *Error {
	return Errorf(api.ProblemCodeInUse, format, args...)
}

// Unavailable says that the call failed for now, and that nothing was written.
func Unavailable(cause error, detail string) *Error {
	return &Error{Code: api.ProblemCodeUnavailable, Cause: cause, Detail: detail}
}

// OutcomeUnknown says that the call failed for now, and that it may have written.
func OutcomeUnknown(cause error, format string, args ...any) *Error {
	return &Error{Code: api.ProblemCodeOutcomeUnknown, Cause: cause, Detail: fmt.Sprintf(format, args...)}
}

// IsOutcomeUnknown reports whether a write may or may not have happened.
func IsOutcomeUnknown(err error) bool { return CodeOf(err) == api.ProblemCodeOutcomeUnknown }

// NoTopic says that a topic is missing.
func NoTopic(topic string) *Error {
	return NotFound("topic %q does not exist; create it with PUT /v1/topics/%[1]s", topic)
}

// NoGroup says that a group is missing.
func NoGroup(topic, group string) *Error {
	return NotFound("group %q does not exist on topic %q; create it with PUT /v1/topics/%[2]s/groups/%[1]s", group, topic)
}

// NoProducer says that a producer is missing.
func NoProducer(producer string) *Error {
	return NotFound("producer %q does not exist; create it with PUT /v1/producers/%[1]s", producer)
}

// NoTransaction says that a transaction is missing.
func NoTransaction(producer, id string) *Error {
	return NotFound("producer %q has no transaction %q: it was never prepared, or was decided over %s ago",
		producer, id, FormatDuration(DecisionMemory))
}

// Within places a field's error inside its parent, such as "messages[2]".
func Within(parent string, err error) error {
	e, ok := errors.AsType[*Error](err)
	if !ok || e.Field == "" {
		return err
	}
	inner := *e
	inner.Field, inner.Detail = parent+"."+e.Field, parent+"."+e.Detail
	return &inner
}

// CodeOf returns the problem code of an error; one that is no Error is internal.
func CodeOf(err error) api.ProblemCode {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return api.ProblemCodeInternal
}

// Transient reports whether an error means that the database is away or the node is stopping.
func Transient(err error) bool {
	code := CodeOf(err)
	return code == api.ProblemCodeUnavailable || code == api.ProblemCodeOutcomeUnknown
}
