package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"mime"
	"net/http"
	"net/url"
	"runtime/debug"
	"strconv"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/halfpast/halfpast/client/api"
)

// maxPushBytes is twice the server's default limit on a request, which bounds a message.
const maxPushBytes = 64 << 20

// PushHandler returns the handler to serve at a push group's URL. The secret is push.secret in the reply to
// [api.Client.PutGroup]; a request that none of the secrets has signed is a 401. While a rotation's overlap lasts, each
// push is signed with both the old secret and the new, so either will do.
//
// Returning nil from handle acks the message. An error or a panic is a 500 that costs it an attempt, and its text
// becomes the message's error. [RetryAfter] and [ReleaseAfter] are a 503 that sets the delay, within 1 s to 1 h, and
// each costs an attempt; a 429 would hold back the whole group. No reply can dead-letter a push at once, so
// [DeadLetter] is a 422: it costs an attempt, but does not count against the endpoint's health. A test push is
// answered without a call to handle.
//
// In the formats raw and cloudevents, the message has only its ID, Topic, Tag, Attempt and ContentType, the ce-* and
// trace headers as Properties, and its bytes: in Body if they are JSON, else in BodyBase64.
func PushHandler(handle Handler, secret string, moreSecrets ...string) (http.Handler, error) {
	h := &pushHandler{handle: handle}
	for _, text := range append([]string{secret}, moreSecrets...) {
		verifier, err := standardwebhooks.NewWebhook(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("the secret of the push group: %w", err)
		}
		h.verifiers = append(h.verifiers, verifier)
	}
	return h, nil
}

type pushHandler struct {
	handle    Handler
	verifiers []*standardwebhooks.Webhook
}

func (h *pushHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	payload, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPushBytes))
	if err != nil {
		http.Error(w, "the push could not be read: "+err.Error(), http.StatusBadRequest)
		return
	}
	if err := h.verify(payload, r.Header); err != nil {
		http.Error(w, "the signature is refused: "+err.Error(), http.StatusUnauthorized)
		return
	}
	message, err := pushedMessage(payload, r.Header)
	if err != nil {
		http.Error(w, "this is not a push: "+err.Error(), http.StatusBadRequest)
		return
	}
	if !message.Test {
		err = h.call(r.Context(), message)
	}
	answerPush(w, err)
}

func (h *pushHandler) verify(payload []byte, header http.Header) (err error) {
	for _, verifier := range h.verifiers {
		err = verifier.Verify(payload, header)
		if err == nil {
			return nil
		}
	}
	return err
}

func (h *pushHandler) call(ctx context.Context, m api.Message) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			slog.ErrorContext(ctx, "halfpast: a handler panicked", "message", m.ID, "error", err, "stack", string(debug.Stack()))
		}
	}()
	return h.handle(ctx, m)
}

func answerPush(w http.ResponseWriter, err error) {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	status := http.StatusInternalServerError
	if nack, ok := errors.AsType[*nackError](err); ok && nack.dead {
		status = http.StatusUnprocessableEntity
	} else if ok {
		status = http.StatusServiceUnavailable
		setRetryAfter(w, nack.delay)
	} else if release, ok := errors.AsType[*releaseError](err); ok {
		status = http.StatusServiceUnavailable
		setRetryAfter(w, release.delay)
	}
	http.Error(w, err.Error(), status)
}

func setRetryAfter(w http.ResponseWriter, text api.Duration) {
	delay, _ := parseDuration(text) // this package has written it
	w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(max(delay.Seconds(), 0)))))
}

// pushedMessage reads a push in any of the formats.
func pushedMessage(payload []byte, header http.Header) (api.Message, error) {
	id := header.Get(standardwebhooks.HeaderWebhookID)
	if header.Get("Halfpast-Topic") != "" {
		return rawMessage(id, payload, header), nil
	}
	var message api.Message
	if err := json.Unmarshal(payload, &message); err != nil {
		return message, err
	}
	if message.ID != id {
		return message, errors.New("its body is not the message that webhook-id names")
	}
	return message, nil
}

func rawMessage(id string, payload []byte, header http.Header) api.Message {
	message := api.Message{
		ID: id, Topic: header.Get("Halfpast-Topic"), Tag: percentDecoded(header.Get("Halfpast-Tag")),
		ContentType: header.Get("Content-Type"), Test: header.Get("Halfpast-Test") == "true", Properties: map[string]string{},
	}
	message.Attempt, _ = strconv.Atoi(header.Get("Halfpast-Attempt")) // 0 if a proxy has dropped it
	for name, values := range header {
		switch name := strings.ToLower(name); {
		case strings.HasPrefix(name, "ce-"):
			message.Properties[name] = percentDecoded(values[0])
		case name == "traceparent" || name == "tracestate" || name == "baggage":
			message.Properties[name] = values[0]
		}
	}
	media, _, _ := mime.ParseMediaType(message.ContentType) // a type that cannot be read is taken for bytes
	if (media == "application/json" || strings.HasSuffix(media, "+json")) && json.Valid(payload) {
		message.Body = payload
	} else {
		message.BodyBase64 = payload
	}
	return message
}

func percentDecoded(text string) string {
	decoded, err := url.PathUnescape(text)
	if err != nil {
		return text
	}
	return decoded
}
