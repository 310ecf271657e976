package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/oapi-codegen/nullable"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/sync/errgroup"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

// All that the demo creates has this prefix, so that it keeps clear of real traffic.
const (
	demoProducer  = "demo-shop"
	demoOrders    = "demo-orders"
	demoTimeouts  = "demo-timeouts"
	demoReminders = "demo-reminders"

	maxDemoRate       = 1000
	maxDemoCheckBytes = 1 << 20
)

type demoCmd struct {
	For         time.Duration `placeholder:"DURATION" help:"Stop after this long. Default: run until interrupted."`
	Rate        int           `default:"5" help:"Orders a second."`
	CheckListen string        `default:"127.0.0.1:0" placeholder:"HOST:PORT" help:"Where to answer check-backs. Default: a free port on loopback."`
	CheckURL    string        `placeholder:"URL" help:"How the server reaches that address, if it is on another host or in a container."`
}

func (demoCmd) Help() string {
	return "It creates three topics and a producer, all named demo-*, and leaves them in place."
}

func (c demoCmd) Run(ctx context.Context, s *session) error {
	if c.Rate < 1 || c.Rate > maxDemoRate {
		return badInput("--rate must be 1 to %d", maxDemoRate)
	}
	listener, err := net.Listen("tcp", c.CheckListen)
	if err != nil {
		return err
	}
	defer listener.Close()
	secret, err := setUpDemo(ctx, s.api, cmp.Or(c.CheckURL, "http://"+listener.Addr().String()+"/check"))
	if err != nil {
		return err
	}
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return err
	}
	checks := &http.Server{Handler: demoChecks(verifier), ReadHeaderTimeout: s.timeout}
	defer checks.Close()
	go func() { _ = checks.Serve(listener) }() // the test below shows if it does not serve
	if check, err := s.api.TestProducer(ctx, demoProducer); err != nil {
		return err
	} else if check.Status != http.StatusOK {
		s.note("The server cannot reach the demo's check-backs, so more transactions will end unresolved. "+
			"See --check-listen and --check-url. The cause: %s", check.Error)
	}
	s.note("The shop is open. Watch it at %s", s.api.URL)
	return c.trade(ctx, s)
}

func (c demoCmd) trade(ctx context.Context, s *session) error {
	if c.For > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.For)
		defer cancel()
	}
	tasks, ctx := errgroup.WithContext(ctx)
	for _, g := range demoGroups {
		if g.handle != nil {
			subscription := client.Subscription{Topic: g.topic, Group: g.name, Consumer: g.name + "-1", Concurrency: 4}
			tasks.Go(func() error { return s.client.Consume(ctx, subscription, g.handle) })
		}
	}
	var orders int
	tasks.Go(func() (err error) {
		orders, err = placeOrders(ctx, s, time.Second/time.Duration(c.Rate))
		return err
	})
	if err := tasks.Wait(); err != nil {
		return err
	}
	return s.result(map[string]int{"orders": orders}, "Placed %s.", plural(orders, "order"))
}

type demoGroup struct {
	topic, name, mode, tags string
	handle                  client.Handler // nil for a group that nobody consumes, whose lag grows
}

var demoGroups = []demoGroup{
	{demoOrders, "points", "cluster", "created", accept},
	{demoOrders, "dashboard", "broadcast", "*", accept},
	{demoOrders, "invoices", "shared", "paid", invoice},
	{demoOrders, "warehouse", "ordered", "paid", ship},
	{demoOrders, "analytics", "cluster", "*", nil},
	{demoTimeouts, "cancel-unpaid", "shared", "*", accept},
	{demoReminders, "notify", "shared", "*", accept},
}

func accept(context.Context, api.Message) error { return nil }

// invoice gives up on some orders, unless someone has redriven them.
func invoice(_ context.Context, m api.Message) error {
	switch fault := m.Properties["fault"]; {
	case m.Redriven:
		return nil
	case fault == "tax-id":
		return client.DeadLetter(errors.New("the tax id is missing: 发票抬头缺少税号"))
	case fault == "tax-service":
		return errors.New("the tax service timed out")
	default:
		return nil
	}
}

// ship fails on some orders until they block their key.
func ship(_ context.Context, m api.Message) error {
	if m.Properties["fault"] == "address" && !m.Redriven {
		return errors.New("the address is outside the delivery area: 超出配送范围")
	}
	return nil
}

func given[T any](value T) nullable.Nullable[T] { return nullable.NewNullableWithValue(value) }

func setUpDemo(ctx context.Context, server *api.Client, checkURL string) (secret string, err error) {
	for _, topic := range []string{demoOrders, demoTimeouts, demoReminders} {
		// A demo that is left running must not fill the disk.
		if _, err := server.PutTopic(ctx, topic, api.TopicSettings{Retention: given("1h"), KeepUnconsumed: given(false)}); err != nil {
			return "", err
		}
	}
	for _, g := range demoGroups {
		settings := api.GroupSettings{Mode: given(g.mode), Tags: given(g.tags), MaxAttempts: given(3), Backoff: given([]string{"500ms", "1s"})}
		if g.mode == "ordered" {
			settings.OnExhausted = given("block")
		}
		if _, err := server.PutGroup(ctx, g.topic, g.name, settings); err != nil {
			return "", err
		}
	}
	if _, err := server.PutSchedule(ctx, demoReminders, "daily-settlement", api.ScheduleSettings{
		Cron: "30 2 * * *", Timezone: given("Asia/Shanghai"),
		Message: api.NewMessage{Tag: "settle", Body: json.RawMessage(`{"job":"每日对账"}`)},
	}); err != nil {
		return "", err
	}
	producer, err := server.PutProducer(ctx, demoProducer, api.ProducerSettings{
		CheckURL: given(checkURL), CheckAfter: given("1s"), CheckInterval: given("1s"), MaxChecks: given(3),
	})
	return producer.Secret, err
}

// demoChecks stands in for a shop's database: the order's fate is written in its half message.
func demoChecks(verifier *standardwebhooks.Webhook) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var check api.CheckRequest
		payload, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxDemoCheckBytes))
		if err != nil || verifier.Verify(payload, r.Header) != nil || json.Unmarshal(payload, &check) != nil {
			http.Error(w, "this is not a signed check", http.StatusUnauthorized)
			return
		}
		var fault string
		if len(check.Messages) > 0 {
			fault = check.Messages[0].Properties["fault"]
		}
		state := "commit"
		switch {
		case fault == "database":
			http.Error(w, "the order database is not answering", http.StatusServiceUnavailable)
			return
		case check.Test || strings.HasSuffix(fault, "stock"):
			state = "rollback"
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(api.CheckReply{State: state}) // a lost reply means another check
	}
}
