package checkback

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// Ask checks with a producer, and returns the entry for the transaction's history. If ctx ends first it returns an
// error instead, as the producer is not to blame.
func (c *Client) Ask(ctx context.Context, p mq.Producer, req api.CheckRequest, now time.Time) (api.Check, error) {
	payload, err := mq.Marshal(req)
	if err != nil {
		return api.Check{}, err
	}
	result := c.Check(ctx, Request{URL: p.Settings.CheckURL, Secret: p.Secret, Timeout: p.CheckTimeout, Payload: payload})
	return api.Check{
		Attempt: req.Attempt, At: now.Truncate(time.Millisecond), Outcome: api.CheckOutcome(result.Outcome),
		Took: mq.FormatDuration(result.Took), Status: mq.NonZero(result.Status),
		Reply: mq.NonZero(result.Reply), Error: mq.NonZero(result.Error),
	}, ctx.Err()
}
