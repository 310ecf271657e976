package mq

import (
	"slices"
	"strings"
	"time"

	"github.com/oapi-codegen/nullable"

	"github.com/halfpast/halfpast/internal/api"
)

// patch applies one field of a PUT: left out it stays, and null restores the default.
func patch[T any](field *T, sent nullable.Nullable[T], byDefault T) {
	switch {
	case sent.IsNull():
		*field = byDefault
	case sent.IsSpecified():
		*field = sent.MustGet()
	}
}

// patchOptional is patch for a field whose default is to have no value.
func patchOptional[T any](field **T, sent nullable.Nullable[T]) {
	switch {
	case sent.IsNull():
		*field = nil
	case sent.IsSpecified():
		*field = new(sent.MustGet())
	}
}

func checkOneOf(field, value string, choices ...string) error {
	if !slices.Contains(choices, value) {
		return Invalid(field, "%s is not a choice; use one of %s", Quote(value), strings.Join(choices, ", "))
	}
	return nil
}

func immutable(field string, have any, noun string) error {
	return FieldErrorf(api.ProblemCodeImmutableField, field,
		"is fixed at creation, as %v; leave it out, or create another %s", have, noun)
}

// parser reads a run of settings and keeps the first error.
type parser struct{ err error }

func (p *parser) check(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *parser) duration(field, text string, lo, hi time.Duration) time.Duration {
	d, err := ParseDuration(field, text, lo, hi)
	p.check(err)
	return d
}
