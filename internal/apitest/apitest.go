// Package apitest tests Halfpast from outside: the real binary, on a real PostgreSQL,
// with every reply checked against openapi.yaml. It is for this project's tests only,
// on Linux and macOS.
//
//	func TestMain(m *testing.M) { apitest.Main(m) }
//
//	func TestOrders(t *testing.T) {
//		t.Parallel()
//		n := apitest.Start(t) // or Start(t, "--auto-create=false")
//
//		n.Put("/v1/topics/orders/groups/points", `{"mode": "shared"}`).Want(201)
//		id := n.Post("/v1/topics/orders/messages", apitest.JSON{"body": 1}).Want(201).Text("id")
//		n.Post("/v1/topics/orders/messages", `{"body": 1, "delay": 30}`).Problem(400, "invalid", "delay")
//
//		got := n.Post("/v1/topics/orders/groups/points/receive", `{"wait": "10s"}`).Want(200)
//		got.Has("messages.0.id", id).Has("messages.0.attempt", 1)
//		receipts := got.Texts("messages.*.receipt")
//		typed := apitest.Decode[api.Received](got)
//
//		stream := n.Stream("/v1/topics/orders/stream?start=earliest")
//		stream.Next().Has("id", id)
//
//		apitest.Eventually(t, "the lag to reach 0", func() bool {
//			return n.Get("/v1/topics/orders/groups/points").Int("lag") == 0
//		})
//	}
//
// # Nodes
//
// [Start] runs a node on a new database, and [StartOn] with n.DatabaseURL adds another.
// A [Node] can be stopped, killed, frozen, thawed and restarted on its port. It is
// stopped after the test, which fails if the node raced, panicked, answered 500 or
// exited unasked. A failed test prints its nodes' logs. [Command] runs the CLI.
//
// # Requests
//
// A body is nil, a string, []byte or an [io.Reader], sent as it is, or any other value,
// sent as JSON. [Header] and [Token] apply to one request, or through [Client.With] to
// many. Failures end the test, so in a subtest use n.For(t), and in another goroutine,
// or where the node may be down, use [Client.Try]. For a client of your own, such as
// the Go library, pass n.HTTP or use [Validate]. [NewClient] talks to any address.
//
// # Environment
//
// HALFPAST_TEST_BINARY names a binary to use instead of building one, and
// HALFPAST_TEST_PG_BIN a directory with other PostgreSQL binaries. With
// HALFPAST_TEST_CITUS_BIN, each database is on Citus, and a node's client works in
// [Namespace], on a worker.
package apitest

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/pgtest"
)

// Patience bounds every wait. It is long because only a failing test uses it up.
const Patience = time.Minute

// Main runs the tests, removes PostgreSQL and the binary, and exits.
func Main(m *testing.M) {
	code := pgtest.Run(m)
	if err := os.RemoveAll(binaryDir); err != nil {
		fmt.Fprintln(os.Stderr, "apitest:", err)
		code = 1
	}
	os.Exit(code)
}

// Eventually waits until done reports true, and ends the test if that takes longer than [Patience].
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	const longestPause = 100 * time.Millisecond
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, longestPause) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}
