package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/oapi-codegen/nullable"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func ExampleClient_Publish() {
	ctx := context.Background()
	c := must(client.New(os.Getenv("HALFPAST_URL"), client.Options{}))

	published := must(c.Publish(ctx, client.Message{
		Topic: "timeouts",
		Body:  map[string]any{"order": "A-1001"},
		Delay: 30 * time.Minute,
		Timer: "unpaid-A-1001",
	}))
	fmt.Println("pending:", published.Timer)

	_, err := c.Publish(ctx, client.Message{Topic: "timeouts", DelayLevel: 99})
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		fmt.Println("refused:", refusal.Code, refusal.Field)
	}
}

// The handler publishes a result and settles its input in one commit, so the result is
// published exactly once even if the message comes twice.
func ExampleClient_Consume() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	c := must(client.New(os.Getenv("HALFPAST_URL"), client.Options{}))
	must(c.API().PutGroup(ctx, "orders", "points", api.GroupSettings{Mode: nullable.NewNullableWithValue("shared")}))
	must(c.Publish(ctx, client.Message{Topic: "orders", Body: map[string]any{"total": 128}}))

	subscription := client.Subscription{Topic: "orders", Group: "points", Concurrency: 8}
	err := c.Consume(ctx, subscription, func(ctx context.Context, m api.Message) error {
		defer stop() // a service would stop on a signal
		var order struct{ Total int }
		if err := json.Unmarshal(m.Body, &order); err != nil {
			return client.DeadLetter(err)
		}
		fmt.Println("points:", order.Total/10)
		_, err := c.PublishBatch(ctx, client.Batch{
			Messages: []client.Message{{Topic: "points", Body: order.Total / 10}},
			Ack:      []string{m.Receipt},
		})
		return err
	})
	fmt.Println("stopped:", err)
}

func ExampleProducer_Transact() {
	ctx := context.Background()
	c := must(client.New(os.Getenv("HALFPAST_URL"), client.Options{}))
	pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	defer pool.Close()
	must(pool.Exec(ctx, `CREATE TABLE IF NOT EXISTS payments (order_id text)`))

	// At start: the barrier, the producer, and its check-backs.
	producer := client.NewPgxProducer(c, "payments", pool)
	if err := producer.CreateBarrier(ctx); err != nil {
		log.Panic(err)
	}
	secret := must(c.API().PutProducer(ctx, "payments", api.ProducerSettings{})).Secret
	checks := httptest.NewServer(must(producer.CheckHandler(secret)))
	defer checks.Close()
	must(c.API().PutProducer(ctx, "payments", api.ProducerSettings{CheckURL: nullable.NewNullableWithValue(checks.URL)}))

	decision, err := producer.Transact(ctx, client.Transaction{
		Messages:     []client.Message{{Topic: "reminders", Body: "A-1001", Delay: 48 * time.Hour}},
		CancelTimers: []api.TimerRef{{Topic: "timeouts", Timer: "unpaid-A-1001"}},
	}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO payments VALUES ($1)`, "A-1001")
		return err
	})
	fmt.Println("payment:", decision.State, err)
}
