//go:build unix

package clients

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

// maxUnread is how many lines of one call may wait for its scenario.
const maxUnread = 1000

// request is a line to a driver. The package's comment describes the fields.
type request struct {
	ID         int    `json:"id,omitempty"`
	Op         string `json:"op,omitempty"`
	URL        string `json:"url,omitempty"`
	Token      string `json:"token,omitempty"`
	RetryForMS int    `json:"retry_for_ms,omitempty"`

	Messages    []message `json:"messages,omitempty"`
	Topic       string    `json:"topic,omitempty"`
	Group       string    `json:"group,omitempty"`
	Consumer    string    `json:"consumer,omitempty"`
	Concurrency int       `json:"concurrency,omitempty"`
	LeaseMS     int       `json:"lease_ms,omitempty"`
	Start       string    `json:"start,omitempty"`
	Cursor      string    `json:"cursor,omitempty"`
	Secret      string    `json:"secret,omitempty"`

	Database     string         `json:"database,omitempty"`
	Producer     string         `json:"producer,omitempty"`
	Transaction  string         `json:"transaction,omitempty"`
	OrderKey     string         `json:"order_key,omitempty"`
	CancelTimers []api.TimerRef `json:"cancel_timers,omitempty"`
	SQL          string         `json:"sql,omitempty"`

	Answer int    `json:"answer,omitempty"`
	Do     string `json:"do,omitempty"`
	Stop   int    `json:"stop,omitempty"`
}

// event is a line from a driver.
type event struct {
	ID int `json:"id"`

	Ask     int     `json:"ask"`
	Message message `json:"message"`
	Cursor  string  `json:"cursor"`
	Gap     bool    `json:"gap"`
	URL     string  `json:"url"`

	Done       bool        `json:"done"`
	Error      failure     `json:"error"`
	Published  []published `json:"published"`
	State      string      `json:"state"`
	WaitingFor string      `json:"waiting_for"`
	Count      int         `json:"count"`
}

type message struct {
	ID         string `json:"id,omitempty"`
	Topic      string `json:"topic,omitempty"`
	Body       string `json:"body,omitempty"`
	BodyBase64 []byte `json:"body_base64,omitempty"`
	Tag        string `json:"tag,omitempty"`
	OrderKey   string `json:"order_key,omitempty"`
	Priority   int    `json:"priority,omitempty"`
	DelayMS    int    `json:"delay_ms,omitempty"`
	Timer      string `json:"timer,omitempty"`
	Attempt    int    `json:"attempt,omitempty"`
}

type published struct {
	ID    string  `json:"id"`
	Error failure `json:"error"`
}

// failure has no kind if there was no error.
type failure struct {
	Kind string `json:"kind"`
	Code string `json:"code"`
	Text string `json:"text"`
}

// driver is the test's end of the protocol.
type driver struct {
	ended chan struct{} // closed when the driver's output ends

	writing sync.Mutex
	input   *json.Encoder

	mu    sync.Mutex
	calls []chan event // by id, less 1
}

// startProgram runs a driver until the test ends. A failed test shows its standard error.
func startProgram(t *testing.T, cmd *exec.Cmd) *driver {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	d := newDriver(input, output)
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-d.ended
		_ = cmd.Wait() // It was killed.
		if t.Failed() {
			t.Logf("the driver's standard error:\n%s", &stderr)
		}
	})
	return d
}

func newDriver(input io.Writer, output io.Reader) *driver {
	d := &driver{input: json.NewEncoder(input), ended: make(chan struct{})}
	go func() {
		defer close(d.ended)
		lines := json.NewDecoder(output)
		for {
			var e event
			if lines.Decode(&e) != nil {
				return
			}
			d.mu.Lock()
			events := d.calls[e.ID-1]
			d.mu.Unlock()
			events <- e
		}
	}()
	return d
}

func (d *driver) send(r request) {
	d.writing.Lock()
	defer d.writing.Unlock()
	_ = d.input.Encode(r) // The next wait reports a driver that has gone.
}

// call is one operation that a driver is running.
type call struct {
	t      *testing.T
	driver *driver
	id     int
	events chan event
}

// start begins a call, on the scenario's server and as its admin unless the request says otherwise.
func (s *scene) start(r request) *call { return s.startOn(s.driver, r) }

func (s *scene) startOn(d *driver, r request) *call {
	c := &call{t: s.T, driver: d, events: make(chan event, maxUnread)}
	d.mu.Lock()
	d.calls = append(d.calls, c.events)
	c.id = len(d.calls)
	d.mu.Unlock()
	r.ID = c.id
	r.URL = cmp.Or(r.URL, s.admin.URL)
	r.Token = cmp.Or(r.Token, adminToken)
	d.send(r)
	s.Cleanup(c.stop)
	return c
}

func (c *call) next() event {
	c.t.Helper()
	select {
	case e := <-c.events:
		return e
	case <-c.driver.ended:
		c.t.Fatal("the driver ended, or wrote something that is not the protocol")
	case <-time.After(apitest.Patience):
		c.t.Fatal("waited too long for the driver")
	}
	return event{}
}

// asked waits for a callback, which is then held until it gets an answer.
func (c *call) asked() event {
	c.t.Helper()
	e := c.next()
	if e.Done {
		c.t.Fatalf("the call ended with %+v; want a callback", e)
	}
	return e
}

func (c *call) answer(e event, do string) { c.driver.send(request{Answer: e.Ask, Do: do}) }

// take waits for a callback, and lets it return.
func (c *call) take() event {
	c.t.Helper()
	e := c.asked()
	c.answer(e, "ok")
	return e
}

func (c *call) stop() { c.driver.send(request{Stop: c.id}) }

// ended waits for the call to end, with no callback before that.
func (c *call) ended() event {
	c.t.Helper()
	e := c.next()
	if !e.Done {
		c.t.Fatalf("got the callback %+v; want the call to end", e)
	}
	return e
}

func (c *call) succeeded() event {
	c.t.Helper()
	e := c.ended()
	if e.Error.Kind != "" {
		c.t.Fatalf("the call failed: %+v", e.Error)
	}
	return e
}

// finish stops a call, which must end without an error.
func (c *call) finish() {
	c.t.Helper()
	c.stop()
	c.succeeded()
}

func same[T comparable](s *scene, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (s *scene) wantFailure(got failure, kind, code string) {
	s.Helper()
	if got.Kind != kind || code != "" && got.Code != code {
		s.Fatalf("got the error %+v; want the kind %q and the code %q", got, kind, code)
	}
}
