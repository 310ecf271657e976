//go:build unix

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
)

// Ports come from below the range that the system hands out, so that nothing takes one
// while its owner is down.
const firstPort, portCount = 12000, 18000

var (
	portBase  = rand.Int64N(portCount)
	portsUsed atomic.Int64
)

func TestMain(m *testing.M) { apitest.Main(m) }

func freeAddress(t testing.TB) *net.TCPAddr {
	t.Helper()
	var err error
	for range 100 {
		address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: firstPort + int((portBase+portsUsed.Add(1))%portCount)}
		var listener net.Listener
		if listener, err = net.ListenTCP("tcp", address); err == nil {
			must(t, listener.Close())
			return address
		}
	}
	t.Fatalf("no port is free: %v", err)
	return nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pause sleeps, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func query[T any](t testing.TB, conn *pgx.Conn, sql string, args ...any) (value T) {
	t.Helper()
	if err := conn.QueryRow(t.Context(), sql, args...).Scan(&value); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}

func listenFlag(t testing.TB) string { return fmt.Sprint("--listen=", freeAddress(t)) }
