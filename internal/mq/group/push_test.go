package group_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// unreachable stands for a push that could not connect.
const unreachable = 0

// newPushWorld returns a shared push group with a backlog in one queue. Its retries are due at once.
func newPushWorld(t *testing.T, backlog, inFlight int) *world {
	t.Parallel()
	w := newWorld(t, mq.ModeShared, 1)
	w.group.Push = &mq.Push{Settings: &mq.PushSettings{}, Timeout: 10 * time.Second}
	w.group.MaxInFlight = inFlight
	w.group.Backoff = []time.Duration{0}
	for range backlog {
		w.publish(0, "", "")
	}
	return w
}

// push leases what may be sent, on a node that has just loaded the state, and checks it: each is "offset#attempt".
func (w *world) push(want string) []group.Delivery {
	w.t.Helper()
	w.restart()
	next, hasWork := w.step(func(*group.Machine) {}).NextPush()
	out := w.take(group.Request{Push: true, Max: 1000})
	var got []string
	for _, d := range out {
		got = append(got, fmt.Sprint(d.Offset, "#", d.Attempt))
	}
	w.must(want == "" || fmt.Sprint(got) == want, "%v are pushed, want %s", got, want)
	w.must((hasWork && next.UnixMilli() <= w.now) == (len(out) > 0), "%v are pushed, and NextPush says %v, %v", got, next, hasWork)
	return out
}

func (w *world) reply(status int, deliveries []group.Delivery) *group.Machine {
	var pushes []group.Pushed
	for i := range deliveries {
		p := group.NewPushed(w.group, &deliveries[i])
		p.PushOutcome = mq.PushOutcome{Status: status, Connected: status != unreachable, Error: fmt.Sprint(status)}
		pushes = append(pushes, p)
	}
	return w.step(func(m *group.Machine) { m.SettlePushes(pushes) })
}

func (w *world) wantStatus(want mq.PushStatus) {
	w.t.Helper()
	w.restart()
	got := w.step(func(*group.Machine) {}).PushStatus()
	w.must(got == want, "the status is %s, want %s", got, want)
}

// waitOut checks that nothing is pushed for just so many milliseconds, and that a node would be woken then.
func (w *world) waitOut(millis int64) {
	w.t.Helper()
	next, _ := w.step(func(*group.Machine) {}).NextPush()
	w.must(next.UnixMilli() == w.now+millis, "the next push is in %d ms, want %d", next.UnixMilli()-w.now, millis)
	w.now += millis - 1
	w.push("[]")
	w.now++
}

// beginOutage fails five messages twice each.
func (w *world) beginOutage(status int) {
	w.reply(status, w.push("[0#1 1#1 2#1 3#1 4#1]"))
	w.wantStatus(mq.PushOK)
	w.reply(status, w.push("[0#2 1#2 2#2 3#2 4#2]"))
	w.wantStatus(mq.PushFailing)
}

func TestProbesGoOneAtATimeEverFurtherApartToTheLeastTried(t *testing.T) {
	w := newPushWorld(t, 7, 5)
	w.beginOutage(500)
	gaps := []int64{1000, 2000, 4000, 8000, 16_000, 30_000, 30_000}
	for i, want := range []string{"[5#1]", "[6#1]", "[5#2]", "[6#2]", "[0#3]", "[1#3]", "[2#3]"} {
		w.waitOut(gaps[i])
		probe := w.push(want)
		w.push("[]")
		w.reply(500, probe)
	}
}

func TestAProbeThatCannotConnectIsFree(t *testing.T) {
	w := newPushWorld(t, 7, 5)
	w.beginOutage(unreachable)
	for range 20 {
		w.now += 30_000
		w.reply(unreachable, w.push("[5#1]"))
	}
}

func TestOneMessageAloneIsNoOutage(t *testing.T) {
	w := newPushWorld(t, 1, 5)
	for attempt := 1; attempt < 20; attempt++ {
		w.reply(500, w.push(fmt.Sprintf("[0#%d]", attempt)))
	}
	w.wantStatus(mq.PushOK)
}

func TestPoisonStillDiesWhileTheGroupProbes(t *testing.T) {
	w := newPushWorld(t, 5, 5)
	w.group.MaxAttempts = 3
	w.beginOutage(500)
	for range 5 {
		w.now += 30_000
		w.reply(500, w.push(""))
	}
	w.must(w.state.Dead == 5, "%d are dead", w.state.Dead)
	_, hasWork := w.step(func(*group.Machine) {}).NextPush()
	w.must(!hasWork, "a group with nothing to probe with still needs a node")
}

func TestWhatRestoresFullSpeed(t *testing.T) {
	t.Parallel()
	probe := func(status int) func(*world) {
		return func(w *world) {
			w.now += 1000
			w.reply(status, w.push("[5#1]"))
		}
	}
	for name, restore := range map[string]func(*world){
		"204": probe(204), "400": probe(400), "413": probe(413), "422": probe(422),
		"retry-now":        func(w *world) { w.step((*group.Machine).RetryNow) },
		"a new generation": func(w *world) { w.group.Push.Settings.Generation++ },
	} {
		t.Run(name, func(t *testing.T) {
			w := newPushWorld(t, 20, 5)
			w.beginOutage(500)
			restore(w)
			w.wantStatus(mq.PushOK)
			w.must(len(w.push("")) == 5, "it is not at full speed")
		})
	}
}

func TestA429IsFreeUntilOthersSucceed(t *testing.T) {
	w := newPushWorld(t, 3, 1)
	w.group.MaxAttempts = 1
	for _, want := range []string{"[0#1]", "[1#1]", "[2#1]", "[0#1]"} {
		w.reply(429, w.push(want))
		w.wantStatus(mq.PushThrottled)
		w.waitOut(5001)
	}
	w.reply(204, w.push("[1#1]"))
	w.must(w.state.Dead == 0, "a 429 has cost an attempt, though nothing had succeeded")
	w.reply(429, w.push("[0#1]"))
	w.must(w.state.Dead == 1, "a 429 was free, though another had succeeded")
	w.waitOut(5001)
	w.reply(204, w.push("[2#1]"))
	w.must(len(w.state.Endpoint.Refusals) == 0, "the 429s of finished messages are kept")
}

func TestTheFirstAfterA429HasAHeadStart(t *testing.T) {
	w := newPushWorld(t, 4, 3)
	w.reply(429, w.push("[0#1 1#1 2#1]"))
	w.waitOut(5001)
	w.push("[3#1]")
	w.waitOut(1000)
	w.push("[0#1 1#1]")
}

func TestA410StopsTheGroupUnlessItsSettingsHaveChanged(t *testing.T) {
	w := newPushWorld(t, 3, 2)
	sent := w.push("[0#1 1#1]")
	w.must(w.reply(410, sent[:1]).Pause, "a 410 does not pause the group")
	w.reply(204, sent[1:])
	w.step((*group.Machine).RetryNow)
	w.wantStatus(mq.PushGone)
	w.push("[]")

	w.group.Push.Settings.Generation++
	late := group.NewPushed(w.group, &w.push("[0#2 2#1]")[0])
	late.PushOutcome = mq.PushOutcome{Status: 410, Connected: true, Error: "410"}
	w.group.Push.Settings.Generation++
	m := w.step(func(m *group.Machine) { m.SettlePushes([]group.Pushed{late}) })
	w.must(!m.Pause, "the old endpoint's 410 pauses the group")
	w.wantStatus(mq.PushOK)
}

func TestAPushIsLeasedForItsTimeoutAndNoOtherRenewsThat(t *testing.T) {
	w := newPushWorld(t, 2, 2)
	sent := w.push("[0#1 1#1]")
	w.now += 9000
	w.reply(204, sent[:1])
	w.must(!w.reply(500, sent[:1]).Dirty, "a second outcome of one push counts")
	w.waitOut(6001)
	w.push("[1#2]")
}
