package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/text/transform"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

const (
	batchMessages = 1000
	batchBytes    = 2 << 20
	// batchWait is how long a line waits for others, so that a slow pipe is published as it flows.
	batchWait     = 100 * time.Millisecond
	progressEvery = 2 * time.Second
)

// line is a line of input that is not blank.
type line struct {
	number, size int
	message      client.Message
	err          error
}

type lineReader struct {
	input    io.Reader
	defaults api.NewMessage
	envelope bool
	from     int
}

// read sends lines until the end, or up to and including a bad one.
func (r lineReader) read(ctx context.Context, lines chan<- line) {
	defer close(lines)
	send := func(l line) bool {
		select {
		case lines <- l:
			return l.err == nil
		case <-ctx.Done():
			return false
		}
	}
	scanner := bufio.NewScanner(transform.NewReader(r.input, decoding()))
	scanner.Buffer(nil, maxInputBytes)
	number := 1
	for ; scanner.Scan(); number++ {
		// Files that were joined with cat have a byte order mark each.
		text := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff")))
		if number < r.from || len(text) == 0 {
			continue
		}
		message, err := r.parse(bytes.Clone(text))
		if !send(line{number: number, size: len(text), message: message, err: err}) {
			return
		}
	}
	if err := scanner.Err(); err != nil {
		send(line{number: number, err: fmt.Errorf("it cannot be read: %w", err)})
	}
}

func (r lineReader) parse(text []byte) (client.Message, error) {
	err := syntaxError(text)
	if err != nil {
		return client.Message{}, fmt.Errorf("not one JSON value: %w (for one value on several lines, use --file=-)", err)
	}
	m := r.defaults
	if !r.envelope {
		m.Body = text
	} else if m, err = parseEnvelope(text, r.defaults); err != nil {
		return client.Message{}, err
	}
	return forLibrary(m)
}

// loadReport is how far a load came. Batches go one at a time, so what is published is always a prefix of the input.
type loadReport struct {
	Published int `json:"published"`
	// NextLine is the first line that is not known to be published.
	NextLine int `json:"next_line"`
	// UnknownThrough ends the batch from NextLine, which was published whole or not at all.
	UnknownThrough int `json:"unknown_through,omitempty"`
}

type loader struct {
	loadReport
	session  *session
	most     int // messages in a batch
	reported time.Time
}

func load(ctx context.Context, s *session, reader lineReader) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	lines := make(chan line)
	go reader.read(reading, lines)

	l := &loader{session: s, most: batchMessages, reported: time.Now(), loadReport: loadReport{NextLine: reader.from}}
	err := l.run(ctx, lines)
	summary := "Published " + plural(l.Published, "message")
	if err != nil && l.Published > 0 {
		summary += fmt.Sprintf(", from lines %d to %d", reader.from, l.NextLine-1)
	}
	switch {
	case l.UnknownThrough > 0:
		summary += fmt.Sprintf(". Lines %d to %d were either all published or not at all; no later line was", l.NextLine, l.UnknownThrough)
	case err != nil:
		summary += fmt.Sprintf(". Nothing from line %d on was published; resume with --from-line=%[1]d", l.NextLine)
	}
	return errors.Join(err, s.result(l.loadReport, "%s.", summary))
}

func (l *loader) run(ctx context.Context, lines <-chan line) error {
	for {
		batch, bad, more := gather(ctx, lines, l.most)
		if ctx.Err() != nil {
			return fmt.Errorf("interrupted: %w", ctx.Err())
		}
		// A batch that is under way is let finish, so that the report is exact.
		if err := l.publish(context.WithoutCancel(ctx), batch); err != nil {
			return err
		}
		if bad != nil {
			l.NextLine = bad.number
			return badInput("line %d: %w", bad.number, bad.err)
		}
		if !more {
			return nil
		}
		if time.Since(l.reported) >= progressEvery {
			l.session.note("%s published, up to line %d...", plural(l.Published, "message"), l.NextLine-1)
			l.reported = time.Now()
		}
	}
}

func gather(ctx context.Context, lines <-chan line, most int) (batch []line, bad *line, more bool) {
	var waited <-chan time.Time
	for size := 0; len(batch) < most && size < batchBytes; {
		select {
		case next, open := <-lines:
			if !open {
				return batch, nil, false
			}
			if next.err != nil {
				return batch, &next, false
			}
			if batch, size = append(batch, next), size+next.size; waited == nil {
				waited = time.After(batchWait)
			}
		case <-waited:
			return batch, nil, true
		case <-ctx.Done():
			return batch, nil, false
		}
	}
	return batch, nil, true
}

// publish halves a batch that is refused for its content. That finds the line at fault
// and publishes all before it, and it also fits a server whose limits are lower.
func (l *loader) publish(ctx context.Context, batch []line) error {
	if len(batch) == 0 {
		return nil
	}
	messages := make([]client.Message, len(batch))
	for i, entry := range batch {
		messages[i] = entry.message
	}
	first, last := batch[0].number, batch[len(batch)-1].number
	l.NextLine = first
	_, err := l.session.client.PublishBatch(ctx, client.Batch{Messages: messages})
	refusal, refused := errors.AsType[*api.Error](err)
	switch {
	case err == nil:
		l.Published, l.NextLine = l.Published+len(batch), last+1
		return nil
	case errors.Is(err, client.ErrOutcomeUnknown):
		l.UnknownThrough = last
		return err
	case !refused || !aboutContent(refusal):
		return err
	case len(batch) == 1:
		return fmt.Errorf("line %d: %w", first, withoutIndex(err))
	}
	half := (len(batch) + 1) / 2
	l.most = min(l.most, half)
	if err := l.publish(ctx, batch[:half]); err != nil {
		return err
	}
	return l.publish(ctx, batch[half:])
}

func aboutContent(refusal *api.Error) bool {
	switch refusal.Status {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusRequestEntityTooLarge:
		return true
	default:
		return false
	}
}

// withoutIndex rewords the refusal of a batch of one, which the user did not know was a batch.
func withoutIndex(err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		refusal.Detail = strings.NewReplacer("messages[0].", "", "messages[0]: ", "").Replace(refusal.Detail)
	}
	return err
}
