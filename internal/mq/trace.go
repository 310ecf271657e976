package mq

import (
	"maps"
	"regexp"
	"slices"
)

// maxTraceBytes is the most that W3C Baggage asks anyone to pass on. A header is copied into every message of its
// request, so it needs a bound of its own.
const maxTraceBytes = 8 << 10

// TraceparentForm matches a traceparent of W3C Trace Context.
var TraceparentForm = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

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

// coreAttributes are those that make a CloudEvent what it is, so they have the first claim on a message's room.
var coreAttributes = []string{"ce-id", "ce-source", "ce-type", "ce-specversion"}

// withEvent returns a message's properties with the request's ce-* headers added. The message's own properties win.
func (l *Limits) withEvent(own, attributes map[string]string) map[string]string {
	if len(attributes) == 0 {
		return own
	}
	all := make(map[string]string, len(own)+len(attributes))
	maps.Copy(all, own)
	names := slices.Sorted(maps.Keys(attributes))
	for _, name := range slices.Concat(coreAttributes, names[:min(len(names), l.Properties)]) {
		l.addIfFits(all, name, attributes[name])
	}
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
