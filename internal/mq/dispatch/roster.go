package dispatch

import (
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// tidyAt is by how much a roster may grow before it is tidied, in the modes whose steps have no use for it.
const tidyAt = 4096

// roster is the named consumers that are active on this node: those that poll or stream, and for one lease after. The
// state hears of them only when it matters, so that an idle group does not write.
type roster struct {
	byName map[string]*presence
	all    []*presence // in the order of their coming, so that a step does not depend on the order of a map
	tidied int         // how many were left when it was last tidied
}

type presence struct {
	name  string
	open  int       // polls and streams
	left  time.Time // when the last of them ended
	noted bool      // a step has told the state of it
}

// activeUntil returns when the consumer stops being active if it does nothing more.
func (p *presence) activeUntil(lease time.Duration, now time.Time) time.Time {
	if p.open > 0 {
		return now.Add(lease)
	}
	return p.left.Add(lease)
}

func (r *roster) enter(name string) {
	if name == "" {
		return
	}
	p := r.byName[name]
	if p == nil {
		if r.byName == nil {
			r.byName = map[string]*presence{}
		}
		p = &presence{name: name}
		r.byName[name] = p
		r.all = append(r.all, p)
	}
	p.open++
}

func (r *roster) leave(name string, now time.Time) {
	if p := r.byName[name]; p != nil {
		p.open--
		p.left = now
	}
}

// tidy forgets the consumers that are no longer active.
func (r *roster) tidy(lease time.Duration, now time.Time) {
	r.all = slices.DeleteFunc(r.all, func(p *presence) bool {
		if p.activeUntil(lease, now).After(now) {
			return false
		}
		delete(r.byName, p.name)
		return true
	})
	r.tidied = len(r.all)
}

// attend tells the state which consumers are active, in the modes in which that decides who gets what.
func (r *roster) attend(m *group.Machine, now time.Time) {
	byOffset := m.Group.ByOffset()
	if byOffset || len(r.all) > r.tidied+tidyAt {
		r.tidy(m.Group.Lease, now)
	}
	if !byOffset || m.Absent {
		return
	}
	backlog := m.Lag() > 0
	for _, p := range r.all {
		if p.open > 0 || m.Group.Mode == mq.ModeCluster {
			m.Attend(p.name, p.activeUntil(m.Group.Lease, now), backlog || !p.noted)
			p.noted = true
		}
	}
}

// Consumers returns the names of the consumers that are active on this node.
func (c *Core) Consumers(lease time.Duration, now time.Time) (names []string) {
	for _, p := range c.consumers.all {
		if p.activeUntil(lease, now).After(now) {
			names = append(names, p.name)
		}
	}
	return names
}
