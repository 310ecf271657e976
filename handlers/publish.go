package handlers

import (
	"mime"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
)

func (s *server) PublishMessage(w http.ResponseWriter, r *http.Request, topic string, params api.PublishMessageParams) {
	messages := make([]api.NewMessage, 1)
	if err := s.decode(w, r, &messages[0]); err != nil {
		s.fail(w, err)
		return
	}
	s.publish(w, r, topic, api.Batch{Messages: messages}, params)
}

func (s *server) PublishBatch(w http.ResponseWriter, r *http.Request, params api.PublishBatchParams) {
	with(s, w, r, func(in api.Batch) { s.publish(w, r, "", in, api.PublishMessageParams(params)) })
}

func (s *server) PublishRaw(w http.ResponseWriter, r *http.Request, topic string, params api.PublishRawParams) {
	m, err := rawFields(params)
	if err == nil {
		err = s.rawBody(w, r, &m)
	}
	if err != nil {
		s.fail(w, err)
		return
	}
	headers := api.PublishMessageParams{IdempotencyKey: params.IdempotencyKey, Traceparent: params.Traceparent}
	s.publish(w, r, topic, api.Batch{Messages: []api.NewMessage{m}}, headers)
}

func (s *server) publish(w http.ResponseWriter, r *http.Request, topic string, batch api.Batch, headers api.PublishMessageParams) {
	req := &broker.PublishRequest{
		Batch: batch, Topic: topic, Path: r.URL.Path, Traceparent: traceparent(headers.Traceparent), Allow: callerOf(w).AllowTopic,
	}
	var p *mq.Publish
	var err error
	if req.IdempotencyKey, err = s.idempotencyKey(headers.IdempotencyKey); err == nil {
		p, err = s.Broker.Publish(r.Context(), req)
	}
	if err != nil {
		s.fail(w, err)
		return
	}
	if p.Replayed {
		w.Header().Set("Idempotent-Replayed", "true")
	}
	buf := getBuffer()
	defer putBuffer(buf)
	if topic != "" {
		*buf = appendPublished(*buf, &p.Result.Messages[0])
	} else {
		*buf = appendList(append(*buf, `{"messages":`...), p.Result.Messages, appendPublished)
		*buf = append(appendJSON(append(*buf, `,"timers":`...), p.Result.Timers), '}')
	}
	s.sendJSON(w, http.StatusCreated, *buf)
}

// idempotencyKey takes a key bare, or quoted as the IETF draft has it.
func (s *server) idempotencyKey(header *string) (string, error) {
	if header == nil {
		return "", nil
	}
	key := *header
	if unquoted, err := strconv.Unquote(key); err == nil && key[0] == '"' {
		key = unquoted
	}
	if key == "" {
		return "", mq.Invalid("Idempotency-Key", "is empty; send a key, or leave the header out")
	}
	return key, mq.CheckText("Idempotency-Key", key, s.Broker.Limits.LabelBytes)
}

var traceparentForm = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

// traceparent ignores a malformed header, as W3C Trace Context says to.
func traceparent(header *string) string {
	if header == nil || !traceparentForm.MatchString(*header) {
		return ""
	}
	return *header
}

func rawFields(params api.PublishRawParams) (api.NewMessage, error) {
	m := api.NewMessage{
		Tag: params.Tag, Keys: params.Key, OrderKey: params.OrderKey, Delay: params.Delay, DelayLevel: params.DelayLevel,
		Timer: params.Timer, Priority: params.Priority, Properties: map[string]string{},
	}
	for _, property := range params.Property {
		name, value, ok := strings.Cut(property, "=")
		if _, known := m.Properties[name]; !ok || known {
			return m, mq.Invalid("property", "%s is not name=value with a name of its own", mq.Quote(property))
		}
		m.Properties[name] = value
	}
	if params.DeliverAt != nil {
		at, err := mq.ParseTime("deliver_at", *params.DeliverAt)
		if m.DeliverAt = &at; err != nil {
			return m, err
		}
	}
	return m, nil
}

// rawBody makes the request's bytes the message's body, in the form that its Content-Type calls for.
func (s *server) rawBody(w http.ResponseWriter, r *http.Request, m *api.NewMessage) error {
	buf, limits := getBuffer(), &s.Broker.Limits
	defer putBuffer(buf)
	if err := s.readBody(w, r, buf, limits.BodyBytes); err != nil {
		return err
	}
	m.ContentType = mq.NonZero(r.Header.Get("Content-Type"))
	media, _, _ := mime.ParseMediaType(mq.Deref(m.ContentType))
	switch {
	case media == "application/json" || strings.HasSuffix(media, "+json"):
		data := trimJSON(*buf)
		err := walk(data, limits, func(d *walker) error { return d.body(m) })
		if err != nil && mq.CodeOf(err) == api.ProblemCodeInternal {
			return mq.FieldErrorf(mq.CodeOf(malformed(data, err, limits)), "body",
				"was sent as JSON but is not JSON within the limits (%s); fix it, or send it as application/octet-stream", mq.CleanText(err.Error(), 200))
		}
		return err
	case (strings.HasPrefix(media, "text/") || media == "application/x-www-form-urlencoded") && utf8.Valid(*buf):
		m.Body, _ = jsontext.AppendQuote(nil, *buf) // fails only on invalid UTF-8
		if len(m.Body) <= limits.BodyBytes {
			return nil
		}
		return mq.TooLarge("body", "is over the limit of %d bytes as a JSON string; send it as application/octet-stream", limits.BodyBytes)
	}
	m.BodyBase64 = append([]byte{}, *buf...)
	return nil
}
