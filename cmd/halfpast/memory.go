package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// heapRoom is how much garbage may gather between collections. A node's live heap is small and its messages are
	// short-lived, so Go's default of "as much as is live" would collect hundreds of times a second.
	heapRoom = 64 << 20
	// quietBytes a second is what a node allocates with nothing to do.
	quietBytes = 1 << 20
	quietAfter = 12 // seconds; longer than messages stay cached
)

// cacheBytes is the log cache's part of --max-bytes-in-flight. Past 32 MiB a cache serves live consumers no better.
func cacheBytes(maxBytesInFlight int) int { return min(max(maxBytesInFlight/4, 4<<20), 32<<20) }

// manageMemory gives the collector room while the node is busy, and hands memory back once it is quiet. It leaves
// the room alone if GOGC is set.
func manageMemory(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	tune := os.Getenv("GOGC") == ""
	var allocated uint64
	for quiet := quietAfter - 2; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		metrics.Read(samples)
		live, total := max(samples[0].Value.Uint64()+samples[2].Value.Uint64(), 16<<20), samples[1].Value.Uint64()
		percent := 100
		if quiet++; total-allocated > quietBytes {
			quiet, percent = 0, int(max(100*heapRoom/live, 50))
		}
		if allocated = total; tune {
			debug.SetGCPercent(percent)
		}
		if quiet == quietAfter {
			debug.FreeOSMemory()
		}
	}
}
