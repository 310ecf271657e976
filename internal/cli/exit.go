package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
)

// The exit codes, which docs/cli.md promises.
const (
	exitFailure     = 1
	exitBadInput    = 2
	exitNotFound    = 3
	exitConflict    = 4
	exitDenied      = 5
	exitUnavailable = 6
	exitUnknown     = 7
	exitInterrupted = 130
)

type exitError struct {
	error
	code int
}

func (e *exitError) Unwrap() error { return e.error }

func badInput(format string, args ...any) error {
	return &exitError{code: exitBadInput, error: fmt.Errorf(format, args...)}
}

// Report prints an error, if there is one, and returns the exit code.
func Report(err error) int {
	if err == nil {
		return 0
	}
	code := exitCode(err)
	// Further lines, such as PostgreSQL's log, are indented so that none can pass for a new message.
	prefix := "halfpast: "
	for line := range strings.Lines(inCommands(err.Error())) {
		fmt.Fprintln(os.Stderr, prefix+escape(strings.TrimRight(line, "\r\n")))
		prefix = "  "
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusUnauthorized {
		fmt.Fprintln(os.Stderr, "Pass a token with --token or HALFPAST_TOKEN.")
	} else if !ok && code == exitUnavailable {
		fmt.Fprintln(os.Stderr, "Is the server running? Its address comes from --url or HALFPAST_URL.")
	}
	return code
}

// putHints find the routes that the server names as a way out, the longer before the shorter, and give their commands.
var putHints = []struct {
	route   *regexp.Regexp
	command string
}{
	{regexp.MustCompile(`PUT /v1/topics/([\w.:-]+)/(groups|schedules)/([\w.:-]+)`), "'halfpast $2 put $1 $3'"},
	{regexp.MustCompile(`PUT /v1/(topics|producers|namespaces)/([\w.:-]+)`), "'halfpast $1 put $2'"},
}

// inCommands rewords the commonest ways out that the server gives as HTTP.
func inCommands(text string) string {
	text = strings.ReplaceAll(text, "?force=true", "--force")
	for _, hint := range putHints {
		text = hint.route.ReplaceAllString(text, hint.command)
	}
	return text
}

func exitCode(err error) int {
	if marked, ok := errors.AsType[*exitError](err); ok {
		return marked.code
	}
	refusal, refused := errors.AsType[*api.Error](err)
	_, unreachable := errors.AsType[*url.Error](err)
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown), refused && refusal.Code == api.ProblemCodeOutcomeUnknown:
		return exitUnknown
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case refused:
		return exitCodeOf(refusal)
	case unreachable:
		return exitUnavailable
	default:
		return exitFailure
	}
}

func exitCodeOf(refusal *api.Error) int {
	switch refusal.Status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		return exitBadInput
	case http.StatusNotFound:
		if refusal.Code == api.ProblemCodeNotFound { // not some other server's 404
			return exitNotFound
		}
	case http.StatusConflict, http.StatusPreconditionFailed, http.StatusUnprocessableEntity:
		return exitConflict
	case http.StatusUnauthorized, http.StatusForbidden:
		return exitDenied
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return exitUnavailable
	}
	return exitFailure
}
