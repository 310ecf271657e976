package history

import "slices"

// seeksOf returns the seeks that may have moved a message's queue. Each ends whatever hold there is on the message.
func (s *subscription) seeksOf(m *Message) (seeks []sighting) {
	for _, op := range s.seeks {
		if _, moved := op.Targets[m.Place.Queue]; moved {
			seeks = append(seeks, sighting{op, &Message{Label: m.Label, Place: m.Place}})
		}
	}
	return seeks
}

// skips reports whether a seek goes to after the message, which finishes it. Any other seek makes it come again.
func (s sighting) skips() bool { return s.op.Targets[s.Place.Queue] > s.Place.Offset }

func (s *subscription) indexSeeks() {
	for _, m := range s.log() {
		for _, seek := range s.seeksOf(m) {
			if seek.skips() {
				s.skips[m.Label] = append(s.skips[m.Label], seek)
			} else {
				s.rewinds[m.Label] = append(s.rewinds[m.Label], seek)
			}
		}
	}
}

// checkSkipped checks that a message that a seek has passed comes only after another seek has gone back to it.
func (s *subscription) checkSkipped(m *Message) {
	for _, d := range s.deliveries[m.Label] {
		for _, skip := range s.skips[m.Label] {
			passed := skip.effective() && skip.op.End.Before(d.op.Start) && !d.Redriven
			if passed && !anyBetween(s.rewinds[m.Label], skip.op.Start, d.op.End) {
				s.report(SeekIgnored, []string{m.Label}, "it was delivered after a seek past it")
				return
			}
		}
	}
}

// replayOwed reports whether a seek went back to the message for good, and it was not delivered and settled since.
func (s *subscription) replayOwed(m *Message) bool {
	seeks := s.seeksOf(m)
	skips := slices.DeleteFunc(slices.Clone(seeks), func(seek sighting) bool { return !seek.skips() })
	for _, seek := range seeks {
		since := seek.op.Start
		if seek.skips() || !seek.effective() || anyBetween(skips, since, never) {
			continue
		}
		if !anyBetween(s.deliveries[m.Label], since, never) || !anyBetween(s.settles[m.Label], since, never) {
			return true
		}
	}
	return false
}

// checkOldReceipts checks that a receipt from before a seek settles nothing after it.
func (s *subscription) checkOldReceipts(m *Message) {
	for _, ack := range s.settles[m.Label] {
		if !ack.acked() || ack.Receipt == "" {
			continue
		}
		issued := never
		for _, d := range s.deliveries[m.Label] {
			if d.Receipt == ack.Receipt {
				issued = earlier(issued, d.op.End)
			}
		}
		for _, seek := range s.seeksOf(m) {
			if seek.effective() && issued.Before(seek.op.Start) && seek.op.End.Before(ack.op.Start) {
				s.report(OldReceipt, []string{m.Label}, "%s settled it", ack.op.Client)
				return
			}
		}
	}
}
