//go:build unix

package deploy_test

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

func promtool(t *testing.T, stdin []byte, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		pgtest.Missing(t, "promtool")
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = bytes.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEveryAlertFiresWhenItShould(t *testing.T) {
	t.Parallel()
	cases := read(t, "alerts_test.yml")
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yml"), -1) {
		if !strings.Contains(cases, "- alertname: "+alert[1]+"\n") {
			t.Errorf("alerts_test.yml has no case for %s", alert[1])
		}
	}
	promtool(t, nil, "check", "rules", "alerts.yml")
	promtool(t, nil, "test", "rules", "alerts_test.yml")
}

func TestAScrapeHasWhatTheRulesUse(t *testing.T) {
	t.Parallel()
	const adminToken = "alerts-test-admin-token"
	n := apitest.Start(t, "--admin-token="+adminToken)
	admin := n.With(apitest.Token(adminToken))
	admin.Put("/v1/topics/orders/groups/billing", nil).Want(201)
	admin.Post("/v1/topics/orders/messages", `{"body": 1}`).Want(201)
	admin.Put("/v1/producers/shop", nil).Want(201)
	key := admin.Post("/v1/api-keys", `{"name": "prometheus", "grants": [{"actions": ["read"], "topics": ["*"], "producers": ["*"]}]}`).
		Want(201).Text("key")
	scrape := n.Get("/metrics", apitest.Token(key)).Want(200).Body

	used := regexp.MustCompile(`halfpast_\w+`).FindAllString(read(t, "alerts.yml"), -1)
	if len(used) == 0 {
		t.Fatal("alerts.yml uses no metric")
	}
	for _, metric := range used {
		if !regexp.MustCompile(`(?m)^` + metric + `[{ ]`).Match(scrape) {
			t.Errorf("alerts.yml uses %s, which is not in the scrape", metric)
		}
	}
	// The labels that the rules select and group by.
	for _, series := range []string{
		`halfpast_database_up 1`,
		`halfpast_group_lag{group="billing",topic="orders"} 1`,
		`halfpast_transactions_undecided{producer="shop",state="unresolved"} 0`,
		`halfpast_checks_total{outcome="unknown"} 0`,
		`halfpast_http_requests_total{operation="publishMessage",status="201"} 1`,
	} {
		if !bytes.Contains(scrape, []byte("\n"+series+"\n")) {
			t.Errorf("the scrape lacks %s", series)
		}
	}
	promtool(t, scrape, "check", "metrics")
}
