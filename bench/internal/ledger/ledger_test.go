package ledger

import (
	"strings"
	"testing"
	"time"
)

func TestCheckNamesEachFault(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		delay    time.Duration
		arrivals []int
		want     string
	}{
		"clean":                  {0, []int{2, 0, 1}, ""},
		"lost":                   {0, []int{0, 2}, "1 lost, 0 doubled, 0 early, 0 unexpected"},
		"doubled":                {0, []int{0, 1, 1, 2}, "0 lost, 1 doubled, 0 early, 0 unexpected"},
		"a double hides no loss": {0, []int{0, 1, 1}, "1 lost, 1 doubled"},
		"early":                  {time.Hour, []int{0, 1, 2}, "0 lost, 0 doubled, 3 early, 0 unexpected"},
		"never issued":           {0, []int{0, 1, 2, 3, -1}, "0 lost, 0 doubled, 0 early, 2 unexpected"},
	} {
		var l Ledger
		l.Issue(3, time.Now().Add(c.delay))
		for _, id := range c.arrivals {
			l.Receive(id)
		}
		if err := l.Check(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestAwaitCountsDifferentMessages(t *testing.T) {
	t.Parallel()
	var l Ledger
	l.Issue(200, time.Time{})
	reached := l.Await(2)
	l.Receive(1)
	l.Receive(1)
	if len(reached) != 0 {
		t.Fatal("a double reached the goal")
	}
	l.Receive(129)
	if len(reached) != 1 || len(l.Await(2)) != 1 {
		t.Fatal("two messages did not reach the goal")
	}
}

func TestLatenessCoversTimedMessagesFromAnID(t *testing.T) {
	t.Parallel()
	var l Ledger
	l.Receive(l.Issue(1, time.Now()))
	from := l.Issue(1, time.Now().Add(-time.Hour))
	l.Receive(from)
	l.Receive(l.Issue(1, time.Time{}))
	if got := l.Lateness(from); len(got) != 1 || got[0] < 3_600_000 {
		t.Errorf("got %v, want one sample of an hour or more", got)
	}
}
