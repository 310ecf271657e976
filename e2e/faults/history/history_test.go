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

// parse reads a history with an operation on each line, or between semicolons:
//
//	START END CLIENT KIND OUTCOME [transaction=ID] [state=STATE] MESSAGE...
//
// Times are in seconds. A message is its label, then any of ,at=QUEUE/OFFSET ,key= ,id=
// ,due= ,stored= ,epoch= and ,stale. If a mode is given there is one group, with the
// consumers x and y and a lease of 10 s.
func parse(t *testing.T, mode api.GroupMode, text string) History {
	t.Helper()
	var h History
	if mode != "" {
		h.Groups = []Group{{Name: "g", Mode: mode, Lease: 10 * time.Second, Consumers: []string{"x", "y"}}}
	}
	number := func(text string) int64 {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	at := func(text string) time.Time { return origin.Add(time.Duration(number(text)) * time.Second) }
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == ';' }) {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		op := Op{Start: at(words[0]), End: at(words[1]), Client: words[2], Kind: Kind(words[3]), Outcome: Outcome(words[4])}
		if kind, ok := map[string]Kind{"receive": Receive, "ack": Ack, "advance": Advance, "return": Return}[words[3]]; ok {
			op.Kind, op.Group = kind, "g"
		}
		for _, word := range words[5:] {
			var m Message
			for part := range strings.SplitSeq(word, ",") {
				switch name, value, _ := strings.Cut(part, "="); name {
				case "transaction":
					op.Transaction = value
				case "state":
					op.State = api.TransactionState(value)
				case "at":
					queue, offset, _ := strings.Cut(value, "/")
					m.Place = &Place{int(number(queue)), number(offset)}
				case "key":
					m.Key = value
				case "id":
					m.ID = value
				case "due":
					m.Due = at(value)
				case "stored":
					m.StoredAt = at(value)
				case "epoch":
					m.Epoch = number(value)
				case "stale":
					m.Stale = true
				default:
					m.Label = name
				}
			}
			if m.Label != "" {
				op.Messages = append(op.Messages, m)
			}
		}
		h.Ops = append(h.Ops, op)
	}
	return h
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
