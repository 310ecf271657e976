package webhook

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	// maxReplyBytes bounds a reply's headers, its body, and its body unpacked.
	maxReplyBytes   = 64 << 10
	maxExcerptBytes = 512
)

func readBody(reply *http.Response) ([]byte, error) {
	if reply.ContentLength == 0 {
		return nil, nil
	}
	body, err := readBounded(reply.Body)
	if err != nil || !strings.EqualFold(reply.Header.Get("Content-Encoding"), "gzip") {
		return body, err
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return body, fmt.Errorf("the reply is marked as gzip and is not: %w", err)
	}
	return readBounded(unpacked)
}

func readBounded(r io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r, maxReplyBytes+1))
	if len(body) > maxReplyBytes {
		return body, fmt.Errorf("the reply is longer than %d KiB; send a short one", maxReplyBytes>>10)
	}
	return body, err
}

// describe words a failed exchange.
func describe(err error) string {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "the connection closed before the reply was complete"
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Error()
	}
	// net/http quotes a malformed reply, which may echo the request and its query.
	text, _, _ := strings.Cut(err.Error(), `"`)
	return strings.TrimRight(text, ": ")
}

// excerpt makes text fit to store: short, valid UTF-8, and without NUL.
func excerpt(text string) string { return mq.CleanText(text, maxExcerptBytes) }
