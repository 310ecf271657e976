package broker

import (
	"context"

	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

const (
	readAhead = 512      // messages loaded at a time, when reading in order
	stepBytes = 24 << 20 // a step that has loaded this much ends, so that what it did is stored and settles get a turn
)

var errLogMoved = logcache.ErrMoved

// source is the log as one read without a group sees it.
type source struct {
	broker *Broker
	tail   *tail
	reader repo.Reader
	era    int64
	ahead  func(queue int, from int64) int // how many messages to load on a miss

	runs   [][]*mq.Message // the last one used, by queue
	loaded int
	cut    bool // it refused a read, so there may be more to find
	err    error
}

func (b *Broker) newSource(t *tail, reader repo.Reader, era int64) *source {
	return &source{broker: b, tail: t, reader: reader, era: era, runs: make([][]*mq.Message, t.topic.Queues)}
}

func (s *source) spent() bool {
	s.cut = s.cut || s.loaded >= stepBytes
	return s.cut || s.err != nil
}

// Read returns consecutive messages from an offset on, or nil if the read must end.
func (s *source) Read(queue int, from int64) []*mq.Message {
	run := s.runs[queue]
	if len(run) == 0 || from < run[0].Offset || from >= run[0].Offset+int64(len(run)) {
		if s.spent() {
			return nil
		}
		var loaded int
		at := logcache.Place{Topic: s.tail.topic.ID, Era: s.era, Queue: queue, Offset: from}
		run, loaded, s.err = s.broker.cache.Load(context.Background(), s.reader, at, logcache.Limit{Messages: s.ahead(queue, from)})
		if s.err != nil {
			return nil
		}
		s.runs[queue] = run
		s.loaded += loaded
	}
	return run[from-run[0].Offset:]
}
