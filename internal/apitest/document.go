package apitest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// JSON is an object to send, or to compare with.
type JSON = map[string]any

// Document is the body of a reply or the data of an event. Its methods take a path into
// the JSON: "messages.0.id" is one value, "messages.*.id" a list with one for each
// message, and "" the whole. They end the test if the value is missing or of another type.
type Document struct {
	Body []byte

	t      testing.TB
	source string
	parsed any
}

// Decode reads a reply or an event into a type such as a generated model.
func Decode[T any](from interface{ document() *Document }) T {
	d := from.document()
	d.t.Helper()
	var value T
	if err := json.Unmarshal(d.Body, &value); err != nil {
		d.fatalf("decode into %T: %v", value, err)
	}
	return value
}

func (d *Document) document() *Document { return d }

// Value is what the path leads to, with numbers as [json.Number], or nil if nothing is there.
func (d *Document) Value(path string) any {
	d.t.Helper()
	if d.parsed == nil {
		var err error
		if d.parsed, err = parseJSON(d.Body); err != nil {
			d.fatalf("%v", err)
		}
	}
	return walk(d.parsed, path)
}

// Has checks that the value at the path is want, compared as JSON. A nil want means
// missing or null; a [json.RawMessage] gives want as JSON text.
func (d *Document) Has(path string, want any) *Document {
	d.t.Helper()
	text, err := json.Marshal(want)
	if err == nil {
		want, err = parseJSON(text)
	}
	if err != nil {
		d.fatalf("the wanted value: %v", err)
	}
	if got := d.Value(path); !reflect.DeepEqual(got, want) {
		gotText, _ := json.Marshal(got) // it came from JSON
		d.fatalf("%q is %s, want %s", path, clip(string(gotText)), clip(string(text)))
	}
	return d
}

// Text is the string at the path.
func (d *Document) Text(path string) string { d.t.Helper(); return at[string](d, path) }

// Texts is the list of strings at the path.
func (d *Document) Texts(path string) []string { d.t.Helper(); return at[[]string](d, path) }

// Int is the integer at the path.
func (d *Document) Int(path string) int { d.t.Helper(); return at[int](d, path) }

// Ints is the list of integers at the path.
func (d *Document) Ints(path string) []int { d.t.Helper(); return at[[]int](d, path) }

// Time is the RFC 3339 time at the path.
func (d *Document) Time(path string) time.Time { d.t.Helper(); return at[time.Time](d, path) }

// Len is the length of the list at the path.
func (d *Document) Len(path string) int { d.t.Helper(); return len(at[[]json.RawMessage](d, path)) }

func at[T any](d *Document, path string) (typed T) {
	d.t.Helper()
	value := d.Value(path)
	if value == nil {
		d.fatalf("there is no %q", path)
	}
	text, _ := json.Marshal(value) // it came from JSON
	if err := json.Unmarshal(text, &typed); err != nil {
		d.fatalf("%q: %v", path, err)
	}
	return typed
}

func (d *Document) fatalf(format string, args ...any) {
	d.t.Helper()
	d.t.Fatalf("%s: %s\n%s", d.source, fmt.Sprintf(format, args...), clip(string(d.Body)))
}

func walk(value any, path string) any {
	if path == "" {
		return value
	}
	step, rest, _ := strings.Cut(path, ".")
	switch value := value.(type) {
	case map[string]any:
		return walk(value[step], rest)
	case []any:
		if step == "*" {
			each := make([]any, len(value))
			for i, item := range value {
				each[i] = walk(item, rest)
			}
			return each
		}
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(value) {
			return walk(value[i], rest)
		}
	}
	return nil
}

func parseJSON(data []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil || !utf8.Valid(data) || len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return nil, errors.New("the body is not one JSON value in UTF-8")
	}
	return value, nil
}
