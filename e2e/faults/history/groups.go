package history

import (
	"fmt"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// subscription is a group, or one consumer of a broadcast group: each gets every message.
// Its maps are by label, and its lists in order of Start.
type subscription struct {
	*checker
	Group
	receives    []*Op
	seeks       []*Op
	final       *Op // the group's audit, if there is one
	deliveries  map[string][]sighting
	settles     map[string][]sighting
	returns     map[string][]sighting
	skips       map[string][]sighting // seeks to after the message
	rewinds     map[string][]sighting // seeks to it, or to before it
	deaths      map[string][]sighting // nacks as dead, and lists that showed it
	redrives    map[string][]sighting
	firstUnsure map[string]time.Time // by consumer: the first receive or stream that may have leased what it did not show
}

// groupChecks are run on each subscription.
var groupChecks = []func(*subscription){
	eachMessage((*subscription).checkSettledOnce),
	eachMessage((*subscription).checkSkipped),
	eachMessage((*subscription).checkOldReceipts),
	eachMessage((*subscription).checkLetterKept),
	eachMessage((*subscription).checkDeadStaysDead),
	eachMessage((*subscription).checkRedriven),
	eachMessage((*subscription).checkAttempts),
	eachMessage((*subscription).checkPutOff),
	eachMessage((*subscription).checkTTL),
	(*subscription).checkRate,
	(*subscription).checkMaxInFlight,
	(*subscription).checkDeliveryOrder,
	(*subscription).checkHolders,
	(*subscription).checkKeptUntilFinished,
}

func eachMessage(check func(*subscription, *Message)) func(*subscription) {
	return func(s *subscription) {
		for _, m := range s.log() {
			check(s, m)
		}
	}
}

func (c *checker) checkGroups() {
	for _, g := range c.Groups {
		consumers := []string{""}
		if g.Mode == api.GroupModeBroadcast {
			consumers = g.Consumers
		}
		before := len(c.found)
		var subscriptions []*subscription
		for _, consumer := range consumers {
			s := c.subscribe(g, consumer)
			subscriptions = append(subscriptions, s)
			for _, check := range groupChecks {
				check(s)
			}
		}
		c.checkAllFinished(subscriptions)
		for i := before; i < len(c.found); i++ {
			c.found[i].Group = g.Name
		}
	}
}

// subscribe gathers a group's operations or, if a consumer is named, those that concern it.
func (c *checker) subscribe(g Group, consumer string) *subscription {
	s := &subscription{
		checker: c, Group: g, firstUnsure: map[string]time.Time{},
		deliveries: map[string][]sighting{}, settles: map[string][]sighting{}, returns: map[string][]sighting{},
		skips: map[string][]sighting{}, rewinds: map[string][]sighting{},
		deaths: map[string][]sighting{}, redrives: map[string][]sighting{},
	}
	lists := map[Kind][]map[string][]sighting{
		Receive: {s.deliveries}, Ack: {s.settles}, Advance: {s.settles}, Return: {s.returns},
		DeadLetter: {s.returns, s.deaths}, ListDead: {s.deaths}, AuditGroup: {s.deaths}, Redrive: {s.redrives},
	}
	for _, op := range c.ops {
		listing := op.Kind == ListDead || op.Kind == AuditGroup
		byOperator := listing || op.Kind == Seek || op.Kind == Redrive
		if op.Group != g.Name || consumer != "" && op.Client != consumer && !byOperator {
			continue
		}
		s.noteOp(op)
		for i, m := range op.Messages {
			if listing && m.Consumer != consumer {
				continue
			}
			for _, list := range lists[op.Kind] {
				list[m.Label] = append(list[m.Label], sighting{op, &op.Messages[i]})
			}
		}
	}
	s.indexSeeks()
	return s
}

func (s *subscription) noteOp(op *Op) {
	switch {
	case op.Kind == Receive && op.Outcome == OK:
		s.receives = append(s.receives, op)
	case op.Kind == Seek && op.Outcome != Failed:
		s.seeks = append(s.seeks, op)
	case op.Kind == AuditGroup && op.Outcome == OK:
		s.final = op
	case op.Kind == Receive && op.Outcome == Unknown, op.Kind == Open && op.Outcome != Failed:
		if _, noted := s.firstUnsure[op.Client]; !noted {
			s.firstUnsure[op.Client] = op.Start
		}
	}
}

// acked reports whether a settle certainly was the one that finished its message. A commit of offsets never shows
// that: it also succeeds for what was settled, dead-lettered or deleted before.
func (s sighting) acked() bool { return s.op.Kind == Ack && s.effective() }

// checkSettledOnce checks that only a seek brings a settled message back.
func (s *subscription) checkSettledOnce(m *Message) {
	settles, rewinds := s.settles[m.Label], s.rewinds[m.Label]
	if acks := count(settles, sighting.acked); acks > 1+len(rewinds) {
		s.report(Duplicated, []string{m.Label}, "%d acks settled it", acks)
		return
	}
	for _, d := range s.deliveries[m.Label] {
		for _, settle := range settles {
			settled := settle.acked() || settle.effective() && !d.Redriven
			if settled && settle.op.End.Before(d.op.Start) && !anyBetween(rewinds, settle.op.Start, d.op.End) {
				s.report(Duplicated, []string{m.Label}, "it was delivered after it was settled")
				return
			}
		}
	}
}

// checkAllFinished checks that each of a group's subscriptions finished each message, or counted it as expired.
func (c *checker) checkAllFinished(subscriptions []*subscription) {
	var unfinished []Anomaly
	for _, s := range subscriptions {
		for _, m := range slices.Concat(c.log(), c.unseen()) {
			if flaw, detail := s.unfinished(m); flaw != "" {
				unfinished = append(unfinished, Anomaly{Flaw: flaw, Detail: detail, About: []string{m.Label}})
			}
		}
	}
	unfinished = c.checkTTLExpired(subscriptions, unfinished)
	c.found = append(c.found, c.checkExpired(subscriptions, unfinished)...)
}

// unfinished says what is wrong with a message that the subscription cannot have finished.
func (s *subscription) unfinished(m *Message) (flaw Flaw, detail string) {
	switch {
	case s.deadInTheEnd(m):
		return "", ""
	case s.replayOwed(m):
		return SeekIgnored, "it was not delivered and settled after a seek to it"
	case slices.ContainsFunc(s.seeksOf(m), sighting.skips):
		return "", ""
	case len(s.deliveries[m.Label]) == 0:
		return Unsettled, "it was never delivered"
	case !slices.ContainsFunc(s.settles[m.Label], sighting.possible):
		return Unsettled, "it was delivered, and nobody settled it"
	default:
		return "", ""
	}
}

// mayFinishAt is the earliest time at which a message can have been settled, sought past or dead-lettered.
func (s *subscription) mayFinishAt(label string) time.Time {
	at := earlier(firstStart(s.settles[label]), firstStart(s.skips[label]))
	return earlier(at, s.mayDieAt(label))
}

// byOffset reports whether consumers take whole queues.
func (s *subscription) byOffset() bool {
	return s.Mode == api.GroupModeCluster || s.Mode == api.GroupModeBroadcast
}

// lane names the messages that a message must keep its order with, if any.
func (s *subscription) lane(m *Message) string {
	switch {
	case m.Redriven:
		return ""
	case s.byOffset():
		return fmt.Sprint("queue ", m.Place.Queue)
	case s.Mode == api.GroupModeOrdered && m.Key != "":
		return "key " + m.Key
	default:
		return ""
	}
}

// streamLane is something on one stream of one consumer.
type streamLane struct {
	consumer string
	stream   int
	name     string
}

// checkDeliveryOrder checks that each delivery's predecessor may have been finished, or came just before it.
func (s *subscription) checkDeliveryOrder() {
	predecessors, last := map[string]*Message{}, map[string]*Message{}
	for _, m := range s.log() {
		if lane := s.lane(m); lane != "" {
			predecessors[m.Label] = last[lane]
			last[lane] = m
		}
	}
	streamed := map[streamLane]bool{} // a stream of whole queues is one long reply
	for _, op := range s.receives {
		inReply := map[string]bool{}
		for _, m := range op.Messages {
			before := predecessors[m.Label]
			if before != nil && !m.Redriven && !inReply[before.Label] && !streamed[streamLane{op.Client, op.Stream, before.Label}] {
				mayGoAt := earlier(s.mayExpireAt(before), mayPassTTLAt(before))
				if earlier(s.mayFinishAt(before.Label), mayGoAt).After(op.End) {
					s.report(Reordered, []string{before.Label, m.Label}, "%s got the second while the first was unsettled", op.Client)
				}
			}
			inReply[m.Label] = true
			streamed[streamLane{op.Client, op.Stream, m.Label}] = op.Stream != 0 && s.byOffset()
		}
	}
}
