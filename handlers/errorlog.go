package handlers

import (
	"errors"
	"log"
	"log/slog"
	"strings"

	"github.com/halfpast/halfpast/internal/trouble"
)

// ErrorLog returns the ErrorLog for an http.Server. Most of its lines are about a client's mistakes, and go to the debug
// level. A failure to accept connections, as when the process is out of file descriptors, is the node's own.
func ErrorLog(logger *slog.Logger, troubles *trouble.Reporter) *log.Logger {
	return log.New(errorLog{logger, troubles}, "", 0)
}

type errorLog struct {
	logger   *slog.Logger
	troubles *trouble.Reporter
}

func (e errorLog) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	if strings.HasPrefix(line, "http: Accept error") {
		cause, _, _ := strings.Cut(line, "; retrying")
		e.troubles.Report("listen", errors.New(cause))
	} else {
		e.logger.Debug("http", "line", line)
	}
	return len(p), nil
}
