// Shop runs four orders through a Halfpast server and checks what became of them.
//
//	go run ./examples/shop -database-url postgres://localhost/shop
//
// It keeps its own tables, shop_orders and halfpast_barrier, in that database. Each run
// has its own orders, so it can be run again.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"
)

type config struct {
	url, token, databaseURL string
	listen, checkURL        string
	payWithin, remindAfter  time.Duration
}

func main() {
	var c config
	flag.StringVar(&c.url, "url", cmp.Or(os.Getenv("HALFPAST_URL"), "http://127.0.0.1:1230"), "the Halfpast server, or HALFPAST_URL")
	flag.StringVar(&c.token, "token", "", "the admin token if the server has one, or HALFPAST_TOKEN")
	flag.StringVar(&c.databaseURL, "database-url", "", "PostgreSQL for the shop's own tables (required)")
	flag.StringVar(&c.listen, "listen", "127.0.0.1:0", "where to answer check-backs")
	flag.StringVar(&c.checkURL, "check-url", "", "how the server reaches -listen, if it is on another host")
	flag.DurationVar(&c.payWithin, "pay-within", 3*time.Second, "an unpaid order is cancelled after this (30m in life)")
	flag.DurationVar(&c.remindAfter, "remind-after", 2*time.Second, "from payment to the shipping reminder (48h in life)")
	flag.Parse()
	c.token = cmp.Or(c.token, os.Getenv("HALFPAST_TOKEN"))
	if c.databaseURL == "" {
		fmt.Fprintln(os.Stderr, "shop: -database-url is required, such as postgres://localhost/shop")
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, c, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}
