package wheel

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const year = 365 * 24 * time.Hour

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// TestMain fixes the seed; -rapid.seed on the command line still overrides it.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "500")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func Example() {
	w := New[string](start)
	w.Add(start.Add(time.Hour), "remind")
	w.Add(start.Add(1500*time.Microsecond), "retry")
	for next, ok := w.Next(); ok; next, ok = w.Next() {
		w.Advance(next, func(job string) { fmt.Println(next.Sub(start), job) })
	}
	// Output:
	// 2ms retry
	// 1h0m0s remind
}

func advance[T any](w *Wheel[T], now time.Time) []T {
	var fired []T
	w.Advance(now, func(v T) { fired = append(fired, v) })
	return fired
}

// model is the wheel beside the sorted list that it must agree with.
type model struct {
	wheel *Wheel[int]
	now   time.Time
	list  []pending
	dues  []time.Time // by id
}

type pending struct {
	at time.Time
	id int
}

func distance(t *rapid.T) time.Duration {
	unit := rapid.SampledFrom([]time.Duration{250 * time.Microsecond, time.Millisecond, time.Second, year}).Draw(t, "unit")
	return unit * time.Duration(rapid.IntRange(-10, 40).Draw(t, "count"))
}

func (m *model) add(t *rapid.T) {
	due := m.now.Add(distance(t))
	if len(m.dues) > 0 && rapid.Bool().Draw(t, "share a time") {
		due = rapid.SampledFrom(m.dues).Draw(t, "due")
	}
	at := due.Add(time.Millisecond - 1).Truncate(time.Millisecond)
	if !due.After(m.now) && at.After(m.now) {
		at = m.now
	}
	m.wheel.Add(due, len(m.dues))
	m.list = append(m.list, pending{at, len(m.dues)})
	m.dues = append(m.dues, due)
	slices.SortStableFunc(m.list, func(a, b pending) int { return a.at.Compare(b.at) })
}

func (m *model) advanceTo(t *rapid.T, now time.Time) {
	m.now = now
	var want []int
	for ; len(m.list) > 0 && !m.list[0].at.After(now); m.list = m.list[1:] {
		want = append(want, m.list[0].id)
	}
	got := advance(m.wheel, now)
	if !slices.Equal(got, want) {
		t.Fatalf("fired %v, want %v", got, want)
	}
	for _, id := range got {
		if m.dues[id].After(now) {
			t.Fatalf("%d fired %s early", id, m.dues[id].Sub(now))
		}
	}
}

func (m *model) check(t *rapid.T) {
	next, ok := m.wheel.Next()
	if m.wheel.Len() != len(m.list) || ok != (len(m.list) > 0) || ok && !next.Equal(m.list[0].at) {
		t.Fatalf("Len is %d and Next is %s, %t; want %v", m.wheel.Len(), next, ok, m.list)
	}
}

func TestAgreesWithASortedList(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		now := start.Add(distance(t))
		slots := rapid.SampledFrom([]int64{3, slotsPerLevel}).Draw(t, "slots")
		m := &model{wheel: newWheel[int](now, slots), now: now}
		t.Repeat(map[string]func(*rapid.T){
			"":        m.check,
			"add":     m.add,
			"add two": func(t *rapid.T) { m.add(t); m.add(t) },
			"advance": func(t *rapid.T) { m.advanceTo(t, m.now.Add(distance(t))) },
			"wake": func(t *rapid.T) {
				if next, ok := m.wheel.Next(); ok {
					m.advanceTo(t, next.Add(-time.Nanosecond))
					m.advanceTo(t, next)
				}
			},
		})
		m.advanceTo(t, start.AddDate(100_000, 0, 0))
		if m.wheel.Len() != 0 {
			t.Fatalf("%d entries never fired", m.wheel.Len())
		}
	})
}

func TestWhatFireAddsWaitsForTheNextAdvance(t *testing.T) {
	t.Parallel()
	w := New[int](start)
	now := start.Add(1500 * time.Microsecond)
	w.Add(start.Add(time.Millisecond), 1)
	w.Advance(now, func(v int) { w.Add(now, v+1) })
	if got := advance(w, now); !slices.Equal(got, []int{2}) {
		t.Errorf("fired %v, want [2]", got)
	}
}

func TestExtremeTimes(t *testing.T) {
	t.Parallel()
	w := New[string](time.Time{})
	w.Add(time.Unix(1<<60, 0), "never")
	w.Add(start, "start")
	w.Add(time.Time{}, "zero")
	w.Add(time.Unix(-1<<60, 0), "long ago")
	if got := advance(w, start); !slices.Equal(got, []string{"long ago", "zero", "start"}) || w.Len() != 1 {
		t.Errorf("fired %v and kept %d", got, w.Len())
	}
}

func BenchmarkAddAndFire(b *testing.B) {
	w, now := New[int](start), start
	for i := 0; b.Loop(); i++ {
		w.Add(now.Add(time.Duration(i*7919%60_000)*time.Millisecond), i)
		if i%10 == 0 {
			now = now.Add(time.Millisecond)
			w.Advance(now, func(int) {})
		}
	}
}
