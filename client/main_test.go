package client_test

import (
	"errors"
	"log/slog"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

// network stands between a client and its server.
type network func(*http.Request) (*http.Response, error)

func (n network) RoundTrip(r *http.Request) (*http.Response, error) { return n(r) }

func through(n network) client.Options { return client.Options{HTTPClient: &http.Client{Transport: n}} }

func newClient(t *testing.T, url string, options client.Options) *client.Client {
	t.Helper()
	options.Logger = slog.New(slog.DiscardHandler)
	c, err := client.New(url, options)
	check(t, err)
	t.Cleanup(c.API().HTTP.CloseIdleConnections)
	return c
}

// connect checks every reply against the contract.
func connect(t *testing.T, n *apitest.Node) *client.Client {
	t.Helper()
	return newClient(t, n.URL, client.Options{HTTPClient: n.HTTP})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, code api.ProblemCode) api.Error {
	t.Helper()
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || refusal.Code != code {
		t.Fatalf("got error %v, want code %q", err, code)
	}
	return *refusal
}

func await[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(apitest.Patience):
		t.Fatalf("waited too long for %s", what)
		panic("unreachable")
	}
}

func TestTheClientPullsInNoServerCode(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	check(t, err)
	const module = "github.com/halfpast/halfpast"
	for name := range strings.FieldsSeq(string(out)) {
		ours := strings.HasPrefix(name, module) && !strings.HasPrefix(name, module+"/client")
		// The first has a process-wide codec, and the second registers a driver.
		if ours || strings.HasSuffix(name, "oapi-codegen/runtime") || strings.HasSuffix(name, "pgx/v5/stdlib") {
			t.Errorf("the client imports %s", name)
		}
	}
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	for _, url := range []string{"", "localhost:1230", "127.0.0.1:1230", "ftp://host", "http://", "http://host/?a=b"} {
		if _, err := client.New(url, client.Options{}); err == nil {
			t.Errorf("%q was taken as a URL", url)
		}
	}
	if _, err := client.New("http://host", client.Options{Token: "a\nb"}); err == nil {
		t.Error("a token of two lines was taken")
	}
}
