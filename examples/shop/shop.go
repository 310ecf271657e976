package main

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

const (
	producerName   = "shop"
	ordersTopic    = "shop-orders"
	timeoutsTopic  = "shop-timeouts"
	remindersTopic = "shop-reminders"

	spentForAPoint = 10
)

const schema = `CREATE TABLE IF NOT EXISTS shop_orders (
	id       text PRIMARY KEY,
	customer text NOT NULL,
	item     text NOT NULL,
	total    integer NOT NULL,
	status   text NOT NULL DEFAULT 'unpaid',
	points   integer NOT NULL DEFAULT 0,
	reminded boolean NOT NULL DEFAULT false
)`

var (
	errSoldOut    = errors.New("库存不足 (sold out)")
	errNotPayable = errors.New("the order is no longer open for payment")
)

type order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Item     string `json:"item"`
	Total    int    `json:"total"`
}

func (o order) message(topic, tag string) client.Message {
	return client.Message{Topic: topic, Tag: tag, Body: o, Keys: []string{o.ID, o.Customer}}
}

func (o order) unpaidTimer() string { return "unpaid-" + o.ID }

type shop struct {
	db                     *pgxpool.Pool
	producer               *client.Producer[pgx.Tx]
	payWithin, remindAfter time.Duration
}

// place stores an order. Its message and its timeout exist if and only if the row does.
func (s shop) place(ctx context.Context, o order, inStock bool) (api.Decision, error) {
	timeout := o.message(timeoutsTopic, "unpaid")
	timeout.Delay, timeout.Timer = s.payWithin, o.unpaidTimer()
	return s.producer.Transact(ctx, client.Transaction{
		ID:       "place-" + o.ID,
		OrderKey: o.ID,
		Messages: []client.Message{o.message(ordersTopic, "created"), timeout},
	}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO shop_orders (id, customer, item, total) VALUES ($1, $2, $3, $4)`,
			o.ID, o.Customer, o.Item, o.Total)
		if err == nil && !inStock {
			return errSoldOut
		}
		return err
	})
}

// pay marks an order paid, cancels its timeout and starts its reminder, in one transaction. That has no ID of its own, so
// each attempt gets a new one, and a payment that fails can be tried again.
func (s shop) pay(ctx context.Context, o order) (api.Decision, error) {
	reminder := o.message(remindersTopic, "ship")
	reminder.Delay, reminder.Timer = s.remindAfter, "ship-"+o.ID
	return s.producer.Transact(ctx, client.Transaction{
		OrderKey:     o.ID,
		Messages:     []client.Message{o.message(ordersTopic, "paid"), reminder},
		CancelTimers: []api.TimerRef{{Topic: timeoutsTopic, Timer: o.unpaidTimer()}},
	}, func(tx pgx.Tx) error {
		updated, err := tx.Exec(ctx, `UPDATE shop_orders SET status = 'paid' WHERE id = $1 AND status = 'unpaid'`, o.ID)
		if err == nil && updated.RowsAffected() == 0 {
			return errNotPayable
		}
		return err
	})
}

// A message may come twice, so each of these sets a value and none adds to one.

func (s shop) awardPoints(ctx context.Context, o order) error {
	_, err := s.db.Exec(ctx, `UPDATE shop_orders SET points = $2 WHERE id = $1`, o.ID, o.Total/spentForAPoint)
	return err
}

// cancelUnpaid looks at the status, because a timeout can fire just before a payment cancels it.
func (s shop) cancelUnpaid(ctx context.Context, o order) error {
	_, err := s.db.Exec(ctx, `UPDATE shop_orders SET status = 'cancelled' WHERE id = $1 AND status = 'unpaid'`, o.ID)
	return err
}

func (s shop) remind(ctx context.Context, o order) error {
	_, err := s.db.Exec(ctx, `UPDATE shop_orders SET reminded = true WHERE id = $1`, o.ID)
	return err
}

// forOrders makes a handler of a function on orders.
func forOrders(handle func(context.Context, order) error) client.Handler {
	return func(ctx context.Context, m api.Message) error {
		var o order
		if err := json.Unmarshal(m.Body, &o); err != nil {
			return client.DeadLetter(err) // no retry will mend it
		}
		return handle(ctx, o)
	}
}
