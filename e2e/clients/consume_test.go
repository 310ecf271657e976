//go:build unix

package clients

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func (s *scene) awaitNoLag() {
	s.Helper()
	apitest.Eventually(s, "the group to finish", func() bool { return s.admin.Get(s.group()).Int("lag") == 0 })
}

// Handlers run side by side, and where the mode promises order, a failed message is not overtaken.
func consumeInMode(s *scene, mode string) {
	const keys, perKey = 6, 4
	s.admin.Put(s.group(), apitest.JSON{"mode": mode, "backoff": []string{"100ms"}}).Want(201)
	var messages []apitest.JSON
	for i := range keys * perKey {
		messages = append(messages, apitest.JSON{"topic": s.name, "order_key": fmt.Sprint("key-", i%keys), "body": i / keys})
	}
	s.admin.Post("/v1/publish", apitest.JSON{"messages": messages}).Want(201)

	c := s.start(request{Op: "consume", Topic: s.name, Group: "workers", Consumer: "one", Concurrency: 4})
	first := c.asked()
	second := c.asked() // while the first is still running
	c.answer(first, "fail")
	c.answer(second, "ok")

	handled := map[string]bool{second.Message.ID: true}
	nextOf := map[string]int{second.Message.OrderKey: 1}
	for len(handled) < keys*perKey {
		m := c.take().Message
		if handled[m.ID] {
			s.Fatalf("%+v was handled twice", m)
		}
		handled[m.ID] = true
		if mode != "shared" {
			same(s, "the next message of "+m.OrderKey, m.Body, strconv.Itoa(nextOf[m.OrderKey]))
		}
		nextOf[m.OrderKey]++
		if m.ID == first.Message.ID {
			same(s, "the failed message's attempt", m.Attempt, 2)
		}
	}
	s.awaitNoLag()
	c.finish()
}

func handlerVerdicts(s *scene) {
	s.admin.Put(s.group(), `{"mode": "shared", "backoff": ["1h"]}`).Want(201)
	id := s.put(1)
	c := s.start(request{Op: "consume", Topic: s.name, Group: "workers"})
	c.answer(c.asked(), "retry")
	again := c.asked()
	same(s, "the attempt", again.Message.Attempt, 2)
	c.answer(again, "dead")
	s.awaitNoLag()
	c.finish()
	letters := s.admin.Get(s.group()+"/dead-letters").Has("messages.0.id", id)
	if text := letters.Text("messages.0.error"); !strings.Contains(text, "told to fail") {
		s.Fatalf("the dead letter's error is %q", text)
	}
}

// A message that is put off comes again after its delay and at no cost, and its queue waits for it.
func putOff(s *scene) {
	s.admin.Put(s.topic(), `{"queues": 1}`).Want(201)
	s.admin.Put(s.group(), `{"backoff": ["1h"]}`).Want(201)
	s.put(1)
	s.put(2)
	c := s.start(request{Op: "consume", Topic: s.name, Group: "workers"})
	again := s.comesAgainAfterASecond(c, c.asked(), "release")
	same(s, "the body", again.Message.Body, "1")
	same(s, "the attempt", again.Message.Attempt, 1)
	c.answer(again, "ok")
	same(s, "the next body", c.take().Message.Body, "2")
	s.awaitNoLag()
	c.finish()
}

// comesAgainAfterASecond answers a handler, and returns its next call, which must not come early.
func (s *scene) comesAgainAfterASecond(c *call, e event, do string) event {
	s.Helper()
	answered := time.Now()
	c.answer(e, do)
	next := c.asked()
	if pause := time.Since(answered); pause < 900*time.Millisecond {
		s.Fatalf("after %q the message came again in %v; want 1s", do, pause)
	}
	return next
}

// An extension that gets no reply, as from a node that has lost power, does not keep back the next.
func hungExtension(s *scene) {
	s.admin.Put(s.group(), `{"mode": "shared", "backoff": ["1h"]}`).Want(201)
	s.put(1)
	var hung atomic.Bool
	repeated, noteRepeat := context.WithCancel(s.Context())
	defer noteRepeat()
	url := s.proxy(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/extend") {
			if hung.CompareAndSwap(false, true) {
				<-repeated.Done()
			}
			noteRepeat()
		}
		server.ServeHTTP(w, r)
	})
	c := s.start(request{Op: "consume", URL: url, Topic: s.name, Group: "workers", LeaseMS: 1500})
	held := c.asked()
	s.admin.Post(s.group()+"/pause", nil).Want(200) // So short a lease may end, and the message must not come again.
	select {
	case <-repeated.Done():
	case <-time.After(25 * time.Second): // The clients give up on any request after 30 s.
		s.Fatal("no extension followed the one that hung")
	}
	c.answer(held, "ok")
	c.finish()
}

func slowHandler(s *scene) {
	s.admin.Put(s.group(), `{"mode": "shared", "backoff": ["0s"]}`).Want(201)
	s.put(1)
	c := s.start(request{Op: "consume", Topic: s.name, Group: "workers", LeaseMS: 2000})
	held := c.asked()
	// A rival waits for longer than the lease, and would get the message if that ended.
	rival := s.admin.Post(s.group()+"/receive", `{"wait": "3s"}`).Want(200)
	same(s, "messages that the rival got", len(rival.Texts("messages.*.id")), 0)
	c.answer(held, "ok")
	s.awaitNoLag()
	c.finish()
}

// A stop waits for the running handler and settles its message. The others go back at once, and lose no attempt.
func stopWithWorkInHand(s *scene) {
	const count = 5
	s.admin.Put(s.group(), `{"mode": "shared", "lease": "1h"}`).Want(201)
	for i := range count {
		s.put(i)
	}
	c := s.start(request{Op: "consume", Topic: s.name, Group: "workers", Concurrency: 1})
	running := c.asked()
	c.stop()
	apitest.Eventually(s, "the waiting messages to go back", func() bool { return s.admin.Get(s.group()).Int("in_flight") == 1 })
	same(s, "lines from a call whose handler is still running", len(c.events), 0)
	c.answer(running, "ok")
	c.succeeded()

	s.admin.Get(s.group()).Has("lag", count-1).Has("in_flight", 0)
	rest := s.admin.Post(s.group()+"/receive", nil).Want(200)
	for i := range count - 1 {
		rest.Has(fmt.Sprintf("messages.%d.attempt", i), 1)
	}
}

func missingGroup(s *scene) {
	s.wantFailure(s.start(request{Op: "consume", Topic: s.name, Group: "workers"}).ended().Error, "refused", "not_found")
	s.wantFailure(s.start(request{Op: "read", Topic: s.name}).ended().Error, "refused", "not_found")
}

func readResumes(s *scene) {
	s.admin.Put(s.topic(), `{"queues": 1}`).Want(201)
	s.put(1)
	s.put(2)

	// The first connection is cut when the test says, and the second gets a proxy's 502.
	link, cut := context.WithCancel(s.Context())
	defer cut()
	var down atomic.Bool
	url := s.proxy(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case link.Err() == nil:
			server.ServeHTTP(w, r.WithContext(link))
		case down.CompareAndSwap(false, true):
			http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
		default:
			server.ServeHTTP(w, r)
		}
	})
	c := s.start(request{Op: "read", URL: url, Topic: s.name, Start: "earliest"})
	first := c.take()
	same(s, "the first body", first.Message.Body, "1")
	same(s, "the second body", c.take().Message.Body, "2")
	cut()
	apitest.Eventually(s, "the reader to come back", down.Load)
	s.put(3)
	same(s, "the body after the outage", c.take().Message.Body, "3")
	c.finish()

	c = s.start(request{Op: "read", Topic: s.name, Cursor: first.Cursor})
	same(s, "the body after the cursor", c.take().Message.Body, "2")
	same(s, "the last body", c.take().Message.Body, "3")
	c.finish()

	s.admin.Delete(s.topic() + "?force=true").Want(204)
	s.put(4)
	c = s.start(request{Op: "read", Topic: s.name, Cursor: first.Cursor})
	same(s, "a gap", c.take().Gap, true)
	same(s, "the body after the gap", c.take().Message.Body, "4")
	c.finish()
}

// wantUnsignedRefused sends a handler a request whose signature is not its secret's.
func (s *scene) wantUnsignedRefused(url, body string) {
	s.Helper()
	r, err := http.NewRequestWithContext(s.Context(), http.MethodPost, url, strings.NewReader(body))
	s.check(err)
	r.Header.Set("Webhook-Id", "forged")
	r.Header.Set("Webhook-Timestamp", strconv.FormatInt(time.Now().Unix(), 10))
	r.Header.Set("Webhook-Signature", "v1,"+strings.Repeat("A", 43)+"=")
	reply, err := http.DefaultClient.Do(r)
	s.check(err)
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	same(s, "the status of the reply "+string(text), reply.StatusCode, http.StatusUnauthorized)
}

func pushHandler(s *scene) {
	// The secret comes with the group, and the handler's address only after it has the secret.
	settings := apitest.JSON{"backoff": []string{"100ms"}, "push": apitest.JSON{"url": s.admin.URL + "/healthz"}}
	secret := s.admin.Put(s.group(), settings).Want(201).Text("push.secret")
	c := s.start(request{Op: "serve_push", Secret: secret})
	url := c.take().URL
	s.wantUnsignedRefused(url, `{"id": "forged", "topic": "orders", "published_at": "2026-01-01T00:00:00Z", "body": 1}`)
	s.admin.Put(s.group(), apitest.JSON{"push": apitest.JSON{"url": url, "timeout": "1m"}}).Want(200)

	// A test push is answered, and is no message for the handler.
	s.admin.Post(s.group()+"/test", nil).Want(200).Has("status", 204)

	const body = `{"id":9007199254740993}`
	id := s.admin.Post(s.topic()+"/messages", `{"body": `+body+`}`).Want(201).Text("id")
	c.answer(c.asked(), "fail")
	status := func() string { return s.admin.Get(s.group()).Text("push.last_error")[:3] }
	second := c.asked()
	same(s, "the status of a failure", status(), "500")
	third := s.comesAgainAfterASecond(c, second, "retry")
	same(s, "the status of a retry", status(), "503")
	last := s.comesAgainAfterASecond(c, third, "release")
	same(s, "the status of a release", status(), "503")
	c.answer(last, "ok")
	m := last.Message
	same(s, "the id", m.ID, id)
	same(s, "the attempt", m.Attempt, 4)
	same(s, "the body", strings.ReplaceAll(m.Body, " ", ""), body)
	s.awaitNoLag()

	s.admin.Put(s.group(), `{"push": {"format": "raw"}}`).Want(200)
	id = s.admin.Post(s.topic()+"/messages", `{"tag": "已 付款", "body": `+body+`}`).Want(201).Text("id")
	m = c.take().Message
	same(s, "the raw push", fmt.Sprintln(m.ID, m.Tag, m.Attempt, strings.ReplaceAll(m.Body, " ", "")), fmt.Sprintln(id, "已 付款", 1, body))
	s.admin.Post(s.topic()+"/messages", `{"body_base64": "AP8="}`).Want(201)
	same(s, "the raw bytes", string(c.take().Message.BodyBase64), "\x00\xff")
	s.awaitNoLag()
	c.finish()
}
