package dispatch

import (
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	// A try that has read this much, or this often, ends, so that what it did is stored and settles get a turn.
	maxStepBytes = 24 << 20
	maxStepReads = 256
	// maxReadBytes bounds one read of the log, past its first message.
	maxReadBytes = 1 << 20
	// A read takes at most this much beyond what the waiters want.
	maxAheadMessages = 512
	maxAheadBytes    = 256 << 10
	// streakGap is the longest pause between two reads of a queue that still counts as draining it.
	streakGap = 250 * time.Millisecond
	// retryNeighbours is how much is read for a retry, whose neighbours are most likely settled.
	retryNeighbours = 16
)

// view is the log as one try sees it: only what is in memory. It notes the first thing that the state machine asks for
// in vain, and gives nothing more until that is cleared, so that no message overtakes one that has yet to be read.
type view struct {
	node Node
	era  int64
	miss miss

	last    [][]*mq.Message // the run last used, by queue
	runs    [][]*mq.Message // those that this try read, which the node's cache may drop at any time
	letters map[int64]*mq.Message
	reads   int
	bytes   int
}

// miss is what the state machine asked for in vain: dead letters or, if there are none, a place in the log.
type miss struct {
	happened bool
	letters  []int64
	queue    int
	offset   int64
}

func holds(run []*mq.Message, queue int, offset int64) bool {
	return len(run) > 0 && run[0].Queue == queue && offset >= run[0].Offset && offset < run[0].Offset+int64(len(run))
}

// Read implements group.Log.
func (v *view) Read(queue int, from int64) []*mq.Message {
	if v.miss.happened {
		return nil
	}
	run := v.find(queue, from)
	if run == nil {
		v.miss = miss{happened: true, queue: queue, offset: from}
	}
	return run
}

// find returns consecutive messages from an offset on, or nil if that one is not in memory.
func (v *view) find(queue int, from int64) []*mq.Message {
	if queue >= len(v.last) {
		v.last = append(v.last, make([][]*mq.Message, queue+1-len(v.last))...)
	}
	run := v.last[queue]
	if !holds(run, queue, from) {
		if i := slices.IndexFunc(v.runs, func(run []*mq.Message) bool { return holds(run, queue, from) }); i >= 0 {
			run = v.runs[i]
		} else {
			run = v.node.Cached(v.era, queue, from)
		}
		if run == nil {
			return nil
		}
		v.last[queue] = run
	}
	return run[from-run[0].Offset:]
}

// Letters implements group.Log.
func (v *view) Letters(numbers []int64) map[int64]*mq.Message {
	if v.miss.happened {
		return nil
	}
	if _, asked := v.letters[numbers[0]]; !asked {
		v.miss = miss{happened: true, letters: numbers}
		return nil
	}
	return v.letters
}

// addLetters takes the result of a read that began at a number. If that letter is gone, it is not asked for again.
func (v *view) addLetters(first int64, letters Letters) {
	if v.letters == nil {
		v.letters = map[int64]*mq.Message{}
	}
	v.letters[first] = nil
	maps.Copy(v.letters, letters)
	v.reads++
	for _, message := range letters {
		v.bytes += message.Size()
	}
}

func (v *view) spent() bool { return v.bytes >= maxStepBytes || v.reads >= maxStepReads }

// streak is the reads of one queue that have followed each other closely.
type streak struct {
	read amount
	last time.Time
}

// ahead returns how many messages are worth reading before anyone asks for them: half of what the streak has read. So
// a drain soon reads in long runs, while a group that takes a little now and then reads no more than it takes.
func (s streak) ahead(now time.Time) int {
	if !within(streakGap, s.last, now) {
		return 0
	}
	return min(s.read.messages/2, maxAheadMessages, maxAheadBytes/s.typicalBytes())
}

func (s streak) typicalBytes() int { return max(s.read.bytes/s.read.messages, 1) }

func (c *Core) streak(queue int) *streak {
	if c.streaks == nil {
		c.streaks = make([]streak, len(c.state.Queues))
	}
	return &c.streaks[queue]
}

func (c *Core) noteRead(run Messages, now time.Time) {
	var bytes int
	for _, message := range run {
		bytes += len(message.Meta) + len(message.Body)
	}
	log := &c.step.log
	log.runs = append(log.runs, run)
	log.reads++
	log.bytes += bytes

	streak := c.streak(run[0].Queue)
	if !within(streakGap, streak.last, now) {
		streak.read = amount{}
	}
	streak.read.messages += len(run)
	streak.read.bytes += bytes
	streak.last = now
}

// readMissing returns the call that reads what the state machine asked for in vain, for a waiter with so much room.
func (c *Core) readMissing(room amount, now time.Time) Call {
	miss := c.step.log.miss
	if miss.letters != nil {
		return ReadLetters{Numbers: miss.letters, Bytes: room.bytes}
	}
	read := c.readLog(miss.queue, miss.offset, room, now)
	if q := &c.state.Queues[miss.queue]; miss.offset < q.Next && c.group.Mode != mq.ModeOrdered {
		span, _ := q.At(miss.offset)
		read.Count = min(read.Count, max(int(span.To-miss.offset), retryNeighbours))
	}
	return read
}

// readLog sizes a read: enough for one waiter's room or, if that is more, for this queue's part of what all want.
func (c *Core) readLog(queue int, from int64, room amount, now time.Time) ReadLog {
	demand := c.demand()
	queues := len(c.state.Queues)
	read := ReadLog{
		Era: c.era, Queue: queue, From: from,
		Count: max(room.messages, demand.messages/queues),
		Bytes: max(room.bytes, demand.bytes/queues),
	}
	if ahead := c.streak(queue).ahead(now); ahead > 0 {
		read.Count += ahead
		read.Bytes += maxAheadBytes
	}
	read.Bytes = min(read.Bytes, maxReadBytes)
	return read
}
