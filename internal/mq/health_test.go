package mq_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

func TestHealthNamesWhatIsWrongWorstFirst(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		vitals mq.Vitals
		want   string
	}{
		{mq.Vitals{}, "ok"},
		{mq.Vitals{Lag: 999, OldestAge: 29 * time.Second}, "ok"},
		{mq.Vitals{Lag: 50000}, "warning no_consumer"},
		{mq.Vitals{Lag: 1, OldestAge: 30 * time.Second}, "warning no_consumer"},
		{mq.Vitals{Lag: 1, OldestAge: 15 * time.Minute}, "critical no_consumer"},
		{mq.Vitals{Lag: 50000, InFlight: 1}, "ok"},
		{mq.Vitals{Lag: 50000, Consumers: 1}, "ok"},
		{mq.Vitals{Lag: 50000, Paced: true}, "ok"},
		{mq.Vitals{Lag: 50000, InFlight: 1, PushStatus: "ok", OldestAge: 5 * time.Minute}, "warning behind"},
		{mq.Vitals{Lag: 50000, PushStatus: "ok", OldestAge: 29 * time.Second}, "ok"},
		{mq.Vitals{Lag: 1, PushStatus: "ok", OldestAge: 30 * time.Second}, "warning not_pushed"},
		{mq.Vitals{Lag: 1, PushStatus: "ok", OldestAge: 15 * time.Minute}, "critical not_pushed"},
		{mq.Vitals{Lag: 1, PushStatus: "ok", Paced: true, OldestAge: time.Minute}, "ok"},
		{mq.Vitals{Lag: 50000, Paused: true}, "warning paused"},
		{mq.Vitals{Lag: 2, Retrying: 1, OldestAge: 35 * time.Second}, "ok"},
		{mq.Vitals{Lag: 1, Retrying: 1, NextRetry: time.Minute}, "warning retrying"},
		{mq.Vitals{Lag: 9, Retrying: 1, HeldUp: 1}, "warning held_up"},
		{mq.Vitals{Lag: 9, InFlight: 1, HeldUp: 1, OldestAge: time.Hour}, "critical held_up behind"},
		{mq.Vitals{Lag: 9, Blocked: 1, HeldUp: 1}, "critical blocked"},
		{mq.Vitals{Lag: 9, Blocked: 1, HeldUp: 1, PushStatus: "throttled"}, "critical blocked endpoint_throttled"},
		{mq.Vitals{PushStatus: "failing"}, "critical endpoint_failing"},
		{mq.Vitals{PushStatus: "gone", Paused: true}, "critical endpoint_gone paused"},
		{mq.Vitals{Dead: 1, Lost: 1}, "warning dead_letters messages_lost"},
		{mq.Vitals{Unreadable: errors.New("torn"), Dead: 1}, "critical unreadable"},
	} {
		health := c.vitals.Judge()
		words := []string{health.Severity().String()}
		for _, reason := range health {
			words = append(words, reason.Code)
		}
		if got := strings.Join(words, " "); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.vitals, got, c.want)
		}
	}
}
