package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestDelayLevelsAreRocketMQs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.send(`{"body": 0, "delay_level": 0}`).Want(201).Has("offset", 0)
	for i, text := range strings.Fields("1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h") {
		want, _ := time.ParseDuration(text)
		sent := s.send(apitest.JSON{"body": 1, "delay_level": i + 1}).Want(201).Has("offset", nil)
		sent.Has("timer", sent.Text("id"))
		wantDelay(t, s.Get(s.path+"/messages/"+sent.Text("id")).Want(200).Time("published_at"), sent.Time("deliver_at"), want)
	}
}

func TestADelayedMessageKeepsItsIDAndIsNeverEarly(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	stream := s.Stream(s.path + "/stream")
	due := map[string]time.Time{}
	for i := range 20 {
		sent := s.send(apitest.JSON{"body": i, "delay": fmt.Sprint(1+i*37, "ms")}).Want(201)
		due[sent.Text("id")] = sent.Time("deliver_at")
	}
	for offset := range 20 {
		got := stream.Next()
		want := due[got.Has("offset", offset).Text("id")]
		if got.Has("deliver_at", want); time.Now().Before(want) || got.Time("stored_at").Before(want) {
			t.Errorf("early: %s", got.Body)
		}
		delete(due, got.Text("id"))
	}
	s.holds(20, 0)
}

func TestAPastTimeIsDueNow(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.send(`{"body": 1, "deliver_at": "2001-02-03T04:05:06+08:00"}`).Want(201)
	s.send(`{"body": 2, "deliver_at": "0001-01-01T00:00:00Z"}`).Want(201)
	s.await(2).Has("messages.*.body", []int{1, 2})
}

func TestTimersFireByDueTimeAndThenInPublishOrder(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// In one batch, so that no publish can come too late for its time.
	var messages []string
	for i := range 30 {
		messages = append(messages, s.message(fmt.Sprintf(`"body": %d, "timer": "t%d", "delay": "%dms"`, i, 99-i, 52-i/10)))
	}
	s.Post("/v1/publish", `{"messages": [`+strings.Join(messages, ",")+`]}`).Want(201)
	var want []int
	for i := range 30 {
		want = append(want, 20-i/10*10+i%10)
	}
	s.await(30).Has("messages.*.body", want)
}

func TestANamedTimerCanBeReadMovedReplacedAndCancelled(t *testing.T) {
	t.Parallel()
	s, other := newSite(t), newSite(t)
	path := s.path + "/timers/unpaid:A-1"
	const named = `"delay": "1h", "timer": "unpaid:A-1"}`
	first := s.send(`{"body": 1, `+named).Want(201).Has("timer", "unpaid:A-1").Has("replaced", nil).Text("id")
	other.send(`{"body": 1, `+named).Want(201).Has("replaced", nil)
	s.Get(s.path+"/messages/"+first).Want(200).Has("state", "scheduled").Has("offset", nil).Has("stored_at", nil)

	second := s.send(`{"body": 2, `+named).Want(201).Has("replaced", first).Text("id")
	s.Get(s.path + "/messages/" + first).Want(404)
	at := time.Now().Add(48 * time.Hour).Truncate(time.Millisecond).UTC()
	s.Patch(path, apitest.JSON{"deliver_at": at}).Want(200).Has("id", second).Has("deliver_at", at)
	for _, bad := range []string{``, `{"delay": 5}`, `{"delay": "1s", "deliver_at": "2020-01-01T00:00:00Z"}`, `{"delay": "9999d"}`} {
		s.Patch(path, bad).Problem(400, "invalid", "delay")
	}
	s.Get(path).Want(200).Has("body", 2).Has("deliver_at", at)

	moved := s.Patch(path, `{"delay": "20ms"}`).Want(200).Time("deliver_at")
	s.await(1).Has("messages.*.id", []string{second}).Has("messages.0.timer", "unpaid:A-1").Has("messages.0.deliver_at", moved)
	for _, method := range []string{http.MethodGet, http.MethodDelete} {
		s.Do(method, path, nil).Problem(404, "not_found")
	}
	s.Patch(path, `{"delay": "1h"}`).Problem(404, "not_found")

	s.send(`{"body": 3, `+named).Want(201).Has("replaced", nil)
	s.Delete(path).Want(204)
	s.Delete(path).Want(404)
	s.holds(1, 0)
	other.holds(0, 1)
}

func TestTimersAreListedByDueTimeInPages(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	soon := time.Now().Add(time.Hour)
	for _, timer := range []string{"z", "b", "y", "a"} {
		s.send(apitest.JSON{"body": 1, "timer": timer, "deliver_at": soon}).Want(201)
	}
	s.send(`{"body": 1, "timer": "first", "delay": "10m"}`).Want(201)
	if got, want := allPages(s.Client, s.path+"/timers?limit=2", "timers.*.timer"), strings.Fields("first z b y a"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	s.Get(s.path+"/timers?limit=5").Has("next_page", nil)
}

func TestPublishesUnderOneNameLeaveOneTimerAndEachReplacesAnother(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const fields = `"body": 1, "delay": "1h", "timer": "t"`
	batch := s.Post("/v1/publish", `{"messages": [`+s.message(fields)+`,`+s.message(fields)+`]}`).Want(201)
	batch.Has("messages.1.replaced", batch.Text("messages.0.id"))

	ids, replaced := []string{batch.Text("messages.1.id")}, []string{}
	for _, got := range postAtOnce(t, s.Client, 16, s.path+"/messages", `{`+fields+`}`) {
		ids, replaced = append(ids, got.Want(201).Text("id")), append(replaced, got.Text("replaced"))
	}
	replaced = append(replaced, s.Get(s.path+"/timers/t").Want(200).Text("id"))
	if slices.Sort(ids); !slices.Equal(ids, slices.Sorted(slices.Values(replaced))) {
		t.Errorf("published %v, but replaced or kept %v", ids, replaced)
	}
	s.holds(0, 1)
}

func TestAnAnswerAboutATimerIsTrueAtTheInstantOfFiring(t *testing.T) {
	t.Parallel()
	const timers, workers = 500, 10
	s := newSite(t)
	var messages []string
	for i := range timers {
		messages = append(messages, s.message(fmt.Sprintf(`"body": %d, "timer": "t%[1]d", "delay": "%dms"`, i, 100+i*2)))
	}
	sent := s.Post("/v1/publish", `{"messages": [`+strings.Join(messages, ",")+`]}`).Want(201)
	start := sent.Time("messages.0.deliver_at")

	status := make([]int, timers)
	atOnce(t, workers, func(worker int) (got *apitest.Reply, err error) {
		for i := worker; i < timers; i += workers {
			time.Sleep(time.Until(start.Add(time.Duration(i*2+i%21-12) * time.Millisecond)))
			method, body := http.MethodDelete, ""
			if i%4 == 0 {
				method, body = http.MethodPatch, `{"delay": "1h"}`
			}
			if got, err = s.Try(t.Context(), method, fmt.Sprint(s.path, "/timers/t", i), body); err != nil {
				return nil, err
			}
			status[i] = got.Status
		}
		return got, nil
	})

	want, moved := []int{}, 0
	for i, got := range status {
		switch got {
		case 404:
			want = append(want, i)
		case 200:
			moved++
		case 204:
		default:
			t.Errorf("timer %d: got status %d", i, got)
		}
	}
	// Timers fire in order, so this one comes after any that should not have.
	s.send(apitest.JSON{"body": timers, "deliver_at": start.Add(2 * timers * time.Millisecond)}).Want(201)
	s.await(len(want)+1).Has("messages.*.body", append(want, timers))
	s.holds(len(want)+1, moved)
}

func TestAScheduleIsAResourceLikeAnyOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	path := s.path + "/schedules/new-year"
	for body, field := range map[string]string{
		`{"message": {"body": 1}}`:                                      "cron",
		`{"cron": "@daily"}`:                                            "message",
		`{"cron": "61 * * * *", "message": {"body": 1}}`:                "cron",
		`{"cron": "@daily", "timezone": "Mars", "message": {"body":1}}`: "timezone",
		`{"cron": "@daily", "message": {}}`:                             "message.body",
		`{"cron": "@daily", "message": {"body": 1, "delay": "1s"}}`:     "message.delay",
	} {
		s.Put(path, body).Problem(400, "invalid").Has("field", field)
	}
	wantNext := func(got *apitest.Document, want string) {
		if next := got.Time("next_at"); next.Format("01-02 15:04Z07") != want || next.Before(time.Now().Add(-apitest.Patience)) {
			t.Errorf("next_at is %v, want %s", next, want)
		}
	}
	wantNext(s.Put(path, `{"cron": "30 2 1 1 *", "timezone": "Asia/Shanghai", "message": {"body": 1}}`).Want(201).Has("last_at", nil), "12-31 18:30Z")
	s.Put(path, `{"message": {"body_base64": "AA=="}}`).Want(200).Has("timezone", "Asia/Shanghai").Has("message.body", nil)
	wantNext(s.Put(path, `{"timezone": null}`).Want(200).Has("timezone", "UTC").Has("message.body_base64", "AA=="), "01-01 02:30Z")

	s.Put(s.path+"/schedules/a", `{"cron": "@yearly", "message": {"body": 1}}`).Want(201)
	if got := allPages(s.Client, s.path+"/schedules?limit=1", "schedules.*.name"); !slices.Equal(got, []string{"a", "new-year"}) {
		t.Errorf("got the schedules %v", got)
	}
	s.Delete(path).Want(204)
	s.Get(path).Want(404)
	s.Delete(path).Want(404)
}

func TestAScheduleOnTwoNodesPublishesOnceForEachOccurrenceAndOnceAfterDowntime(t *testing.T) {
	t.Parallel()
	first := apitest.Start(t)
	second := apitest.StartOn(t, first.DatabaseURL)
	s := newSiteOn(t, first.Client)
	s.Put(s.path+"/schedules/tick", `{"cron": "* * * * * *", "message": {"body": "滴", "tag": "tick"}}`).Want(201)
	s.await(2).Has("messages.1.body", "滴").Has("messages.1.tag", "tick").Has("messages.1.schedule", "tick")
	s.Get(s.path + "/schedules/tick").Time("last_at")
	second.Kill()
	first.Kill()

	conn := sqlConn(t, first.DatabaseURL)
	before := sqlValue[int](t, conn, `SELECT count(*) FROM halfpast.messages`)
	sqlExec(t, tablesConn(t, first.DatabaseURL), `UPDATE halfpast.schedules SET next_at = next_at - interval '1 hour'`) // an hour goes by
	first.Restart()
	s.await(before + 2)
	s.Delete(s.path + "/schedules/tick").Want(204)

	// Only the one that made up for the downtime may share a second with another.
	if extra := sqlValue[int](t, conn, `SELECT count(*) - count(DISTINCT date_trunc('second', published_at))
		FROM halfpast.messages WHERE "offset" <> $1`, before); extra != 0 {
		t.Errorf("%d occurrences were published twice: %s", extra, s.log().Body)
	}
}
