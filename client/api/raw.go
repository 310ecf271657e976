package api

import (
	"context"
	"net/http"
)

// GetRawBody is GET /v1/topics/{topic}/messages/{id}/raw: download a message's bytes
//
// What was posted to the topic's raw route comes back byte for byte.
func (c *Client) GetRawBody(ctx context.Context, topic, id string) ([]byte, error) {
	r := newRequest(http.MethodGet, "/v1/topics/{topic}/messages/{id}/raw")
	r.setPath("topic", topic)
	r.setPath("id", id)
	var body rawReply
	err := c.do(ctx, r, &body)
	return body, err
}

// rawReply is a reply that is not decoded.
type rawReply []byte

// PublishEncodedBatch is [Client.PublishBatch] for a [Batch] that is JSON already. It is sent as it is, which spares a
// pass over every body.
func (c *Client) PublishEncodedBatch(ctx context.Context, idempotencyKey string, batch []byte) (BatchResult, error) {
	r := newRequest("POST", "/v1/publish")
	setParam(r.header, "Idempotency-Key", idempotencyKey)
	r.encoded = batch
	var reply BatchResult
	err := c.do(ctx, r, &reply)
	return reply, err
}
