//go:build unix

package deploy_test

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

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

// failRetention gives a topic a job that fails, as only such a topic has a series of halfpast_topic_failing_jobs.
func failRetention(t *testing.T, databaseURL string, admin *apitest.Client) {
	t.Helper()
	db, err := pgx.Connect(t.Context(), databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close(t.Context())
	if _, err := db.Exec(t.Context(), `ALTER TABLE halfpast.floors ADD CHECK (floor = 0)`); err != nil {
		t.Fatal(err)
	}
	admin.Put("/v1/topics/broken", `{"retention": "1ms"}`).Want(201)
	admin.Post("/v1/topics/broken/raw", "x").Want(201)
	apitest.Eventually(t, "retention to fail", func() bool {
		return bytes.Contains(admin.Get("/metrics").Body, []byte(`halfpast_topic_failing_jobs{topic="broken"} 1`))
	})
}

func TestAScrapeHasWhatTheRulesUse(t *testing.T) {
	t.Parallel()
	const adminToken = "alerts-test-admin-token"
	n := apitest.Start(t, "--admin-token="+adminToken)
	admin := n.With(apitest.Token(adminToken))
	admin.Put("/v1/topics/orders/groups/billing", nil).Want(201)
	admin.Post("/v1/topics/orders/messages", `{"body": 1}`).Want(201)
	admin.Put("/v1/topics/quiet/groups/mailer", apitest.JSON{"push": apitest.JSON{"url": n.URL}}).Want(201)
	admin.Put("/v1/producers/shop", nil).Want(201)
	failRetention(t, n.DatabaseURL, admin)
	admin.Put("/v1/namespaces/default", `{"quotas": {"topics": 1}}`).Want(200)
	admin.Put("/v1/topics/refused", nil).Want(403)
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
		`halfpast_writes_blocked{cause="away"} 0`,
		`halfpast_failures_total{source="request"} 0`,
		`halfpast_set_aside_rows{kind="outbox"} 0`,
		`halfpast_group_lag{group="billing",topic="orders"} 1`,
		`halfpast_transactions_undecided{producer="shop",state="unresolved"} 0`,
		`halfpast_group_push_status{group="mailer",status="ok",topic="quiet"} 1`,
		`halfpast_group_health{group="mailer",reason="",status="ok",topic="quiet"} 1`,
		`halfpast_checks_total{outcome="unknown"} 0`,
		`halfpast_http_requests_total{operation="publishMessage",status="201"} 1`,
	} {
		if !bytes.Contains(scrape, []byte("\n"+series+"\n")) {
			t.Errorf("the scrape lacks %s", series)
		}
	}
	promtool(t, scrape, "check", "metrics")
}
