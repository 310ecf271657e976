package handlers

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// walker decodes the requests that carry messages, member by member. That is for speed, and because a body may repeat
// a name, as any JSON value may, while the envelope around it may not.
type walker struct {
	jsonCursor
	limits *mq.Limits
	topic  *string // the last message's, which the next most likely has too
}

// walk decodes one JSON value. The bodies in the result are slices of data.
func walk(data []byte, limits *mq.Limits, value func(*walker) error) error {
	d := &walker{jsonCursor: jsonCursor{data: data}, limits: limits}
	return d.finish(value(d))
}

func twice(name string) error {
	return mq.Invalid(mq.CleanText(name, mq.MaxNameBytes), "is sent twice; send it once")
}

// object decodes a struct. fast may take a member; the rest are decoded by reflection. A null is a member left out,
// unless fast takes it.
func (d *walker) object(into any, fast func(name []byte) (taken bool, err error)) error {
	if d.peek() != '{' {
		return d.refuse(mq.Errorf(api.ProblemCodeInvalid, "expected a JSON object with %s", namesOf(reflect.TypeOf(into).Elem())))
	}
	var buf [8][]byte
	seen := buf[:0]
	return d.members(func(name []byte) error {
		if slices.ContainsFunc(seen, func(other []byte) bool { return bytes.Equal(other, name) }) {
			return twice(string(name))
		}
		seen = append(seen, name)
		if taken, err := fast(name); taken {
			return err
		}
		member, _ := jsontext.AppendQuote([]byte{'{'}, name) // its UTF-8 has been checked
		value, err := d.value()
		if err != nil {
			return err
		}
		return unmarshal(append(append(append(member, ':'), value...), '}'), into)
	})
}

// request decodes a request, one of whose members holds messages.
func (d *walker) request(into any, member string, messages func() error) error {
	return d.object(into, func(name []byte) (bool, error) {
		if string(name) != member || d.peek() == 'n' {
			return false, nil
		}
		if member == "message" {
			return true, inside(member, messages())
		}
		return true, messages()
	})
}

// inside places an error in a message, even one that is about no field of it.
func inside(parent string, err error) error {
	if e, ok := errors.AsType[*mq.Error](err); ok && e.Field == "" {
		return mq.FieldErrorf(e.Code, parent, "%s", e.Detail)
	}
	return mq.Within(parent, err)
}

func (d *walker) messages(into *[]api.NewMessage) error {
	if d.peek() != '[' {
		return d.refuse(mq.Invalid("messages", "has the wrong type; send a list of messages"))
	}
	return d.items(']', func() error {
		i := len(*into)
		if i == d.limits.Messages {
			return d.refuse(mq.TooLarge("messages", "are over the limit of %d in one request; split the request", i))
		}
		if i == 1 { // The rest are most likely of the first one's size.
			*into = slices.Grow(*into, min(len(d.data)/d.at*9/8, d.limits.Messages))
		}
		*into = append(*into, api.NewMessage{})
		if err := d.message(&(*into)[i]); err != nil {
			return inside(fmt.Sprintf("messages[%d]", i), err)
		}
		return nil
	})
}

func (d *walker) message(m *api.NewMessage) error {
	return d.object(m, func(name []byte) (bool, error) {
		kind := d.peek()
		switch {
		case string(name) == "body":
			return true, d.body(m)
		case string(name) == "topic" && kind == '"':
			return true, d.topicOf(m)
		case string(name) == "keys" && kind == '[':
			return true, d.keys(m)
		case string(name) == "properties" && kind == '{':
			return true, d.properties(m)
		case string(name) == "body_base64" && kind != 'n':
			return true, d.base64(m)
		}
		if field := textField(m, name); field != nil && kind == '"' {
			text, err := d.text()
			*field = new(string(text))
			return true, err
		}
		return false, nil
	})
}

func (d *walker) body(m *api.NewMessage) (err error) {
	m.Body, err = d.valueWithin(d.limits.JSONDepth)
	if errors.Is(err, errTooDeep) {
		return mq.Invalid("body", "is nested deeper than the limit of %d levels; flatten it", d.limits.JSONDepth)
	}
	return err
}

func (d *walker) topicOf(m *api.NewMessage) error {
	text, err := d.text()
	if d.topic == nil || *d.topic != string(text) {
		d.topic = new(string(text))
	}
	m.Topic = d.topic
	return err
}

func textField(m *api.NewMessage, name []byte) **string {
	switch string(name) {
	case "tag":
		return &m.Tag
	case "order_key":
		return &m.OrderKey
	case "content_type":
		return &m.ContentType
	case "delay":
		return &m.Delay
	case "timer":
		return &m.Timer
	case "ttl":
		return &m.TTL
	}
	return nil
}

func (d *walker) keys(m *api.NewMessage) error {
	return d.items(']', func() error {
		switch {
		case d.peek() != '"':
			return d.refuse(mq.Invalid("keys", "has the wrong type; send a list of strings"))
		case len(m.Keys) == d.limits.Keys:
			return mq.TooLarge("keys", "are over the limit of %d; send fewer", d.limits.Keys)
		}
		key, err := d.text()
		m.Keys = append(m.Keys, string(key))
		return err
	})
}

func (d *walker) properties(m *api.NewMessage) error {
	m.Properties = map[string]string{}
	return d.members(func(raw []byte) error {
		name := string(raw)
		kind := d.peek()
		value, err := d.text() // a number keeps its digits
		_, known := m.Properties[name]
		switch {
		case err != nil:
			return err
		case known:
			return mq.Within("properties", twice(name))
		case kind == '{' || kind == '[' || kind == 'n':
			return mq.Invalid("properties."+mq.CleanText(name, mq.MaxNameBytes), "must be a string, number or boolean; leave it out, or move it to the body")
		case len(m.Properties) == d.limits.Properties:
			return mq.TooLarge("properties", "are over the limit of %d; move some to the body", d.limits.Properties)
		}
		m.Properties[name] = string(value)
		return nil
	})
}

var urlAlphabet = strings.NewReplacer("-", "+", "_", "/")

// base64 takes either alphabet, with or without padding and line breaks.
func (d *walker) base64(m *api.NewMessage) error {
	kind := d.peek()
	text, err := d.text()
	if err != nil {
		return err
	}
	m.BodyBase64, err = base64.RawStdEncoding.DecodeString(urlAlphabet.Replace(strings.TrimRight(string(text), "=\r\n")))
	if err != nil || kind != '"' {
		return mq.Invalid("body_base64", "is not base64; encode the bytes, or send JSON in body")
	}
	return nil
}
