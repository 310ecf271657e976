package webhook

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/halfpast/halfpast/internal/mq"
)

func push(t *testing.T, c *Client, url string) mq.PushOutcome {
	t.Helper()
	sender := c.NewSender(t.Context())
	defer sender.Close()
	return pushWith(sender, mq.PushSettings{URL: url, Secret: mq.NewSecret()}, time.Minute)
}

func pushWith(sender *Sender, to mq.PushSettings, timeout time.Duration) mq.PushOutcome {
	g := &mq.Group{Policy: mq.Policy{Push: &mq.Push{Settings: &to, Timeout: timeout, Format: mq.PushMessage}}}
	return sender.Push(g, Delivery{Message: mq.Specimen(uuid.New(), "", []byte("1"), time.Now()), Attempt: 1}, time.Now())
}

func TestRetryAfterIsReadWithinItsBounds(t *testing.T) {
	t.Parallel()
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "0": time.Second, "90": 90 * time.Second, "3601": time.Hour, "99999999999999999999": time.Hour,
		"Tue, 01 Jan 2030 00:02:00 GMT": 2 * time.Minute, "Mon, 01 Jan 2029 00:00:00 GMT": time.Second,
	} {
		if got := retryAfter(text, now); got != want {
			t.Errorf("%q is %v, want %v", text, got, want)
		}
	}
}

func TestTheStatusDecidesAPushAndItsErrorIsShort(t *testing.T) {
	t.Parallel()
	c := newClient(t, Guard{Loopback: true})
	long := strings.Repeat("é\x00", maxReplyBytes)
	if got := push(t, c, producer(t, answer(http.StatusOK, long)).URL); !got.Succeeded() || got.Error != "" {
		t.Errorf("a long 200 gave %+v", got)
	}
	got := push(t, c, producer(t, answer(http.StatusBadGateway, "token="+hidden+long)).URL)
	if !strings.HasPrefix(got.Error, "502 Bad Gateway: [hidden]é") || mq.CheckText("", got.Error, maxExcerptBytes) != nil || !got.Connected {
		t.Errorf("a long 502 gave %+v", got)
	}
}

func TestASenderKeepsNothingOfAnEarlierPush(t *testing.T) {
	t.Parallel()
	sender := newClient(t, Guard{Loopback: true}).NewSender(t.Context())
	defer sender.Close()
	hangs := producer(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice the client leave
		<-r.Context().Done()
	})
	for range 2 {
		got := pushWith(sender, mq.PushSettings{URL: hangs.URL, Secret: hangs.Secret}, 20*time.Millisecond)
		if !strings.HasPrefix(got.Error, "timed out") {
			t.Errorf("an endpoint that hangs gave %+v", got)
		}

		secret := mq.NewSecret()
		verifier, _ := standardwebhooks.NewWebhook(secret)
		verifies := producer(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if err := verifier.Verify(body, r.Header); err != nil {
				http.Error(w, err.Error(), http.StatusUnauthorized)
			}
		})
		if got := pushWith(sender, mq.PushSettings{URL: verifies.URL, Secret: secret}, time.Minute); !got.Succeeded() {
			t.Errorf("the next push, with another URL and secret, gave %+v", got)
		}
		if got := pushWith(sender, mq.PushSettings{URL: verifies.URL, Secret: "whsec_"}, time.Minute); got.Connected {
			t.Errorf("a push that could not be signed gave %+v", got)
		}
	}
}

func TestAPushGoesThroughTheGuard(t *testing.T) {
	t.Parallel()
	url := producer(t, func(http.ResponseWriter, *http.Request) { t.Error("the push got through") }).URL
	got := push(t, newClient(t, Guard{}), url)
	if got.Connected || !strings.Contains(got.Error, "--webhook-allow") || strings.Contains(got.Error, hidden) {
		t.Errorf("got %+v", got)
	}
}

func TestARequestThatCrashesItsReceiverIsNotSentOnEveryKeptConnection(t *testing.T) {
	t.Parallel()
	const kept = 6
	var together sync.WaitGroup
	var crashes atomic.Int32
	together.Add(kept)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			crashes.Add(1)
			panic(http.ErrAbortHandler)
		}
		together.Done()
		together.Wait()
	}))
	t.Cleanup(server.Close)
	c := newClient(t, Guard{Loopback: true})
	var pushes sync.WaitGroup
	for range kept {
		pushes.Go(func() { push(t, c, server.URL) })
	}
	pushes.Wait()
	if got := push(t, c, server.URL+"/crash"); crashes.Load() != 2 || !got.Connected || !strings.Contains(got.Error, "connection") {
		t.Errorf("got %+v, after %d requests", got, crashes.Load())
	}
}
