package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// The values of Result.Outcome.
const (
	Commit   = "commit"
	Rollback = "rollback"
	Unknown  = "unknown"
)

const answerForm = `answer 200 with {"state": "commit"} or {"state": "rollback"}`

// Result is what came of a check. Its text is valid UTF-8 with no NUL.
type Result struct {
	Outcome string // Commit, Rollback or Unknown
	Status  int    // 0 if no reply came
	Reply   string // the start of the reply's body
	Error   string // why the outcome is Unknown; never holds the URL's credentials or query
	Took    time.Duration
}

// Ask checks with a producer, and returns the entry for the transaction's history. If ctx ends first it returns an
// error instead, as the producer is not to blame.
func (c *Client) Ask(ctx context.Context, p mq.Producer, req api.CheckRequest, now time.Time) (mq.Check, error) {
	payload, err := mq.Marshal(req)
	if err != nil {
		return mq.Check{}, err
	}
	span := c.tracer.Check(&req)
	result := c.Check(ctx, Request{
		URL: p.Settings.CheckURL, Secret: p.Secret, OldSecret: p.OldSecret.At(now), Timeout: p.CheckTimeout, Payload: payload, Span: span,
	})
	span.End(result.Error)
	return mq.Check{
		Attempt: req.Attempt, At: now.Truncate(time.Millisecond), Outcome: mq.CheckOutcome(result.Outcome),
		Took: mq.FormatDuration(result.Took), Status: result.Status, Reply: result.Reply, Error: result.Error,
	}, ctx.Err()
}

// Check sends one check, whose payload is JSON. Every failure is an Unknown outcome with its reason.
func (c *Client) Check(ctx context.Context, req Request) Result {
	if err := ValidateURL(req.URL); err != nil {
		return Result{Outcome: Unknown, Error: err.Error()}
	}
	began := time.Now()
	sender := c.NewSender(ctx)
	defer sender.Close()
	got := sender.post(req, "msg_"+rand.Text(), http.Header{"Content-Type": jsonType, "Accept": jsonType})
	outcome := Unknown
	reason := got.failure
	if reason == "" {
		outcome, reason = verdict(got.status, got.body)
	}
	return Result{Outcome: outcome, Status: got.status, Reply: excerpt(string(got.body)), Error: excerpt(reason), Took: time.Since(began)}
}

// outcomes lists the states that decide, in lower case, RocketMQ's among them.
var outcomes = map[string]string{
	"commit":              Commit,
	"committed":           Commit,
	"commit_message":      Commit,
	"committransaction":   Commit,
	"rollback":            Rollback,
	"rolled_back":         Rollback,
	"rollback_message":    Rollback,
	"rollbacktransaction": Rollback,
}

// verdict returns the outcome of a whole reply and, if that is Unknown, the reason.
func verdict(status int, body []byte) (outcome, reason string) {
	switch status / 100 {
	case 2:
	case 3:
		return Unknown, fmt.Sprintf("the status was %d, and redirects are not followed; give the final URL as check_url", status)
	default:
		return Unknown, fmt.Sprintf("the status was %d, and only a 2xx can decide", status)
	}
	var reply struct {
		State string `json:"state"`
	}
	// This decoder refuses a name given twice, so two states decide nothing.
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if err := json.Unmarshal(body, &reply, json.MatchCaseInsensitiveNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return Unknown, `the reply is not a JSON object with one "state" in text; ` + answerForm
	}
	if reply.State == "" {
		return Unknown, `the reply has no "state"; ` + answerForm
	}
	if outcome, ok := outcomes[strings.ToLower(reply.State)]; ok {
		return outcome, ""
	}
	return Unknown, `the reply's "state" is neither commit nor rollback`
}
