package e2e

import (
	"bytes"
	"encoding/pem"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func (r *rig) pushAs(format string) (*rig, *hook) {
	r.t.Helper()
	h := newHook(r.t)
	return r.pushGroup(format, "", apitest.JSON{"max_in_flight": 1, "push": apitest.JSON{"url": h.URL, "format": format}}), h
}

// event reads a request with the CloudEvents SDK, which must find it valid.
func (a arrival) event(t *testing.T) *cloudevents.Event {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "/", bytes.NewReader(a.body))
	if err != nil {
		t.Fatal(err)
	}
	r.Header = a.Header
	event, err := cehttp.NewEventFromHTTPRequest(r)
	if err == nil {
		err = event.Validate()
	}
	if err != nil {
		t.Fatalf("%v, with %v", err, a.Header)
	}
	return event
}

func TestARawPushIsTheBytesThatWerePosted(t *testing.T) {
	t.Parallel()
	g, h := newRig(t).pushAs("raw")
	secret := g.status().Text("push.secret")
	for i, sent := range [][2]string{
		{"application/json; charset=utf-8", "{\r\n  \"a\": 1\n}\n"}, {"text/csv", "a,\"b\"\n"}, {"image/png", "\x89PNG\x00\xff"}, {"image/png", ""},
	} {
		g.Post(g.topic+"/raw?tag=%E5%B7%B2+a%2Bb", []byte(sent[1]), apitest.Header("Content-Type", sent[0])).Want(201)
		got := h.await(i + 1)[i]
		if string(got.body) != sent[1] || !got.signedBy(secret) {
			t.Errorf("%q came as %q, with %v", sent[1], got.body, got.Header)
		}
		got.wantHeaders(t, map[string]string{
			"Content-Type": sent[0], "Halfpast-Topic": g.name, "Halfpast-Tag": "%E5%B7%B2%20a%2Bb", "Halfpast-Attempt": "1", "Ce-Id": "",
		})
	}
}

func TestNothingThatAPublisherSendsMakesAPushInvalid(t *testing.T) {
	t.Parallel()
	g, h := newRig(t).pushAs("cloudevents")
	id := g.send(apitest.JSON{"content_type": "text/plain\r\nX-Evil: 1", "tag": "a\r\nb \"é\" 100%", "properties": apitest.JSON{
		"traceparent": "nonsense\n", "tracestate": "a=b", "baggage": "a\nb", "ce-specversion": "9", "ce-datacontenttype": "a/b",
		"ce-id": "", "ce-source": ":", "ce-time": "noon", "ce-dataschema": "relative", "ce-Upper": "x", "ce-a b": "x", "ce-team": "邮\n",
	}})[0]
	got := h.await(1)[0]
	got.event(t)
	got.wantHeaders(t, map[string]string{
		"Content-Type": "application/octet-stream", "X-Evil": "", "traceparent": "", "tracestate": "", "baggage": "",
		"ce-specversion": "1.0", "ce-datacontenttype": "", "ce-id": id, "ce-source": "/topics/" + g.name, "ce-time": "", "ce-upper": "",
		"ce-type": "a%0D%0Ab%20%22%C3%A9%22%20100%25", "ce-team": "%E9%82%AE%0A",
	})
}

func TestCloudEventsGoInAndOutWithTheSDK(t *testing.T) {
	t.Parallel()
	g, h := newRig(t).pushAs("cloudevents")
	sent := cloudevents.NewEvent()
	sent.SetID("A-1001")
	sent.SetSource("https://shop.example/orders")
	sent.SetType("com.example.order.paid")
	sent.SetSubject("orders/A-1001")
	sent.SetTime(time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC))
	sent.SetExtension("tenant", "acme")
	if err := sent.SetData(cloudevents.ApplicationJSON, map[string]int{"total": 5}); err != nil {
		t.Fatal(err)
	}
	sender, err := cloudevents.NewClientHTTP(cloudevents.WithTarget(g.URL+g.topic+"/raw"), cehttp.WithClient(http.Client{}))
	if err != nil {
		t.Fatal(err)
	}
	if result := sender.Send(t.Context(), sent); !cloudevents.IsACK(result) {
		t.Fatal(result)
	}
	if got := h.await(1)[0].event(t); got.String() != sent.String() {
		t.Errorf("sent\n%s\ngot\n%s", sent, got)
	}

	id := g.fill(1)[0]
	got := h.await(2)[1].event(t)
	if got.ID() != id || got.Type() != "halfpast.message" || got.Source() != "/topics/"+g.name || got.DataContentType() != "application/json" {
		t.Errorf("a plain message came as\n%s", got)
	}
}

func TestARawPublishKeepsItsEventHeaders(t *testing.T) {
	t.Parallel()
	g := newRig(t)
	publish := func(id string) *apitest.Reply {
		return g.Post(g.topic+"/raw?property=ce-type%3Dmine", "1", idempotencyKey("k"), apitest.Header("ce-id", id),
			apitest.Header("ce-type", "theirs"), apitest.Header("CE-Subject", "%E9%82%AE%2520"), apitest.Header("ce-share", "100%"),
			apitest.Header("ce-quoted", `"a \"b\""`), apitest.Header("ce-nul", "%00"), apitest.Header("ce-bytes", "\xff")).Want(201)
	}
	first := publish("one")
	wantReplay(t, first, publish("two"))
	g.Get(g.topic+"/messages/"+first.Text("id")).Has("properties", apitest.JSON{
		"ce-id": "one", "ce-type": "mine", "ce-subject": "邮%20", "ce-share": "100%", "ce-quoted": `a "b"`,
	})
}

// verifyInNode prints, for each secret, whether the stock library for Node accepts a request.
const verifyInNode = `
	import { readFileSync } from "node:fs";
	import { Webhook } from "standardwebhooks";
	const { secrets, headers, body } = JSON.parse(readFileSync(0, "utf8"));
	for (const secret of secrets) {
		try {
			new Webhook(secret).verify(body, headers);
			console.log("yes");
		} catch (error) {
			console.log(error.name);
		}
	}
`

func (a arrival) verifiedInNode(t *testing.T, secrets ...string) string {
	t.Helper()
	const project = "../sdk/typescript"
	if _, err := os.Stat(project + "/node_modules/standardwebhooks"); err != nil {
		pgtest.Missing(t, "sdk/typescript/node_modules (run make npm-deps)")
	}
	headers := map[string]string{}
	for name := range a.Header {
		headers[strings.ToLower(name)] = a.Header.Get(name)
	}
	cmd := exec.CommandContext(t.Context(), "node", "--input-type=module", "--eval", verifyInNode)
	cmd.Dir = project
	cmd.Stdin = bytes.NewReader(rigJSON(t, apitest.JSON{"secrets": secrets, "headers": headers, "body": string(a.body)}))
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func TestBothSecretsSignDuringAnOverlap(t *testing.T) {
	t.Parallel()
	g, h := newRig(t).pushAs("message")
	p := newProducer(t, g.Client, apitest.JSON{"check_url": h.URL})
	rotateAndSend := func(path, secretAt string, send func()) {
		next := func() arrival {
			n := len(h.arrivals())
			send()
			return h.await(n + 1)[n]
		}
		first := g.Get(path).Text(secretAt)
		second := g.Post(path+"/rotate-secret", nil).Want(200).Text("secret")
		g.Get(path).Has(secretAt, second)
		during := next()
		third := g.Post(path+"/rotate-secret", `{"overlap": "1ms"}`).Want(200).Text("secret")
		apitest.Eventually(t, "the overlap to end", func() bool { return !next().signedBy(second) })
		if !during.signedBy(first) || !during.signedBy(second) || during.signedBy(third) || !next().signedBy(third) {
			t.Errorf("%s: during the overlap came %v", path, during.Header)
		}
		if got := during.verifiedInNode(t, first, second, third); got != "yes yes WebhookVerificationError" {
			t.Errorf("%s: Node says %s", path, got)
		}
		g.Post(path+"/rotate-secret", `{"overlap": "31d"}`).Problem(400, "invalid").Has("field", "overlap")
	}
	rotateAndSend(g.groupPath, "push.secret", func() { g.send(apitest.JSON{"body": "张三"}) })
	rotateAndSend(p.path, "secret", func() { g.Post(p.path+"/test", nil).Want(200) })
}

func TestPushesAndChecksGoOverHTTPS(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does SSL_CERT_FILE name the roots to trust")
	}
	h := unstartedHook(t)
	h.StartTLS()
	h.do(func(w http.ResponseWriter, _ arrival) { _, _ = w.Write([]byte(`{"state": "commit"}`)) })
	roots := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: h.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	node := apitest.StartWithEnv(t, []string{"SSL_CERT_FILE=" + roots})
	g := newRigOn(t, node.Client).pushGroup("g", h.URL, nil)
	p := newProducer(t, node.Client, apitest.JSON{"check_url": h.URL, "check_after": "1ms"})
	p.prepare("a", `{"topic": "`+g.name+`", "body": 1}`).Want(201)
	g.until("finished", 1) // the check has committed it, and the push has delivered it
	g.call("test", nil).Has("ok", true).Has("status", 200).Has("error", nil)
	if got := h.arrivals(); !strings.Contains(string(got[len(got)-1].body), `"test":true`) {
		t.Errorf("the test sent %s", got[len(got)-1].body)
	}

	distrustful := newRig(t).pushGroup("g", h.URL, nil)
	if cause := distrustful.call("test", nil).Has("ok", false).Has("status", nil).Text("error"); !strings.Contains(cause, "certificate") {
		t.Errorf("a node that does not trust the certificate says %q", cause)
	}
}
