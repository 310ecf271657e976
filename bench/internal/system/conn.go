package system

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/halfpast/halfpast/bench/internal/rig"
)

const (
	requestTimeout = 2 * time.Minute
	// bufferSize lets a batch of 100 go out in one write.
	bufferSize = 128 << 10
)

// Conn is one keep-alive HTTP/1.1 connection. It has no goroutines and reuses its buffers: the load generator shares
// the cores with what it measures.
type Conn struct {
	t        *rig.Turn
	socket   net.Conn
	reader   *bufio.Reader
	writer   *bufio.Writer
	request  fasthttp.Request
	response fasthttp.Response
}

// Dial connects for as long as t lasts.
func Dial(t *rig.Turn, node *rig.Process) *Conn {
	socket, err := new(net.Dialer).DialContext(t.Ctx, "tcp", node.Addr)
	t.Must(err)
	context.AfterFunc(t.Ctx, func() { _ = socket.Close() })
	c := &Conn{t: t, socket: socket, reader: bufio.NewReader(socket), writer: bufio.NewWriterSize(socket, bufferSize)}
	c.request.Header.SetHost(node.Addr)
	c.request.Header.SetContentType("application/json")
	return c
}

// Do fails the turn on any answer but a 2xx. The reply is valid until the next call.
func (c *Conn) Do(method, path string, body []byte) []byte {
	status, reply := c.Try(method, path, body)
	if status/100 != 2 {
		c.t.Failf("%s %s: %d %.300s", method, path, status, reply)
	}
	return reply
}

// Try is Do for a caller to whom a refusal is a result.
func (c *Conn) Try(method, path string, body []byte) (status int, reply []byte) {
	c.request.Header.SetMethod(method)
	c.request.Header.SetRequestURI(path)
	c.request.SetBodyRaw(body)
	c.t.Must(c.socket.SetDeadline(time.Now().Add(requestTimeout)))
	c.t.Must(c.request.Write(c.writer))
	c.t.Must(c.writer.Flush())
	c.t.Must(c.response.Read(c.reader))
	return c.response.StatusCode(), c.response.Body()
}

// Call makes one request on a connection of its own.
func Call(t *rig.Turn, node *rig.Process, method, path, body string) (reply []byte) {
	t.Do(func(t *rig.Turn) { reply = Dial(t, node).Do(method, path, []byte(body)) })
	return reply
}

// OpenStream returns the events of an SSE stream, which is closed when t ends.
func OpenStream(t *rig.Turn, node *rig.Process, path string) io.Reader {
	request, err := http.NewRequestWithContext(t.Ctx, http.MethodGet, "http://"+node.Addr+path, nil)
	t.Must(err)
	response, err := http.DefaultClient.Do(request)
	t.Must(err)
	t.Defer(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		problem, _ := io.ReadAll(response.Body)
		t.Failf("GET %s: %d %.300s", path, response.StatusCode, problem)
	}
	return response.Body
}
