package handlers

import (
	"net/http"

	"github.com/halfpast/halfpast/internal/access"
	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
)

func (s *server) ListTopics(w http.ResponseWriter, r *http.Request, params api.ListTopicsParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.TopicPage, error) {
		return brokerOf(w).Topics(r.Context(), callerOf(w).Readable(access.Topic), page)
	})
}

func (s *server) PutTopic(w http.ResponseWriter, r *http.Request, topic string, params api.PutTopicParams) {
	withSettings(s, w, r, params.IfNoneMatch, func(in api.TopicSettings, mode mq.PutMode) {
		s.put(w)(brokerOf(w).PutTopic(r.Context(), topic, in, mode))
	})
}

func (s *server) GetTopic(w http.ResponseWriter, r *http.Request, topic string) {
	s.ok(w)(brokerOf(w).Topic(r.Context(), topic))
}

func (s *server) DeleteTopic(w http.ResponseWriter, r *http.Request, topic string, params api.DeleteTopicParams) {
	s.noContent(w, brokerOf(w).DeleteTopic(r.Context(), topic, mq.Deref(params.Force)))
}

func (s *server) GetMessage(w http.ResponseWriter, r *http.Request, topic, id string) {
	s.answerInRoom(w, 1, func(int) (any, error) { return brokerOf(w).Message(r.Context(), topic, id) })
}

func (s *server) LookupMessages(w http.ResponseWriter, r *http.Request, topic string, params api.LookupMessagesParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.MessagePage, error) {
		return brokerOf(w).Lookup(r.Context(), topic, params, page)
	})
}

func (s *server) ReadMessages(w http.ResponseWriter, r *http.Request, topic string, params api.ReadMessagesParams) {
	caller := callerOf(w)
	ctx, cancel := caller.Bound(r.Context())
	defer cancel()
	reading, err := brokerOf(w).OpenReading(ctx, topic, broker.ReadOptions{
		ReadMessagesParams: params, TicketTags: caller.Tags, TicketFilter: caller.Filter,
	})
	if err != nil {
		s.fail(w, err)
		return
	}
	defer reading.Close()
	read, err := reading.Next(ctx, reading.Wait, &exchangeOf(w).reply)
	if err != nil {
		s.fail(w, asOverloaded(err))
		return
	}
	sendMessages(w, len(read.Messages),
		func(out *outflow, i int) { out.message(read.Messages[i], topic) },
		func(dst []byte) []byte {
			dst = append(dst, `,"cursor":"`...)
			dst = append(reading.Cursor.Append(dst), '"')
			if reading.Gap {
				dst = append(dst, `,"gap":true`...)
			}
			return dst
		})
}
