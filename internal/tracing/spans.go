package tracing

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// maxLinks bounds the links of a span about many messages. It is the SDK's own default limit.
const maxLinks = 128

// Span is work under way. The zero Span, which a nil Tracer returns, does nothing.
type Span struct{ span trace.Span }

// contextOf returns the trace context that a message's properties hold. A malformed one is ignored.
func contextOf(properties map[string]string) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(properties))
}

func (t *Tracer) start(parent context.Context, operation, target string, kind trace.SpanKind) Span {
	name := operation
	if target != "" {
		name += " " + target
	}
	_, span := t.tracer.Start(parent, name, trace.WithSpanKind(kind), trace.WithAttributes(
		attribute.String("messaging.system", "halfpast"),
		attribute.String("messaging.operation.name", operation),
		attribute.String("halfpast.namespace", t.namespace),
	))
	return Span{span}
}

// Publish starts the span of a publish or a prepare; topic is "" for a batch. It returns the trace for the messages to
// keep. That is the request's own if it has one, as the API promises, and otherwise this span's, if it is sampled.
func (t *Tracer) Publish(operation, topic string, sent mq.Trace, messages []api.NewMessage) (Span, mq.Trace) {
	if t == nil {
		return Span{}, sent
	}
	parent := contextOf(map[string]string{"traceparent": sent.Parent, "tracestate": sent.State})
	s := t.start(parent, operation, topic, trace.SpanKindServer)
	if !s.span.IsRecording() {
		return s, sent
	}
	s.span.SetAttributes(attribute.Int("messaging.batch.message_count", len(messages)))
	if topic != "" {
		s.span.SetAttributes(attribute.String("messaging.destination.name", topic))
	}
	for i := range min(len(messages), maxLinks) {
		s.link(messages[i].Properties)
	}
	if sent.Parent == "" {
		sent.Parent = s.carrier()["traceparent"]
		sent.State = ""
	}
	return s, sent
}

// Deliver starts the span of a message's delivery to a consumer.
func (t *Tracer) Deliver(g *mq.Group, m *mq.Message, attempt int) Span {
	return t.handOver("deliver", trace.SpanKindProducer, g, m, attempt)
}

// Push starts the span of one push.
func (t *Tracer) Push(g *mq.Group, m *mq.Message, attempt int) Span {
	return t.handOver("push", trace.SpanKindClient, g, m, attempt)
}

// handOver makes no span for a message without a trace context. Its publish was not sampled or not traced, and a trace
// for each such delivery would tell nobody anything.
func (t *Tracer) handOver(operation string, kind trace.SpanKind, g *mq.Group, m *mq.Message, attempt int) Span {
	if t == nil || !m.HasProperties() {
		return Span{}
	}
	parent := contextOf(m.Fields().Properties)
	if !trace.SpanContextFromContext(parent).IsValid() {
		return Span{}
	}
	s := t.start(parent, operation, g.Topic.Name, kind)
	s.span.SetAttributes(
		attribute.String("messaging.destination.name", g.Topic.Name),
		attribute.String("messaging.consumer.group.name", g.Name),
		attribute.String("messaging.message.id", m.ID.String()),
		attribute.Int("halfpast.attempt", attempt),
	)
	return s
}

// Check starts the span of a check-back, in the trace of the transaction's first message and linked to the others'.
func (t *Tracer) Check(req *api.CheckRequest) Span {
	if t == nil {
		return Span{}
	}
	parent := context.Background()
	if len(req.Messages) > 0 {
		parent = contextOf(req.Messages[0].Properties)
	}
	s := t.start(parent, "check", req.Producer, trace.SpanKindClient)
	s.span.SetAttributes(attribute.String("halfpast.transaction.id", req.TransactionID), attribute.Int("halfpast.attempt", req.Attempt))
	for i := 1; i < min(len(req.Messages), maxLinks); i++ {
		if req.Messages[i].Properties["traceparent"] != req.Messages[0].Properties["traceparent"] {
			s.link(req.Messages[i].Properties)
		}
	}
	return s
}

func (s Span) link(properties map[string]string) {
	if other := trace.SpanContextFromContext(contextOf(properties)); other.IsValid() {
		s.span.AddLink(trace.Link{SpanContext: other})
	}
}

func (s Span) carrier() propagation.MapCarrier {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), s.span), carrier)
	return carrier
}

// Inject makes the span the parent of what the receiver of a request does.
func (s Span) Inject(header http.Header) {
	if s.span == nil {
		return
	}
	for name, value := range s.carrier() {
		header.Set(name, value)
	}
}

// End ends the span. A failure other than "" marks it as an error, and must hold no secret and no body.
func (s Span) End(failure string) {
	if s.span == nil {
		return
	}
	if failure != "" {
		s.span.SetStatus(codes.Error, failure)
	}
	s.span.End()
}

// EndWith ends the span of a request. It keeps only an error's code, as the detail may quote a message.
func (s Span) EndWith(err error) {
	if err != nil {
		s.End(string(mq.CodeOf(err)))
		return
	}
	s.End("")
}
