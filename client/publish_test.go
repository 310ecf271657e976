package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

func TestBodiesComeBackAsSent(t *testing.T) {
	t.Parallel()
	c := connect(t, apitest.Start(t))
	const exact = `{"z":9007199254740993,"a":1.10,"html":"<b>&","text":"订单😀\u00e9"}`
	cases := []struct {
		body  any
		json  string
		bytes []byte
	}{
		{body: json.RawMessage(exact), json: exact},
		{body: map[string]any{"n": int64(9007199254740993), "s": "<b>&"}, json: `{"n":9007199254740993,"s":"<b>&"}`},
		{body: "", json: `""`},
		{body: nil, json: `null`},
		{body: []byte{0, 0xff}, bytes: []byte{0, 0xff}},
		{body: []byte(nil), bytes: []byte{}},
	}
	for _, want := range cases {
		published, err := c.Publish(t.Context(), client.Message{Topic: "orders", Body: want.body, Keys: []string{"张三"}})
		check(t, err)
		got, err := c.API().GetMessage(t.Context(), "orders", published.ID)
		check(t, err)
		if string(got.Body) != want.json || !bytes.Equal(got.BodyBase64, want.bytes) || got.Keys[0] != "张三" {
			t.Errorf("%#v came back as %s, %v with keys %q", want.body, got.Body, got.BodyBase64, got.Keys)
		}
	}
	for _, m := range []client.Message{{Body: "\xff"}, {Tag: "\xff"}, {Body: make(chan int)}, {Body: json.RawMessage("{")}} {
		m.Topic = "orders"
		if _, err := c.Publish(t.Context(), m); err == nil || errors.Is(err, client.ErrOutcomeUnknown) {
			t.Errorf("%#v gave %v", m, err)
		}
	}
}

func TestALostReplyPublishesOnce(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	var requests atomic.Int32
	c := newClient(t, n.URL, through(func(r *http.Request) (*http.Response, error) {
		resp, err := n.HTTP.Transport.RoundTrip(r)
		if err == nil && requests.Add(1)%3 != 0 {
			return nil, errors.Join(io.ErrUnexpectedEOF, resp.Body.Close())
		}
		return resp, err
	}))
	one, err := c.Publish(t.Context(), client.Message{Topic: "orders", Body: 1})
	check(t, err)
	n.Get("/v1/topics/orders/messages").Has("messages.*.id", []string{one.ID})

	batch := client.Batch{IdempotencyKey: "order-7", Messages: []client.Message{
		{Topic: "orders", Body: 2}, {Topic: "orders", Body: 3, Delay: time.Hour, Timer: "late"},
	}}
	first, err := c.PublishBatch(t.Context(), batch)
	check(t, err)
	again, err := c.PublishBatch(t.Context(), batch)
	check(t, err)
	if first.Messages[0].ID != again.Messages[0].ID || time.Until(first.Messages[1].DeliverAt) < 50*time.Minute {
		t.Errorf("got %+v, and then %+v", first, again)
	}
	n.Get("/v1/topics/orders").Has("appended", 2).Has("timers", 1)
}

func TestARefusalIsTypedAndNotRetried(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, "--admin-token=a-long-enough-admin-token")
	var requests atomic.Int32
	options := through(func(r *http.Request) (*http.Response, error) {
		requests.Add(1)
		return n.HTTP.Transport.RoundTrip(r)
	})
	_, err := newClient(t, n.URL, options).Publish(t.Context(), client.Message{Topic: "orders"})
	wantCode(t, err, api.ProblemCodeUnauthorized)

	options.Token = "a-long-enough-admin-token\r\n"
	c := newClient(t, n.URL+"/", options)
	_, err = c.Publish(t.Context(), client.Message{Topic: "orders", DelayLevel: 19})
	if refusal := wantCode(t, err, api.ProblemCodeInvalid); refusal.Status != 400 || refusal.Field != "delay_level" {
		t.Errorf("got %+v", refusal)
	}
	// An empty name must not address the parent resource.
	if err := c.API().CancelTimer(t.Context(), "orders", ""); err == nil || requests.Load() != 2 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}

func problem(w http.ResponseWriter, status int, code api.ProblemCode) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(api.Problem{Status: status, Code: code, Detail: "from the test"})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	arrivals := make(chan time.Time, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if arrivals <- time.Now(); len(arrivals) == 1 {
			w.Header().Set("Retry-After", "1")
			problem(w, http.StatusTooManyRequests, api.ProblemCodeOverloaded)
			return
		}
		_, _ = io.WriteString(w, `{"id": "x", "from_a_later_release": true}`)
	}))
	defer server.Close()
	_, err := newClient(t, server.URL, client.Options{}).Publish(t.Context(), client.Message{Topic: "orders"})
	check(t, err)
	if first, second := <-arrivals, <-arrivals; second.Sub(first) < time.Second {
		t.Errorf("it tried again after %v", second.Sub(first))
	}
}

func TestAnErrorSaysWhetherAnythingMayHaveBeenWritten(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		first   http.HandlerFunc
		unknown bool
	}{
		"unavailable":     {func(w http.ResponseWriter, _ *http.Request) { problem(w, 503, api.ProblemCodeUnavailable) }, false},
		"outcome unknown": {func(w http.ResponseWriter, _ *http.Request) { problem(w, 503, api.ProblemCodeOutcomeUnknown) }, true},
		"a proxy's page":  {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", http.StatusBadGateway) }, true},
		"a cut line":      {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, true},
		"a cut reply":     {func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"id`) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) == 1 {
					c.first(w, r)
					return
				}
				w.Header().Set("Retry-After", "3600") // beyond RetryFor, so this is the last attempt
				problem(w, http.StatusTooManyRequests, api.ProblemCodeOverloaded)
			}))
			defer server.Close()
			_, err := newClient(t, server.URL, client.Options{}).Publish(t.Context(), client.Message{Topic: "orders"})
			if wantCode(t, err, api.ProblemCodeOverloaded).RetryAfter != time.Hour || errors.Is(err, client.ErrOutcomeUnknown) != c.unknown {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestASilentServerIsTriedAgainAndARedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); requests.Add(1) == 1 {
			<-r.Context().Done()
			return
		}
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	}))
	defer server.Close()
	_, err := newClient(t, server.URL, client.Options{Timeout: 500 * time.Millisecond}).Publish(t.Context(), client.Message{Topic: "orders"})
	if !errors.Is(err, client.ErrOutcomeUnknown) || !strings.Contains(err.Error(), "redirected to "+server.URL+"/elsewhere") {
		t.Errorf("got %v", err)
	}
}

func TestAPublishOutlastsARestart(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	n.Kill()
	message := client.Message{Topic: "orders", Body: 1}
	_, err := newClient(t, n.URL, client.Options{RetryFor: -1}).Publish(t.Context(), message)
	if err == nil || errors.Is(err, client.ErrOutcomeUnknown) {
		t.Errorf("with no connection, got %v", err)
	}
	c := newClient(t, n.URL, client.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := c.Publish(ctx, message); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("past its deadline, got %v", err)
	}

	done := make(chan error, 1)
	go func() { _, err := c.Publish(t.Context(), message); done <- err }()
	n.Restart()
	check(t, await(t, "the publish", done))
	n.Get("/v1/topics/orders").Has("appended", 1)
}
