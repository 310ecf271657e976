package history

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

var origin = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// shortKinds are the names of the kinds whose own have spaces, or which belong to the group.
var shortKinds = map[string]Op{
	"sql": {Kind: PublishSQL}, "schedule": {Kind: Schedule}, "bounds": {Kind: Bounds},
	"pause": {Kind: Pause}, "resume": {Kind: Resume}, "run": {Kind: Run},
	"receive": {Kind: Receive, Group: "g"}, "ack": {Kind: Ack, Group: "g"}, "advance": {Kind: Advance, Group: "g"},
	"return": {Kind: Return, Group: "g"}, "open": {Kind: Open, Group: "g"}, "seek": {Kind: Seek, Group: "g"},
	"kill": {Kind: DeadLetter, Group: "g"}, "list": {Kind: ListDead, Group: "g"}, "redrive": {Kind: Redrive, Group: "g"},
	"final": {Kind: AuditGroup, Group: "g"},
}

// parse reads a history with an operation on each line, or between semicolons:
//
//	START END CLIENT KIND OUTCOME [FIELD=VALUE]... MESSAGE...
//
// Times are in seconds. A message is its label, then any of its fields, each after a comma; see [parser.set].
// A line that starts with "with" has settings instead. If a mode is given there is one group, with the
// consumers x and y and a lease of 10 s.
func parse(t *testing.T, mode api.GroupMode, text string) History {
	t.Helper()
	p := parser{t: t}
	if mode != "" {
		p.Groups = []Group{{Name: "g", Mode: mode, Lease: 10 * time.Second, Consumers: []string{"x", "y"}}}
	}
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == ';' }) {
		switch words := strings.Fields(line); {
		case len(words) == 0:
		case words[0] == "with":
			for _, word := range words[1:] {
				p.set(nil, nil, word)
			}
		default:
			p.Ops = append(p.Ops, p.op(words))
		}
	}
	return p.History
}

type parser struct {
	History
	t *testing.T
}

func (p *parser) op(words []string) Op {
	op, short := shortKinds[words[3]]
	if !short {
		op.Kind = Kind(words[3])
	}
	op.Start, op.End, op.Client, op.Outcome = p.at(words[0]), p.at(words[1]), words[2], Outcome(words[4])
	for _, word := range words[5:] {
		var m Message
		for part := range strings.SplitSeq(word, ",") {
			p.set(&op, &m, part)
		}
		if m.Label != "" {
			op.Messages = append(op.Messages, m)
		}
	}
	return op
}

// set applies a field to the history, the operation or the message, whichever has it.
func (p *parser) set(op *Op, m *Message, field string) {
	switch name, value, _ := strings.Cut(field, "="); name {
	case "retention":
		p.Retention = p.at(value).Sub(origin)
	case "keep":
		p.KeepUnconsumed = true
	case "max_attempts":
		p.Groups[0].MaxAttempts = int(p.number(value))
	case "max_in_flight":
		p.Groups[0].MaxInFlight = int(p.number(value))
	case "rate":
		p.Groups[0].Rate = float64(p.number(value))

	case "transaction":
		op.Transaction = value
	case "order_key":
		op.OrderKey = value
	case "state":
		op.State = api.TransactionState(value)
	case "stream":
		op.Stream = int(p.number(value))
	case "gap":
		op.Gap = true
	case "committing":
		op.Committing = p.at(value)
	case "occurs":
		op.Occurrences = append(op.Occurrences, p.at(value))
	case "to":
		op.Targets = map[int]int64{p.place(value).Queue: p.place(value).Offset}
	case "floor":
		op.Floors = map[int]int64{p.place(value).Queue: p.place(value).Offset}
	case "appended":
		op.Appended = p.number(value)
	case "expired":
		op.ExpiredCount = p.number(value)
	case "ttl_expired":
		op.TTLExpired = p.number(value)
	case "delay":
		op.Delay = p.at(value).Sub(origin)

	case "at":
		m.Place = p.place(value)
	case "key":
		m.Key = value
	case "id":
		m.ID = value
	case "due":
		m.Due = p.at(value)
	case "stored":
		m.StoredAt = p.at(value)
	case "expires":
		m.ExpiresAt = p.at(value)
	case "from":
		m.Schedule = value
	case "epoch":
		m.Epoch = p.number(value)
	case "receipt":
		m.Receipt = value
	case "attempt":
		m.Attempt = int(p.number(value))
	case "redriven":
		m.Redriven = true
	case "dead":
		m.DeadAt = p.at(value)
	case "of":
		m.Consumer = value
	case "stale":
		m.Stale = true
	default:
		if value != "" {
			p.t.Fatalf("there is no field %q", name)
		}
		m.Label = name
	}
}

func (p *parser) number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		p.t.Fatal(err)
	}
	return n
}

func (p *parser) at(text string) time.Time {
	return origin.Add(time.Duration(p.number(text)) * time.Second)
}

func (p *parser) place(text string) *Place {
	queue, offset, _ := strings.Cut(text, "/")
	return &Place{int(p.number(queue)), p.number(offset)}
}

type example struct {
	name string
	mode api.GroupMode
	text string
	want []Flaw // exactly these; none for a history that a correct server can produce
}

func run(t *testing.T, examples []example) {
	t.Helper()
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			h := parse(t, e.mode, e.text)
			for range 2 { // the order of recording must not matter
				found := Check(h)
				var got []Flaw
				for _, a := range found {
					got = append(got, a.Flaw)
				}
				slices.Sort(got)
				if !slices.Equal(slices.Compact(got), slices.Sorted(slices.Values(e.want))) {
					t.Fatalf("found %v, want %q", found, e.want)
				}
				slices.Reverse(h.Ops)
			}
		})
	}
}

func flaws(list ...Flaw) []Flaw { return list }

func TestExplainShowsOnlyWhatBearsOnTheAnomaly(t *testing.T) {
	t.Parallel()
	h := parse(t, "", `1 2 p publish ok a,at=0/0; 3 4 p publish ok other,at=1/0
		1 3 crash fault ok; 50 51 freeze fault ok; 90 91 z audit ok other,at=1/0`)
	const want = `lost: it was at 0/0, and is not in the final log (a)
  00:00:01.000 to 00:00:02.000 p publish ok [a at 0/0]
  00:00:01.000 to 00:00:03.000 crash fault ok`
	if got := h.Explain(Check(h)[0]); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
