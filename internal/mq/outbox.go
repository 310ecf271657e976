package mq

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
)

// OutboxRow is a message that halfpast.publish has accepted.
type OutboxRow struct {
	Seq         int64
	Topic       string
	ID          uuid.UUID
	PublishedAt time.Time
	Fields      []byte // as DecodeMessage reads them
	Body        []byte
	Binary      bool
}

// Draft returns the row's message for its topic.
func (o *OutboxRow) Draft(topic TopicRef) (Draft, error) {
	in, err := DecodeMessage(o.Fields)
	if err != nil {
		return Draft{}, err
	}
	switch {
	case o.Binary:
		in.BodyBase64 = append([]byte{}, o.Body...) // never nil, which would mean no body
	case jsontext.Value(o.Body).IsValid(jsontext.AllowDuplicateNames(true)):
		in.Body = o.Body
	default: // a body goes into replies as it is, so this one would spoil those of every consumer
		return Draft{}, Invalid("body", "is not JSON")
	}
	// The topic may have been made anew, in another shape, since the function checked these.
	if topic.Priority {
		in.OrderKey = nil
		in.Priority = new(min(Deref(in.Priority), topic.Queues-1))
	} else {
		in.Priority = nil
	}
	d, err := AcceptedDraft(&in, topic, Origin{Now: o.PublishedAt})
	if err != nil {
		return Draft{}, err
	}
	d.ID = o.ID
	d.Message.ID = o.ID
	return d, nil
}
