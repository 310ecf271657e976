package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

// story places the orders, and fails unless each ends as it should.
type story struct {
	shop
	server *api.Client
	out    io.Writer
}

// outcome is an order's row, or the zero value if it has none.
type outcome struct {
	status   string
	points   int
	reminded bool
}

func (s story) say(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format+"\n", args...) }

func (s story) play(ctx context.Context) error {
	run := rand.Text()[:6]
	paid := order{ID: run + "-1", Customer: "张三", Item: "龙井茶", Total: 128}
	crashed := order{ID: run + "-2", Customer: "李四", Item: "紫砂壶", Total: 360}
	soldOut := order{ID: run + "-3", Customer: "王五", Item: "月饼", Total: 88}
	unpaid := order{ID: run + "-4", Customer: "赵六", Item: "桂花糕", Total: 25}

	if err := s.placeAndPay(ctx, paid); err != nil {
		return err
	}
	if err := s.placeAndCrash(ctx, crashed); err != nil {
		return err
	}
	if err := s.payAfterCrash(ctx, crashed); err != nil {
		return err
	}
	if _, err := s.place(ctx, soldOut, false); !errors.Is(err, errSoldOut) {
		return errors.Join(errors.New("the sold-out order did not roll back"), err)
	}
	s.say("%s orders %s: %v, so the transaction rolls back.", soldOut.Customer, soldOut.Item, errSoldOut)
	if _, err := s.place(ctx, unpaid, true); err != nil {
		return err
	}
	s.say("%s orders %s and never pays.", unpaid.Customer, unpaid.Item)
	if err := s.awaitCheck(ctx, crashed); err != nil {
		return err
	}

	for _, end := range []struct {
		order
		want outcome
	}{
		{paid, outcome{status: "paid", points: 12, reminded: true}},
		{crashed, outcome{status: "paid", points: 36, reminded: true}},
		{unpaid, outcome{status: "cancelled", points: 2}},
	} {
		if err := s.await(ctx, end.order, end.want); err != nil {
			return err
		}
	}
	return s.confirmNothingCameOf(ctx, soldOut)
}

func (s story) placeAndPay(ctx context.Context, o order) error {
	if _, err := s.place(ctx, o, true); err != nil {
		return err
	}
	decision, err := s.pay(ctx, o)
	if err != nil {
		return err
	}
	if len(decision.Timers) != 1 || !decision.Timers[0].Cancelled {
		return fmt.Errorf("the payment of %s did not cancel its timeout; try a longer -pay-within", o.ID)
	}
	s.say("%s orders %s and pays: one transaction cancels the timeout and starts the reminder.", o.Customer, o.Item)
	return nil
}

// dying is the network of a producer that dies just as it is about to send its commit.
type dying struct{}

func (dying) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "/commit") {
		runtime.Goexit()
	}
	return http.DefaultTransport.RoundTrip(r)
}

func (s story) placeAndCrash(ctx context.Context, o order) error {
	doomed, err := client.New(s.server.URL, client.Options{Token: s.server.Token, HTTPClient: &http.Client{Transport: dying{}}})
	if err != nil {
		return err
	}
	other := s.shop
	other.producer = client.NewPgxProducer(doomed, producerName, s.db)
	survived := make(chan error, 1)
	go func() {
		defer close(survived)
		_, err := other.place(ctx, o, true)
		survived <- errors.Join(errors.New("the producer was meant to die"), err)
	}()
	if err := <-survived; err != nil {
		return err
	}
	s.say("%s orders %s, and the producer dies between its local commit and Halfpast's.", o.Customer, o.Item)
	return nil
}

// payAfterCrash shows why the transactions have an order key. Without it "paid" would come before "created", its cancel
// would find no timeout, and "created" would then set one for an order that has been paid.
func (s story) payAfterCrash(ctx context.Context, o order) error {
	decision, err := s.pay(ctx, o)
	if err != nil {
		return err
	}
	if decision.WaitingFor != "place-"+o.ID {
		return fmt.Errorf("the payment of %s did not wait for the order", o.ID)
	}
	s.say("  %s pays. That is committed, and waits for %s, whose timeout it could not yet cancel.", o.Customer, decision.WaitingFor)
	return nil
}

// awaitCheck waits for the check that decides a crashed order, and confirms that its story came out in order.
func (s story) awaitCheck(ctx context.Context, o order) error {
	var placed api.Transaction
	err := until(ctx, "the check-back", func() (done bool, err error) {
		placed, err = s.server.GetTransaction(ctx, producerName, "place-"+o.ID)
		return placed.DecidedBy != "", err
	})
	if err != nil {
		return err
	}
	s.say("Halfpast checks back, and the order of %s is %s (decided by: %s).", o.Customer, placed.State, placed.DecidedBy)

	events, err := s.tagsOf(ctx, ordersTopic, o)
	if err != nil {
		return err
	}
	timeouts, err := s.tagsOf(ctx, timeoutsTopic, o)
	if err != nil {
		return err
	}
	if !slices.Equal(events, []string{"created", "paid"}) || len(timeouts) > 0 {
		return fmt.Errorf("order %s has the events %q and %d timeouts", o.ID, events, len(timeouts))
	}
	s.say("  Both take effect together: created, then paid. The timeout is cancelled before it can fire.\n")
	return nil
}

// tagsOf returns the tags of an order's messages in a topic, pending ones included.
func (s story) tagsOf(ctx context.Context, topic string, o order) (tags []string, err error) {
	found, err := s.server.LookupMessages(ctx, topic, api.LookupMessagesParams{Key: o.ID})
	for _, m := range found.Messages {
		tags = append(tags, m.Tag)
	}
	return tags, err
}

func (s story) outcomeOf(ctx context.Context, o order) (got outcome, err error) {
	err = s.db.QueryRow(ctx, `SELECT status, points, reminded FROM shop_orders WHERE id = $1`, o.ID).
		Scan(&got.status, &got.points, &got.reminded)
	if errors.Is(err, pgx.ErrNoRows) {
		return outcome{}, nil
	}
	return got, err
}

func (s story) await(ctx context.Context, o order, want outcome) error {
	return until(ctx, fmt.Sprintf("order %s to be %+v", o.ID, want), func() (bool, error) {
		got, err := s.outcomeOf(ctx, o)
		if got == want {
			s.say("%s  %s  %-9s  %2d points  reminded: %t", o.ID, o.Customer, got.status, got.points, got.reminded)
		}
		return got == want, err
	})
}

func (s story) confirmNothingCameOf(ctx context.Context, o order) error {
	if got, err := s.outcomeOf(ctx, o); err != nil || got != (outcome{}) {
		return errors.Join(fmt.Errorf("order %s rolled back, yet is %+v", o.ID, got), err)
	}
	for _, topic := range []string{ordersTopic, timeoutsTopic} {
		tags, err := s.tagsOf(ctx, topic, o)
		if err != nil {
			return err
		}
		if len(tags) > 0 {
			return fmt.Errorf("order %s rolled back, yet has a message in %s", o.ID, topic)
		}
	}
	s.say("%s  %s  no order, no message, no points", o.ID, o.Customer)
	return nil
}

func until(ctx context.Context, what string, done func() (bool, error)) error {
	for {
		ok, err := done()
		if err = errors.Join(err, context.Cause(ctx)); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		if ok {
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
}
