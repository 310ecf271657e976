package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

// largeBody is more, in base64, than a connection's buffers hold, so a client that does not read stalls the node.
const largeBody = 4 << 20

// publishLarge publishes a large message, and returns its id.
func (r *rig) publishLarge() string {
	r.t.Helper()
	return r.Post(r.topic+"/raw?key=large", make([]byte, largeBody)).Want(201).Text("id")
}

// neverRead sends a request, and reads nothing of the reply.
func (r *rig) neverRead(method, path, body string) {
	r.t.Helper()
	conn := dialAndSend(r.t, site{Client: r.Client}, "%s %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", method, path, len(body), body)
	if err := conn.(*net.TCPConn).SetReadBuffer(16 << 10); err != nil {
		r.t.Fatal(err)
	}
}

// nodeFigure returns a metric that has no labels.
func (r *rig) nodeFigure(name string) float64 {
	r.t.Helper()
	match := regexp.MustCompile(`\nhalfpast_` + name + ` (\S+)\n`).FindSubmatch(metricsOf(r.Client))
	if match == nil {
		r.t.Fatalf("there is no metric %s", name)
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	if err != nil {
		r.t.Fatal(err)
	}
	return value
}

func (r *rig) untilRepliesHold(bytes float64) {
	r.t.Helper()
	apitest.Eventually(r.t, "replies to stall", func() bool { return r.nodeFigure("reply_bytes") >= bytes })
}

func TestOthersAreServedBesideSlowReaders(t *testing.T) {
	t.Parallel()
	const forReplies = 32 << 20
	node := apitest.Start(t, fmt.Sprint("--max-bytes-in-flight=", 2*forReplies))
	large := newRigOn(t, node.Client).group("g", "shared", nil)
	small := newRigOn(t, node.Client).group("g", "shared", nil)
	id := large.publishLarge()
	ids := small.fill(100)
	paths := []string{"/messages", "/stream?start=earliest", "/lookup?key=large", "/messages/" + id}
	for i := range 8 {
		large.neverRead("GET", large.topic+paths[i%len(paths)], "")
	}
	large.untilRepliesHold(forReplies - 1.5*largeBody)

	small.poll("c", 100).Has("messages.*.id", ids)
	small.Get(small.topic+"/messages?max=100").Want(200).Has("messages.*.id", ids)
	small.Stream(small.topic+"/stream?start=earliest").Next().Has("id", ids[0])
	small.Get(small.topic+"/groups").Want(200).Has("groups.*.name", []string{"g"})

	large.via(large.unchecked()).poll("c", 1).Has("messages.*.id", []string{id}).Has("messages.0.attempt", 1)
	apitest.Eventually(t, "a reader to be dropped", func() bool { return large.nodeFigure("slow_readers_dropped_total") > 0 })
	apitest.Eventually(t, "replies to be within their budget", func() bool { return large.nodeFigure("reply_bytes") <= forReplies })
}

// The node has room for one large message. A stalled consumer has it, and another group's consumer needs it.
func TestAStalledConsumerIsDroppedAndItsDeliveriesGoBack(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"shared", "cluster"} {
		for _, call := range []string{"receive", "stream"} {
			t.Run(mode+" "+call, func(t *testing.T) {
				t.Parallel()
				node := apitest.Start(t, fmt.Sprint("--max-bytes-in-flight=", 4*largeBody))
				r := newRigOn(t, node.Client)
				r = r.via(r.unchecked())
				stalled := r.group("stalled", mode, apitest.JSON{"lease": "1h"})
				healthy := r.group("healthy", mode, apitest.JSON{"lease": "1h"})
				id := r.publishLarge()

				if call == "receive" {
					r.neverRead("POST", stalled.groupPath+"/receive", `{"consumer": "c"}`)
					r.untilRepliesHold(largeBody)
					healthy.poll("c", 1).Has("messages.0.id", id).Has("messages.0.attempt", 1)
				} else {
					r.neverRead("GET", stalled.groupPath+"/stream?consumer=c", "")
					r.untilRepliesHold(largeBody)
					r.Stream(healthy.groupPath+"/stream?consumer=c").Next().Has("id", id).Has("attempt", 1)
				}
				stalled.until("in_flight", 0)
				stalled.poll("c", 1).Has("messages.0.id", id).Has("messages.0.attempt", 1)
				apitest.Eventually(t, "all room to be given back", func() bool { return r.nodeFigure("reply_bytes") == 0 })
			})
		}
	}
}

func TestAReceiveThatWaitsForRoomSettlesOnceAndReportsWhatWasStale(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, fmt.Sprint("--max-bytes-in-flight=", 4*largeBody))
	g := newRigOn(t, node.Client).group("g", "shared", nil)
	g.fill(2)
	receipts := rigReceipts(g.poll("c", 2))
	g.settle("ack", receipts[0])
	id := g.publishLarge()
	g.neverRead("GET", g.topic+"/messages/"+id, "")
	g.untilRepliesHold(largeBody)

	reply := g.via(g.unchecked()).call("receive", apitest.JSON{"ack": receipts})
	reply.Has("stale", receipts[:1]).Has("messages.*.id", []string{id})
	g.status().Has("lag", 1)
}

// freezingConn stops reading after a while, as a client does whose process is suspended.
type freezingConn struct {
	net.Conn
	left  int
	until <-chan struct{}
}

func (c *freezingConn) Read(p []byte) (int, error) {
	if c.left <= 0 {
		<-c.until
	}
	n, err := c.Conn.Read(p)
	c.left -= n
	return n, err
}

// In HTTP/2 a stream is ended by a frame, and that cannot be sent while the connection itself is stalled.
func TestAFrozenClientIsDroppedOverHTTP2Too(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewTLSServer(nil) // For its certificate, which names 127.0.0.1.
	issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "both.pem")
	both := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})
	both = append(both, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	node := apitest.Start(t, "--tls-cert", file, "--tls-key", file, fmt.Sprint("--max-bytes-in-flight=", 4*largeBody), apitest.InDefault)
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	node.HTTP.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	r := newRigOn(t, node.Client)
	id := r.publishLarge()

	frozen := apitest.NewClient(t, node.URL)
	frozen.HTTP.Transport = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 4 * largeBody},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return &freezingConn{Conn: conn, left: 32 << 10, until: t.Context().Done()}, conn.(*net.TCPConn).SetReadBuffer(16 << 10)
		},
	}
	r.via(frozen).later("GET", r.topic+"/messages", nil)
	r.untilRepliesHold(largeBody)
	// A busy machine may outlast one wait for room. All of these end before the write would time out by itself.
	const waits = 3
	reply := r.Get(r.topic + "/messages")
	for i := 1; i < waits && reply.Status == http.StatusTooManyRequests; i++ {
		reply = r.Get(r.topic + "/messages")
	}
	reply.Want(200).Has("messages.0.id", id)
}
