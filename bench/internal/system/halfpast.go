package system

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/rig"
)

// Topic is a Halfpast topic and one of its groups, used through the public API.
type Topic struct {
	// Nodes share the clients between them.
	Nodes []*rig.Process
	// Namespace is empty for the default one.
	Namespace string
	Name      string
	Group     string
	BodySize  int

	// Offsets makes consumers commit offsets and not ack receipts; SSE makes them stream and not poll.
	Offsets, SSE bool
	// ConsumeAt, if set, takes all the consumers.
	ConsumeAt *rig.Process
	// Fields, if set, appends more of a message's fields, each with a comma after it.
	Fields func(dst []byte, id int) []byte
	// Spread, if set, sends single messages to these topics in turn, and not to Name.
	Spread []string
	// Producer, if set, makes each publish a transaction: a prepare and a commit.
	Producer string

	publishers atomic.Int64
}

// NewTopic creates a topic and a group in a mode, both with the default settings. Only a cluster group's topic has
// more queues, or four of its eight consumers would get nothing.
func NewTopic(t *rig.Turn, name, mode string, bodies *body.Pool, nodes ...*rig.Process) *Topic {
	topic := &Topic{Nodes: nodes, Name: name, BodySize: bodies.Size}
	if mode == "cluster" {
		Call(t, nodes[0], http.MethodPut, topic.Path(), `{"queues": 8}`)
	}
	return topic.NewGroup(t, "workers", mode)
}

// NewGroup creates another group on the same topic.
func (h *Topic) NewGroup(t *rig.Turn, name, mode string) *Topic {
	other := &Topic{Nodes: h.Nodes, Namespace: h.Namespace, Name: h.Name, BodySize: h.BodySize, Group: name, Offsets: mode == "cluster"}
	Call(t, h.Nodes[0], http.MethodPut, other.GroupPath(), fmt.Sprintf(`{"mode": %q}`, mode))
	return other
}

// UseProducer creates a producer, and makes each publish from now on one of its transactions.
func (h *Topic) UseProducer(t *rig.Turn) {
	h.Producer = "shop"
	Call(t, h.Nodes[0], http.MethodPut, h.base()+"/v1/producers/"+h.Producer, "")
}

func (h *Topic) base() string {
	if h.Namespace == "" {
		return ""
	}
	return "/ns/" + h.Namespace
}

// Path is the topic's.
func (h *Topic) Path() string { return h.base() + "/v1/topics/" + h.Name }

// GroupPath is the group's.
func (h *Topic) GroupPath() string { return h.Path() + "/groups/" + h.Group }

// Status reads a number from the resource at a path.
func (h *Topic) Status(t *rig.Turn, path, field string) int {
	reply := Call(t, h.Nodes[0], http.MethodGet, path, "")
	value := gjson.GetBytes(reply, field)
	if value.Type != gjson.Number {
		t.Failf("GET %s has no number %q: %.300s", path, field, reply)
	}
	return int(value.Int())
}

// Unsettled is the group's lag.
func (h *Topic) Unsettled(t *rig.Turn) int { return h.Status(t, h.GroupPath(), "lag") }

// Publisher uses the call for one message, or the one for a batch.
func (h *Topic) Publisher(t *rig.Turn) Publish {
	conn := Dial(t, h.Nodes[int(h.publishers.Add(1))%len(h.Nodes)])
	single := []string{h.Path() + "/messages"}
	if h.Spread != nil {
		single = nil
		for _, name := range h.Spread {
			single = append(single, h.base()+"/v1/topics/"+name+"/messages")
		}
	}
	transactions := h.base() + "/v1/producers/" + h.Producer + "/transactions"
	var request []byte
	return func(bodies [][]byte, due time.Time) {
		switch {
		case h.Producer != "":
			request = h.appendBatch(request[:0], bodies, due)
			id := gjson.GetBytes(conn.Do(http.MethodPost, transactions, request), "id").Str
			conn.Do(http.MethodPost, transactions+"/"+id+"/commit", nil)
		case len(bodies) == 1:
			request = h.appendMessage(append(request[:0], '{'), bodies[0], due)
			conn.Do(http.MethodPost, single[body.ID(bodies[0])%len(single)], request)
		default:
			request = h.appendBatch(request[:0], bodies, due)
			conn.Do(http.MethodPost, h.base()+"/v1/publish", request)
		}
	}
}

func (h *Topic) appendBatch(dst []byte, bodies [][]byte, due time.Time) []byte {
	dst = append(dst, `{"messages":[`...)
	for _, data := range bodies {
		dst = append(append(append(dst, `{"topic":"`...), h.Name...), `",`...)
		dst = append(h.appendMessage(dst, data, due), ',')
	}
	return append(dst[:len(dst)-1], "]}"...)
}

// appendMessage completes an object that is already open.
func (h *Topic) appendMessage(dst, data []byte, due time.Time) []byte {
	if !due.IsZero() {
		dst = append(due.UTC().AppendFormat(append(dst, `"deliver_at":"`...), time.RFC3339Nano), `",`...)
	}
	if h.Fields != nil {
		dst = h.Fields(dst, body.ID(data))
	}
	return append(append(append(dst, `"body":`...), data...), '}')
}

// OrderKeys is a [Topic.Fields] that gives messages n order keys in turn.
func OrderKeys(n int) func([]byte, int) []byte {
	return func(dst []byte, id int) []byte {
		return append(strconv.AppendInt(append(dst, `"order_key":"key-`...), int64(id%n), 10), `",`...)
	}
}
