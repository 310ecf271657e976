package handlers

import (
	"net/http"
	"strconv"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
)

func (s *server) PublishMessage(w http.ResponseWriter, r *http.Request, topic string, params api.PublishMessageParams) {
	req := &broker.PublishRequest{Topic: topic, Batch: api.Batch{Messages: make([]api.NewMessage, 1)}}
	if err := s.decode(w, r, &req.Messages[0]); err != nil {
		s.fail(w, err)
		return
	}
	s.publish(w, r, req, params.IdempotencyKey)
}

func (s *server) PublishBatch(w http.ResponseWriter, r *http.Request, params api.PublishBatchParams) {
	with(s, w, r, func(in api.Batch) { s.publish(w, r, &broker.PublishRequest{Batch: in}, params.IdempotencyKey) })
}

// publish completes a request from its headers and its caller, and answers it.
func (s *server) publish(w http.ResponseWriter, r *http.Request, req *broker.PublishRequest, keyHeader *string) {
	key, err := s.idempotencyKey(r, keyHeader)
	if err != nil {
		s.fail(w, err)
		return
	}
	req.Idempotency = key
	span, trace := s.tracerOf(w).Publish("publish", req.Topic, traceOf(r), req.Messages)
	req.Origin.Trace = trace
	req.Caller = writerOf(w)
	p, err := brokerOf(w).Publish(r.Context(), req)
	span.EndWith(err)
	if err != nil {
		s.fail(w, err)
		return
	}
	if p.Replayed {
		w.Header().Set("Idempotent-Replayed", "true")
	}
	buf := getBuffer()
	defer putBuffer(buf)
	if req.Topic != "" {
		*buf = appendPublished(*buf, &p.Result.Messages[0])
	} else {
		*buf = appendList(append(*buf, `{"messages":`...), p.Result.Messages, appendPublished)
		*buf = append(appendJSON(append(*buf, `,"timers":`...), p.Result.TimerViews()), '}')
	}
	s.sendJSON(w, http.StatusCreated, *buf)
}

// idempotencyKey takes a key bare, or quoted as the IETF draft has it.
func (s *server) idempotencyKey(r *http.Request, header *string) (broker.IdempotencyKey, error) {
	if header == nil {
		return broker.IdempotencyKey{}, nil
	}
	key := *header
	if unquoted, err := strconv.Unquote(key); err == nil && key[0] == '"' {
		key = unquoted
	}
	if key == "" {
		return broker.IdempotencyKey{}, mq.Invalid("Idempotency-Key", "is empty; send a key, or leave the header out")
	}
	return broker.IdempotencyKey{Key: key, Path: r.URL.Path}, mq.CheckText("Idempotency-Key", key, s.Limits.LabelBytes)
}

// writerOf returns the caller of a request that writes messages.
func writerOf(w http.ResponseWriter) broker.Caller {
	caller := callerOf(w)
	return broker.Caller{KeyID: caller.KeyID, Allow: caller.AllowTopic, AllowSettling: caller.AllowSettling}
}
