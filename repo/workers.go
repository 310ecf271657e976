package repo

import (
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/citus"
	"github.com/halfpast/halfpast/internal/pgurl"
)

// workerMemory is how long a node goes on watching a worker after its last call there. Its connections then close by
// themselves, so a worker that has been taken out of the cluster is soon left alone.
const workerMemory = time.Minute

// workers are the Citus workers that this node has had reason to use. On plain PostgreSQL there are none.
type workers struct {
	url     string // the coordinator's, which also says how to sign in to a worker
	options Options

	mu        sync.Mutex
	byAddress map[citus.Address]*worker
	closed    bool
}

type worker struct {
	*server
	firstBeats sync.Once
}

// worker returns the server at an address, whether or not that answers.
func (r *database) worker(ctx context.Context, address citus.Address) (*server, error) {
	w, err := r.workers.at(address, r.home)
	if err != nil {
		return nil, err
	}
	// Its clock, and whether its commits wait for a standby, must be known before it is used.
	w.firstBeats.Do(func() { _ = Nodes{r}.firstBeats(ctx, w.server) }) // a failure marks it as down
	return w.server, nil
}

func (all *workers) at(address citus.Address, home *server) (*worker, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if w := all.byAddress[address]; w != nil {
		return w, nil
	}
	if all.closed {
		return nil, net.ErrClosed
	}
	config, err := pgurl.ParseAt(all.url, address.Host, address.Port)
	if err != nil {
		return nil, err
	}
	s := newServer(net.JoinHostPort(address.Host, strconv.Itoa(address.Port)))
	s.clock.offset.Store(home.clock.offset.Load())
	// Citus itself needs whole sessions at this address, so it is not that of a transaction pooler.
	if err := s.connect(context.Background(), config, Options{PoolSize: all.options.PoolSize, Pooler: PoolerNone}); err != nil {
		return nil, err
	}
	w := &worker{server: s}
	all.byAddress[address] = w
	return w, nil
}

// inUse returns the workers that this node has lately called, or tried to.
func (all *workers) inUse() (servers []*server) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, w := range all.byAddress {
		if time.Since(time.Unix(w.usedAt.Load(), 0)) < workerMemory {
			servers = append(servers, w.server)
		}
	}
	return servers
}

func (all *workers) close() {
	all.mu.Lock()
	all.closed = true
	open := slices.Collect(maps.Values(all.byAddress))
	all.mu.Unlock()
	for _, w := range open {
		w.close()
	}
}

// Worker is a Citus worker that this node uses.
type Worker struct {
	Address   string
	Reachable bool // as of the last heartbeat

	nodes  Nodes
	server *server
}

// Workers returns the workers that this node has used in the last minute.
func (r Nodes) Workers() []Worker {
	return mapSlice(r.workers.inUse(), func(s *server) Worker {
		return Worker{Address: s.address, Reachable: s.down.Load() == nil, nodes: r, server: s}
	})
}

// Heartbeat is Nodes.Heartbeat for a worker. While it finds the worker unreachable, calls to that fail at once, so that
// they hold nothing which other namespaces need.
func (w Worker) Heartbeat(ctx context.Context) (Heartbeat, error) { return w.nodes.beat(ctx, w.server) }
