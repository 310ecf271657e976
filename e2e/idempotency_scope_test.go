package e2e

import (
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestAnIdempotencyKeyLapsesWithItsLastTopic(t *testing.T) {
	t.Parallel()
	a, b := newSite(t), newSite(t)
	batch := `{"messages": [` + a.message(`"body": 1`) + `,` + b.message(`"body": 2`) + `]}`
	publish := func() *apitest.Reply { return a.Post("/v1/publish", batch, idempotencyKey(a.topic)).Want(201) }
	first := publish()

	a.Delete(a.path).Want(204)
	wantReplay(t, first, publish())
	a.Get(a.path).Want(404)

	b.Delete(b.path).Want(204)
	b.Put(b.path, nil).Want(201)
	second := publish()
	if second.Text("messages.0.id") == first.Text("messages.0.id") {
		t.Error("the lapsed key was replayed")
	}
	wantReplay(t, second, publish())
	a.holds(1, 0)
	b.holds(1, 0)
}

func TestAnIdempotencyKeyBelongsToItsCallerOrItsTopics(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, "--admin-token", adminToken)
	admin := node.With(apitest.Token(adminToken))
	newKey := func() *apitest.Client {
		made := admin.Post("/v1/api-keys", apitest.JSON{"name": "service", "grants": []any{grant("publish", "*")}}).Want(201)
		return node.With(apitest.Token(made.Text("key")), idempotencyKey("order-1"))
	}
	publish := func(c *apitest.Client, topic string, body int) *apitest.Reply {
		return c.Post("/v1/publish", apitest.JSON{"messages": []any{apitest.JSON{"topic": topic, "body": body}}})
	}
	billing, mail, rotated := newKey(), newKey(), newKey()

	billed := publish(billing, "billing", 1).Want(201)
	mailed := publish(mail, "mail", 1).Want(201)
	wantReplay(t, billed, publish(billing, "billing", 1))
	wantReplay(t, mailed, publish(mail, "mail", 1))
	publish(billing, "other", 1).Problem(422, "idempotency_mismatch")

	wantReplay(t, mailed, publish(rotated, "mail", 1))
	publish(rotated, "mail", 2).Problem(422, "idempotency_mismatch")
	admin.Get("/v1/topics/billing").Has("appended", 1)
	admin.Get("/v1/topics/mail").Has("appended", 1)
	admin.Get("/v1/topics/other").Want(404)
}

func TestAPrepareWithAnIdempotencyKeyAndNoIDIsRepeatable(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProducer(t, s.Client, nil)
	path, body := p.path+"/transactions", `{"messages": [`+s.message(`"body": 1`)+`]}`

	replies := postAtOnce(t, s.Client, 8, path, body, idempotencyKey("k"))
	id, created := replies[0].Text("id"), 0
	for _, reply := range replies {
		reply.Want(200, 201).Has("id", id).Has("messages.0.id", replies[0].Text("messages.0.id"))
		if reply.Status == 201 {
			created++
		}
	}
	if created != 1 {
		t.Errorf("%d of the prepares say that they created the transaction", created)
	}
	s.Post(path, `{"messages": [`+s.message(`"body": 2`)+`]}`, idempotencyKey("k")).Problem(422, "idempotency_mismatch")
	s.Get(p.path).Has("prepared", 1)

	p.act(id, "commit").Want(200)
	s.Post(path, body, idempotencyKey("k")).Want(200).Has("id", id).Has("state", "committed")
	s.log().Has("messages.*.transaction_id", []string{id})

	// With an id, the header means nothing.
	s.Post(path, `{"id": "own", "messages": [`+s.message(`"body": 3`)+`]}`, idempotencyKey("k")).Want(201).Has("id", "own")
}
