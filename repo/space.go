package repo

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/singleflight"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/pgschema"
)

// space is what sets one namespace's statements apart from another's on the connections that they share.
type space struct {
	namespace  string
	schemaName string
	// lockShift is added to each class of advisory locks. It comes from the name, so that all nodes agree on it even
	// while one of them has yet to hear that the namespace was deleted and made anew.
	lockShift int32
	// share has room for as many callers as may hold connections at once, so that a namespace which is flooded or stuck
	// leaves some to the others. It is nil for the default namespace, which has no such limit.
	share    chan struct{}
	enforced enforced

	place     atomic.Pointer[placement] // nil until the namespace has been looked for
	locating  singleflight.Group
	locatedAt atomic.Pointer[time.Time]
}

func newSpace(namespace string, home *server) *space {
	s := &space{namespace: namespace, schemaName: pgschema.Of(namespace)}
	if namespace == mq.DefaultNamespace {
		s.place.Store(&placement{server: home, schema: s.schemaName})
		return s
	}
	const shifts = 1 << 24
	s.lockShift = lockClasses * int32(1+xxhash.Sum64String(namespace)%shifts)
	s.share = make(chan struct{}, max(home.pool.Config().MaxConns/2, 1))
	return s
}

func (s *space) isDefault() bool { return s.share == nil }

// enter waits until the namespace may take a connection. The caller then calls leave.
func (s *space) enter(ctx context.Context) error {
	if s.isDefault() {
		return nil
	}
	select {
	case s.share <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("namespace %s has its share of the connections in use: %w", s.namespace, ctx.Err())
	}
}

func (s *space) leave() {
	if !s.isDefault() {
		<-s.share
	}
}
