package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

// balancer is a load balancer that never retries, so that every request which a node drops shows.
type balancer struct {
	nodes []*url.URL
	ready [2]atomic.Bool // as of the last probe
	turn  atomic.Int64
}

// probe asks each node whether it is ready, until ctx ends.
func (b *balancer) probe(ctx context.Context) {
	const interval = 50 * time.Millisecond
	for ctx.Err() == nil {
		for i, node := range b.nodes {
			reply, err := http.Get(node.String() + "/readyz")
			b.ready[i].Store(err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK)
		}
		time.Sleep(interval)
	}
}

func (b *balancer) route(r *httputil.ProxyRequest) {
	i := b.turn.Add(1) % 2
	if !b.ready[i].Load() {
		i = 1 - i
	}
	r.SetURL(b.nodes[i])
}

func TestARollingRestartDropsNoRequest(t *testing.T) {
	t.Parallel()
	const publishers, drain = 4, "--drain-period=1500ms"
	first := apitest.Start(t, drain)
	nodes := []*apitest.Node{first, apitest.StartOn(t, first.DatabaseURL, drain)}
	s := newSiteOn(t, first.Client)
	var b balancer
	for i, n := range nodes {
		address, _ := url.Parse(n.URL) // The node printed it.
		b.nodes = append(b.nodes, address)
		b.ready[i].Store(true)
	}
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: b.route, Transport: &http.Transport{}})
	defer front.Close()

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	running.Go(func() { b.probe(ctx) })
	var published atomic.Int64
	client := apitest.NewClient(t, front.URL)
	for range publishers {
		running.Go(func() {
			for ctx.Err() == nil {
				reply, err := client.Try(t.Context(), http.MethodPost, s.path+"/messages", `{"body": 1}`)
				if err != nil || reply.Status != http.StatusCreated {
					t.Errorf("a publish was dropped: %+v, %v", reply, err)
					return
				}
				published.Add(1)
				time.Sleep(20 * time.Millisecond) // To spare the processor.
			}
		})
	}

	for i, n := range nodes {
		n.Restart()
		before := published.Load()
		apitest.Eventually(t, "the node to be back in use", func() bool {
			return t.Failed() || b.ready[i].Load() && published.Load() > before+2*publishers
		})
	}
	stop()
	running.Wait()
	s.Get(s.path).Has("appended", published.Load())
}

func TestADrainingNodeIsNotReadyYetServesAndSIGHUPStopsNothing(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, "--drain-period=1h")
	defer n.Kill()
	s := newSiteOn(t, n.Client)
	stream := s.Stream(s.path + "/stream")
	signalNode(t, n, syscall.SIGHUP)
	n.Get("/readyz").Want(200)

	signalNode(t, n, syscall.SIGTERM)
	apitest.Eventually(t, "/readyz to fail", func() bool { return n.Get("/readyz").Status == http.StatusServiceUnavailable })
	reply, err := http.Get(n.URL + "/healthz")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK || !reply.Close {
		t.Errorf("got %s and close=%t, want a 200 that closes its connection", reply.Status, reply.Close)
	}
	s.send(`{"body": 1}`).Want(201)
	stream.Next().Has("body", 1)
	if strings.Contains(n.Logs(), "work failed") {
		t.Error("a drain is logged as a failure")
	}
}
