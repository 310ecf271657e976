package access

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

const maxTicketLife = 7 * 24 * time.Hour

// claims are what a ticket says. A ticket is their JSON after its HMAC, so that no node need store it.
type claims struct {
	Topic   string `json:"t"`
	Expires int64  `json:"e"`
	KeyID   string `json:"k,omitzero"`
	Tags    string `json:"g,omitzero"`
	Filter  string `json:"f,omitzero"`
}

func (k *Keyring) sign(payload []byte) []byte {
	mac := hmac.New(sha256.New, k.ticketSecret)
	mac.Write(payload)
	return mac.Sum(nil)
}

// Issue makes a ticket to read a topic.
func (k *Keyring) Issue(by *Principal, topic string, in api.NewTicket, limits *mq.Limits) (out api.Ticket, err error) {
	life := time.Hour
	if in.TTL != nil {
		life, err = mq.ParseDuration("ttl", *in.TTL, time.Millisecond, maxTicketLife)
		if err != nil {
			return out, err
		}
	}
	out.ExpiresAt = by.noLaterThanExpiry(mq.CeilMilli(k.repo.Now().Add(life)))
	c := claims{Topic: topic, Expires: out.ExpiresAt.UnixMilli(), KeyID: by.KeyID, Tags: mq.Deref(in.Tags), Filter: mq.Deref(in.Filter)}
	if _, err := limits.CompileFilter(c.Tags, c.Filter); err != nil {
		return out, err
	}
	payload, err := mq.Marshal(c)
	out.Ticket = base64.RawURLEncoding.EncodeToString(append(k.sign(payload), payload...))
	return out, err
}

// Redeem returns the caller that holds a ticket.
func (k *Keyring) Redeem(ctx context.Context, ticket string) (*Principal, error) {
	var c claims
	raw, err := base64.RawURLEncoding.Strict().DecodeString(ticket)
	if err != nil || len(raw) < sha256.Size || !hmac.Equal(raw[:sha256.Size], k.sign(raw[sha256.Size:])) ||
		mq.Unmarshal(raw[sha256.Size:], &c) != nil {
		return nil, unauthorized("the ticket is not valid; get one from POST /v1/topics/{topic}/tickets")
	}
	expires := time.UnixMilli(c.Expires)
	if !k.repo.Now().Before(expires) {
		return nil, unauthorized("the ticket has expired; get a new one")
	}
	p := &Principal{
		Name: "ticket", Grants: []api.Grant{{Actions: []api.Action{api.ActionRead}, Topics: []string{c.Topic}}},
		Expires: expires, now: k.repo.Now, Tags: c.Tags, Filter: c.Filter,
	}
	if c.KeyID == "" {
		return p, nil
	}
	key := k.cache.withID(c.KeyID)
	if key == nil {
		stored, err := k.repo.APIKeys.ByID(ctx, c.KeyID)
		if err != nil {
			return nil, err
		}
		if len(stored) == 0 {
			return nil, unauthorized("the key that made the ticket was revoked; get a new ticket")
		}
		key = k.cache.remember(stored[0], nil)
	}
	if err := k.use(key); err != nil {
		return nil, err
	}
	p.Valid = key.Valid
	return p, nil
}
