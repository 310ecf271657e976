package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/halfpast/halfpast/internal/apitest"
)

// hook is a push group's endpoint. It records what it is sent, and answers 204 until it is told otherwise.
type hook struct {
	*httptest.Server
	t *testing.T

	mu     sync.Mutex
	got    []arrival
	answer func(http.ResponseWriter, arrival)
}

// arrival is one request to a hook.
type arrival struct {
	*http.Request
	id   string
	body []byte
	at   time.Time
}

func newHook(t *testing.T) *hook {
	h := unstartedHook(t)
	h.Start()
	return h
}

func unstartedHook(t *testing.T) *hook {
	h := &hook{t: t}
	h.say(http.StatusNoContent)
	h.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a := arrival{Request: r, id: r.Header.Get("Webhook-Id"), at: time.Now()}
		a.body, _ = io.ReadAll(r.Body) // tests look at the body
		h.mu.Lock()
		h.got = append(h.got, a)
		answer := h.answer
		h.mu.Unlock()
		answer(w, a)
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *hook) do(answer func(http.ResponseWriter, arrival)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answer = answer
}

func (h *hook) say(status int) {
	h.do(func(w http.ResponseWriter, _ arrival) { w.WriteHeader(status) })
}

// hang makes requests wait until their sender gives up, or the test ends.
func (h *hook) hang() {
	h.do(func(_ http.ResponseWriter, a arrival) {
		select {
		case <-a.Context().Done():
		case <-h.t.Context().Done():
		}
		panic(http.ErrAbortHandler)
	})
}

func (h *hook) arrivals() []arrival {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.got)
}

// await returns all that has arrived, once that is n requests or more.
func (h *hook) await(n int) []arrival {
	h.t.Helper()
	apitest.Eventually(h.t, fmt.Sprint(n, " requests"), func() bool { return len(h.arrivals()) >= n })
	return h.arrivals()
}

func (h *hook) ids() (ids []string) {
	for _, a := range h.arrivals() {
		ids = append(ids, a.id)
	}
	return ids
}

// signedBy reports whether the stock library for Go accepts the request under a secret.
func (a arrival) signedBy(secret string) bool {
	verifier, err := webhooks.NewWebhook(secret)
	return err == nil && verifier.Verify(a.body, a.Header) == nil
}

// pushGroup makes a shared group that pushes to a URL. The settings may override both.
func (r *rig) pushGroup(name, url string, settings apitest.JSON) *rig {
	r.t.Helper()
	all := apitest.JSON{"mode": nil, "push": apitest.JSON{"url": url}}
	maps.Copy(all, settings)
	return r.group(name, "", all)
}

func (r *rig) untilPush(status string) {
	r.t.Helper()
	apitest.Eventually(r.t, "the push to be "+status, func() bool { return r.status().Text("push.status") == status })
}
