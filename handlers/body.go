package handlers

import (
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// An upload is dropped if it stops for uploadPause, or takes longer than uploadTimeout in all.
const (
	uploadPause   = 15 * time.Second
	uploadTimeout = 2 * time.Minute
	// freeBytes of each body do not count against the budget, so that large ones cannot shut out acks and commits.
	freeBytes = 64 << 10
)

// bodyBudget bounds the bytes of request bodies that are held at once.
type bodyBudget struct {
	limit int64
	used  atomic.Int64
}

var errOverloaded = mq.Errorf(api.ProblemCodeOverloaded, "this node holds its --max-bytes-in-flight; try again shortly")

// take lets a request that is alone go over, so that no size is refused for ever.
func (b *bodyBudget) take(n, own int64) bool {
	if used := b.used.Add(n); used > b.limit && used > own+n {
		b.give(n)
		return false
	}
	return true
}

func (b *bodyBudget) give(n int64) {
	if n > 0 {
		b.used.Add(-n)
	}
}

// buffers are for bodies and replies. One that has grown large is left to the collector.
var buffers = sync.Pool{New: func() any { return new(make([]byte, 0, 4<<10)) }}

func getBuffer() *[]byte { return buffers.Get().(*[]byte) }

func putBuffer(buf *[]byte) {
	if cap(*buf) <= 1<<20 {
		*buf = (*buf)[:0]
		buffers.Put(buf)
	}
}

// readBody appends the request's body to buf. It charges the budget for bytes as they arrive, not as they are
// promised, so a slow uploader holds only what it has sent.
func (s *server) readBody(w http.ResponseWriter, r *http.Request, buf *[]byte, limit int) error {
	tooLarge := func() error {
		return mq.Errorf(api.ProblemCodeTooLarge, "the request is over the limit of %d bytes; split it, or send a smaller body", limit)
	}
	if r.ContentLength > int64(limit) {
		return tooLarge()
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return mq.Invalid("Content-Encoding", "%s is not supported; send the body as it is", mq.Quote(encoding))
	}
	x := exchangeOf(w)
	control := http.NewResponseController(w)
	started := time.Now()
	for first := true; ; first = false {
		if len(*buf) == cap(*buf) {
			grow := len(*buf)
			if r.ContentLength > 0 {
				grow = min(max(3*grow, 256<<10), int(r.ContentLength)-len(*buf)+1)
			}
			*buf = slices.Grow(*buf, grow)
		}
		if !first { // the first read has the deadline that the request came with
			_ = control.SetReadDeadline(time.Now().Add(min(uploadPause, uploadTimeout-time.Since(started))))
		}
		n, err := r.Body.Read((*buf)[len(*buf):cap(*buf)])
		*buf = (*buf)[:len(*buf)+n]
		if owed := int64(len(*buf)-freeBytes) - x.held; owed > 0 {
			if !s.bodies.take(owed, x.held) {
				return errOverloaded
			}
			x.held += owed
		}
		switch {
		case len(*buf) > limit:
			return tooLarge()
		case errors.Is(err, io.EOF):
			x.unread = false
			_ = control.SetReadDeadline(time.Time{}) // or a long poll would be taken for a client that has gone
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return mq.Errorf(api.ProblemCodeRequestTimeout, "the request's body stopped arriving; send it again")
		case err != nil:
			return mq.Errorf(api.ProblemCodeInvalid, "the request's body was cut short; send it again")
		}
	}
}
