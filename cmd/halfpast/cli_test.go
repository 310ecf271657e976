package main

import (
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

// The client commands themselves are tested in internal/cli.
func TestTheCommandLine(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args, env, says string
		code            int
	}{
		{args: "", says: "dead-letters"},
		{args: "version", says: "halfpast "},
		{args: "pubish", says: `did you mean "publish"`, code: 2},
		{args: "topics --url=localhost:1230", says: "http://", code: 2},
		// --token would not have turned access control on.
		{args: "serve --listen=nowhere --token=secret", says: "--token is for calling a server", code: 2},
		{args: "serve --listen=nowhere", env: "HALFPAST_TOKEN=secret", says: "--listen", code: 1},
		{args: "completion bash", says: "complete -C halfpast halfpast"},
		{env: "COMP_LINE=halfpast dead-letters re", says: "redrive"},
		{env: "COMP_LINE=halfpast groups put orders points --mode br", says: "broadcast"},
	} {
		cmd := apitest.Command(t, strings.Fields(c.args)...)
		if c.env != "" {
			cmd.Env = append(cmd.Env, c.env)
		}
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != c.code || !strings.Contains(string(out), c.says) {
			t.Errorf("%s halfpast %s: %v, want exit code %d and %q:\n%s", c.env, c.args, err, c.code, c.says, out)
		}
	}
}

func TestOnlyClientCommandsShowTheClientFlags(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]bool{"serve": false, "migrate": false, "version": false, "publish": true} {
		out, err := apitest.Command(t, command, "--help").Output()
		if err != nil || strings.Contains(string(out), "HALFPAST_URL") != want {
			t.Errorf("halfpast %s --help: %v\n%s", command, err, out)
		}
	}
}
