package api

import (
	"context"
	"net/http"
)

// CreateTopic is [Client.PutTopic] for a topic that must be new. If the name is taken, it changes nothing and fails with
// [ProblemCodeAlreadyExists], as do the other Create methods here.
func (c *Client) CreateTopic(ctx context.Context, topic string, body TopicSettings) (Topic, error) {
	r := newRequest(http.MethodPut, "/v1/topics/{topic}")
	r.setPath("topic", topic)
	return create[Topic](ctx, c, r, body)
}

// CreateGroup is [Client.PutGroup] for a group that must be new.
func (c *Client) CreateGroup(ctx context.Context, topic, group string, body GroupSettings) (Group, error) {
	r := newRequest(http.MethodPut, "/v1/topics/{topic}/groups/{group}")
	r.setPath("topic", topic)
	r.setPath("group", group)
	return create[Group](ctx, c, r, body)
}

// CreateSchedule is [Client.PutSchedule] for a schedule that must be new.
func (c *Client) CreateSchedule(ctx context.Context, topic, schedule string, body ScheduleSettings) (Schedule, error) {
	r := newRequest(http.MethodPut, "/v1/topics/{topic}/schedules/{schedule}")
	r.setPath("topic", topic)
	r.setPath("schedule", schedule)
	return create[Schedule](ctx, c, r, body)
}

// CreateProducer is [Client.PutProducer] for a producer that must be new.
func (c *Client) CreateProducer(ctx context.Context, producer string, body ProducerSettings) (Producer, error) {
	r := newRequest(http.MethodPut, "/v1/producers/{producer}")
	r.setPath("producer", producer)
	return create[Producer](ctx, c, r, body)
}

// CreateNamespace is [Client.PutNamespace] for a namespace that must be new.
func (c *Client) CreateNamespace(ctx context.Context, namespace string, body NamespaceSettings) (Namespace, error) {
	r := newRequest(http.MethodPut, "/v1/namespaces/{namespace}")
	r.setPath("namespace", namespace)
	return create[Namespace](ctx, c, r, body)
}

func create[T any](ctx context.Context, c *Client, r *request, body any) (T, error) {
	r.header.Set("If-None-Match", "*")
	r.body = body
	var reply T
	err := c.do(ctx, r, &reply)
	return reply, err
}
