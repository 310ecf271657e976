//go:build unix

package clients

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

// callers is how many publishes are made at once.
const callers = 64

func (s *scene) numbered(count int) []message {
	messages := make([]message, count)
	for i := range messages {
		messages[i] = message{Topic: s.name, Body: strconv.Itoa(i)}
	}
	return messages
}

// stored returns the JSON bodies in the scenario's topic, by id.
func (s *scene) stored() map[string]string {
	s.Helper()
	bodies := map[string]string{}
	for _, m := range apitest.Decode[api.ReadResult](s.admin.Get(s.topic() + "/messages?max=1000").Want(200)).Messages {
		bodies[m.ID] = string(m.Body)
	}
	return bodies
}

// wantOwnResults checks that each caller got the id of its own message, and that the topic holds no other.
func (s *scene) wantOwnResults(sent []message, results []published, refused map[int]string) {
	s.Helper()
	same(s, "results", len(results), len(sent))
	stored := s.stored()
	for i, result := range results {
		if code, ok := refused[i]; ok {
			s.wantFailure(result.Error, "refused", code)
			continue
		}
		same(s, "the error", result.Error, failure{})
		same(s, "the body under the result's id", stored[result.ID], sent[i].Body)
	}
	same(s, "messages in the topic", len(stored), len(sent)-len(refused))
}

// The node stores a publish, and dies before its reply gets out. A consumer waits through the outage.
func killedNode(s *scene) {
	node := apitest.Start(s.T, "--admin-token="+adminToken)
	s.admin = node.With(apitest.Token(adminToken))
	s.admin.Put(s.group(), `{"mode": "shared", "lease": "1s"}`).Want(201)
	consumer := s.start(request{Op: "consume", Topic: s.name, Group: "workers"})

	var requests atomic.Int64
	written := make(chan struct{})
	killed := make(chan struct{})
	url := s.proxy(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if requests.Add(1) > 1 {
			server.ServeHTTP(w, r)
			return
		}
		server.ServeHTTP(httptest.NewRecorder(), r)
		close(written)
		<-killed
		hangUp()
	})
	sent := s.numbered(8)
	publish := s.start(request{Op: "publish", URL: url, Messages: sent})
	await(s, "the first publish", written)
	node.Kill()
	close(killed)
	node.Restart()
	s.wantOwnResults(sent, publish.succeeded().Published, nil)

	s.put("after")
	unseen := s.stored()
	for len(unseen) > 0 {
		delete(unseen, consumer.take().Message.ID)
	}
}

func unknownOutcome(s *scene) {
	publish := func(url string) failure {
		return s.start(request{Op: "publish", URL: url, RetryForMS: 500, Messages: s.numbered(1)}).succeeded().Published[0].Error
	}
	// A later "nothing was written" speaks only of its own attempt.
	var requests atomic.Int64
	s.wantFailure(publish(s.proxy(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if requests.Add(1) == 1 {
			server.ServeHTTP(httptest.NewRecorder(), r)
			hangUp()
		}
		refuse(w, 503, "unavailable")
	})), "outcome_unknown", "")
	same(s, "messages in the topic", len(s.stored()), 1)

	s.wantFailure(publish(s.proxy(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
	})), "outcome_unknown", "")

	s.wantFailure(publish(s.proxy(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refuse(w, 503, "unavailable")
	})), "refused", "unavailable")

	// Following a redirect would turn the publish into a GET, which succeeds.
	s.wantFailure(publish(s.proxy(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, s.admin.URL+"/healthz", http.StatusFound)
	})), "refused", "")
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `{"title": %q, "status": %d, "code": %q, "detail": "the test refuses"}`, http.StatusText(status), status, code)
}

func retryAfter(s *scene) {
	var requests atomic.Int64
	arrivals := make(chan time.Time, maxUnread)
	url := s.proxy(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		arrivals <- time.Now()
		if requests.Add(1) > 1 {
			server.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Retry-After", "1")
		refuse(w, 429, "overloaded")
	})
	sent := s.numbered(1)
	s.wantOwnResults(sent, s.start(request{Op: "publish", URL: url, Messages: sent}).succeeded().Published, nil)
	first := <-arrivals
	if pause := (<-arrivals).Sub(first); pause < time.Second {
		s.Fatalf("it tried again after %v; want 1s or more", pause)
	}
}

// slowLink counts requests, and holds each long enough for the other callers to queue up behind it.
func (s *scene) slowLink(requests *atomic.Int64) string {
	return s.proxy(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		requests.Add(1)
		time.Sleep(100 * time.Millisecond)
		server.ServeHTTP(w, r)
	})
}

func batches(s *scene) {
	var requests atomic.Int64
	sent := s.numbered(callers)
	results := s.start(request{Op: "publish", URL: s.slowLink(&requests), Messages: sent}).succeeded().Published
	s.wantOwnResults(sent, results, nil)
	if requests.Load() > callers/2 {
		s.Fatalf("%d publishes took %d requests", callers, requests.Load())
	}
}

// The server's refusal of a batch names the message at fault for a bad field, and does not for a missing grant.
func badMessageFailsAlone(s *scene) {
	grants := []apitest.JSON{{"actions": []string{"publish"}, "topics": []string{s.name}}}
	s.admin.Put(s.topic(), nil).Want(201)
	token := s.admin.Post("/v1/api-keys", apitest.JSON{"name": s.name, "grants": grants}).Want(201).Text("key")
	sent := s.numbered(callers)
	sent[20].Priority = 5
	sent[40].Topic = "not-granted"
	results := s.start(request{Op: "publish", URL: s.slowLink(new(atomic.Int64)), Token: token, Messages: sent}).succeeded().Published
	s.wantOwnResults(sent, results, map[int]string{20: "invalid", 40: "forbidden"})
}

func exactBodies(s *scene) {
	const body = `{"id":9007199254740993,"huge":-123456789012345678901234567890,"price":0.1234567890123456789012,"total":19.90,"name":"<a&b>"}`
	const binary = "\x00\xff\xfe bytes"
	s.admin.Put(s.topic(), `{"queues": 1}`).Want(201)
	s.admin.Put(s.group(), nil).Want(201)
	for _, m := range []message{{Topic: s.name, Body: body, Tag: "付款"}, {Topic: s.name, BodyBase64: []byte(binary)}, {Topic: s.name, Body: "null"}} {
		same(s, "the error", s.start(request{Op: "publish", Messages: []message{m}}).succeeded().Published[0].Error, failure{})
	}
	for _, r := range []request{{Op: "consume", Topic: s.name, Group: "workers"}, {Op: "read", Topic: s.name, Start: "earliest"}} {
		c := s.start(r)
		first := c.take().Message
		same(s, r.Op+": the body", strings.ReplaceAll(first.Body, " ", ""), body)
		same(s, r.Op+": the tag", first.Tag, "付款")
		same(s, r.Op+": the bytes", string(c.take().Message.BodyBase64), binary)
		same(s, r.Op+": a null body", c.take().Message.Body, "null")
		c.finish()
	}
}

// A namespace is addressed by the base URL alone, with or without a slash at its end.
func namespace(s *scene) {
	s.admin.Put("/v1/namespaces/"+s.name, nil).Want(201)
	prefix := "/ns/" + s.name
	url := s.admin.URL + prefix
	s.admin.Put(prefix+s.group(), nil).Want(201)
	s.admin.Put(prefix+s.producer(), nil).Want(201)

	id := s.start(request{Op: "publish", URL: url + "/", Messages: s.numbered(1)}).succeeded().Published[0].ID
	reader := s.start(request{Op: "read", URL: url, Topic: s.name, Start: "earliest"})
	same(s, "the message read", reader.take().Message.ID, id)
	reader.finish()
	consumer := s.start(request{Op: "consume", URL: url, Topic: s.name, Group: "workers"})
	same(s, "the message consumed", consumer.take().Message.ID, id)

	db := newPostgres(s.T)
	s.start(request{Op: "create_barrier", Database: db.url, Producer: s.name}).succeeded()
	r := s.transaction(db, "first")
	r.URL = url
	transact := s.start(r)
	transact.take()
	same(s, "the state", transact.succeeded().State, "committed")
	same(s, "the transaction's message", consumer.take().Message.Body, `"first"`)
	consumer.finish()

	s.admin.Get(prefix+s.group()).Has("lag", 0)
	s.admin.Get(s.topic()).Want(404)
}
