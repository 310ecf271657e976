package group

import "github.com/halfpast/halfpast/internal/mq"

// The most that one seek reads to try its group's filter.
const (
	MaxSieveMessages = 100_000
	maxSieveBytes    = 64 << 20
)

// Sieve tries a group's filter on the messages that a seek passes, so that its counts can leave out those that the
// group would never be given. It serves every consumer of the seek, and reads each message once.
type Sieve struct {
	// Overflowed says that some message was not tried, as the limits had been reached. That one is still counted.
	Overflowed bool

	tried map[Position]verdict
	bytes int
}

// verdict is what a seek needs to know of a message.
type verdict struct {
	refused bool
	key     uint64
}

// Refused returns the part of a seek's counts that the group's filter refuses. It must come before the seek. parked has
// the queue's parked offsets, from the seek's on. It is not ok if the log cut it short.
func (s *Sieve) Refused(m *Machine, queue int, offset int64, parked map[int64]bool) (refused SeekCounts, ok bool) {
	q := &m.Queues[queue]
	target := max(offset, m.Bounds.Floors[queue])
	from := min(target, q.Next)
	for _, w := range q.Waiting {
		from = min(from, w.From)
	}
	for at := from; at < max(target, q.Next); at++ {
		v, known := s.tried[Position{queue, at}]
		if !known && s.full() {
			s.Overflowed = true
			break
		}
		if !known {
			run := m.Log.Read(queue, at)
			if len(run) == 0 {
				return refused, false
			}
			v = s.try(m.Group, queue, run[:min(int64(len(run)), max(target, q.Next)-at)])
		}
		if !v.refused {
			continue
		}
		// What has been delivered once comes again whatever the filter says now, so it counts if it is skipped.
		w, keyWaits := q.Waiting[v.key]
		undelivered := at >= q.Next || keyWaits && at >= w.From
		_, inSpan := q.At(at)
		switch {
		case at < target && undelivered:
			refused.Skipped++
		case at >= target && !undelivered && !inSpan && !parked[at]:
			refused.Redelivered++
		}
	}
	return refused, true
}

func (s *Sieve) full() bool { return len(s.tried) >= MaxSieveMessages || s.bytes >= maxSieveBytes }

// try tries as many of the messages as the limits allow, and returns the verdict on the first.
func (s *Sieve) try(g *mq.Group, queue int, run []*mq.Message) verdict {
	if s.tried == nil {
		s.tried = map[Position]verdict{}
	}
	for _, message := range run {
		if s.full() {
			break
		}
		s.tried[Position{queue, message.Offset}] = verdict{refused: !message.Matches(g.Filter), key: message.OrderHash()}
		s.bytes += len(message.Meta) + len(message.Body)
	}
	return s.tried[Position{queue, run[0].Offset}]
}
