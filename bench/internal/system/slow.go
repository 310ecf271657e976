package system

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/halfpast/halfpast/bench/internal/rig"
)

// slowBuffer is a slow client's socket buffer. Left to itself the kernel would take megabytes on the client's behalf.
const slowBuffer = 64 << 10

// SlowGet is a request whose reply is taken slowly, or not at all.
type SlowGet struct {
	socket net.Conn
	reply  *http.Response
}

// StartSlowGet sends a request and reads nothing. Its connection is closed when t ends.
func StartSlowGet(t *rig.Turn, node *rig.Process, path string) *SlowGet {
	socket, err := new(net.Dialer).DialContext(t.Ctx, "tcp", node.Addr)
	t.Must(err)
	context.AfterFunc(t.Ctx, func() { _ = socket.Close() })
	t.Must(socket.(*net.TCPConn).SetReadBuffer(slowBuffer))
	_, err = fmt.Fprintf(socket, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, node.Addr)
	t.Must(err)
	return &SlowGet{socket: socket}
}

// Status waits for the head of the reply. It is 0 if none came in time, or the node hung up.
func (g *SlowGet) Status(patience time.Duration) int {
	if g.socket.SetReadDeadline(time.Now().Add(patience)) != nil {
		return 0
	}
	reply, err := http.ReadResponse(bufio.NewReader(g.socket), nil) //nolint:bodyclose // the socket is closed instead
	if err != nil {
		return 0
	}
	g.reply = reply
	return reply.StatusCode
}

// Trickle reads the body, after a Status that was not 0, until it ends or the node hangs up.
func (g *SlowGet) Trickle(t *rig.Turn, bytesPerSecond int) {
	const sipsPerSecond = 10
	t.Must(g.socket.SetReadDeadline(time.Time{}))
	for {
		if _, err := io.CopyN(io.Discard, g.reply.Body, int64(bytesPerSecond/sipsPerSecond)); err != nil {
			return
		}
		t.Sleep(time.Second / sipsPerSecond)
	}
}
