//go:build unix

package faults

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func twoNodes(t *testing.T, databaseURL string) (a, b *apitest.Node) {
	t.Helper()
	return apitest.StartOn(t, databaseURL), apitest.StartOn(t, databaseURL)
}

func TestAnyRequestOnAnyNode(t *testing.T) {
	t.Parallel()
	a, b := twoNodes(t, pgtest.URL(t))
	mainFlow(t, a, b)
}

// awaitPromptWakes waits until several publishes in a row reach a consumer on another node
// sooner than that node's slow poll would find them. A busy machine only makes it take longer.
func awaitPromptWakes(t *testing.T, publisher, consumer *apitest.Node, name string) {
	t.Helper()
	const settle, prompt, inARow = 100 * time.Millisecond, 150 * time.Millisecond, 4
	topic, streak := newTopic(t, publisher, name), 0
	publisher.Put(topic+"/groups/g", object{"mode": "shared", "lease": "1h"}).Want(201)
	apitest.Eventually(t, "publishes to wake the consumer promptly", func() bool {
		poll := inBackground(t, consumer, topic+"/groups/g/receive", object{"wait": "60s"})
		time.Sleep(settle) // for the poll to find nothing, and wait
		id := publisher.Post(topic+"/messages", object{"body": 1}).Want(201).Text("id")
		published := time.Now()
		got := poll()
		if streak++; time.Since(published) > prompt {
			streak = 0
		}
		got.Want(200).Has("messages.*.id", []string{id})
		return streak == inARow
	})
}

func TestPublishWakesAConsumerOnAnotherNode(t *testing.T) {
	t.Parallel()
	a, b := twoNodes(t, pgtest.URL(t))
	awaitPromptWakes(t, a, b, "there")
	awaitPromptWakes(t, b, a, "back")
}

func TestListenerComesBackUnaided(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"closed", "silent"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			const listeners = `SELECT coalesce(array_agg(pid), '{}') FROM pg_stat_activity WHERE datname = current_database() AND application_name = $1`
			url := pgtest.URL(t)
			db, way := pgtest.Connect(t, url), newLink(t, url)
			consumer := apitest.StartOn(t, way.url)
			var old []int
			apitest.Eventually(t, "the listener", func() bool {
				old = query[[]int](t, db, listeners, listenerName)
				return len(old) == 1
			})
			publisher := apitest.StartOn(t, url)
			awaitPromptWakes(t, publisher, consumer, "before")

			if how == "closed" {
				pgtest.Exec(t, db, fmt.Sprintf(`SELECT pg_terminate_backend(%d)`, old[0]))
			} else {
				way.set(trouble{deafBefore: time.Now()})
			}
			awaitPromptWakes(t, publisher, consumer, "meanwhile")
			apitest.Eventually(t, "a new listener in place of the old", func() bool {
				now := query[[]int](t, db, listeners, listenerName)
				return len(now) == 2 && !slices.Contains(now, old[0])
			})
			awaitPromptWakes(t, publisher, consumer, "after")
		})
	}
}

func TestClockWorkGoesOnWhenANodeDies(t *testing.T) {
	t.Parallel()
	dying := apitest.Start(t)
	b, c := twoNodes(t, dying.DatabaseURL)
	due, ticks, brief := newTopic(t, dying, "due"), newTopic(t, dying, "ticks"), "/v1/topics/brief"
	var dead atomic.Bool
	endpoint := checkEndpoint(t, func() string {
		if dead.Load() {
			return "commit"
		}
		return "unknown"
	})
	dying.Put("/v1/producers/p", object{"check_url": endpoint, "check_after": "0s", "check_interval": "200ms", "check_timeout": "1s", "max_checks": 1000}).Want(201)
	dying.Post("/v1/producers/p/transactions", half("t", "due", "checked")).Want(201)
	first := dying.Put(ticks+"/schedules/s", object{"cron": "* * * * * *", "message": object{"body": "tick"}}).Want(201).Time("next_at")
	apitest.Eventually(t, "two occurrences on three nodes", func() bool { return len(stored(t, b, ticks)) >= 2 })

	dying.Put(brief, object{"retention": "2s"}).Want(201)
	send(t, dying, brief, "old")
	dying.Post(due+"/messages", object{"body": "timer", "delay": "2s"}).Want(201)
	dying.Kill()
	dead.Store(true)

	awaitStored(t, b, due, "timer", "checked")
	apitest.Eventually(t, "retention to delete the message", func() bool { return c.Get(brief).Want(200).Int("stored") == 0 })
	before := len(stored(t, c, ticks))
	apitest.Eventually(t, "two more occurrences", func() bool { return len(stored(t, c, ticks)) >= before+2 })
	all := b.Get(ticks + "/messages?max=1000").Want(200)
	for i := range all.Len("messages") {
		if at := all.Time(fmt.Sprintf("messages.%d.stored_at", i)); at.Before(first.Add(time.Duration(i) * time.Second)) {
			t.Fatalf("message %d came at %v, so an occurrence since %v was published twice or early", i, at, first)
		}
	}
}

func TestFiveNodesStartAtOnceOnAnEmptyDatabase(t *testing.T) {
	t.Parallel()
	const topic = "/v1/topics/first"
	url, names := pgtest.URL(t), []string{"a", "b", "c", "d", "e"}
	apitest.Binary(t) // so that no start waits for the build
	var starts sync.WaitGroup
	for _, name := range names {
		starts.Go(func() {
			t.Run(name, func(t *testing.T) { apitest.StartOn(t, url).Post(topic+"/messages", object{"body": name}).Want(201) })
		})
	}
	starts.Wait()
	awaitStored(t, apitest.StartOn(t, url), topic, names...)
}
