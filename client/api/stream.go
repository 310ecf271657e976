package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// StreamMessages is GET /v1/topics/{topic}/stream: stream without a group
//
// It returns the server-sent events as they come, and the caller must close them.
func (c *Client) StreamMessages(ctx context.Context, topic string, params ReadMessagesParams) (io.ReadCloser, error) {
	r := newRequest(http.MethodGet, "/v1/topics/{topic}/stream")
	r.setPath("topic", topic)
	setParam(r.query, "cursor", params.Cursor)
	setParam(r.query, "start", params.Start)
	setParam(r.query, "tags", params.Tags)
	setParam(r.query, "filter", params.Filter)
	setParam(r.query, "max", params.Max)
	setParam(r.query, "wait", params.Wait)
	setParam(r.query, "ticket", params.Ticket)
	setParam(r.header, "Last-Event-ID", params.LastEventID)
	req, err := c.build(ctx, r)
	if err != nil {
		return nil, err
	}
	resp, err := cmp.Or(c.HTTP, http.DefaultClient).Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		return nil, readError(resp)
	}
	if kind := resp.Header.Get("Content-Type"); !strings.HasPrefix(kind, "text/event-stream") {
		defer resp.Body.Close()
		return nil, fmt.Errorf("%s answered with %q, not a stream of events", req.URL.Host, kind)
	}
	return resp.Body, nil
}
