package rig

import (
	"errors"
	"slices"
	"testing"
	"time"
)

func TestAFailureInATaskEndsTheTurnAndCleansUp(t *testing.T) {
	t.Parallel()
	broken := errors.New("broken")
	var steps []string
	err := new(Rig).Turn(t.Context(), func(turn *Turn) {
		turn.Defer(func() { steps = append(steps, "first") })
		turn.Defer(func() { steps = append(steps, "second") })
		turn.Each(3, func(task *Turn, i int) {
			if i == 2 {
				task.Must(broken)
			}
			task.Sleep(time.Hour)
		})
		steps = append(steps, "went on")
	})
	if !errors.Is(err, broken) || !slices.Equal(steps, []string{"second", "first"}) {
		t.Errorf("got %v after %q", err, steps)
	}
}

func TestStoppingATaskIsNoFailure(t *testing.T) {
	t.Parallel()
	wentOn := false
	err := new(Rig).Turn(t.Context(), func(turn *Turn) {
		turn.Start(func(task *Turn) { task.Sleep(time.Hour) }).Stop()
		wentOn = true
	})
	if err != nil || !wentOn {
		t.Errorf("got %v; went on: %v", err, wentOn)
	}
}
