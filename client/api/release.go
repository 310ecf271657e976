package api

import "context"

// ReleaseMessages is [Client.ReleaseMessagesAfter] with no delay: it hands messages back at no cost in attempts.
func (c *Client) ReleaseMessages(ctx context.Context, topic string, group string, body Receipts) (StaleReceipts, error) {
	return c.ReleaseMessagesAfter(ctx, topic, group, ReleaseRequest{Receipts: body.Receipts})
}
