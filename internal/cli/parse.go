package cli

import (
	"errors"
	"fmt"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/halfpast/halfpast/internal/mq"
)

const clientGroup = "client"

// Parse reads the command line into root, which embeds c. For --help, or for a shell that
// asks for completions, it answers and exits. Running the result needs a [context.Context].
// A command of root with the tag "local" calls no server, and neither shows nor takes the flags for that.
func (c *Commands) Parse(root any, args []string, options ...kong.Option) (*kong.Context, error) {
	parser := kong.Must(root, append(options,
		kong.Groups{clientGroup: "Flags for the commands that call a server:", "messages": "Messages:", "manage": "Administration:"},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.Help(printHelp),
		kong.TypeMapper(reflect.TypeFor[time.Duration](), kong.MapperFunc(decodeDuration)),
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
	if err == nil && isLocal(parsed) {
		err = refuseClientFlags(parsed)
	}
	return parsed, err
}

// decodeDuration takes a flag's duration as Go writes it, such as 0 or -1s, or as the API takes it, such as 7d.
func decodeDuration(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("duration", &text); err != nil {
		return err
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		d, err = mq.ParseDuration("", text, 0, mq.Forever)
	}
	if err != nil {
		return fmt.Errorf("%s is not a duration, such as 250ms, 1m30s or 7d", mq.Quote(text))
	}
	target.SetInt(int64(d))
	return nil
}

func isClientFlag(flag *kong.Flag) bool {
	return flag != nil && flag.Group != nil && flag.Group.Key == clientGroup
}

func isLocal(parsed *kong.Context) bool {
	return parsed.Selected() != nil && parsed.Selected().Tag.Has("local")
}

func printHelp(options kong.HelpOptions, parsed *kong.Context) error {
	for _, flag := range parsed.Model.Flags {
		if isClientFlag(flag) {
			flag.Hidden = isLocal(parsed)
		}
	}
	return kong.DefaultHelpPrinter(options, parsed)
}

// refuseClientFlags keeps "serve --token" from passing for a way to turn on access control.
func refuseClientFlags(parsed *kong.Context) error {
	for _, step := range parsed.Path {
		if isClientFlag(step.Flag) {
			return badInput("--%s is for calling a server (see '%s --help')", step.Flag.Name, parsed.Selected().FullPath())
		}
	}
	return nil
}
