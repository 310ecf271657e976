package client_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oapi-codegen/nullable"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

// pushSite is a push group on a topic of its own, and the server that it pushes to.
type pushSite struct {
	*api.Client
	t       *testing.T
	topic   string
	secret  string
	serving atomic.Pointer[http.Handler]
}

func newPushSite(t *testing.T, n *apitest.Node, topic, format string) *pushSite {
	s := &pushSite{Client: connect(t, n).API(), t: t, topic: topic}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*s.serving.Load()).ServeHTTP(w, r) }))
	t.Cleanup(server.Close)
	push := api.PushSettings{URL: nullable.NewNullableWithValue(server.URL), Format: nullable.NewNullableWithValue(format)}
	g, err := s.PutGroup(t.Context(), topic, "g", api.GroupSettings{Push: nullable.NewNullableWithValue(push)})
	check(t, err)
	s.secret = g.Push.Secret
	return s
}

func (s *pushSite) serve(handle client.Handler, secret string, more ...string) {
	handler, err := client.PushHandler(handle, secret, more...)
	check(s.t, err)
	s.serving.Store(&handler)
}

func (s *pushSite) wantTest(status int, secret string, more ...string) {
	s.t.Helper()
	s.serve(func(context.Context, api.Message) error { return errors.New("a test reached the handler") }, secret, more...)
	got, err := s.TestPush(s.t.Context(), s.topic, "g")
	check(s.t, err)
	if got.Status != status || got.Ok != (status == http.StatusNoContent) {
		s.t.Errorf("the test gave %+v, want %d", got, status)
	}
}

func TestPushHandler(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	for _, format := range []string{"message", "raw", "cloudevents"} {
		t.Run("reads the format "+format, func(t *testing.T) {
			t.Parallel()
			s := newPushSite(t, n, format, format)
			s.wantTest(http.StatusNoContent, s.secret)
			got := make(chan api.Message, 1)
			s.serve(func(_ context.Context, m api.Message) error {
				got <- m
				return nil
			}, s.secret+"\n")
			id := n.For(t).Post("/v1/topics/"+format+"/messages", `{"body": {"n":1}, "tag": "已付 a+b"}`).Want(201).Text("id")
			m := await(t, "the push", got)
			if m.ID != id || m.Topic != format || m.Tag != "已付 a+b" || m.Attempt != 1 || string(m.Body) != `{"n":1}` {
				t.Errorf("the handler got %+v", m)
			}
			if format == "cloudevents" && m.Properties["ce-type"] != m.Tag {
				t.Errorf("the properties are %v", m.Properties)
			}
		})
	}
	t.Run("takes either secret during an overlap", func(t *testing.T) {
		t.Parallel()
		s := newPushSite(t, n, "rotated", "message")
		second, err := s.RotateGroupSecret(t.Context(), s.topic, "g", api.SecretRotation{})
		check(t, err)
		s.wantTest(http.StatusNoContent, s.secret)
		s.wantTest(http.StatusNoContent, second.Secret)
		third, err := s.RotateGroupSecret(t.Context(), s.topic, "g", api.SecretRotation{Overlap: "0s"})
		check(t, err)
		s.wantTest(http.StatusUnauthorized, s.secret, second.Secret)
		s.wantTest(http.StatusNoContent, second.Secret, third.Secret)
	})
	t.Run("nacks with the handler's error", func(t *testing.T) {
		t.Parallel()
		s := newPushSite(t, n, "failing", "message")
		s.serve(func(_ context.Context, m api.Message) error {
			if m.Tag == "later" {
				return client.RetryAfter(errors.New("busy"), 30*time.Minute)
			}
			return client.DeadLetter(errors.New("hopeless"))
		}, s.secret)
		for _, tag := range []string{"later", "never"} {
			n.For(t).Post("/v1/topics/failing/messages", apitest.JSON{"body": 1, "tag": tag}).Want(201)
		}
		var retries api.MessagePage
		apitest.Eventually(t, "both to fail", func() bool {
			var err error
			retries, err = s.ListRetries(t.Context(), s.topic, "g", api.ListRetriesParams{})
			return err == nil && len(retries.Messages) == 2
		})
		for _, m := range retries.Messages {
			later := time.Until(m.DeliverAt) > 29*time.Minute && m.Error == "503 Service Unavailable: busy"
			never := strings.HasPrefix(m.Error, "422 ") && strings.HasSuffix(m.Error, ": hopeless")
			if later != (m.Tag == "later") || never != (m.Tag == "never") {
				t.Errorf("the retry is %+v", m)
			}
		}
	})
}

func TestPushHandlerNeedsASecret(t *testing.T) {
	t.Parallel()
	for _, secret := range []string{"", "whsec_", "whsec_!"} {
		if _, err := client.PushHandler(nil, secret); err == nil {
			t.Errorf("%q was taken as a secret", secret)
		}
	}
}
