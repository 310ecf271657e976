package handlers

import (
	"strconv"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// The busiest replies are put together by hand, so that stored bodies are copied and never encoded again. The tests
// check them against openapi.yaml like all others.

func appendList[T any](dst []byte, items []T, appendItem func([]byte, *T) []byte) []byte {
	dst = append(dst, '[')
	for i := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendItem(dst, &items[i])
	}
	return append(dst, ']')
}

// appendJSON is for the small, plain values in those replies, which cannot fail to encode.
func appendJSON(dst []byte, v any) []byte {
	encoded, _ := mq.Marshal(v)
	return append(dst, encoded...)
}

func appendPublished(dst []byte, p *api.Published) []byte {
	if p.Offset == nil {
		return appendJSON(dst, p)
	}
	dst = append(append(dst, `{"id":"`...), p.ID...)
	dst = strconv.AppendInt(append(dst, `","queue":`...), int64(*p.Queue), 10)
	return append(strconv.AppendInt(append(dst, `,"offset":`...), *p.Offset, 10), '}')
}

func appendMessage(dst []byte, m *mq.Message, topic string) []byte {
	return append(m.AppendMembers(append(dst, '{'), topic), '}')
}

func appendDelivery(dst []byte, r *broker.Received, d *group.Delivery) []byte {
	dst = d.AppendMembers(append(dst, '{'), r.Group.Topic.Name)
	dst = strconv.AppendInt(append(dst, `,"attempt":`...), int64(d.Attempt), 10)
	if r.Group.ByOffset() {
		dst = strconv.AppendInt(append(dst, `,"epoch":`...), d.Epoch, 10)
	}
	if d.Redriven {
		dst = append(dst, `,"redriven":true`...)
	}
	return append(r.Receipt(d).Append(append(dst, `,"receipt":"`...)), `"}`...)
}

func appendReceived(dst []byte, r *broker.Received) []byte {
	dst = appendList(append(dst, `{"messages":`...), r.Deliveries, func(dst []byte, d *group.Delivery) []byte {
		return appendDelivery(dst, r, d)
	})
	if r.Group.ByOffset() {
		dst = appendJSON(append(dst, `,"offsets":`...), r.Offsets())
	}
	if len(r.Stale) > 0 {
		dst = appendJSON(append(dst, `,"stale":`...), r.Stale)
	}
	return append(dst, '}')
}
