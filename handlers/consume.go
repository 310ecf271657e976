package handlers

import (
	"net/http"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
)

func (s *server) CommitOffsets(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.CommitRequest) { s.ok(w)(brokerOf(w).Commit(r.Context(), topic, group, in)) })
}

func (s *server) AckMessages(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.Receipts) { s.ok(w)(brokerOf(w).Ack(r.Context(), topic, group, in)) })
}

func (s *server) NackMessages(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.NackRequest) { s.ok(w)(brokerOf(w).Nack(r.Context(), topic, group, in)) })
}

func (s *server) ExtendLeases(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.ExtendRequest) { s.ok(w)(brokerOf(w).Extend(r.Context(), topic, group, in)) })
}

func (s *server) ReleaseMessages(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.ReleaseRequest) { s.ok(w)(brokerOf(w).Release(r.Context(), topic, group, in)) })
}

func (s *server) ReceiveMessages(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.ReceiveRequest) {
		ctx, cancel := callerOf(w).Bound(r.Context())
		defer cancel()
		received, err := s.receiveInRoom(ctx, w, topic, group, in)
		if err != nil {
			s.fail(w, err)
			return
		}
		exchangeOf(w).ns.Metrics.Delivered(len(received.Deliveries))
		s.traceDeliveries(w, &received)
		if !sendReceived(w, &received) {
			brokerOf(w).GiveBack(&received)
		}
	})
}

func sendReceived(w http.ResponseWriter, r *broker.Received) bool {
	return sendMessages(w, len(r.Deliveries),
		func(out *outflow, i int) { out.delivery(r, &r.Deliveries[i]) },
		func(dst []byte) []byte {
			if r.Group.ByOffset() {
				dst = appendJSON(append(dst, `,"offsets":`...), r.Offsets())
			}
			if len(r.Stale) > 0 {
				dst = appendJSON(append(dst, `,"stale":`...), r.Stale)
			}
			return dst
		})
}
