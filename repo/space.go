package repo

import (
	"context"
	"fmt"
	"sync"

	"github.com/cespare/xxhash/v2"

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
	share      chan struct{}
	statements sync.Map // each statement as it is sent, by its text for the default namespace
	enforced   enforced
}

func newSpace(namespace string, poolSize int32) *space {
	if namespace == mq.DefaultNamespace {
		return &space{namespace: namespace, schemaName: pgschema.Default}
	}
	const shifts = 1 << 24
	return &space{
		namespace:  namespace,
		schemaName: pgschema.Of(namespace),
		lockShift:  lockClasses * int32(1+xxhash.Sum64String(namespace)%shifts),
		share:      make(chan struct{}, max(poolSize/2, 1)),
	}
}

func (s *space) isDefault() bool { return s.share == nil }

// sql returns a statement for this namespace's schema.
func (s *space) sql(text string) string {
	if s.isDefault() {
		return text
	}
	if known, ok := s.statements.Load(text); ok {
		return known.(string)
	}
	rewritten := pgschema.Rewrite(text, s.schemaName)
	s.statements.Store(text, rewritten)
	return rewritten
}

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
