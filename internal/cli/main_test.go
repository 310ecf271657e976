package cli_test

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

// shell runs the real binary against one address.
type shell struct {
	t     *testing.T
	url   string
	token string
	input string
}

func start(t *testing.T, flags ...string) (*apitest.Node, shell) {
	t.Helper()
	n := apitest.Start(t, flags...)
	return n, shell{t: t, url: n.URL}
}

func (s shell) pipe(input string) shell {
	s.input = input
	return s
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := apitest.Command(s.t, args...)
	cmd.Env = append(cmd.Env, "HALFPAST_URL="+s.url, "HALFPAST_TOKEN="+s.token, "TZ=UTC")
	return cmd
}

type output struct {
	t              *testing.T
	stdout, stderr string
}

// exits runs a command and checks its exit code.
func (s shell) exits(code int, args ...string) output {
	s.t.Helper()
	var stdout, stderr strings.Builder
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(s.input), &stdout, &stderr
	s.check(cmd.Start())
	s.wait(cmd, code, &stderr)
	return output{t: s.t, stdout: stdout.String(), stderr: stderr.String()}
}

func (s shell) run(args ...string) output {
	s.t.Helper()
	return s.exits(0, args...)
}

func (s shell) wait(cmd *exec.Cmd, code int, stderr *strings.Builder) {
	s.t.Helper()
	defer time.AfterFunc(apitest.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != code {
		s.t.Fatalf("halfpast %.200q: %v, want exit code %d\n%s", cmd.Args[1:], err, code, stderr)
	}
}

// job is a command that runs beside the test.
type job struct {
	shell
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *os.File
	lines  *bufio.Reader
	stderr strings.Builder
}

func (s shell) background(args ...string) *job {
	s.t.Helper()
	read, write, err := os.Pipe()
	s.check(err)
	defer write.Close()
	s.t.Cleanup(func() { _ = read.Close() })
	j := &job{shell: s, cmd: s.command(args...), stdout: read, lines: bufio.NewReader(read)}
	j.cmd.Stdout, j.cmd.Stderr = write, &j.stderr
	j.stdin, err = j.cmd.StdinPipe()
	s.check(err)
	s.check(j.cmd.Start())
	return j
}

func (j *job) line() output {
	j.t.Helper()
	j.check(j.stdout.SetReadDeadline(time.Now().Add(apitest.Patience)))
	line, err := j.lines.ReadString('\n')
	j.check(err)
	return output{t: j.t, stdout: line}
}

func (j *job) interrupt(code int) {
	j.t.Helper()
	j.check(j.cmd.Process.Signal(os.Interrupt))
	j.wait(j.cmd, code, &j.stderr)
}

func (s shell) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s shell) file(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), name)
	s.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

var padding = regexp.MustCompile(` +`)

// says checks for phrases in either stream, whatever the width of a table's columns.
func (o output) says(phrases ...string) output {
	o.t.Helper()
	all := padding.ReplaceAllString(o.stdout+o.stderr, " ")
	for _, phrase := range phrases {
		if !strings.Contains(all, phrase) {
			o.t.Errorf("the output lacks %q:\n%.2000s", phrase, all)
		}
	}
	return o
}

// field returns a field's JSON from each line of standard output, without a string's quotes.
func (o output) field(name string) (values []string) {
	o.t.Helper()
	for line := range strings.Lines(o.stdout) {
		var object map[string]json.RawMessage
		if err := json.Unmarshal([]byte(line), &object); err != nil {
			o.t.Fatalf("%.200q is not a JSON object: %v", line, err)
		}
		values = append(values, strings.Trim(string(object[name]), `"`))
	}
	return values
}

func (o output) has(name string, want ...string) output {
	o.t.Helper()
	if got := o.field(name); strings.Join(got, "\n") != strings.Join(want, "\n") {
		o.t.Errorf("%s is %.100q, want %.100q", name, got, want)
	}
	return o
}
