package broker

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/internal/webhook"
)

const (
	// maxPushes and maxPushBytes bound what one group has in flight from one node, whatever its max_in_flight.
	maxPushes    = 1000
	maxPushBytes = 16 << 20
	// pushStepBytes bounds what a pusher takes in one step, past the first message.
	pushStepBytes = 1 << 20
	// pusherIdleAfter is how long a pusher stays with nothing to do.
	pusherIdleAfter = 5 * time.Second
	// pusherPause is how long it leaves the database alone after a step has failed.
	pusherPause = 250 * time.Millisecond
	// maxGather is how long outcomes wait for those of half the pushes in flight, so that they share a commit.
	maxGather = time.Millisecond
)

// PushRoom bounds the messages that a node's pushes hold in memory. A group with none in flight may always take one, so
// that endpoints which hang cannot stop the others.
type PushRoom struct {
	limit int64
	used  atomic.Int64
}

// NewPushRoom returns room for a number of bytes.
func NewPushRoom(bytes int) *PushRoom { return &PushRoom{limit: int64(bytes)} }

// pusher is a consumer of one push group, inside the node. It waits for messages as a stream does, sends each in a
// goroutine of its own, and settles them by what comes back. What may be sent, and what a reply means, is for
// group.Machine to say, as that must hold across nodes.
type pusher struct {
	broker  *Broker
	groupID int64

	updates chan *mq.Group // newer settings, from pushes
	jobs    chan pushJob   // to the senders that are idle
	results chan pushResult

	// The rest belongs to the goroutine of run.
	actor     *actor
	group     *mq.Group
	receiving *dispatch.Request // nil unless it waits for messages
	proved    bool              // a step has served it, so its actor's cache is known to be good
	leaving   bool              // it takes no more messages
	sending   int               // pushes that have no result yet
	bytes     int               // the size of their messages
	replied   []group.Pushed    // for the next step
	gather    <-chan time.Time  // nil unless those wait for more
	gathered  bool              // they have waited long enough
	settling  *dispatch.Request // nil unless a step has outcomes in hand
	inStep    []group.Pushed    // those outcomes
	pause     <-chan time.Time  // nil unless it is pausing after a failure
}

// pushJob is a delivery, with the request that leased it.
type pushJob struct {
	*group.Delivery
	request *dispatch.Request
}

// pushResult is the end of one push.
type pushResult struct {
	group.Pushed
	bytes int
}

func newPusher(b *Broker, g *mq.Group) *pusher {
	const usualResults = 64 // a full channel only makes a sender wait
	return &pusher{
		broker: b, groupID: g.ID, group: g,
		updates: make(chan *mq.Group, 1), jobs: make(chan pushJob), results: make(chan pushResult, usualResults),
	}
}

// update gives the pusher its group's settings, in case it has more room by them. One that is dropped comes again.
func (p *pusher) update(g *mq.Group) {
	select {
	case p.updates <- g:
	default:
	}
}

// run works until the group has been idle for a while, or the node stops, or the group is no longer a push group. When
// ctx ends, it gives up the pushes in flight.
func (p *pusher) run(ctx context.Context) {
	b := p.broker
	p.actor = b.useActor(p.group, "")
	defer b.releaseActor(p.actor)
	defer close(p.jobs)
	idle := time.NewTicker(pusherIdleAfter)
	defer idle.Stop()
	stopping := b.stopping
	active := false // it has sent something since the last tick

	for p.submit(); !p.over(); p.submit() {
		select {
		case <-doneOf(p.receiving):
		case <-doneOf(p.settling):
		case result := <-p.results:
			p.takeResult(result)
		case g := <-p.updates:
			p.noteGroup(g)
		case <-p.pause:
			p.pause = nil
		case <-p.gather:
			p.gathered = true
		case <-stopping:
			stopping = nil
			p.leave()
		case <-idle.C:
			if !active && !p.busy() {
				p.leave()
			}
			active = false
		}
		p.collect(ctx)
		active = active || p.busy()
	}
	if b.stopped() {
		b.hub.WakePeers(wake.Key{Kind: wake.Group, ID: p.groupID}) // so that another node takes over at once
	}
}

func doneOf(r *dispatch.Request) <-chan struct{} {
	if r == nil {
		return nil
	}
	return r.Done
}

func answered(r *dispatch.Request) bool {
	select {
	case <-doneOf(r):
		return true
	default:
		return false
	}
}

// busy reports whether it has pushes whose outcomes are not stored yet.
func (p *pusher) busy() bool { return p.sending > 0 || len(p.replied) > 0 || p.settling != nil }

func (p *pusher) over() bool { return p.leaving && p.receiving == nil && !p.busy() }

func (p *pusher) leave() {
	p.leaving = true
	if p.receiving != nil {
		p.actor.post(dispatch.Withdrawal{Request: p.receiving, Gone: true})
	}
}

// noteGroup takes in a push group's settings. If it was leaving because push had been taken off, it now stays.
func (p *pusher) noteGroup(g *mq.Group) {
	if g.Version > p.group.Version {
		p.group = g
		p.leaving = p.leaving && p.broker.stopped()
	}
}

// submit asks for messages and hands in outcomes, in that order, so that the step which settles also refills.
func (p *pusher) submit() {
	if p.pause != nil {
		return
	}
	if room := p.room(); p.receiving == nil && !p.leaving && room.Max > 0 {
		p.receiving = &dispatch.Request{Receive: &room, Wait: true, Resumed: p.proved}
		p.actor.submit(p.receiving)
	}
	switch {
	case p.settling != nil || len(p.replied) == 0:
	case len(p.replied) >= p.sending || p.gathered:
		p.settle()
	case p.gather == nil:
		p.gather = time.After(maxGather)
	}
}

func (p *pusher) settle() {
	outcomes := p.replied
	p.replied = nil
	p.gather = nil
	p.gathered = false
	p.inStep = outcomes
	p.settling = &dispatch.Request{Settle: func(m *group.Machine) { m.SettlePushes(outcomes) }}
	p.actor.submit(p.settling)
}

// room returns what more this node may take. A pusher with no room does not wait, so an endpoint that hangs costs nothing.
func (p *pusher) room() group.Request {
	shared := p.broker.PushRoom
	bytes := min(pushStepBytes, maxPushBytes-p.bytes, int(shared.limit-shared.used.Load()))
	most := min(p.group.MaxInFlight, maxPushes)
	switch {
	case p.sending >= most || bytes <= 0 && p.sending > 0:
		return group.Request{}
	case bytes <= 0:
		return group.Request{Push: true, Max: 1}
	case most < maxPushes:
		return group.Request{Push: true, Max: most, MaxBytes: bytes} // the state keeps to max_in_flight
	}
	return group.Request{Push: true, Max: most - p.sending, MaxBytes: bytes}
}

// collect takes in all that has ended, so that it shares the next step.
func (p *pusher) collect(ctx context.Context) {
	for len(p.results) > 0 {
		p.takeResult(<-p.results)
	}
	if answered(p.settling) {
		p.takeSettled()
	}
	if answered(p.receiving) {
		p.takeDeliveries(ctx)
	}
}

func (p *pusher) takeResult(result pushResult) {
	p.sending--
	p.bytes -= result.bytes
	p.broker.PushRoom.used.Add(-int64(result.bytes))
	p.replied = append(p.replied, result.Pushed)
}

// takeSettled keeps the outcomes of a failed step for another, while there is hope. Those that it gives up come again
// when their leases end. Storing one twice does no harm, as its receipt is stale by then.
func (p *pusher) takeSettled() {
	err := p.settling.Err
	outcomes := p.inStep
	p.settling = nil
	p.inStep = nil
	if mq.Transient(err) && !p.leaving {
		p.replied = append(outcomes, p.replied...)
	} else {
		p.broker.pushes.unstored.Add(-int64(len(outcomes)))
	}
	p.takeError(err)
}

func (p *pusher) takeDeliveries(ctx context.Context) {
	r := p.receiving
	p.receiving = nil
	p.proved = r.Err == nil
	p.takeError(r.Err)
	if len(r.Deliveries) == 0 {
		return
	}
	p.noteGroup(r.Group)
	p.broker.pushes.unstored.Add(int64(len(r.Deliveries)))
	for i := range r.Deliveries {
		job := pushJob{&r.Deliveries[i], r}
		size := job.Size()
		p.sending++
		p.bytes += size
		p.broker.PushRoom.used.Add(int64(size))
		select {
		case p.jobs <- job:
		default:
			go p.sendEach(ctx, job)
		}
	}
}

func (p *pusher) takeError(err error) {
	switch {
	case err == nil:
	case mq.IsNotFound(err) || mq.CodeOf(err) == api.ProblemCodeWrongMode: // it is gone, or a pull group now
		p.leave()
	default:
		p.report(p.group, err)
		p.pause = time.After(pusherPause)
	}
}

func (p *pusher) report(g *mq.Group, err error) {
	p.broker.Trouble.Report("push", err, "topic", g.Topic.Name, "group", g.Name)
}

// sendEach is a sender's goroutine. It stays for more, as a new one would spend a tenth of its push growing its stack.
func (p *pusher) sendEach(ctx context.Context, job pushJob) {
	sender := p.broker.webhooks.NewSender(ctx)
	defer sender.Close()
	for job.Delivery != nil { // until jobs is closed
		p.results <- pushResult{p.send(ctx, sender, job), job.Size()}
		job = <-p.jobs
	}
}

// send makes one push, under the settings of the step that leased it.
func (p *pusher) send(ctx context.Context, sender *webhook.Sender, job pushJob) (pushed group.Pushed) {
	b := p.broker
	g := job.request.Group
	pushed = group.NewPushed(g, job.Delivery)
	defer func() {
		if panicked := recover(); panicked != nil {
			p.report(g, trouble.Panic(panicked))
			pushed.PushOutcome = mq.PushOutcome{Connected: true, Error: "the server failed to send it; its log has the cause"}
		}
	}()
	now := b.repo.Now()
	// A push that begins this late might outlast its lease, and so overlap the next one of its key.
	if b.stopped() || now.Sub(job.request.LeasedAt) > mq.PushMargin {
		pushed.Abandoned = true
		return pushed
	}
	began := time.Now()
	delivery := webhook.Delivery{Message: job.Message, Attempt: job.Attempt, Redriven: job.Redriven}
	pushed.PushOutcome = sender.Push(g, delivery, now)
	pushed.Abandoned = pushed.Status == 0 && ctx.Err() != nil
	if !pushed.Abandoned {
		b.Pushed(&pushed.PushOutcome, time.Since(began))
	}
	if pushed.Status == http.StatusGone {
		b.Log.Warn("a push endpoint answered 410, which pauses its group", "topic", g.Topic.Name, "group", g.Name)
	}
	return pushed
}
