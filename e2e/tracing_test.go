package e2e

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/halfpast/halfpast/internal/apitest"
)

// collector takes spans over OTLP. It is also the endpoint of pushes and checks.
type collector struct {
	t       *testing.T
	spans   sync.Map // by name
	parents sync.Map // the traceparent of a request, by its path
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/v1/traces" {
		c.parents.Store(r.URL.Path, r.Header.Get("Traceparent"))
		_, _ = io.WriteString(w, `{"state": "commit"}`)
		return
	}
	body, _ := io.ReadAll(r.Body) // A part would not decode.
	var data tracepb.TracesData
	if err := proto.Unmarshal(body, &data); err != nil {
		c.t.Error(err)
	}
	for _, resource := range data.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				c.spans.Store(span.GetName(), span)
			}
		}
	}
}

// await returns a span, with its own context and its parent's as a traceparent has them.
func (c *collector) await(name string) (span *tracepb.Span, own, parent string) {
	c.t.Helper()
	apitest.Eventually(c.t, "the span "+name, func() bool {
		found, _ := c.spans.Load(name)
		span, _ = found.(*tracepb.Span)
		return span != nil
	})
	trace := "00-" + hex.EncodeToString(span.GetTraceId()) + "-"
	return span, trace + hex.EncodeToString(span.GetSpanId()), trace + hex.EncodeToString(span.GetParentSpanId())
}

func TestSpansFollowAMessageThroughItsTraceContext(t *testing.T) {
	t.Parallel()
	const caller = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331"
	c := &collector{t: t}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	n := apitest.StartWithEnv(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, "OTEL_BSP_SCHEDULE_DELAY=20"})
	n.Put("/v1/topics/orders/groups/points", nil).Want(201)
	n.Put("/v1/topics/mail/groups/mailer", apitest.JSON{"push": apitest.JSON{"url": server.URL + "/push"}}).Want(201)
	n.Put("/v1/producers/shop", apitest.JSON{"check_url": server.URL + "/check", "check_after": "1ms"}).Want(201)

	// With no trace from the caller, the publish begins one. That must not make a repeat look like another request.
	first := n.Post("/v1/topics/orders/messages", `{"body": 1}`, idempotencyKey("k")).Want(201)
	_, published, _ := c.await("publish orders")
	wantReplay(t, first, n.Post("/v1/topics/orders/messages", `{"body": 1}`, idempotencyKey("k")))
	n.Post("/v1/topics/orders/groups/points/receive", `{"consumer": "c", "wait": "30s"}`).Want(200)
	if _, _, parent := c.await("deliver orders"); parent != published {
		t.Errorf("the delivery's parent is %s, want the publish, %s", parent, published)
	}

	n.Post("/v1/producers/shop/transactions", `{"id": "tx", "messages": [{"topic": "mail", "body": 1}]}`,
		apitest.Header("Traceparent", caller+"-01")).Want(201)
	for name, path := range map[string]string{"prepare": "", "check shop": "/check", "push mail": "/push"} {
		span, own, parent := c.await(name)
		if parent != caller || span.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR {
			t.Errorf("%s has the parent %s and the status %v, want the caller's and no error", name, parent, span.GetStatus())
		}
		if sent, _ := c.parents.Load(path); path != "" && sent != own+"-01" {
			t.Errorf("%s was sent the traceparent %v, want its span's, %s", path, sent, own)
		}
	}
	n.Get("/v1/topics/mail/messages?start=earliest").Has("messages.0.properties.traceparent", caller+"-01")

	n.Post("/v1/topics/refused/messages", `{"body": 1, "delay": "soon"}`).Want(400)
	if span, _, _ := c.await("publish refused"); span.GetStatus().GetMessage() != "invalid" {
		t.Errorf("a refused publish has the status %v", span.GetStatus())
	}
	if strings.Contains(n.Logs(), "work failed") {
		t.Error("the node reports a failure")
	}
}
