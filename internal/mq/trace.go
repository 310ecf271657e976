package mq

import "maps"

// maxTraceBytes is the most that W3C Baggage asks anyone to pass on. A header is copied into every message of its
// request, so it needs a bound of its own.
const maxTraceBytes = 8 << 10

// Trace is a request's W3C Trace Context and Baggage headers, which its messages keep as properties. A tracing
// library adds them without the caller's knowledge, so they never cause a refusal, and never make two requests differ.
type Trace struct {
	Parent  string
	State   string
	Baggage string
}

// withTrace returns a message's properties with the request's trace added. The message's own properties win.
func (l *Limits) withTrace(own map[string]string, trace Trace) map[string]string {
	if trace == (Trace{}) {
		return own
	}
	all := make(map[string]string, len(own)+1)
	maps.Copy(all, own)

	// A message that names its own parent is in another trace, of which the request's state says nothing.
	if _, ownParent := own["traceparent"]; !ownParent {
		if trace.Parent != "" {
			all["traceparent"] = trace.Parent
		}
		l.addIfFits(all, "tracestate", trace.State)
	}
	l.addIfFits(all, "baggage", trace.Baggage)
	return all
}

// addIfFits keeps the properties within the limits, so that a consumer can publish them again as they are.
func (l *Limits) addIfFits(properties map[string]string, name, value string) {
	_, taken := properties[name]
	if taken || value == "" || len(value) > maxTraceBytes {
		return
	}
	properties[name] = value
	if l.checkProperties(properties) != nil {
		delete(properties, name)
	}
}
