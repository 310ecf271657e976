package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/halfpast/halfpast/client/api"
)

// demoFaults is what goes wrong, by an order's place in each round. All kinds come early,
// so that a short run shows them.
var demoFaults = map[int]string{
	0: "database",    // the producer cannot say: the transaction ends unresolved
	1: "tax-id",      // a dead letter at once
	2: "tax-service", // a dead letter after its retries
	3: "address",     // a blocked key
	4: "crash",       // the producer dies after its local commit: a check commits
	5: "crash-stock", // it dies after its local rollback: a check rolls back
	6: "stock",       // the producer rolls back
	7: "unpaid", 20: "unpaid", 50: "unpaid", 90: "unpaid", 130: "unpaid", 170: "unpaid",
	40: "crash", 120: "crash", 80: "stock", 160: "tax-id",
}

const demoRound = 200

var (
	demoCustomers = []string{"张三", "李四", "王五", "赵六", "孙七"}
	demoRegions   = []string{"上海", "北京", "深圳"}
	demoItems     = []struct {
		name  string
		price int
	}{{"龙井茶", 128}, {"紫砂壶", 360}, {"桂花糕", 25}, {"宣纸", 48}, {"丝巾", 199}, {"折扇", 66}, {"月饼", 88}}
)

type demoOrder struct {
	Order    string `json:"order"`
	Customer string `json:"customer"`
	Item     string `json:"item"`
	Total    int    `json:"total"`

	region, fault string
}

// placeOrders goes on until ctx ends, through any outage, and returns how many orders it placed.
func placeOrders(ctx context.Context, s *session, every time.Duration) (placed int, err error) {
	run := rand.Text()[:5]
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for n := 0; ctx.Err() == nil; n++ {
		item := demoItems[n%len(demoItems)]
		order := demoOrder{
			Order: fmt.Sprintf("%s-%d", run, 1001+n), Customer: demoCustomers[n%len(demoCustomers)],
			Item: item.name, Total: item.price * (1 + n%3),
			region: demoRegions[n%len(demoRegions)], fault: demoFaults[n%demoRound],
		}
		// An order that has begun is finished, so that stopping leaves no more undecided than is meant.
		switch err := order.place(context.WithoutCancel(ctx), s.api); {
		case err == nil:
			placed++
		case exitCode(err) == exitUnavailable, exitCode(err) == exitUnknown:
			s.note("Waiting for the server: %v", err)
			sleep(ctx, tailPause)
		default:
			return placed, err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	return placed, nil
}

func (o demoOrder) place(ctx context.Context, server *api.Client) error {
	body, err := json.Marshal(o)
	if err != nil {
		return err
	}
	properties := map[string]string{"region": o.region, "total": strconv.Itoa(o.Total)}
	if o.fault != "" {
		properties["fault"] = o.fault
	}
	message := func(topic, tag, delay, timer string) api.NewMessage {
		return api.NewMessage{
			Topic: topic, Tag: tag, Body: body, Keys: []string{o.Order, o.Customer}, OrderKey: o.Order,
			Properties: properties, Delay: delay, Timer: timer,
		}
	}
	prepare := func(t api.NewTransaction) error {
		_, err := server.PrepareTransaction(ctx, demoProducer, api.PrepareTransactionParams{}, t)
		return err
	}

	created, paid, unpaid := "create-"+o.Order, "pay-"+o.Order, "unpaid-"+o.Order
	if err := prepare(api.NewTransaction{ID: created, Messages: []api.NewMessage{
		message(demoOrders, "created", "", ""), message(demoTimeouts, "timeout", "45s", unpaid),
	}}); err != nil {
		return err
	}
	switch o.fault {
	case "database", "crash", "crash-stock":
		return nil
	case "stock":
		_, err := server.RollbackTransaction(ctx, demoProducer, created)
		return err
	}
	if _, err := server.CommitTransaction(ctx, demoProducer, created); err != nil || o.fault == "unpaid" {
		return err
	}

	if err := prepare(api.NewTransaction{
		ID:           paid,
		Messages:     []api.NewMessage{message(demoOrders, "paid", "", ""), message(demoReminders, "ship", "10m", "ship-"+o.Order)},
		CancelTimers: []api.TimerRef{{Topic: demoTimeouts, Timer: unpaid}},
	}); err != nil {
		return err
	}
	_, err = server.CommitTransaction(ctx, demoProducer, paid)
	return err
}
