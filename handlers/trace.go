package handlers

import (
	"net/http"
	"slices"
	"strings"

	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/tracing"
)

// The trace headers, as net/http spells them.
const (
	traceparentHeader = "Traceparent"
	tracestateHeader  = "Tracestate"
	baggageHeader     = "Baggage"
)

// tidyTrace leaves at most one of each trace header, and none that is empty, as the generated router refuses both.
// W3C Trace Context says to ignore a malformed or repeated parent together with its state, and to join repeats of the
// other two.
func tidyTrace(header http.Header) {
	parents := header[traceparentHeader]
	if len(parents) > 1 || len(parents) == 1 && !mq.TraceparentForm.MatchString(parents[0]) {
		delete(header, traceparentHeader)
		delete(header, tracestateHeader)
	}
	for _, name := range [...]string{tracestateHeader, baggageHeader} {
		parts := slices.DeleteFunc(header[name], func(part string) bool { return part == "" })
		if len(parts) == 0 {
			delete(header, name)
			continue
		}
		header[name] = []string{strings.Join(parts, ",")}
	}
}

// traceOf returns the trace of a request that tidyTrace has seen.
func traceOf(r *http.Request) mq.Trace {
	return mq.Trace{
		Parent: r.Header.Get(traceparentHeader), State: r.Header.Get(tracestateHeader), Baggage: r.Header.Get(baggageHeader),
	}
}

func (s *server) tracerOf(w http.ResponseWriter) *tracing.Tracer {
	return s.Tracer.In(exchangeOf(w).namespace)
}

// traceDeliveries marks the moment at which messages are handed to a consumer. The work on them is the consumer's to trace.
func (s *server) traceDeliveries(w http.ResponseWriter, received *broker.Received) {
	tracer := s.tracerOf(w)
	if tracer == nil {
		return
	}
	for i := range received.Deliveries {
		d := &received.Deliveries[i]
		tracer.Deliver(received.Group, d.Message, d.Attempt).End("")
	}
}
