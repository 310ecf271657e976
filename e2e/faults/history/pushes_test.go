package history

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// failures returns pushes of a and b by turns that fail, so many seconds apart from 2 on.
func failures(n int, gap int) (text string) {
	for i := range n {
		at := 2 + i*gap
		text += fmt.Sprintf("%v %v e push failed %c;", at, at, 'a'+i%2)
	}
	return text
}

func TestPushes(t *testing.T) {
	t.Parallel()
	const (
		keyed    = "0 1 p publish ok a,key=k b,key=k; 90 91 z audit ok a,key=k,at=0/0 b,key=k,at=0/1;"
		apart    = "0 1 p publish ok a b; 90 91 z audit ok a,at=0/0 b,at=0/1;"
		takeBoth = "80 80 e push ok a; 81 81 e push ok b"
	)
	for _, e := range []struct {
		name, text string
		want       []Flaw
	}{
		{"in order, with a failure and a repeat", keyed + "2 2 e push failed a;" + takeBoth + "; 82 82 e push ok a", nil},
		{"never taken", keyed + "2 2 e push ok a; 3 3 e push failed b", flaws(Unsettled)},
		{"sent behind a failure", keyed + "2 2 e push failed a; 3 3 e push failed b;" + takeBoth, flaws(Reordered)},
		{"probed", apart + failures(70, 1) + takeBoth, nil},
		{"at full speed during an outage", apart + failures(70, 0) + takeBoth, flaws(OutageCharged)},
	} {
		h := parse(t, "", e.text)
		h.Push = &Push{Name: "g", MaxInFlight: 2, Lease: 6 * time.Second}
		var got []Flaw
		for _, anomaly := range Check(h) {
			got = append(got, anomaly.Flaw)
		}
		if !slices.Equal(got, e.want) {
			t.Errorf("%s: got %v, want %v", e.name, Check(h), e.want)
		}
	}
}
