package history

import (
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// These checks hold for groups that are never purged or sought, and whose dead letters are redriven only once a list
// has shown them. So a message's first death is seen by some list, though not the lost replies that may have led to it.

// listed reports whether a death was seen in a list, and not asked for by a nack.
func (s sighting) listed() bool { return s.op.Kind != DeadLetter }

func (s *subscription) deadInTheEnd(m *Message) bool {
	return slices.ContainsFunc(s.deaths[m.Label], func(death sighting) bool { return death.op == s.final })
}

// mayDieAt is the earliest time at which a message can have become a dead letter.
func (s *subscription) mayDieAt(label string) time.Time {
	// A redrive takes the letters of all broadcast consumers, even one that died after the list, and so unseen.
	diedSomeTime := len(s.deaths[label]) > 0 || slices.ContainsFunc(s.deliveries[label], func(d sighting) bool { return d.Redriven })
	if s.Mode == api.GroupModeBroadcast && diedSomeTime && firstStart(s.redrives[label]).Before(firstEnd(s.deaths[label])) {
		return time.Time{}
	}
	at := firstStart(s.deaths[label])
	for _, death := range s.deaths[label] {
		if death.listed() {
			at = earlier(at, death.DeadAt.Add(-clockSlack))
		}
	}
	return at
}

// checkLetterKept checks that there is one dead letter, and that it goes only when its redrive is settled.
func (s *subscription) checkLetterKept(m *Message) {
	about, deaths := []string{m.Label}, s.deaths[m.Label]
	redriveSettled := slices.ContainsFunc(s.settles[m.Label], func(settle sighting) bool { return settle.possible() && settle.Redriven })
	if slices.ContainsFunc(deaths, sighting.effective) && !s.deadInTheEnd(m) && !redriveSettled {
		s.report(LetterLost, about, "it is not among the final dead letters, and nobody settled a redrive of it")
	}
	for i, death := range deaths {
		if !death.listed() {
			continue
		}
		if i > 0 && deaths[i-1].op == death.op {
			s.report(Duplicated, about, "it is two dead letters")
			return
		}
		if slices.ContainsFunc(s.settles[m.Label], func(ack sighting) bool { return ack.acked() && ack.op.End.Before(death.op.Start) }) {
			s.report(DeadAndSettled, about, "it was a dead letter after an ack had settled it")
			return
		}
	}
}

// checkDeadStaysDead checks that a dead letter is delivered only as a redrive that somebody asked for.
func (s *subscription) checkDeadStaysDead(m *Message) {
	about, redrives := []string{m.Label}, s.redrives[m.Label]
	for _, d := range s.deliveries[m.Label] {
		if d.Redriven && firstStart(redrives).After(d.op.End) {
			s.report(DeadDelivered, about, "it came as a redrive that nobody had asked for")
			return
		}
		for _, death := range s.deaths[m.Label] {
			redriven := d.Redriven && anyBetween(redrives, death.op.Start, d.op.End)
			if death.effective() && death.op.End.Before(d.op.Start) && !redriven {
				s.report(DeadDelivered, about, "%s got it", d.op.Client)
				return
			}
		}
	}
}

// checkRedriven checks that no list shows the very death that a redrive has undone.
func (s *subscription) checkRedriven(m *Message) {
	for _, redrive := range s.redrives[m.Label] {
		// A redrive leaves what died after it began, by its node's clock.
		if !redrive.effective() || redrive.DeadAt.Add(clockSlack).After(redrive.op.Start) {
			continue
		}
		for _, death := range s.deaths[m.Label] {
			same := death.listed() && death.DeadAt.Equal(redrive.DeadAt) && death.Consumer == redrive.Consumer
			if same && redrive.op.End.Before(death.op.Start) {
				s.report(RedriveIgnored, []string{m.Label}, "it was still a dead letter afterwards")
				return
			}
		}
	}
}

// checkAttempts checks that a message gets all of its attempts, unless its consumer gives up, and no more.
func (s *subscription) checkAttempts(m *Message) {
	about, deaths := []string{m.Label}, s.deaths[m.Label]
	for _, d := range s.deliveries[m.Label] {
		if s.MaxAttempts > 0 && d.Attempt > s.MaxAttempts {
			s.report(WrongAttempts, about, "it was delivered for attempt %d of %d", d.Attempt, s.MaxAttempts)
			return
		}
	}
	givenUp := firstStart(slices.DeleteFunc(slices.Clone(deaths), sighting.listed))
	for _, death := range deaths {
		exhausted := s.MaxAttempts > 0 && death.Attempt >= s.MaxAttempts
		if death.listed() && !exhausted && givenUp.After(death.op.End) {
			s.report(WrongAttempts, about, "it was dead-lettered after %d attempts of %d", death.Attempt, s.MaxAttempts)
			return
		}
	}
}
