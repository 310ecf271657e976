package cli

import (
	"errors"
	"unicode/utf8"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
)

const clientGroup = "client"

// Parse reads the command line into root, which embeds c. For --help, or for a shell that
// asks for completions, it answers and exits. Running the result needs a [context.Context].
func (c *Commands) Parse(root any, args []string, options ...kong.Option) (*kong.Context, error) {
	parser := kong.Must(root, append(options,
		kong.Groups{clientGroup: "Flags for the commands that call a server:", "messages": "Messages:", "manage": "Administration:"},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindSingletonProvider(c.connect),
	)...)
	kongplete.Complete(parser, kongplete.WithPredictor("file", complete.PredictFiles("*")))

	for _, arg := range args {
		if !utf8.ValidString(arg) { // kong would replace the bytes without a word
			return nil, badInput("%.40q is not UTF-8; publish bytes with --file", arg)
		}
	}
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parsed, err := parser.Parse(args)
	if failure, ok := errors.AsType[*kong.ParseError](err); ok {
		command := parser.Model.Name
		if selected := failure.Context.Selected(); selected != nil {
			command = selected.FullPath()
		}
		return nil, badInput("%w (see '%s --help')", err, command)
	}
	return parsed, err
}

// RefuseClientFlags is for the commands that are no clients, so that "serve --token" does
// not pass for turning on access control.
func RefuseClientFlags(parsed *kong.Context) error {
	for _, step := range parsed.Path {
		if flag := step.Flag; flag != nil && flag.Group != nil && flag.Group.Key == clientGroup {
			return badInput("--%s is for calling a server; see '%s %s --help'", flag.Name, parsed.Model.Name, parsed.Command())
		}
	}
	return nil
}
