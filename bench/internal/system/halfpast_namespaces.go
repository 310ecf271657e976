package system

import (
	"sync/atomic"

	"github.com/halfpast/halfpast/bench/internal/rig"
)

// Namespaced is a topic in each of several namespaces, which share the publishers between them. It can only be
// published to.
type Namespaced struct {
	System
	Topics []*Topic
	Turns  *atomic.Int64
}

// Publisher returns a client of the next namespace.
func (n Namespaced) Publisher(t *rig.Turn) Publish {
	return n.Topics[int(n.Turns.Add(1))%len(n.Topics)].Publisher(t)
}

// Appended counts the messages of all the topics.
func (n Namespaced) Appended(t *rig.Turn) (count int) {
	for _, topic := range n.Topics {
		count += topic.Status(t, topic.Path(), "appended")
	}
	return count
}
