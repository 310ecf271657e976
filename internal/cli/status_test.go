package cli_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

// certificateFor returns the flags of a node whose certificate names a host, and is trusted by nobody.
func certificateFor(sh shell, host string) []string {
	public, private, err := ed25519.GenerateKey(nil)
	sh.check(err)
	template := &x509.Certificate{DNSNames: []string{host}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	sh.check(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	sh.check(err)
	return []string{
		"--tls-cert", sh.file("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))),
		"--tls-key", sh.file("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))),
	}
}

func TestHealthFindsItsOwnNodeBehindTLS(t *testing.T) {
	t.Parallel()
	n, sh := start(t, certificateFor(shell{t: t}, "mq.example")...)
	sh.do(0, "health").says("ok")
	sh.do(6, "topics").says("certificate") // no other command is so lenient
	sh.url = strings.Replace(n.URL, "https:", "http:", 1)
	sh.do(0, "health").says("ok")
	n.Stop()
	sh.do(1, "health").says("not ready", "refused")
}

func TestHealthSendsNoTokenToAServerThatItHasNotChecked(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token was sent")
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, `{"code": "unavailable", "detail": "the database is away"}`)
	}))
	defer server.Close()
	sh := shell{t: t, url: strings.Replace(server.URL, "https:", "http:", 1), token: "secret"}
	sh.do(1, "health").says("the database is away")
}

func TestTroubleShowsInListsAndDetails(t *testing.T) {
	t.Parallel()
	const (
		topic    = `{"name": "t", "set_aside": 2, "errors": [{"job": "retain", "error": "no\u001b[2J", "since": "2030-01-02T00:00:00Z"}]}`
		group    = `{"name": "g", "topic": "t", "error": "torn"}`
		schedule = `{"name": "s", "error": "no zone"}`
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{
			"/v1/topics": `{"topics": [` + topic + `]}`, "/v1/topics/t": topic,
			"/v1/groups": `{"groups": [` + group + `]}`, "/v1/topics/t/groups/g": group,
			"/v1/topics/t/schedules": `{"schedules": [` + schedule + `]}`, "/v1/topics/t/schedules/s": schedule,
		}[r.URL.Path])
	}))
	defer server.Close()
	sh := shell{t: t, url: server.URL}
	sh.do(0, "topics list").says(`retain has been failing since 2030-01-02T00:00:00.000Z: no\u001b[2J`, "2 stored rows set aside")
	sh.do(0, "topics get t").says("Set aside 2", `retain 2030-01-02T00:00:00.000Z no\u001b[2J`)
	sh.do(0, "groups list").says("Group g of t: torn")
	sh.do(0, "groups get t g").says("Error torn")
	sh.do(0, "schedules list t").says("could not publish: no zone")
	sh.do(0, "schedules get t s").says("could not publish: no zone")
}

func TestRawBytesLooseDurationsAndExactPurges(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	const sent = "\uFEFF{\r\n  \"a\": 1\r\n}"
	id := n.Post("/v1/topics/orders/raw", sent, apitest.Header("Content-Type", "application/json")).Want(201).Text("id")
	if got := sh.do(0, "raw orders "+id).stdout; got != sent {
		t.Errorf("got %q", got)
	}
	sh.do(3, "raw orders 019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10")

	sh.run("groups", "put", "orders", "workers", "--mode=shared", "--lease=1m 30s")
	sh.run("consume", "orders", "workers", "-n1", "--json", "--idle=1m 30s", "--timeout=1d").has("id", id)
	sh.do(2, "consume orders workers --idle=30").says("--idle", "not a duration")

	kill := func(cause string) {
		n.Post("/v1/topics/orders/messages", `{"body": 1}`).Want(201)
		receipts := n.Post(group+"/receive", `{"wait": "60s"}`).Texts("messages.*.receipt")
		n.Post(group+"/nack", apitest.JSON{"receipts": receipts, "error": cause, "dead": true}).Want(200)
	}
	for _, cause := range []string{"timeout", "timeout at the bank", ""} {
		kill(cause)
	}
	var tokens []string
	for _, showing := range []string{"list orders workers --error-equals=timeout", "errors orders workers", "purge orders workers --all --dry-run"} {
		notes := strings.Fields(sh.do(0, "dead-letters "+showing).says("--through=").stderr)
		tokens = append(tokens, notes[len(notes)-1:]...)
	}
	kill("timeout")
	for _, through := range tokens {
		sh.do(0, "dead-letters purge orders workers --error-equals=timeout --dry-run --json "+through).has("count", "1")
	}
	sh.do(0, "dead-letters purge orders workers --error-equals=timeout "+tokens[0]).says("Purged 1 dead letter.")
	sh.do(0, "dead-letters redrive orders workers --error-equals=").says("Redrove 1 dead letter.")
	sh.do(0, "dead-letters list orders workers --json").has("error", "timeout at the bank", "timeout")
}
