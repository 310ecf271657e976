package checkback

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// Ask checks with a producer, and returns the entry for the transaction's history. If ctx ends first it returns an
// error instead, as the producer is not to blame.
func (c *Client) Ask(ctx context.Context, p mq.Producer, req api.CheckRequest, now time.Time) (mq.Check, error) {
	payload, err := mq.Marshal(req)
	if err != nil {
		return mq.Check{}, err
	}
	result := c.Check(ctx, Request{URL: p.Settings.CheckURL, Secret: p.Secret, Timeout: p.CheckTimeout, Payload: payload})
	return mq.Check{
		Attempt: req.Attempt, At: now.Truncate(time.Millisecond), Outcome: mq.CheckOutcome(result.Outcome),
		Took: mq.FormatDuration(result.Took), Status: result.Status, Reply: result.Reply, Error: result.Error,
	}, ctx.Err()
}
