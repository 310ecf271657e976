package localpg

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
)

const (
	tailLines    = 12
	maxLineBytes = 2000
)

// output logs a program's lines and keeps the last few for an error message.
type output struct {
	log     *slog.Logger
	partial []byte
	lines   []string
}

func (o *output) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		o.partial = append(o.partial, piece[:min(len(piece), maxLineBytes-len(o.partial))]...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			o.add(strings.TrimSpace(string(o.partial)))
			o.partial = o.partial[:0]
		}
	}
	return len(p), nil
}

func (o *output) add(line string) {
	if line == "" {
		return
	}
	o.lines = append(o.lines[max(0, len(o.lines)-tailLines+1):], line)
	o.log.Log(context.Background(), levelOf(line), "postgres", "line", line)
}

// levelOf keeps ERROR and FATAL quiet: they end a statement or a session, whose client is told.
func levelOf(line string) slog.Level {
	switch {
	case strings.HasPrefix(line, "PANIC:"):
		return slog.LevelError
	case strings.HasPrefix(line, "WARNING:"), strings.Contains(line, "was terminated by signal"):
		return slog.LevelWarn
	default:
		return slog.LevelDebug
	}
}

// tail may be called once the program has been waited for.
func (o *output) tail() string {
	return strings.TrimSpace(strings.Join(o.lines, "\n") + "\n" + string(o.partial))
}
