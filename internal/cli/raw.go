package cli

import (
	"context"
	"strings"
)

type rawCmd struct {
	Topic string `arg:"" help:"The topic."`
	ID    string `arg:"" help:"The message's id."`
}

func (rawCmd) Help() string {
	return "To a file or a pipe the bytes go exactly as they are. On a terminal, control characters are escaped."
}

func (c rawCmd) Run(ctx context.Context, s *session) error {
	body, err := s.api.GetRawBody(ctx, c.Topic, c.ID)
	if err != nil {
		return err
	}
	if !s.terminal {
		return s.write(string(body))
	}
	var shown strings.Builder
	for line := range strings.Lines(string(body)) {
		shown.WriteString(escape(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return s.write(shown.String())
}
