package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/halfpast/halfpast/internal/cadence"
)

const (
	// heapRoom is how much garbage may gather between collections. A node's live heap is small and its messages are
	// short-lived, so Go's default of "as much as is live" would collect hundreds of times a second.
	heapRoom = 64 << 20
	// slowHeapRoom is enough while garbage gathers slowly. What lasts is then not scattered over a large heap, where it
	// would keep most of the pages from being handed back.
	slowHeapRoom = 20 << 20
	// leastHeapRoom is how much may gather even when memory is short, or the node would do nothing but collect.
	leastHeapRoom = 12 << 20
	// quietBytes a second is what a node allocates with nothing to do.
	quietBytes = 1 << 20
	// quietAfter is how many quiet seconds pass before memory is handed back. It is longer than messages stay cached.
	quietAfter = 12
)

// cacheBytes is the log cache's part of --max-bytes-in-flight. Past 32 MiB a cache serves live consumers no better.
func cacheBytes(maxBytesInFlight int) int { return min(max(maxBytesInFlight/4, 4<<20), 32<<20) }

// manageMemory gives the collector room while the node is busy, and hands memory back once it is quiet. It leaves
// the room alone if GOGC is set.
func manageMemory(ctx context.Context) {
	tune := os.Getenv("GOGC") == ""
	var allocated int64
	quiet := quietAfter - 2 // So that what starting up took is soon handed back.
	for cadence.Node().Wait(ctx, time.Second) {
		heap := readHeap()
		percent := 100
		quiet++
		if heap.allocated-allocated > quietBytes {
			quiet = 0
			percent = busyGCPercent(heap.live, heap.allocated-allocated)
		}
		allocated = heap.allocated
		if tune {
			debug.SetGCPercent(percent)
		}
		if quiet == quietAfter {
			debug.FreeOSMemory()
		}
	}
}

// busyGCPercent gives room for two seconds' garbage, within bounds.
func busyGCPercent(live, allocatedInASecond int64) int {
	room := min(max(2*allocatedInASecond, slowHeapRoom), heapRoom)
	return int(min(max(100*room/max(live, 1), 50), 400))
}

// limitMemory keeps garbage from taking the process past --max-bytes-in-flight. The limit is soft, and follows what
// is live after each collection, as connections and uploads come on top. It does nothing if GOMEMLIMIT or GOGC is set.
func (c *serveCommand) limitMemory(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" || os.Getenv("GOGC") != "" {
		return
	}
	budget := int64(c.MaxBytesInFlight)
	var current int64
	for {
		heap := readHeap()
		needed := heap.live + heap.overhead
		limit := max(budget, needed+leastHeapRoom+max(needed-budget, 0)/2)
		if limit != current { // Setting it stops every goroutine for a moment.
			debug.SetMemoryLimit(limit)
			current = limit
		}
		select {
		case <-ctx.Done():
			return
		case <-nextCollection():
		}
	}
}

// nextCollection returns a channel that closes after the garbage collector has next run.
func nextCollection() <-chan struct{} {
	collected := make(chan struct{})
	runtime.AddCleanup(new(*byte), func(done chan struct{}) { close(done) }, collected)
	return collected
}

// heapSizes are the runtime's figures, in bytes.
type heapSizes struct {
	live      int64 // as of the last collection, with the stacks
	allocated int64 // since the start
	overhead  int64 // the runtime's own, and the unused parts of its blocks
}

func readHeap() heapSizes {
	sum := func(names ...string) (total int64) {
		for _, name := range names {
			sample := []metrics.Sample{{Name: name}}
			metrics.Read(sample)
			total += int64(sample[0].Value.Uint64())
		}
		return total
	}
	return heapSizes{
		live:      sum("/gc/heap/live:bytes", "/memory/classes/heap/stacks:bytes"),
		allocated: sum("/gc/heap/allocs:bytes"),
		overhead: sum("/memory/classes/heap/unused:bytes", "/memory/classes/metadata/other:bytes",
			"/memory/classes/metadata/mspan/inuse:bytes", "/memory/classes/other:bytes", "/memory/classes/profiling/buckets:bytes"),
	}
}
