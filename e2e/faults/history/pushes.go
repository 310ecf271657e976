package history

import (
	"fmt"
	"time"
)

// failingAfter is how many failures in a row make a push group only probe, at most once in probeGap.
const (
	failingAfter = 10
	probeGap     = time.Second
)

// Push describes an ordered push group with no limit on attempts.
type Push struct {
	Name        string
	MaxInFlight int
	Lease       time.Duration
}

// checkPushes checks that the endpoint took every message, each key's in order, and was only probed while it was down.
func (c *checker) checkPushes() {
	if c.Push == nil {
		return
	}
	firstSent := map[string]time.Time{}
	firstTaken := map[string]time.Time{}
	var outage []*Op
	for _, op := range c.ops {
		if op.Kind != Pushed {
			continue
		}
		label := op.Messages[0].Label
		if firstSent[label].IsZero() {
			firstSent[label] = op.Start
		}
		if op.Outcome != OK {
			outage = append(outage, op)
			continue
		}
		if firstTaken[label].IsZero() {
			firstTaken[label] = op.Start
		}
		c.checkOutage(outage)
		outage = nil
	}
	c.checkOutage(outage)

	lastOfKey := map[string]string{}
	for _, m := range c.audit.Messages { // a key's messages are in one queue, so the audit has them in order
		if firstTaken[m.Label].IsZero() {
			c.flagPush(Unsettled, "its endpoint never took it", m.Label)
			continue
		}
		if before, ok := lastOfKey[m.Key]; ok && m.Key != "" && firstSent[m.Label].Before(firstTaken[before]) {
			c.flagPush(Reordered, "it was pushed before the endpoint had taken the one before it", m.Label, before)
		}
		lastOfKey[m.Key] = m.Label
	}
}

// checkOutage bounds a run of pushes that all failed. Each costs an attempt, so this bounds what an outage charges.
func (c *checker) checkOutage(failed []*Op) {
	// One message that fails again and again is no outage, so only the changes of message count.
	var changes int
	for i := 1; i < len(failed); i++ {
		if failed[i].Messages[0].Label != failed[i-1].Messages[0].Label {
			changes++
		}
	}
	if changes == 0 {
		return
	}
	lasted := failed[len(failed)-1].Start.Sub(failed[0].Start)
	window := c.Push.MaxInFlight
	// Each success from before the outage that is stored late starts the count again, and the outcomes of a whole
	// window can be lost with their node once in each lease.
	untilFailing := (failingAfter + window) * (1 + window)
	lost := window * int(1+lasted/c.Push.Lease)
	probes := int(1 + lasted/(probeGap-clockSlack))
	if most := untilFailing + lost + probes; changes > most {
		c.flagPush(OutageCharged, fmt.Sprintf("%d pushes failed in %v, and at most %d should have", changes, lasted, most), failed[0].Messages[0].Label)
	}
}

func (c *checker) flagPush(flaw Flaw, detail string, labels ...string) {
	c.found = append(c.found, Anomaly{Flaw: flaw, Detail: detail, Group: c.Push.Name, About: labels})
}
