package history

import (
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// hold is a claim on a queue, key or message. It began during its receive, and cannot have ended before until.
type hold struct {
	sighting
	until time.Time
}

// checkHolders looks for two holds of which neither can have come first.
func (s *subscription) checkHolders() {
	if s.Mode == api.GroupModeBroadcast {
		return
	}
	holds := s.holds()
	for _, thing := range slices.Sorted(maps.Keys(holds)) {
		list := holds[thing]
		slices.SortStableFunc(list, func(a, b hold) int { return a.op.End.Compare(b.op.End) })
		for i, a := range list {
			for _, b := range list[i+1:] {
				if !b.op.End.Before(a.until) {
					break
				}
				repeat := s.Mode == api.GroupModeCluster && a.op.Client == b.op.Client
				if !repeat && a.op.End.Before(b.until) {
					s.report(TwoHolders, []string{a.Label, b.Label}, "%s and %s both held %s", a.op.Client, b.op.Client, thing)
				}
			}
		}
		if s.Mode == api.GroupModeCluster {
			s.checkEpochs(thing, list)
		}
	}
}

// checkEpochs checks that a change of holder renews the epoch, which is what fences off the old one.
func (s *subscription) checkEpochs(queue string, holds []hold) {
	first := map[int64]hold{}
	for _, h := range holds {
		if other, used := first[h.Epoch]; !used {
			first[h.Epoch] = h
		} else if h.Epoch != 0 && other.op.Client != h.op.Client {
			s.report(TwoHolders, []string{other.Label, h.Label}, "%s and %s held %s in one epoch", other.op.Client, h.op.Client, queue)
		}
	}
}

func (s *subscription) holds() map[string][]hold {
	holds := map[string][]hold{}
	streamed := map[streamLane][]hold{}
	for _, op := range s.receives {
		for i := range op.Messages {
			m := sighting{op, &op.Messages[i]}
			thing := s.lane(m.Message)
			if thing == "" {
				thing = "message " + m.Label
			}
			list, until := holds[thing], s.heldUntil(m)
			if s.Mode == api.GroupModeCluster && op.Stream != 0 {
				lane := streamLane{op.Client, op.Stream, thing}
				before := streamed[lane]
				streamed[lane] = append(before, hold{m, until})
				until = earlier(until, s.streamHeldUntil(m, before))
			}
			if n := len(list); s.Mode == api.GroupModeCluster && n > 0 && list[n-1].op == op {
				list[n-1].until = earlier(list[n-1].until, until) // whatever befalls one message may end the queue's hold
			} else {
				holds[thing] = append(list, hold{m, until})
			}
		}
	}
	return holds
}

// streamHeldUntil is when a queue's hold can have ended because of what a stream sent before a delivery. A receive
// repeats what is unsettled, so it shows all that the hold depends on. A stream does not.
func (s *subscription) streamHeldUntil(d sighting, before []hold) time.Time {
	until := never
	for _, h := range before {
		gone := firstEnd(s.settles[h.Label]).Before(d.StoredAt) && len(s.rewinds[h.Label]) == 0
		if !gone {
			until = earlier(until, h.until)
		}
	}
	return until
}

// mayBeLeasedAt is the earliest time at which a delivery's lease can have begun.
func (s *subscription) mayBeLeasedAt(d sighting) time.Time {
	leased := d.op.Start
	if s.byOffset() {
		// This may be a repeat, which runs on the lease of an earlier receive, perhaps one whose reply was lost.
		if unsure, ok := s.firstUnsure[d.op.Client]; ok {
			leased = earlier(leased, unsure)
		}
		for _, other := range s.deliveries[d.Label] {
			if other.op.Client == d.op.Client {
				leased = earlier(leased, other.op.Start)
			}
		}
	}
	return later(leased, d.StoredAt)
}

// heldUntil is the earliest time at which a delivery can have left its consumer's hands.
func (s *subscription) heldUntil(d sighting) time.Time {
	until := s.mayBeLeasedAt(d).Add(s.Lease - clockSlack)
	until = earlier(until, s.mayExpireAt(d.Message))
	for _, end := range slices.Concat(s.settles[d.Label], s.returns[d.Label], s.seeksOf(d.Message)) {
		if over := end.op.Outcome == OK && end.op.End.Before(d.op.Start); end.possible() && !over {
			until = earlier(until, end.op.Start)
		}
	}
	return later(until, d.op.Start)
}
