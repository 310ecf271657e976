package checkback

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// maxReplyBytes bounds a reply's headers, its body, and its body unpacked.
	maxReplyBytes   = 64 << 10
	maxExcerptBytes = 512
	answerForm      = `answer 200 with {"state": "commit"} or {"state": "rollback"}`
)

// outcomes lists the states that decide, in lower case, RocketMQ's among them.
var outcomes = map[string]string{
	"commit":              Commit,
	"committed":           Commit,
	"commit_message":      Commit,
	"committransaction":   Commit,
	"rollback":            Rollback,
	"rolled_back":         Rollback,
	"rollback_message":    Rollback,
	"rollbacktransaction": Rollback,
}

// verdict returns the outcome of a whole reply and, if that is Unknown, the reason.
func verdict(status int, body []byte) (outcome, reason string) {
	switch status / 100 {
	case 2:
	case 3:
		return Unknown, fmt.Sprintf("the status was %d, and redirects are not followed; give the final URL as check_url", status)
	default:
		return Unknown, fmt.Sprintf("the status was %d, and only a 2xx can decide", status)
	}
	var reply struct {
		State string `json:"state"`
	}
	// This decoder refuses a name given twice, so two states decide nothing.
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if err := json.Unmarshal(body, &reply, json.MatchCaseInsensitiveNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return Unknown, `the reply is not a JSON object with one "state" in text; ` + answerForm
	}
	if reply.State == "" {
		return Unknown, `the reply has no "state"; ` + answerForm
	}
	if outcome, ok := outcomes[strings.ToLower(reply.State)]; ok {
		return outcome, ""
	}
	return Unknown, `the reply's "state" is neither commit nor rollback`
}

func readBody(reply *http.Response) ([]byte, error) {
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
		return body, fmt.Errorf("the reply is longer than %d KiB; send only the state", maxReplyBytes>>10)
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
func excerpt(text string) string {
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
	// The cut may split a character; drop its remains.
	return strings.ToValidUTF8(text[:min(len(text), maxExcerptBytes)], "")
}
