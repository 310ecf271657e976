package rig

import (
	"os"
	"os/exec"
	"testing"
	"time"
)

// PostgreSQL's vacuum workers come and go, so a family's time must keep what an ended child has spent.
func TestAFamilyCountsAChildAliveAndEnded(t *testing.T) {
	const wanted = 10 * microsInTick
	err := new(Rig).Turn(t.Context(), func(turn *Turn) {
		children := func() float64 { return turn.familyTime(os.Getpid()) - turn.processTime(os.Getpid()) }
		before := children()
		child := exec.CommandContext(turn.Ctx, "sh", "-c", "while :; do :; done")
		turn.Must(child.Start())
		for turn.processTime(child.Process.Pid) < wanted {
			turn.Sleep(10 * time.Millisecond)
		}
		alive := children() - before
		turn.Must(child.Process.Kill())
		_ = child.Wait() // it reports the kill
		ended := children() - before
		spent := float64((child.ProcessState.UserTime() + child.ProcessState.SystemTime()).Microseconds())
		if alive < wanted-3*microsInTick || ended < spent-3*microsInTick || ended > spent+3*microsInTick {
			t.Errorf("the child spent %.0f µs; it counted for %.0f alive and %.0f ended", spent, alive, ended)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}
