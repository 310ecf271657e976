package dispatch

import "time"

// recheckAfter is the longest that consumers wait on a state that nothing has shown to be the latest. It is the longest
// wait of a poll by default, so a stream costs no more than a consumer that polls.
const recheckAfter = time.Minute

// Watch is what a core's waiters rely on. Hints can be lost, so the node checks it every so often while anyone waits.
type Watch struct {
	groupVersion int64
	backlog      bool
	provedAt     time.Time
}

// Watch returns what the waiters rely on as of now.
func (c *Core) Watch() Watch {
	w := Watch{backlog: c.backlog, provedAt: c.provedAt}
	if c.group != nil {
		w.groupVersion = c.group.Version
	}
	return w
}

// Stale reports whether the core should be sent [StateChanged], given its group's stored version, which is 0 if the
// group is gone. While there is a backlog, any step of another node may have freed some of it. Without one, only an
// operator can make work, and that changes the group's version unless the node that does it dies half way.
func (w Watch) Stale(groupVersion int64, now time.Time) bool {
	return w.backlog || groupVersion != w.groupVersion || !within(recheckAfter, w.provedAt, now)
}
