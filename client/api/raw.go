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
