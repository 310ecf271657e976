package handlers

import (
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
)

func (s *server) PublishRaw(w http.ResponseWriter, r *http.Request, topic string, params api.PublishRawParams) {
	m, err := rawFields(params)
	if err != nil {
		s.fail(w, err)
		return
	}
	sentJSON, err := s.rawBody(w, r, &m)
	if err != nil {
		s.fail(w, err)
		return
	}
	origin := mq.Origin{SentJSON: sentJSON, Event: eventOf(r)}
	req := &broker.PublishRequest{Topic: topic, Batch: api.Batch{Messages: []api.NewMessage{m}}, Origin: origin}
	s.publish(w, r, req, params.IdempotencyKey)
}

// GetRawBody answers with a message's bytes. Its content type is a publisher's word, and under it a browser might run
// them as a page or a script of this origin, so it is never used.
func (s *server) GetRawBody(w http.ResponseWriter, r *http.Request, topic, id string) {
	var name string
	body, err := s.makeInRoom(w, 1, func(int) ([]byte, error) {
		m, err := brokerOf(w).StoredMessage(r.Context(), topic, id)
		if err != nil {
			return nil, err
		}
		name = m.ID.String()
		return m.RawBytes()
	})
	if err != nil {
		s.fail(w, err)
		return
	}
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	s.send(w, http.StatusOK, "application/octet-stream", body)
}

func rawFields(params api.PublishRawParams) (api.NewMessage, error) {
	m := api.NewMessage{
		Tag: params.Tag, Keys: params.Key, OrderKey: params.OrderKey, Delay: params.Delay, DelayLevel: params.DelayLevel,
		Timer: params.Timer, Priority: params.Priority, TTL: params.TTL, Properties: map[string]string{},
	}
	for _, property := range params.Property {
		name, value, ok := strings.Cut(property, "=")
		if _, known := m.Properties[name]; !ok || known {
			return m, mq.Invalid("property", "%s is not name=value with a name of its own", mq.Quote(property))
		}
		m.Properties[name] = value
	}
	if params.DeliverAt == nil {
		return m, nil
	}
	at, err := mq.ParseTime("deliver_at", *params.DeliverAt)
	m.DeliverAt = &at
	return m, err
}

// rawBody makes the request's bytes the message's body, in the form that its Content-Type calls for. It returns them
// too if they are JSON with whitespace that the body may lose. Both are good only until the handler returns.
func (s *server) rawBody(w http.ResponseWriter, r *http.Request, m *api.NewMessage) (sentJSON []byte, err error) {
	limits := &s.Limits
	buf := getBuffer()
	exchangeOf(w).body = buf
	if err := s.readBody(w, r, buf, limits.BodyBytes); err != nil {
		return nil, err
	}
	sent := *buf
	contentType := r.Header.Get("Content-Type")
	m.ContentType = mq.NonZero(contentType)
	media, _, _ := mime.ParseMediaType(contentType) // a type that cannot be read is taken for bytes
	switch {
	case media == "application/json" || strings.HasSuffix(media, "+json"):
		err = rawJSON(sent, m, limits)
		if len(sent) > len(m.Body) || mq.HasLineBreak(m.Body) {
			sentJSON = sent
		}
	case media != "" && mq.IsText(contentType) && utf8.Valid(sent):
		m.Body, _ = jsontext.AppendQuote(nil, sent) // fails only on invalid UTF-8
		if len(m.Body) > limits.BodyBytes {
			err = mq.TooLarge("body", "is over the limit of %d bytes as a JSON string; send it as application/octet-stream", limits.BodyBytes)
		}
	default:
		m.BodyBase64 = sent
	}
	return sentJSON, err
}

func rawJSON(sent []byte, m *api.NewMessage, limits *mq.Limits) error {
	data := trimJSON(sent)
	err := walk(data, limits, func(d *walker) error { return d.body(m) })
	if err != nil && mq.CodeOf(err) == api.ProblemCodeInternal {
		return mq.FieldErrorf(mq.CodeOf(malformed(data, err, limits)), "body",
			"was sent as JSON but is not JSON within the limits (%s); fix it, or send it as application/octet-stream", mq.CleanText(err.Error(), 200))
	}
	return err
}
