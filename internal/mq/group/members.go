package group

import (
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Attend notes that a consumer is active until a time. Other nodes need that only to work out shares, so it is
// stored only in a cluster group, when urgent (the consumer is new here, or there is work to share), and not for a
// small step. That keeps an idle group from writing.
func (m *Machine) Attend(consumer string, until time.Time, urgent bool) {
	if m.Group.Mode == mq.ModeBroadcast && m.now >= m.SeenUntil {
		m.SeenUntil = m.now + min(m.Group.ConsumerExpiry/8, time.Hour).Milliseconds()
		m.Dirty = true
	}
	member := m.Members[consumer]
	if m.Group.Mode != mq.ModeCluster || !urgent {
		return
	}
	gain := until.UnixMilli() - max(member.Until, m.now)
	worthAWrite := m.Dirty || member.Until == 0 || gain > m.Group.Lease.Milliseconds()/4
	if gain > 0 && worthAWrite {
		member.Until = until.UnixMilli()
		m.setMember(consumer, member)
	}
}

func (m *Machine) setMember(consumer string, member Member) {
	set(&m.Members, consumer, member)
	m.Dirty = true
}

// dropIdleMembers forgets the consumers that are no longer active, which is not worth a write of its own.
func (m *Machine) dropIdleMembers() {
	if m.Group.Mode == mq.ModeBroadcast {
		return
	}
	for name, member := range m.Members {
		if member.Until <= m.now {
			delete(m.Members, name)
		}
	}
}

// OpenStream returns the id of a consumer's new stream in an offset mode. It replaces the consumer's older ones.
func (m *Machine) OpenStream(consumer string) int64 {
	until := max(m.Members[consumer].Until, m.now+m.Group.Lease.Milliseconds())
	m.setMember(consumer, Member{Until: until, Stream: m.next()})
	return m.Clock
}

// Replaced reports whether the consumer has opened a stream since the given one.
func (m *Machine) Replaced(consumer string, stream int64) bool {
	if !m.Group.ByOffset() {
		return false
	}
	// An idle member is forgotten, and its stream with it. Two streams would then take the same messages from each
	// other without end, so what was sent on the newer one counts too.
	replaced := m.Members[consumer].Stream > stream
	for i := range m.Queues {
		if q := &m.Queues[i]; q.Holder == consumer {
			q.each(everyPage, func(s *Span) { replaced = replaced || s.Stream > stream && s.Consumer == consumer })
		}
	}
	return replaced
}

// share returns how many queues a consumer may hold.
func (m *Machine) share(consumer string) int {
	if m.Group.Mode == mq.ModeBroadcast {
		return len(m.Queues)
	}
	active := len(m.Members)
	if _, counted := m.Members[consumer]; !counted {
		active++
	}
	return (len(m.Queues) + active - 1) / active
}

// Join gives an absent broadcast consumer its place in the queues.
func (m *Machine) Join(offsets []int64) {
	for i, offset := range offsets {
		m.Queues[i].Next = offset
		m.Queues[i].renewEpoch(m.next())
	}
	m.Absent = false
}

// Forget makes a broadcast consumer absent if it has been idle for too long, and returns how many messages of the
// log it leaves. Its dead letters stay, redriven or not.
func (m *Machine) Forget() (left int64, forgotten bool) {
	if m.Absent || m.now < m.SeenUntil+m.Group.ConsumerExpiry.Milliseconds() {
		return 0, false
	}
	left = m.Lag() - m.Redriving + m.Expired
	for queue := range m.Queues {
		m.clearLog(queue)
		m.Queues[queue].Cursor = Cursor{}
		m.Queues[queue].update(everyPage, (*Span).void)
	}
	m.Absent = true
	m.Members = nil
	m.Stalls = nil
	m.Expired = 0
	m.Dirty = true
	return left, true
}
