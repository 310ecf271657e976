package client_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// The examples need a server, so they have no Output comment and are run from here.
// The test is not parallel, because it changes the environment and standard output.
func TestExamples(t *testing.T) {
	n := apitest.Start(t)
	t.Setenv("HALFPAST_URL", n.URL)
	t.Setenv("DATABASE_URL", pgtest.URL(t))
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	check(t, err)
	defer out.Close()
	func() {
		defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
		os.Stdout = out
		ExampleClient_Publish()
		ExampleClient_Consume()
		ExampleProducer_Transact()
	}()

	got, err := os.ReadFile(out.Name())
	check(t, err)
	const want = "pending: unpaid-A-1001\nrefused: invalid delay_level\npoints: 12\nstopped: <nil>\npayment: committed <nil>\n"
	if string(got) != want {
		t.Errorf("the examples printed:\n%s", got)
	}
	n.Get("/v1/topics/points/messages").Has("messages.*.body", []int{12})
	n.Get("/v1/topics/orders/groups/points").Has("lag", 0)
	n.Get("/v1/topics/timeouts").Has("timers", 0)
	n.Get("/v1/topics/reminders").Has("timers", 1)
}
