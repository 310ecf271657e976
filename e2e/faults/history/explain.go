package history

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	maxExplainedOps = 60
	// faultLookBack takes in a fault that had healed just before an anomaly.
	faultLookBack = 5 * time.Second
	clock         = "15:04:05.000"
)

// Explain returns the slice of the history that bears on an anomaly: the operations on
// its messages and transactions, and the faults, seeks and lost replies of that time.
func (h History) Explain(a Anomaly) string {
	var ops []Op
	from, to := never, time.Time{}
	for _, op := range h.Ops {
		op.Messages = slices.DeleteFunc(slices.Clone(op.Messages), func(m Message) bool { return !slices.Contains(a.About, m.Label) })
		concerned := len(op.Messages) > 0 || slices.Contains(a.About, op.Transaction) || op.Kind == AuditGroup && op.Group == a.Group
		if concerned && (a.Group == "" || op.Group == "" || op.Group == a.Group) {
			ops = append(ops, op)
			if op.Kind != Audit && op.Kind != AuditGroup && op.Kind != Inquire {
				from, to = earlier(from, op.Start), later(to, op.End)
			}
		}
	}
	for _, op := range h.Ops {
		lostReply := op.Kind == Receive && op.Group == a.Group && op.Outcome != OK
		opened := op.Kind == Open && op.Group == a.Group
		meanwhile := (op.Kind == Fault || lostReply || opened) && op.Start.Before(to)
		// A seek that was ignored comes after all that happened to its messages.
		sought := op.Kind == Seek && op.Group == a.Group
		if (meanwhile || sought) && op.End.After(from.Add(-faultLookBack)) {
			ops = append(ops, op)
		}
	}
	slices.SortStableFunc(ops, func(a, b Op) int { return a.Start.Compare(b.Start) })
	lines := []string{a.String()}
	for _, op := range ops[:min(len(ops), maxExplainedOps)] {
		lines = append(lines, op.String())
	}
	if more := len(ops) - maxExplainedOps; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n  ")
}

func (op Op) String() string {
	words := []string{
		op.Start.UTC().Format(clock), "to", op.End.UTC().Format(clock),
		op.Client, string(op.Kind), string(op.Outcome), op.Transaction, string(op.State),
	}
	if op.Stream != 0 {
		words = append(words, fmt.Sprint("on stream ", op.Stream))
	}
	if op.Gap {
		words = append(words, "gap")
	}
	if op.Targets != nil {
		words = append(words, fmt.Sprint("to ", op.Targets))
	}
	if op.Kind == AuditGroup {
		words = append(words, fmt.Sprint("expired ", op.ExpiredCount))
	}
	for _, m := range op.Messages {
		words = append(words, m.String())
	}
	return strings.Join(slices.DeleteFunc(append(words, op.Note), func(word string) bool { return word == "" }), " ")
}

func (m Message) String() string {
	text := m.Label
	if m.Key != "" {
		text += " key " + m.Key
	}
	if m.Place != nil {
		text += " at " + m.Place.String()
	}
	if !m.Due.IsZero() {
		text += " due " + m.Due.UTC().Format(clock)
	}
	if !m.StoredAt.IsZero() {
		text += " stored " + m.StoredAt.UTC().Format(clock)
	}
	if m.Epoch != 0 {
		text += fmt.Sprint(" epoch ", m.Epoch)
	}
	if m.Attempt != 0 {
		text += fmt.Sprint(" attempt ", m.Attempt)
	}
	if m.Redriven {
		text += " redriven"
	}
	if !m.DeadAt.IsZero() {
		text += " dead " + m.DeadAt.UTC().Format(clock)
	}
	if m.Stale {
		text += " stale"
	}
	return "[" + text + "]"
}

func (p Place) String() string { return fmt.Sprintf("%d/%d", p.Queue, p.Offset) }
