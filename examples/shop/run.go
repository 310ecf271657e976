package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/oapi-codegen/nullable"
	"golang.org/x/sync/errgroup"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

// patience is how long the story may take, beyond its timers.
const patience = time.Minute

// run opens the shop, as a service would at start, and plays the story.
func run(ctx context.Context, c config, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, patience+c.payWithin+c.remindAfter)
	defer cancel()
	halfpast, err := client.New(c.url, client.Options{Token: c.token})
	if err != nil {
		return err
	}
	db, err := pgxpool.New(ctx, c.databaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	s := shop{db: db, producer: client.NewPgxProducer(halfpast, producerName, db), payWithin: c.payWithin, remindAfter: c.remindAfter}
	if _, err := db.Exec(ctx, schema); err != nil {
		return fmt.Errorf("create the shop's table: %w", err)
	}
	if err := s.producer.CreateBarrier(ctx); err != nil {
		return err
	}
	checks, err := s.answerChecks(ctx, halfpast.API(), c)
	if err != nil {
		return err
	}
	defer checks.Close()
	if _, err := s.producer.PruneBarrier(ctx); err != nil { // a service would do this every hour or so
		return err
	}

	groups := []struct {
		topic, name, mode, tags string
		handle                  func(context.Context, order) error
	}{
		{ordersTopic, "points", "cluster", "created", s.awardPoints},
		{timeoutsTopic, "cancel-unpaid", "shared", "*", s.cancelUnpaid},
		{remindersTopic, "remind", "shared", "*", s.remind},
	}
	for _, g := range groups {
		if _, err := halfpast.API().PutGroup(ctx, g.topic, g.name, api.GroupSettings{Mode: set(g.mode), Tags: set(g.tags)}); err != nil {
			return err
		}
	}
	tasks, ctx := errgroup.WithContext(ctx)
	for _, g := range groups {
		tasks.Go(func() error {
			return halfpast.Consume(ctx, client.Subscription{Topic: g.topic, Group: g.name}, forOrders(g.handle))
		})
	}
	tasks.Go(func() error {
		defer cancel()
		return story{shop: s, server: halfpast.API(), out: out}.play(ctx)
	})
	return tasks.Wait()
}

func set(value string) nullable.Nullable[string] { return nullable.NewNullableWithValue(value) }

// answerChecks registers the producer and serves its check-backs.
func (s shop) answerChecks(ctx context.Context, server *api.Client, c config) (_ *http.Server, err error) {
	listener, err := net.Listen("tcp", c.listen)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = listener.Close()
		}
	}()
	producer, err := server.PutProducer(ctx, producerName, api.ProducerSettings{
		CheckURL: set(cmp.Or(c.checkURL, "http://"+listener.Addr().String())),
	})
	if err != nil {
		return nil, err
	}
	handler, err := s.producer.CheckHandler(producer.Secret)
	if err != nil {
		return nil, err
	}
	checks := &http.Server{Handler: handler, ReadHeaderTimeout: patience}
	go func() { _ = checks.Serve(listener) }() // the test below fails if it does not serve
	check, err := server.TestProducer(ctx, producerName)
	if err == nil && check.Status != http.StatusOK {
		err = fmt.Errorf("the server cannot reach the shop's check-backs; see -listen and -check-url: %s", check.Error)
	}
	if err != nil {
		return nil, errors.Join(err, checks.Close())
	}
	return checks, nil
}
