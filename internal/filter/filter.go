// Package filter decides which messages a reader wants, by a list of tags and by
// RocketMQ's SQL92 subset over properties. docs/filters.md describes both.
//
// The package is the server's own and is not meant for import by users.
package filter

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The values of Error.Field.
const (
	fieldTags   = "tags"
	fieldFilter = "filter"
)

// The default limits.
const (
	DefaultBytes = 8 << 10
	DefaultDepth = 64
)

// Limits bounds what Compile accepts. A field left at zero takes its default.
type Limits struct {
	Bytes int // length of the tag list, and of the SQL
	Depth int // nesting of parentheses and repeated NOTs
}

// Error says what is wrong with a filter, in words meant for its author.
type Error struct {
	Field    string // "tags" or "filter"
	Position int    // 1-based, in characters; 0 if no one place is at fault
	Message  string
}

func (e *Error) Error() string {
	if e.Position == 0 {
		return fmt.Sprintf("invalid %s: %s", e.Field, e.Message)
	}
	return fmt.Sprintf("invalid %s at position %d: %s", e.Field, e.Position, e.Message)
}

// Filter is a compiled tag list and condition. It is safe for concurrent use.
type Filter struct {
	tags      map[string]bool // nil accepts any tag, or none
	condition condition       // nil accepts any properties
}

// Compile is Limits.Compile with the default limits.
func Compile(tags, sql string) (*Filter, error) {
	return Limits{}.Compile(tags, sql)
}

// Compile returns the filter that needs both tags and sql to hold, or nil if
// neither asks for anything. Its errors are of type *Error.
func (l Limits) Compile(tags, sql string) (*Filter, error) {
	if l.Bytes <= 0 {
		l.Bytes = DefaultBytes
	}
	if l.Depth <= 0 {
		l.Depth = DefaultDepth
	}
	if err := l.checkText(fieldTags, tags); err != nil {
		return nil, err
	}
	if err := l.checkText(fieldFilter, sql); err != nil {
		return nil, err
	}
	set, err := parseTags(tags)
	if err != nil {
		return nil, err
	}
	if trim(sql) == "" {
		if set == nil {
			return nil, nil //nolint:nilnil // A nil filter is valid and matches everything.
		}
		return &Filter{tags: set}, nil
	}
	tree, err := source(sql).parse(l.Depth)
	if err != nil {
		return nil, err
	}
	cond, err := source(sql).disjunction(tree)
	if err != nil {
		return nil, err
	}
	return &Filter{tags: set, condition: cond}, nil
}

// Match reports whether a message passes. An empty tag means that it has none.
// A nil filter passes everything.
func (f *Filter) Match(tag string, properties map[string]string) bool {
	if f == nil {
		return true
	}
	if f.tags != nil && !f.namesPartOf(tag) {
		return false
	}
	return f.condition == nil || f.condition(message{tag, properties}) == yes
}

// namesPartOf reports whether the tag list names any part of a tag such as "paid || gift". A tag is split just as a
// list is, so whatever is valid as both matches itself.
func (f *Filter) namesPartOf(tag string) bool {
	for part := range strings.SplitSeq(tag, "||") {
		if f.tags[trim(part)] {
			return true
		}
	}
	return false
}

// checkText refuses text that is too long, or that PostgreSQL could not store.
func (l Limits) checkText(field, text string) error {
	if len(text) > l.Bytes {
		return &Error{Field: field, Message: fmt.Sprintf("it is %d bytes long; shorten it to at most %d", len(text), l.Bytes)}
	}
	for i, r := range text {
		if r == 0 {
			return errorAt(field, text, i, "remove the NUL character")
		}
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			return errorAt(field, text, i, "this byte is not valid UTF-8; send the text as UTF-8")
		}
	}
	return nil
}

// parseTags returns the set that a list names, or nil for any tag.
func parseTags(list string) (map[string]bool, error) {
	const form = `write "paid || shipped", or "*" for all`
	if all := trim(list); all == "" || all == "*" {
		return nil, nil //nolint:nilnil // No set means any tag.
	}
	// Taken for part of a tag, a wrong separator would make a group pass over every message.
	if at := wrongSeparator.FindStringIndex(strings.ReplaceAll(list, "||", "__")); at != nil {
		return nil, errorAt(fieldTags, list, at[0], "a comma, a single | or OR does not separate tags; "+form)
	}
	set := map[string]bool{}
	for part := range strings.SplitSeq(list, "||") {
		if tag := trim(part); tag != "" {
			set[tag] = true
		}
	}
	if len(set) == 0 {
		return nil, errorAt(fieldTags, list, strings.Index(list, "||"), "the list names no tag; "+form)
	}
	return set, nil
}

var wrongSeparator = regexp.MustCompile(`[,，|｜]|\sOR\s`)

// trim removes outer white space, and the byte order mark of a saved file.
func trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
}

// errorAt reports a fault at a byte offset of text.
func errorAt(field, text string, offset int, message string) error {
	return &Error{Field: field, Position: utf8.RuneCountInString(text[:offset]) + 1, Message: message}
}
