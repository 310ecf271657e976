package handlers

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// walker decodes the requests that carry messages, token by token. That is for speed, and because a body may repeat
// a name, as any JSON value may, while the envelope around it may not.
type walker struct {
	*jsontext.Decoder
	limits *mq.Limits
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// walk decodes one JSON value.
func walk(data []byte, limits *mq.Limits, value func(*walker) error) error {
	d := &walker{decoders.Get().(*jsontext.Decoder), limits}
	d.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	defer func() {
		d.Reset(new(bytes.Buffer))
		decoders.Put(d.Decoder)
	}()
	if err := value(d); err != nil {
		return err
	}
	return oneValue(d.Decoder)
}

// open reads the start of an object or a list, and refuses any other value.
func (d *walker) open(kind jsontext.Kind, refusal func() error) error {
	if d.PeekKind() == kind {
		_, err := d.ReadToken()
		return err
	}
	if _, err := d.ReadValue(); err != nil {
		return err
	}
	return refusal()
}

// members calls member with each name of an open object; member reads the value.
func (d *walker) members(member func(name []byte) error) error {
	for d.PeekKind() != '}' {
		name, err := d.ReadValue()
		if err != nil {
			return err
		}
		if bytes.IndexByte(name, '\\') < 0 {
			name = name[1 : len(name)-1]
		} else {
			name, err = jsontext.AppendUnquote(nil, name)
		}
		if err != nil {
			return err
		}
		if err := member(name); err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}

func twice(name string) error {
	return mq.Invalid(mq.CleanText(name, mq.MaxNameBytes), "is sent twice; send it once")
}

// object decodes a struct. fast may take a member; the rest are decoded by reflection. A null is a member left out,
// unless fast takes it.
func (d *walker) object(into any, fast func(name []byte) (taken bool, err error)) error {
	err := d.open('{', func() error {
		return mq.Errorf(api.ProblemCodeInvalid, "expected a JSON object with %s", namesOf(reflect.TypeOf(into).Elem()))
	})
	if err != nil {
		return err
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
		member, _ := jsontext.AppendQuote([]byte{'{'}, name) // the decoder has checked its UTF-8
		value, err := d.ReadValue()
		if err != nil {
			return err
		}
		return unmarshal(append(append(append(member, ':'), value...), '}'), into)
	})
}

// request decodes a request, one of whose members holds messages.
func (d *walker) request(into any, member string, messages func() error) error {
	return d.object(into, func(name []byte) (bool, error) {
		if string(name) != member || d.PeekKind() == 'n' {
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
	if err := d.open('[', func() error { return mq.Invalid("messages", "has the wrong type; send a list of messages") }); err != nil {
		return err
	}
	for i := 0; d.PeekKind() != ']'; i++ {
		if i == d.limits.Messages {
			return mq.TooLarge("messages", "are over the limit of %d in one request; split the request", i)
		}
		*into = append(*into, api.NewMessage{})
		if err := d.message(&(*into)[i]); err != nil {
			return inside(fmt.Sprintf("messages[%d]", i), err)
		}
	}
	_, err := d.ReadToken()
	return err
}

func (d *walker) message(m *api.NewMessage) error {
	return d.object(m, func(name []byte) (bool, error) {
		kind := d.PeekKind()
		if string(name) == "body" {
			return true, d.body(m)
		}
		if text := textField(m, name); text != nil && kind == '"' {
			token, err := d.ReadToken()
			*text = new(token.String())
			return true, err
		}
		switch {
		case string(name) == "keys" && kind == '[':
			return true, d.keys(m)
		case string(name) == "properties" && kind == '{':
			return true, d.properties(m)
		case string(name) == "body_base64" && kind != 'n':
			return true, d.base64(m)
		}
		return false, nil
	})
}

func (d *walker) body(m *api.NewMessage) error {
	body, err := d.ReadValue()
	if err == nil && deeperThan(body, d.limits.JSONDepth) {
		return mq.Invalid("body", "is nested deeper than the limit of %d levels; flatten it", d.limits.JSONDepth)
	}
	m.Body = bytes.Clone(body)
	return err
}

// deeperThan reports whether valid JSON nests more than so many levels. Most has too few brackets to need a look.
func deeperThan(value []byte, levels int) bool {
	if bytes.Count(value, []byte("{"))+bytes.Count(value, []byte("[")) <= levels {
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
	for dec.StackDepth() <= levels {
		if _, err := dec.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

func textField(m *api.NewMessage, name []byte) **string {
	switch string(name) {
	case "topic":
		return &m.Topic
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
	token, err := d.ReadToken()
	for err == nil && token.Kind() != ']' {
		token, err = d.ReadToken()
		switch {
		case err != nil || token.Kind() == ']':
		case token.Kind() != '"':
			return mq.Invalid("keys", "has the wrong type; send a list of strings")
		case len(m.Keys) == d.limits.Keys:
			return mq.TooLarge("keys", "are over the limit of %d; send fewer", d.limits.Keys)
		default:
			m.Keys = append(m.Keys, token.String())
		}
	}
	return err
}

func (d *walker) properties(m *api.NewMessage) error {
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	m.Properties = map[string]string{}
	return d.members(func(raw []byte) error {
		name := string(raw)
		token, err := d.ReadToken()
		_, known := m.Properties[name]
		switch kind := token.Kind(); {
		case err != nil:
			return err
		case known:
			return mq.Within("properties", twice(name))
		case kind == '{' || kind == '[' || kind == 'n':
			return mq.Invalid("properties."+mq.CleanText(name, mq.MaxNameBytes), "must be a string, number or boolean; leave it out, or move it to the body")
		case len(m.Properties) == d.limits.Properties:
			return mq.TooLarge("properties", "are over the limit of %d; move some to the body", d.limits.Properties)
		}
		m.Properties[name] = token.String() // a number keeps its digits
		return nil
	})
}

var urlAlphabet = strings.NewReplacer("-", "+", "_", "/")

// base64 takes either alphabet, with or without padding and line breaks.
func (d *walker) base64(m *api.NewMessage) error {
	token, err := d.ReadToken()
	if err != nil {
		return err
	}
	m.BodyBase64, err = base64.RawStdEncoding.DecodeString(urlAlphabet.Replace(strings.TrimRight(token.String(), "=\r\n")))
	if err != nil || token.Kind() != '"' {
		return mq.Invalid("body_base64", "is not base64; encode the bytes, or send JSON in body")
	}
	return nil
}
