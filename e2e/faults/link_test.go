//go:build unix

package faults

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/stream"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
)

// listenerName is the application_name of a node's LISTEN connection.
const listenerName = "halfpast listener"

func init() { toxics.Register("valve", new(valve)) }

// link is one node's way to the database: a toxiproxy before each server.
type link struct {
	t       testing.TB
	url     string
	proxies []*toxiproxy.Proxy

	mu      sync.Mutex
	trouble trouble
}

// trouble is what a link does to its traffic.
type trouble struct {
	latency time.Duration
	// stall holds all traffic, and the closing of connections, until it is closed.
	stall chan struct{}
	// stallAt begins a stall just after the next statement that has these bytes, and so before its COMMIT.
	stallAt []byte
	// replyLoss is the share of the database's replies that end their connection instead of arriving.
	replyLoss float64
	// deafBefore silently drops all traffic of the listeners that connected before it.
	deafBefore time.Time
}

// newLink leads to the server of the URL, and to any others.
func newLink(t testing.TB, databaseURL string, others ...string) *link {
	t.Helper()
	u, err := url.Parse(databaseURL)
	must(t, err)
	l := &link{t: t}
	t.Cleanup(func() { l.heal(); l.cut() })
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	var hosts []string
	for _, upstream := range append([]string{u.Host}, others...) {
		address := freeAddress(t).String()
		proxy := toxiproxy.NewProxy(server, address, address, upstream)
		for _, direction := range []string{"upstream", "downstream"} {
			toxic, err := proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": "valve", "stream": %q}`, direction)))
			must(t, err)
			*toxic.Toxic.(*valve) = valve{link: l, replies: direction == "downstream"}
		}
		l.proxies, hosts = append(l.proxies, proxy), append(hosts, address)
	}
	l.url = withHosts(t, databaseURL, hosts...)
	l.mend()
	return l
}

// cut closes every connection, and refuses new ones until mend.
func (l *link) cut() {
	for _, proxy := range l.proxies {
		proxy.Stop()
	}
}

func (l *link) mend() {
	l.t.Helper()
	for _, proxy := range l.proxies {
		must(l.t, proxy.Start())
	}
}

func (l *link) set(t trouble) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trouble.stall != nil {
		close(l.trouble.stall)
	}
	l.trouble = t
}

func (l *link) heal() { l.set(trouble{}) }

func (l *link) current() trouble {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.trouble
}

// trip begins the stall that stallAt asks for, if it is in data, and returns how much of the data may still pass.
func (l *link) trip(data []byte) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := bytes.Index(data, l.trouble.stallAt)
	if l.trouble.stallAt == nil || at < 0 {
		return 0
	}
	l.trouble = trouble{stall: make(chan struct{})}
	// A message of PostgreSQL's protocol is a letter and a length. E runs a statement.
	const header = 5
	for n := 0; n+header <= len(data); {
		letter := data[n]
		if n += 1 + int(binary.BigEndian.Uint32(data[n+1:])); letter == 'E' && n > at {
			return min(n, len(data))
		}
	}
	return at
}

// valve is a toxic that does whatever its link's trouble is at the moment. It stays in
// place for good, since adding or removing a toxic can deadlock with a dying connection.
type valve struct {
	link    *link
	replies bool
}

func (v *valve) GetBufferSize() int { return 16 }

func (v *valve) Pipe(stub *toxics.ToxicStub) {
	born, listener := time.Now(), false
	for chunk := range stub.Input {
		// The server repeats the name, so it shows in both directions.
		listener = listener || bytes.Contains(chunk.Data, []byte(listenerName))
		if n := v.link.trip(chunk.Data); n > 0 {
			stub.Output <- &stream.StreamChunk{Data: chunk.Data[:n], Timestamp: chunk.Timestamp}
			chunk.Data = chunk.Data[n:]
		}
		now := v.pass()
		if v.replies && rand.Float64() < now.replyLoss {
			break
		}
		if !listener || !born.Before(now.deafBefore) {
			time.Sleep(time.Until(chunk.Timestamp.Add(now.latency)))
			stub.Output <- chunk
		}
	}
	v.pass()
	stub.Close()
	for range stub.Input { //nolint:revive // the proxy's reader ends only if its data is taken
	}
}

// pass waits for any stall to end.
func (v *valve) pass() trouble {
	for {
		now := v.link.current()
		if now.stall == nil {
			return now
		}
		<-now.stall
	}
}
