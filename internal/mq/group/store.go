package group

import (
	"errors"
	"maps"
)

// A state is stored as a row, which every step replaces. The row has the head: the counters and cursors, whose size is
// fixed. While the rest, the body, is small, the row has that too. A larger body goes in a journal: its first entry is
// the whole body, and each step adds an entry with only what it changed. Once those outweigh the first, a step starts
// the journal afresh. So a step writes, on average, about twice what it changed, and a load reads at most about twice
// the state.
const (
	maxRowBodyBytes = 4 << 10
	// entryWeight is what an entry counts for beyond its bytes, as it is a row that every full load must read.
	entryWeight = 512
	// fewItems is the size of a body that is not worth a journal any longer.
	fewItems = 32
)

var errUnreadable = errors.New("its state is corrupt, or from a newer release")

// journal is what a state knows of its stored journal.
type journal struct {
	entries int
	room    int // by how much later entries may yet grow before they outweigh the first

	// What was last stored. Spans and waits are many, so for them each queue keeps only an undo.
	members map[string]Member
	stalls  map[int64]Stall
}

func (j *journal) count(entry []byte) {
	if j.entries == 0 {
		j.room = len(entry)
	} else {
		j.room -= len(entry) + entryWeight
	}
	j.entries++
}

// Write is what to store for a step.
type Write struct {
	Row        []byte
	Entry      []byte // to add to the journal; nil if the row has the body
	Appends    bool   // Entry follows the stored entries; if not, those are to be deleted
	HadJournal bool
}

// Write returns what to store so that a load gives this state. The caller then calls Written, or else Advance.
func (s *State) Write() Write {
	w := Write{HadJournal: s.journal != nil}
	if w.HadJournal && s.items() > fewItems {
		entry := encodeChange(s.unstored())
		if len(entry)+entryWeight <= s.journal.room {
			w.Row = s.encodeHead(s.journal.entries + 1)
			w.Entry = entry
			w.Appends = true
			return w
		}
	}
	body := encodeChange(s.wholeBody())
	if len(body) <= maxRowBodyBytes {
		w.Row = append(s.encodeHead(0), body...)
		return w
	}
	w.Row = s.encodeHead(1)
	w.Entry = body
	return w
}

func (s *State) items() int {
	n := len(s.Members) + len(s.Stalls)
	for i := range s.Queues {
		q := &s.Queues[i]
		n += q.spans.count + q.redriven.count + len(q.Waiting)
	}
	return n
}

// Written notes that a Write is stored. The state must not have changed since it was made.
func (s *State) Written(w Write) {
	if w.Entry == nil {
		s.journal = nil
		for i := range s.Queues {
			s.Queues[i].undo = undo{}
		}
		return
	}
	if !w.Appends {
		s.journal = new(journal)
	}
	s.journal.count(w.Entry)
	s.markStored()
}

// markStored makes the state as it is the one that later changes are counted from.
func (s *State) markStored() {
	s.journal.members = maps.Clone(s.Members)
	s.journal.stalls = maps.Clone(s.Stalls)
	for i := range s.Queues {
		s.Queues[i].undo.reset()
	}
}

// HasJournal reports whether the state was last stored or loaded with a journal, so that it can Advance.
func (s *State) HasJournal() bool { return s.journal != nil }

// Encode returns the whole state as one row, however large it is. A state that was read from format 1 must first
// have had a step, which moves its errors out.
func (s *State) Encode() []byte { return append(s.encodeHead(0), encodeChange(s.wholeBody())...) }

// Decode reads a state from its row, and from all the entries of its journal if it has one.
func Decode(row []byte, entries ...[]byte) (*State, error) {
	s := new(State)
	if len(row) > 0 && row[0] == format1 && len(entries) == 0 {
		if !s.readFormat1(row[1:]) || !s.sound() {
			return nil, errUnreadable
		}
		return s, nil
	}
	if err := s.read(row, entries); err != nil {
		return nil, err
	}
	return s, nil
}

// Advance brings a state that has a journal up to a later row, or the same one, given the entries that were added in
// between. It first undoes whatever steps were not stored. After an error the state is of no use.
func (s *State) Advance(row []byte, entries ...[]byte) error {
	s.rewind()
	return s.read(row, entries)
}

func (s *State) read(row []byte, entries [][]byte) error {
	wanted, body, ok := s.decodeHead(row)
	if !ok {
		return errUnreadable
	}
	if wanted == 0 {
		if s.journal != nil || len(entries) > 0 || !s.applyEncoded(body) || !s.sound() {
			return errUnreadable
		}
		return nil
	}
	if s.journal == nil {
		s.journal = new(journal)
	}
	for _, entry := range entries {
		s.journal.count(entry)
		if !s.applyEncoded(entry) {
			return errUnreadable
		}
	}
	if s.journal.entries != wanted || len(body) > 0 || !s.sound() {
		return errUnreadable
	}
	s.markStored()
	return nil
}

func (s *State) applyEncoded(data []byte) bool {
	c, ok := decodeChange(data)
	return ok && s.apply(c)
}
