package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

// sent is a request that waits for the test to answer it.
type sent struct {
	key    string
	bodies []string
	answer chan api.ProblemCode // "" stores it
}

// script is a server in a bubble of fake time. A message's id is its body.
type script struct {
	*testing.T
	client   *client.Client
	requests chan sent
}

func scripted(t *testing.T, test func(*script)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &script{T: t, requests: make(chan sent, 1000)}
		options := through(s.roundTrip)
		options.Batching = client.BatchingOn
		s.client = newClient(t, "http://127.0.0.1", options)
		test(s)
		s.wantQuiet()
	})
}

func (s *script) roundTrip(r *http.Request) (*http.Response, error) {
	var body struct {
		api.NewMessage
		Messages []api.NewMessage
	}
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return nil, err
	}
	if body.Messages == nil {
		body.Messages = []api.NewMessage{body.NewMessage}
	}
	request := sent{key: r.Header.Get("Idempotency-Key"), answer: make(chan api.ProblemCode, 1)}
	var published []api.Published
	for _, m := range body.Messages {
		request.bodies = append(request.bodies, string(m.Body))
		published = append(published, api.Published{ID: string(m.Body)})
	}
	s.requests <- request
	select {
	case <-r.Context().Done():
		return nil, r.Context().Err()
	case code := <-request.answer:
		status := map[api.ProblemCode]int{"": 201, "invalid": 400, "unavailable": 503, "outcome_unknown": 503}[code]
		reply, err := json.Marshal(map[string]any{"id": published[0].ID, "messages": published, "code": code})
		return &http.Response{StatusCode: status, Body: io.NopCloser(bytes.NewReader(reply))}, err
	}
}

// publish starts a call, and returns once it can go no further.
func (s *script) publish(ctx context.Context, topic string, body int, orderKey string) <-chan error {
	done := make(chan error, 1)
	go func() {
		published, err := s.client.Publish(ctx, client.Message{Topic: topic, Body: body, OrderKey: orderKey})
		if err == nil && published.ID != strconv.Itoa(body) {
			s.Errorf("message %d got the result of %s", body, published.ID)
		}
		done <- err
	}()
	synctest.Wait()
	return done
}

// next returns the request that is out by now, with no time having passed.
func (s *script) next(bodies string) sent {
	s.Helper()
	synctest.Wait()
	if len(s.requests) == 0 {
		s.Fatalf("%s has not been sent", bodies)
	}
	request := <-s.requests
	if got := strings.Join(request.bodies, " "); got != bodies {
		s.Fatalf("a request has %s; want %s", got, bodies)
	}
	return request
}

func (s *script) wantQuiet() {
	s.Helper()
	synctest.Wait()
	if len(s.requests) > 0 {
		s.Fatalf("%s was sent", (<-s.requests).bodies)
	}
}

// batchOfTwo gets the messages 1 and 2 sent together. The first has a context and an order key.
func (s *script) batchOfTwo(ctx context.Context) (batch sent, one, two <-chan error) {
	s.publish(s.Context(), "orders", 0, "")
	one = s.publish(ctx, "orders", 1, "A-1")
	two = s.publish(s.Context(), "orders", 2, "")
	s.next("0").answer <- ""
	return s.next("1 2"), one, two
}

func TestPublishesGatherOnlyBehindARequestOfTheirTopic(t *testing.T) {
	scripted(t, func(s *script) {
		batch, one, two := s.batchOfTwo(s.Context())
		s.publish(s.Context(), "other", 3, "")
		s.next("3").answer <- ""

		// A request that is stuck holds the next one back only briefly.
		s.publish(s.Context(), "orders", 4, "")
		s.wantQuiet()
		time.Sleep(10 * time.Millisecond)
		behind := s.next("4")

		// A full batch waits for nothing.
		for range 100 {
			s.publish(s.Context(), "orders", 5, "")
		}
		s.next(strings.TrimSpace(strings.Repeat("5 ", 100))).answer <- ""
		behind.answer <- ""
		batch.answer <- ""
		check(s.T, errors.Join(<-one, <-two))
	})
}

func TestABatchThatMayBeStoredIsRepeatedWhole(t *testing.T) {
	scripted(t, func(s *script) {
		batch, one, two := s.batchOfTwo(s.Context())
		batch.answer <- "outcome_unknown"
		time.Sleep(time.Second)
		again := s.next("1 2")
		if again.key != batch.key {
			s.Errorf("the key went from %q to %q", batch.key, again.key)
		}
		// A refusal now says nothing of the first attempt, so splitting the batch could store a message twice.
		again.answer <- "invalid"
		for _, err := range []error{<-one, <-two} {
			if !errors.Is(err, client.ErrOutcomeUnknown) {
				s.Errorf("got %v", err)
			}
		}
	})
}

func TestCallsOfAnUnwrittenBatchPauseAndGoOnAlone(t *testing.T) {
	scripted(t, func(s *script) {
		ctx, cancel := context.WithCancel(s.Context())
		batch, one, two := s.batchOfTwo(ctx)
		batch.answer <- "unavailable"
		s.wantQuiet()
		cancel()
		if err := <-one; !errors.Is(err, context.Canceled) || errors.Is(err, client.ErrOutcomeUnknown) {
			s.Errorf("got %v", err)
		}
		time.Sleep(time.Second)
		s.next("2").answer <- ""
		check(s.T, <-two)
	})
}

func TestACancelledCallDisturbsNoOther(t *testing.T) {
	scripted(t, func(s *script) {
		ctx, cancel := context.WithCancel(s.Context())
		batch, one, two := s.batchOfTwo(ctx)
		unsent := s.publish(ctx, "orders", 3, "")
		cancel()
		if err := <-one; !errors.Is(err, client.ErrOutcomeUnknown) || !errors.Is(err, context.Canceled) {
			s.Errorf("after it was sent, got %v", err)
		}
		if err := <-unsent; errors.Is(err, client.ErrOutcomeUnknown) || !errors.Is(err, context.Canceled) {
			s.Errorf("before it was sent, got %v", err)
		}

		// The next message of its order key must not overtake it.
		later := s.publish(s.Context(), "orders", 4, "A-1")
		batch.answer <- "outcome_unknown"
		time.Sleep(time.Second)
		again := s.next("1 2")
		s.wantQuiet()
		again.answer <- ""
		s.next("4").answer <- ""
		check(s.T, errors.Join(<-two, <-later))
	})
}

func TestABadMessageFailsAloneWithItsOwnError(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, "--max-request-messages=20")
	for _, batching := range []client.Batching{client.BatchingOn, client.BatchingAuto} {
		var batches atomic.Int32
		options := through(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/v1/publish" {
				batches.Add(1)
			}
			return n.HTTP.Transport.RoundTrip(r)
		})
		options.Batching = batching
		c := newClient(t, n.URL, options)
		topic := "topic-" + strconv.Itoa(int(batching))
		errs := make([]error, 40)
		var all sync.WaitGroup
		for i := range errs {
			message := client.Message{Topic: topic, Body: i}
			if i == 7 {
				message.DelayLevel = 19
			}
			all.Go(func() { _, errs[i] = c.Publish(t.Context(), message) })
		}
		all.Wait()
		if field := wantCode(t, errs[7], api.ProblemCodeInvalid).Field; field != "delay_level" {
			t.Errorf("the field at fault is %q", field)
		}
		check(t, errors.Join(slices.Delete(errs, 7, 8)...))
		n.Get("/v1/topics/"+topic).Has("appended", 39)
		// Unless told to, the client must not hide a call's context from a transport that may read it.
		if (batches.Load() > 0) != (batching == client.BatchingOn) {
			t.Errorf("batching %d sent %d batches", batching, batches.Load())
		}
	}
}
