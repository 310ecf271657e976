package system

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/halfpast/halfpast/bench/internal/rig"
)

// PushesInFlight is the max_in_flight of a push group, and how many requests the bare loop has out.
const PushesInFlight = 64

// Pushed is a topic whose group has its messages pushed, for as long as it is consumed.
type Pushed struct{ *Topic }

// Consume serves an endpoint that passes each message's body to the sink, and gives the group its URL.
func (p Pushed) Consume(t *rig.Turn, _ int, sink Sink) {
	url := serveEndpoint(t, func(request []byte) {
		_, body, _ := bytes.Cut(request, []byte(`"body":`))
		sink(body[:p.BodySize])
	})
	Call(t, p.Nodes[0], http.MethodPut, p.GroupPath(), fmt.Sprintf(`{"max_in_flight": %d, "push": {"url": %q}}`, PushesInFlight, url))
	<-t.Ctx.Done()
}

// BareLoop starts a process that posts bodies of a size to such an endpoint, with net/http and nothing else. It
// returns a count of the requests that have arrived.
func BareLoop(t *rig.Turn, size int) *atomic.Int64 {
	var arrived atomic.Int64
	url := serveEndpoint(t, func([]byte) { arrived.Add(1) })
	t.Helper(serveBareLoop, url, strconv.Itoa(size))
	return &arrived
}

// serveEndpoint answers each request with a 204, until the turn ends. The body is valid only during the call of take.
func serveEndpoint(t *rig.Turn, take func(body []byte)) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.Must(err)
	buffers := sync.Pool{New: func() any { return new(bytes.Buffer) }}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		buffer := buffers.Get().(*bytes.Buffer)
		defer buffers.Put(buffer)
		buffer.Reset()
		if _, err := buffer.ReadFrom(r.Body); err != nil {
			return // its sender has been stopped
		}
		take(buffer.Bytes())
		w.WriteHeader(http.StatusNoContent)
	})}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	t.Defer(func() { _ = server.Close() })
	return "http://" + listener.Addr().String()
}

func runBareLoop(ctx context.Context, url, sizeText string) error {
	size, err := strconv.Atoi(sizeText)
	if err != nil {
		return err
	}
	body := make([]byte, size)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: PushesInFlight}}
	failed := make(chan error, PushesInFlight)
	for range PushesInFlight {
		go func() { failed <- postForever(client, url, body) }()
	}
	fmt.Printf("The bare loop%s%s\n", rig.ReadyPrefix, url)
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

func postForever(client *http.Client, url string, body []byte) error {
	for {
		reply, err := client.Post(url, "application/json", bytes.NewReader(body)) //nolint:noctx // It ends with its process.
		if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, reply.Body) // a 204 has none
		_ = reply.Body.Close()
	}
}
