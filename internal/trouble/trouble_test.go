package trouble

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type rig struct {
	*Reporter
	text    strings.Builder
	counted int
}

func newRig() *rig {
	r := new(rig)
	r.Reporter = New(slog.New(slog.NewTextHandler(&r.text, nil)), func(string) { r.counted++ })
	return r
}

func (r *rig) want(t *testing.T, lines, counted int, phrase string) {
	t.Helper()
	log := r.text.String()
	if got := strings.Count(log, "\n"); got != lines || r.counted != counted || !strings.Contains(log, phrase) {
		t.Errorf("got %d lines and a count of %d, want %d, %d and %q:\n%.2000s", got, r.counted, lines, counted, phrase, log)
	}
}

func TestACauseIsLoggedOnceAndAgainIfItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		for port := range 1000 {
			r.Report("request", fmt.Errorf("read 127.0.0.1:%d: connection reset", port))
		}
		r.want(t, 1, 1000, "connection reset")
		r.Report("request", errors.New("no space left"))
		r.Report("retention", errors.New("no space left"))
		r.want(t, 3, 1002, "source=retention")

		time.Sleep(repeatAfter)
		r.Report("request", errors.New("read 127.0.0.1:1: connection reset"))
		r.want(t, 4, 1003, "repeats=999")
	})
}

func TestOneCauseInManyTopicsNamesAFew(t *testing.T) {
	r := newRig()
	for topic := range 1000 {
		r.Report("retention", errors.New("away"), "topic", topic/2)
	}
	r.want(t, maxPlaces, 1000, "topic=1 ")
}

func TestEndlessCausesFillNeitherMemoryNorTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig()
		for n := range 2 * maxCauses {
			r.Report("request", errors.New(strings.Repeat("x", n+1)))
		}
		r.want(t, maxCauses+1, 2*maxCauses, "too many kinds")
		if len(r.causes) > maxCauses {
			t.Errorf("%d causes are remembered", len(r.causes))
		}

		time.Sleep(repeatAfter)
		r.Report("request", errors.New(strings.Repeat("y", 1<<20)))
		r.want(t, maxCauses+2, 2*maxCauses+1, "y...")
	})
}

func TestCancelledWorkIsNoFailure(t *testing.T) {
	r := newRig()
	r.Report("retention", nil)
	r.Report("retention", fmt.Errorf("read: %w", context.Canceled))
	r.want(t, 0, 0, "")
}

func TestAPanicIsLoggedOnceWithItsStack(t *testing.T) {
	r := newRig()
	for range 3 {
		func() {
			defer func() { r.Report("request", Panic(recover())) }()
			panic("boom")
		}()
	}
	r.want(t, 1, 3, "trouble_test.go")
}
