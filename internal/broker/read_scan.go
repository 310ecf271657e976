package broker

import (
	"context"

	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
)

const (
	// scanBytes ends a scan that has passed so much, so that a filter that rejects it all does not keep the reading
	// from noticing that its time is up.
	scanBytes = 24 << 20
	// reserveStep is the least by which a scan's room grows, so that it need not ask for each message.
	reserveStep = 128 << 10
)

// Room is a request's part of the node's budget for replies. Each method changes it to so many bytes in all.
type Room interface {
	// TryHold does not wait. It always succeeds if it asks for less than before, or for little.
	TryHold(bytes int) bool
	Hold(ctx context.Context, bytes int) error
}

// Read is one reply, or one burst of a stream.
type Read struct {
	Messages []*mq.Message
	// From is the cursor just before the first message. Passing the messages gives the cursor of each. It is set only
	// for a stream.
	From mq.Cursor
}

// scan is one try at filling a Read from what the log holds now.
type scan struct {
	*Reading
	room     Room
	reserved int // what room holds

	read   Read
	bytes  int  // the size of its messages
	atEnd  bool // the cursor has reached every head
	wanted int  // the room that it was refused
}

// run moves the cursor on until the read is full or the log ends. It may have found messages even if it fails.
func (s *scan) run(ctx context.Context, bounds mq.Bounds) error {
	if err := s.checkCursor(ctx, bounds); err != nil {
		return err
	}
	if s.Gap && s.stream {
		return nil // Its event goes before the messages that follow it.
	}
	pass := &logcache.Pass{
		Index: s.broker.repo.Log.Reader(ctx).CatchUp(s.broker.Standby, bounds), Offsets: s.Cursor.Offsets, Heads: bounds.Heads,
		Reserve: s.reserve, ReserveLarge: s.reserveLarge,
	}
	for passed := 0; passed < scanBytes; {
		messages, err := s.merge.Next(ctx, pass)
		if messages == nil {
			s.atEnd = err == nil
			return err
		}
		for _, m := range messages {
			size := m.Size()
			if m.Matches(s.filters[0]) && m.Matches(s.filters[1]) && !s.take(m, size) {
				return logcache.ErrNoRoom
			}
			s.Cursor.Pass(m)
			passed += size
			if len(s.read.Messages) == s.max {
				return nil
			}
		}
	}
	return nil
}

// take adds a message to the read, if it fits and there is room for it.
func (s *scan) take(m *mq.Message, size int) bool {
	if !s.fits(size) || !s.reserve(size) {
		return false
	}
	if s.stream && len(s.read.Messages) == 0 {
		s.read.From = s.Cursor.Clone()
	}
	s.read.Messages = append(s.read.Messages, m)
	s.bytes += size
	return true
}

// fits reports whether the read may grow by so much. Its first message always fits, or it could never be read.
func (s *scan) fits(size int) bool { return len(s.read.Messages) == 0 || s.bytes+size <= s.maxBytes }

// reserveLarge makes room for a large message that is about to be loaded, which is not worth it unless it can be sent.
func (s *scan) reserveLarge(stored int) bool {
	return s.fits(stored) && s.reserve(mq.SizeOfStored(stored))
}

// reserve makes room for so many bytes on top of the read's.
func (s *scan) reserve(more int) bool {
	need := s.bytes + more
	if need <= s.reserved {
		return true
	}
	for _, bytes := range [...]int{max(need, s.reserved+reserveStep), need} {
		if s.room.TryHold(bytes) {
			s.reserved = bytes
			return true
		}
	}
	s.wanted = need
	return false
}
