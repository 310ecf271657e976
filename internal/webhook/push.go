package webhook

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// The bounds of what a Retry-After can ask for.
const (
	minRetryAfter = time.Second
	maxRetryAfter = time.Hour
)

// testTag is the tag of the message that a test sends.
const testTag = "halfpast.test"

// Delivery is a message to push.
type Delivery struct {
	*mq.Message
	Attempt  int
	Redriven bool
	test     bool
}

// Push sends a message to a push group's endpoint. Anyone who may read the group can see the outcome's error, so it
// holds nothing that only an admin may see.
func (s *Sender) Push(g *mq.Group, d Delivery, now time.Time) mq.PushOutcome {
	got := s.push(g, d, now)
	outcome := mq.PushOutcome{Status: got.status, Connected: got.connected}
	if outcome.Succeeded() {
		return outcome // the status decides, even if the rest of the reply is too long or too slow
	}
	outcome.RetryAfter = retryAfter(got.header.Get("Retry-After"), time.Now())
	outcome.Error = got.blame()
	if text := strings.TrimSpace(string(got.body)); text != "" {
		outcome.Error += ": " + hideSecrets(text, g.Push.Settings)
	}
	outcome.Error = excerpt(outcome.Error)
	return outcome
}

// TestPush sends a message that is in no topic to a push group's endpoint.
func (c *Client) TestPush(ctx context.Context, g *mq.Group, now time.Time) api.PushTest {
	message := mq.Specimen(uuid.New(), testTag, []byte(`{"test":true}`), now)
	began := time.Now()
	sender := c.NewSender(ctx)
	defer sender.Close()
	got := sender.push(g, Delivery{Message: message, Attempt: 1, test: true}, now)
	result := api.PushTest{
		Ok: got.status/100 == 2, Status: mq.NonZero(got.status), Took: mq.FormatDuration(time.Since(began)),
		Reply: mq.NonZero(excerpt(string(got.body))),
	}
	if !result.Ok {
		result.Error = new(excerpt(got.blame()))
	}
	return result
}

func (s *Sender) push(g *mq.Group, d Delivery, now time.Time) reply {
	to := g.Push.Settings
	header, payload, err := encodePush(g, d)
	if err != nil {
		// It counts as connected, so that it costs an attempt: the message is to blame, not the endpoint.
		return reply{connected: true, failure: "the stored message cannot be read: " + err.Error()}
	}
	span := s.client.tracer.Push(g, d.Message, d.Attempt)
	req := Request{URL: to.URL, Secret: to.Secret, OldSecret: to.OldSecret.At(now), Timeout: g.Push.Timeout, Payload: payload, Span: span}
	got := s.post(req, d.ID.String(), header)
	failure := ""
	if got.status/100 != 2 {
		failure = got.blame()
	}
	span.End(failure)
	return got
}

// blame says why a push that got no 2xx failed.
func (r *reply) blame() string {
	if r.status == 0 {
		return r.failure
	}
	status := strings.TrimSpace(strconv.Itoa(r.status) + " " + http.StatusText(r.status))
	if r.status/100 == 3 {
		return status + " (redirects are not followed; give the final URL as push.url)"
	}
	return status
}

// retryAfter reads a Retry-After, in seconds or as a date. It returns 0 for one that is missing or cannot be read.
func retryAfter(text string, now time.Time) time.Duration {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(text); err == nil {
		wait = at.Sub(now)
	} else {
		return 0
	}
	return min(max(wait, minRetryAfter), maxRetryAfter)
}
