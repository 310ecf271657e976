package handlers

import (
	"bytes"
	"errors"
	"net/http"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/oapi-codegen/nullable"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// decode reads the request's body as JSON, whatever its Content-Type says. The bodies of a publish's or a prepare's
// messages are not copied out of it, so they are good only until the handler returns.
func (s *server) decode(w http.ResponseWriter, r *http.Request, into any) error {
	buf := getBuffer()
	switch into.(type) {
	case *api.NewMessage, *api.Batch, *api.NewTransaction:
		exchangeOf(w).body = buf
	default:
		defer putBuffer(buf)
	}
	if err := s.readBody(w, r, buf, s.Limits.RequestBytes); err != nil {
		return err
	}
	if len(*buf) > mq.BulkBytes {
		select {
		case bulkDecoders <- struct{}{}:
			defer func() { <-bulkDecoders }()
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
	return decodeJSON(*buf, into, &s.Limits)
}

// bulkDecoders keeps a processor free of large requests. Go looks for ready sockets only when one is idle, so small
// requests would wait for all the large ones at every round trip.
var bulkDecoders = make(chan struct{}, max(runtime.GOMAXPROCS(0)-1, 1))

// with decodes a request and, if that works, goes on with it.
func with[T any](s *server, w http.ResponseWriter, r *http.Request, then func(T)) {
	var in T
	if err := s.decode(w, r, &in); err != nil {
		s.fail(w, err)
		return
	}
	then(in)
}

// trimJSON drops what editors put around a JSON value.
func trimJSON(data []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(data, []byte("\uFEFF")), " \t\r\n")
}

// decodeJSON keeps no reference to data, but for the bodies that decode names.
func decodeJSON(data []byte, into any, limits *mq.Limits) (err error) {
	data = trimJSON(data)
	if len(data) == 0 {
		return nil
	}
	switch v := into.(type) {
	case *api.NewMessage:
		err = walk(data, limits, func(d *walker) error { return d.message(v) })
	case *api.Batch:
		err = walk(data, limits, func(d *walker) error {
			return d.request(v, "messages", func() error { return d.messages(&v.Messages) })
		})
	case *api.NewTransaction:
		err = walk(data, limits, func(d *walker) error {
			return d.request(v, "messages", func() error { return d.messages(&v.Messages) })
		})
	case *api.ScheduleSettings:
		err = walk(data, limits, func(d *walker) error {
			return d.request(v, "message", func() error {
				v.Message = new(api.NewMessage)
				err := d.message(v.Message)
				v.Message.Body = bytes.Clone(v.Message.Body)
				return err
			})
		})
	case *api.NackRequest, *api.DeadLetterSelection:
		// An error's text is often cut at a fixed length, inside a character. Refusing it would leave the message
		// leased, so the broken part becomes U+FFFD; and likewise in the text that later selects it.
		err = explain(json.Unmarshal(data, into, strict, jsontext.AllowInvalidUTF8(true)), into)
	default:
		err = unmarshal(data, into)
	}
	if _, ours := errors.AsType[*mq.Error](err); err != nil && !ours {
		return malformed(data, err, limits)
	}
	return err
}

// malformed explains why data is not JSON.
func malformed(data []byte, err error, limits *mq.Limits) error {
	cause, field := err.Error(), ""
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		cause, field = e.Err.Error()+", at byte "+strconv.FormatInt(e.ByteOffset, 10), fieldOf(e.JSONPointer)
	}
	e := mq.Errorf(api.ProblemCodeMalformedJSON, "the request is not valid JSON: %s; fix it, or post other bytes to .../raw", mq.CleanText(cause, 200))
	switch {
	case !utf8.Valid(data):
		e.Detail = "the request is not valid UTF-8; save it as UTF-8, or send bytes in body_base64"
	case strings.Contains(cause, "max depth"):
		e = mq.Errorf(api.ProblemCodeInvalid, "the JSON is nested deeper than the limit of %d levels; flatten it", limits.JSONDepth)
	}
	e.Field = field
	if field != "" {
		e.Detail = field + ": " + e.Detail
	}
	return e
}

var strict = json.JoinOptions(json.RejectUnknownMembers(true), json.WithUnmarshalers(json.JoinUnmarshalers(
	json.UnmarshalFunc(func(data []byte, t *time.Time) (err error) {
		var text string
		if json.Unmarshal(data, &text) != nil {
			text = string(data)
		}
		*t, err = mq.ParseTime("", text)
		return err
	}),
	// A nullable decodes itself, and would let unknown fields pass.
	json.UnmarshalFunc(func(data []byte, push *nullable.Nullable[api.PushSettings]) error {
		var sent *api.PushSettings
		if err := json.Unmarshal(data, &sent, json.RejectUnknownMembers(true)); err != nil {
			return explainPush(err)
		}
		push.SetNull()
		if sent != nil {
			push.Set(*sent)
		}
		return nil
	}),
	// Left out, either number would be 0, and a seek would go to the start of queue 0.
	json.UnmarshalFunc(func(data []byte, o *api.Offset) error {
		var sent struct {
			Queue      *int   `json:"queue"`
			NextOffset *int64 `json:"next_offset"`
			Epoch      *int64 `json:"epoch"`
		}
		if err := json.Unmarshal(data, &sent, json.RejectUnknownMembers(true)); err != nil {
			return explain(err, &sent)
		}
		if sent.Queue == nil || sent.NextOffset == nil {
			return mq.Invalid("", "needs both queue and next_offset")
		}
		*o = api.Offset{Queue: *sent.Queue, NextOffset: *sent.NextOffset, Epoch: sent.Epoch}
		return nil
	}),
)))

func explainPush(err error) error {
	if e, ok := errors.AsType[*json.SemanticError](err); ok && e.JSONPointer == "" {
		return mq.Invalid("", `has the wrong type; send an object such as {"url": "https://example.com/hooks"}, or null`)
	}
	return explain(err, new(api.PushSettings))
}

func unmarshal(data []byte, into any) error { return explain(json.Unmarshal(data, into, strict), into) }

// explain turns an error about what JSON means into one that names the field and the way out.
func explain(err error, into any) error {
	e, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := fieldOf(e.JSONPointer)
	if inner, ok := errors.AsType[*mq.Error](e.Err); ok {
		problem := strings.TrimPrefix(inner.Detail, inner.Field+": ")
		return mq.FieldErrorf(inner.Code, strings.TrimSuffix(field+"."+inner.Field, "."), "%s", problem)
	}
	switch {
	case errors.Is(e.Err, json.ErrUnknownName):
		return unknownMember(field, e.GoType)
	case field == "":
		return mq.Errorf(api.ProblemCodeInvalid, "the request must be a JSON object with %s", namesOf(reflect.TypeOf(into).Elem()))
	}
	return wrongType(field, e.GoType)
}

// fieldOf writes a JSON pointer as "messages[2].delay", and stops at a body, whose insides are the user's.
func fieldOf(pointer jsontext.Pointer) (field string) {
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil && field != "" {
			field += "[" + token + "]"
			continue
		}
		field += "." + token
		if token == "body" || len(field) > mq.MaxNameBytes {
			break
		}
	}
	return mq.CleanText(strings.TrimPrefix(field, "."), mq.MaxNameBytes)
}

func namesOf(t reflect.Type) string {
	var names []string
	if t != nil && t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	if names == nil {
		return "no fields"
	}
	return "the fields " + strings.Join(names, ", ")
}

func unknownMember(field string, of reflect.Type) error {
	return unknownField(field, "is not a known field; this object takes "+namesOf(of))
}

var durationFields = []string{
	"delay", "wait", "lease", "retention", "backoff", "consumer_expiry", "check_after", "check_interval", "check_timeout", "ttl",
	"timeout", "overlap",
}

func wrongType(field string, want reflect.Type) error {
	for want != nil && (want.Kind() == reflect.Pointer || want.Kind() == reflect.Map && want.Key().Kind() == reflect.Bool) {
		want = want.Elem() // a nullable is a map from bool
	}
	name, _, _ := strings.Cut(field[strings.LastIndexByte(field, '.')+1:], "[")
	kind, help := reflect.Invalid, "send an object"
	if want != nil {
		kind = want.Kind()
	}
	switch {
	case slices.Contains(durationFields, name) && kind == reflect.Slice:
		help = `send a list of durations, such as ["250ms", "30m"]`
	case slices.Contains(durationFields, name):
		help = mq.DurationForm
	case kind == reflect.String:
		help = "send a string"
	case kind == reflect.Bool:
		help = "send true or false"
	case kind == reflect.Int || kind == reflect.Int64:
		help = "send a whole number, without quotes and within range"
	case kind == reflect.Float64:
		help = "send a number, without quotes or a unit"
	case kind == reflect.Slice && want.Elem().Kind() == reflect.String:
		help = "send a list of strings"
	case kind == reflect.Slice:
		help = "send a list"
	}
	return mq.Invalid(field, "has the wrong type; %s", help)
}
