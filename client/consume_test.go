package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

const group = "/v1/topics/orders/groups/workers"

// forEachMode gives a test a group of each mode, with these further settings.
func forEachMode(t *testing.T, settings string, test func(t *testing.T, n *apitest.Node, mode string)) {
	t.Parallel()
	for _, mode := range []string{"cluster", "broadcast", "shared", "ordered"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			n := apitest.Start(t)
			n.Put(group, fmt.Sprintf(`{"mode": %q, %s}`, mode, settings)).Want(201)
			test(t, n, mode)
		})
	}
}

// fill publishes the numbers from 0, spread over that many order keys.
func fill(t *testing.T, n *apitest.Node, count, keys int) {
	t.Helper()
	var batch client.Batch
	for i := range count {
		batch.Messages = append(batch.Messages, client.Message{Topic: "orders", Body: i, OrderKey: fmt.Sprint("key-", i%keys)})
	}
	_, err := connect(t, n).PublishBatch(t.Context(), batch)
	check(t, err)
}

func number(m api.Message) int {
	n, _ := strconv.Atoi(string(m.Body))
	return n
}

// consume runs a consumer. cancel begins its shutdown, and stop also waits for it.
func consume(t *testing.T, c *client.Client, s client.Subscription, handle client.Handler) (cancel, stop func()) {
	s.Topic, s.Group, s.Consumer = "orders", "workers", "me"
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- c.Consume(ctx, s, handle) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(t, await(t, "the consumer to stop", done))
	})
	t.Cleanup(stop)
	return cancel, stop
}

func awaitFinished(t *testing.T, n *apitest.Node, count int) {
	t.Helper()
	apitest.Eventually(t, fmt.Sprint(count, " messages to be finished"), func() bool { return n.Get(group).Int("finished") == count })
}

func TestEveryMessageIsHandledOnceAndInOrderDespiteFailures(t *testing.T) {
	forEachMode(t, `"backoff": ["10ms"]`, func(t *testing.T, n *apitest.Node, mode string) {
		const count, keys = 200, 10
		fill(t, n, count, keys)
		var mu sync.Mutex
		byKey := map[string][]int{}
		var running atomic.Int32
		_, stop := consume(t, connect(t, n), client.Subscription{Concurrency: 3, MaxInFlight: 30}, func(_ context.Context, m api.Message) error {
			defer running.Add(-1)
			if running.Add(1) > 3 {
				t.Error("more handlers ran than Concurrency allows")
			}
			if number(m)%23 == 0 && m.Attempt == 1 {
				return errSoldOut
			}
			mu.Lock()
			defer mu.Unlock()
			byKey[m.OrderKey] = append(byKey[m.OrderKey], number(m))
			return nil
		})
		awaitFinished(t, n, count)
		stop()
		for key, numbers := range byKey {
			distinct := len(slices.Compact(slices.Sorted(slices.Values(numbers))))
			if len(numbers) != count/keys || distinct != len(numbers) || mode != "shared" && !slices.IsSorted(numbers) {
				t.Errorf("%s was handled as %v", key, numbers)
			}
		}
		n.Get(group).Has("lag", 0).Has("dead", 0)
	})
}

func TestReleaseAfterPutsAMessageOffAtNoCost(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	n.Put(group, `{"max_attempts": 1}`).Want(201)
	c := connect(t, n)
	_, err := c.Publish(t.Context(), client.Message{Topic: "orders", Body: 1, TTL: time.Hour})
	check(t, err)
	const delay = 100 * time.Millisecond
	var first time.Time
	consume(t, c, client.Subscription{}, func(_ context.Context, m api.Message) error {
		if first.IsZero() {
			first = time.Now()
			return fmt.Errorf("busy: %w", client.ReleaseAfter(delay))
		}
		if m.Attempt != 1 || time.Since(first) < delay || m.ExpiresAt.Sub(m.StoredAt) != time.Hour {
			t.Errorf("after %v came %+v", time.Since(first), m)
		}
		return nil
	})
	awaitFinished(t, n, 1)
	n.Get(group).Has("dead", 0)
}

func TestShutdownSettlesWhatFinishedAndReleasesTheRest(t *testing.T) {
	forEachMode(t, `"lease": "1h"`, func(t *testing.T, n *apitest.Node, _ string) {
		fill(t, n, 8, 8)
		started, finish := make(chan string, 8), make(chan struct{})
		cancel, stop := consume(t, connect(t, n), client.Subscription{Grace: time.Hour}, func(ctx context.Context, m api.Message) error {
			started <- m.ID
			<-finish
			return ctx.Err()
		})
		handled := await(t, "a handler", started)
		cancel()
		close(finish)
		stop()
		n.Get(group).Has("finished", 1).Has("in_flight", 0)

		// A handler that outlasts the grace is cancelled, at no cost to its message.
		_, stop = consume(t, connect(t, n), client.Subscription{Grace: time.Millisecond}, func(ctx context.Context, m api.Message) error {
			started <- m.ID
			<-ctx.Done()
			return ctx.Err()
		})
		await(t, "a handler", started)
		stop()
		rest := n.Post(group+"/receive", `{"consumer": "me"}`).Has("messages.*.attempt", slices.Repeat([]int{1}, 7))
		if slices.Contains(rest.Texts("messages.*.id"), handled) {
			t.Error("the message that was handled came again")
		}
	})
}

func TestLeasesAreExtendedWhileAMessageIsHeld(t *testing.T) {
	forEachMode(t, `"lease": "2s", "max_attempts": 1`, func(t *testing.T, n *apitest.Node, _ string) {
		fill(t, n, 3, 3)
		var extends atomic.Int32
		outlasted := make(chan struct{})
		c := newClient(t, n.URL, through(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/extend") && extends.Add(1) == 5 { // three to a lease
				close(outlasted)
			}
			return n.HTTP.Transport.RoundTrip(r)
		}))
		consume(t, c, client.Subscription{}, func(ctx context.Context, _ api.Message) error {
			select {
			case <-outlasted:
			case <-ctx.Done():
			}
			return nil
		})
		// With one attempt, a lease that ran out would leave a dead letter.
		awaitFinished(t, n, 3)
		n.Get(group).Has("dead", 0)
	})
}

func TestAConsumerOutlastsARestart(t *testing.T) {
	forEachMode(t, `"lease": "3s"`, func(t *testing.T, n *apitest.Node, _ string) {
		fill(t, n, 20, 5)
		started, killed := make(chan struct{}), make(chan struct{})
		first := sync.OnceFunc(func() { close(started); <-killed })
		var seen sync.Map
		consume(t, newClient(t, n.URL, client.Options{}), client.Subscription{}, func(_ context.Context, m api.Message) error {
			first()
			seen.Store(m.ID, true)
			return nil
		})
		await(t, "a handler", started)
		n.Kill()
		close(killed)
		n.Restart()
		awaitFinished(t, n, 20)
		n.Restart() // now under a waiting poll
		fill(t, n, 5, 5)
		awaitFinished(t, n, 25)
		for _, id := range n.Get("/v1/topics/orders/messages?max=100").Texts("messages.*.id") {
			if _, ok := seen.Load(id); !ok {
				t.Errorf("%s was settled and never handled", id)
			}
		}
	})
}

func TestAHandlerChoosesHowItFails(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	n.Put(group, `{"mode": "shared", "backoff": ["1h"], "max_attempts": 2}`).Want(201)
	fill(t, n, 4, 1)
	consume(t, connect(t, n), client.Subscription{}, func(_ context.Context, m api.Message) error {
		switch {
		case number(m) == 0:
			return fmt.Errorf("parse: %w", client.DeadLetter(errors.New("坏\x00\xff"+strings.Repeat("长", 2000))))
		case number(m) == 1 && m.Attempt == 1:
			return client.RetryAfter(errSoldOut, 0)
		case number(m) == 1:
			panic("out of range")
		case number(m) == 2:
			return errSoldOut
		}
		return nil
	})
	awaitFinished(t, n, 3)
	apitest.Eventually(t, "the plain failure to back off", func() bool { return n.Get(group).Int("retrying") == 1 })
	n.Get(group+"/dead-letters?error=parse").Has("messages.*.attempt", []int{1})
	n.Get(group+"/dead-letters?error=panic").Has("messages.*.attempt", []int{2}).Has("messages.0.error", "panic: out of range")
}

func TestOutcomesAreSettledInBatches(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	n.Put(group, `{"mode": "shared"}`).Want(201)
	const count = 100
	fill(t, n, count, 1)
	var acks, handled atomic.Int32
	allHandled := make(chan struct{})
	c := newClient(t, n.URL, through(func(r *http.Request) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/ack") {
			acks.Add(1)
			<-allHandled
		}
		return n.HTTP.Transport.RoundTrip(r)
	}))
	consume(t, c, client.Subscription{MaxInFlight: count}, func(context.Context, api.Message) error {
		if handled.Add(1) == count {
			close(allHandled)
		}
		return nil
	})
	awaitFinished(t, n, count)
	if acks.Load() > 3 {
		t.Errorf("%d messages took %d acks", count, acks.Load())
	}
}

func TestASlowMessageHoldsUpNoOtherInASharedGroup(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	n.Put(group, `{"mode": "shared"}`).Want(201)
	fill(t, n, 50, 1)
	consume(t, connect(t, n), client.Subscription{Concurrency: 2, Grace: -1}, func(ctx context.Context, m api.Message) error {
		if number(m) == 0 {
			<-ctx.Done()
		}
		return nil
	})
	awaitFinished(t, n, 49)
}

func TestConsumeReturnsWhatRetryingCannotMend(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	c := connect(t, n)
	n.Put(group, `{"mode": "broadcast"}`).Want(201)
	deleteGroup := func(ctx context.Context, _ api.Message) error {
		return c.API().DeleteGroup(ctx, "orders", "workers", api.DeleteGroupParams{})
	}
	wantCode(t, c.Consume(t.Context(), client.Subscription{Topic: "orders", Group: "misspelt"}, deleteGroup), api.ProblemCodeNotFound)
	s := client.Subscription{Topic: "orders", Group: "workers"}
	if err := c.Consume(t.Context(), s, deleteGroup); err == nil || !strings.Contains(err.Error(), "consumer name") {
		t.Errorf("with no name in a broadcast group, got %v", err)
	}
	fill(t, n, 1, 1)
	s.Consumer = "me"
	wantCode(t, c.Consume(t.Context(), s, deleteGroup), api.ProblemCodeNotFound)
}
