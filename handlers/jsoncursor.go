package handlers

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/jsonscan"
	"github.com/halfpast/halfpast/internal/mq"
)

// maxJSONLevels is jsontext's own limit on nesting.
const maxJSONLevels = 10_000

var (
	errNotJSON = errors.New("it breaks off")
	errTooDeep = errors.New("exceeded max depth")
	errGoesOn  = mq.Errorf(api.ProblemCodeMalformedJSON,
		"the request goes on after its JSON value; send one value, or several messages in POST /v1/publish")
)

// jsonCursor is a place in JSON text. What it reads is checked, and is a slice of that text.
type jsonCursor struct {
	data []byte
	at   int
}

// peek returns the first byte of the next token, or 0 at the end.
func (c *jsonCursor) peek() byte {
	c.at = jsonscan.Space(c.data, c.at)
	if c.at == len(c.data) {
		return 0
	}
	return c.data[c.at]
}

// take passes over a bracket, colon or comma, if that comes next.
func (c *jsonCursor) take(mark byte) bool {
	if c.peek() != mark {
		return false
	}
	c.at++
	return true
}

func (c *jsonCursor) value() ([]byte, error) { return c.valueWithin(maxJSONLevels) }

func (c *jsonCursor) valueWithin(levels int) ([]byte, error) {
	start := jsonscan.Space(c.data, c.at)
	end := jsonscan.Value(c.data, start, levels)
	switch end {
	case jsonscan.Invalid:
		return nil, errNotJSON
	case jsonscan.TooDeep:
		return nil, errTooDeep
	}
	c.at = end
	return c.data[start:end:end], nil
}

// text reads a string, and returns what it says. For any other value, it returns the value as it was written.
func (c *jsonCursor) text() ([]byte, error) {
	value, err := c.value()
	switch {
	case err != nil || value[0] != '"':
		return value, err
	case bytes.IndexByte(value, '\\') >= 0:
		return jsontext.AppendUnquote(nil, value)
	}
	return value[1 : len(value)-1], nil
}

// refuse returns the refusal of the next value, unless that is not even JSON.
func (c *jsonCursor) refuse(refusal error) error {
	_, err := c.value()
	return cmp.Or(err, refusal)
}

// items calls item for each one in the list or object that comes next, and that ends with a bracket; item reads it.
func (c *jsonCursor) items(closing byte, item func() error) error {
	c.at++
	if c.take(closing) {
		return nil
	}
	for {
		if err := item(); err != nil {
			return err
		}
		if c.take(closing) {
			return nil
		}
		if !c.take(',') {
			return errNotJSON
		}
	}
}

// members calls member with each name in the object that comes next; member reads the value.
func (c *jsonCursor) members(member func(name []byte) error) error {
	return c.items('}', func() error {
		if c.peek() != '"' {
			return errNotJSON
		}
		name, err := c.text()
		if err != nil {
			return err
		}
		if !c.take(':') {
			return errNotJSON
		}
		return member(name)
	})
}

// finish takes the outcome of reading the text's one value. If that is not JSON, jsontext says where and why.
func (c *jsonCursor) finish(err error) error {
	if errors.Is(err, errNotJSON) {
		_, cause := jsontext.NewDecoder(bytes.NewBuffer(c.data), jsontext.AllowDuplicateNames(true)).ReadValue()
		return cmp.Or(cause, err)
	}
	if err == nil && jsonscan.Space(c.data, c.at) < len(c.data) {
		return errGoesOn
	}
	return err
}
