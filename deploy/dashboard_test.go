//go:build unix

package deploy_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

const prometheusConfig = `
global: {scrape_interval: 1s}
scrape_configs: [{job_name: halfpast, static_configs: [{targets: [%q]}]}]
`

// startPrometheus returns the URL of one that scrapes a node.
func startPrometheus(t *testing.T, nodeURL string) string {
	t.Helper()
	if _, err := exec.LookPath("prometheus"); err != nil {
		pgtest.Missing(t, "prometheus")
	}
	port, err := pgtest.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yml")
	if err := os.WriteFile(config, fmt.Appendf(nil, prometheusConfig, strings.TrimPrefix(nodeURL, "http://")), 0o600); err != nil {
		t.Fatal(err)
	}
	address := fmt.Sprint("127.0.0.1:", port)
	var output bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "prometheus", "--config.file="+config, "--storage.tsdb.path="+dir, "--web.listen-address="+address)
	cmd.Stderr = &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // It was killed.
		if t.Failed() {
			t.Log("prometheus:", output.String())
		}
	})
	return "http://" + address
}

// series returns the labels of each series of a query's result.
func series(prometheus, query string) ([]map[string]string, error) {
	reply, err := http.PostForm(prometheus+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil || answer.Error != "" {
		return nil, errors.Join(err, errors.New(answer.Error))
	}
	var found []map[string]string
	for _, result := range answer.Data.Result {
		found = append(found, result.Metric)
	}
	return found, nil
}

func TestEveryQueryOfTheDashboardHasAnAnswer(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	if err := json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("dashboard.json has no panels: %v", err)
	}
	n := apitest.Start(t)
	prometheus := startPrometheus(t, n.URL)
	endpoint := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer endpoint.Close()
	n.Put("/v1/topics/orders/groups/billing", nil).Want(201)
	n.Put("/v1/topics/orders/groups/mailer", apitest.JSON{"push": apitest.JSON{"url": endpoint.URL}}).Want(201)
	n.Post("/v1/topics/orders/messages", `{"body": 1, "delay": "1ms"}`).Want(201)
	n.Put("/v1/producers/shop", nil).Want(201)
	apitest.Eventually(t, "two scrapes, which a rate needs", func() bool {
		found, _ := series(prometheus, `rate(halfpast_http_requests_total{operation="putProducer"}[1m])`) // It may not be up yet.
		return len(found) > 0
	})

	// As Grafana fills them in with All selected.
	variables := strings.NewReplacer("$job", "halfpast", "$ns", ".*", "$topic", ".*", "$__rate_interval", "1m")
	check := func(title, query, legend string) {
		found, err := series(prometheus, variables.Replace(query))
		if err != nil || len(found) == 0 {
			t.Errorf("%s: %s has no answer: %v", title, query, err)
			return
		}
		for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(legend, -1) {
			if found[0][label[1]] == "" && label[1] != "ns" { // The default namespace has no label.
				t.Errorf("%s: %s gives no label %s", title, query, label[1])
			}
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			check(panel.Title, target.Expr, target.LegendFormat)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type != "query" {
			continue
		}
		parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query)
		if parts == nil {
			t.Fatalf("cannot run the variable %s", variable.Query)
		}
		check("a variable", parts[1], "{{"+parts[2]+"}}")
	}
}
