package main

import (
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

func TestTheShopRunsTwice(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	c := config{url: n.URL, databaseURL: pgtest.URL(t), listen: "127.0.0.1:0", payWithin: 5 * time.Second, remindAfter: time.Second}
	for runs := 1; runs <= 2; runs++ {
		var out strings.Builder
		if err := run(t.Context(), c, &out); err != nil {
			t.Fatalf("run %d: %v\n%s", runs, err, &out)
		}
		for _, want := range []string{
			"committed (decided by: check)",
			"张三  paid       12 points  reminded: true",
			"created, then paid",
			"李四  paid       36 points  reminded: true",
			"王五  no order",
			"赵六  cancelled   2 points  reminded: false",
		} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("run %d does not say %q:\n%s", runs, want, &out)
			}
		}

		// The paid orders' timeouts never entered the log, and nothing was published twice.
		n.Get("/v1/topics/shop-timeouts").Has("appended", runs).Has("timers", 0)
		n.Get("/v1/topics/shop-reminders").Has("appended", 2*runs)
		n.Get("/v1/topics/shop-orders").Has("appended", 5*runs)
		found := n.Get("/v1/topics/shop-orders/lookup?key=%E6%9D%8E%E5%9B%9B") // 李四
		if found.Has("messages.0.body.item", "紫砂壶").Len("messages") != 2*runs {
			t.Errorf("run %d: the lookup by customer found %s", runs, found.Body)
		}
	}
}
