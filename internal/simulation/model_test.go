package simulation

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/repo"
)

// model is the database, as far as one group on one topic can tell. Each method is one atomic transition.
type model struct {
	now    func() time.Time
	era    int64
	group  *mq.Group
	log    [][]*mq.Message // by queue and offset; retention only moves the floors
	floors []int64
	states map[string]*stored
	locks  map[string]bool

	replies replies // of a push group; only the checks use it
}

// stored is one state with its rows.
type stored struct {
	version int64
	encoded []byte
	retries []group.Retry // by when they are due
	letters map[int64]letter
}

type letter struct {
	message  *mq.Message
	redriven bool
}

// write is a store on its way to the database.
type write struct {
	consumer     string
	era          int64
	groupVersion int64
	from, to     int64 // versions of the state
	encoded      []byte
	effects      group.Effects
}

func newModel(g *mq.Group, now func() time.Time) *model {
	queues := g.Topic.Queues
	db := &model{
		now: now, era: 1, group: g, log: make([][]*mq.Message, queues), floors: make([]int64, queues),
		states: map[string]*stored{}, locks: map[string]bool{},
	}
	if g.Mode != mq.ModeBroadcast {
		db.states[""] = &stored{version: 1, encoded: group.NewState(db.floors).Encode(), letters: map[int64]letter{}}
	}
	return db
}

// clone returns what a standby would hold if it had all up to now.
func (db *model) clone() *model {
	c := *db
	c.floors = slices.Clone(db.floors)
	c.replies = db.replies.clone()
	c.log = make([][]*mq.Message, len(db.log))
	for queue, messages := range db.log {
		c.log[queue] = slices.Clip(messages)
	}
	c.states = map[string]*stored{}
	for consumer, s := range db.states {
		c.states[consumer] = &stored{s.version, s.encoded, slices.Clone(s.retries), maps.Clone(s.letters)}
	}
	return &c
}

func (db *model) consumers() []string { return slices.Sorted(maps.Keys(db.states)) }

func (db *model) bounds() mq.Bounds {
	b := mq.Bounds{Era: db.era, Floors: slices.Clone(db.floors), Stamps: make([]time.Time, len(db.log))}
	for _, messages := range db.log {
		b.Heads = append(b.Heads, int64(len(messages)))
	}
	return b
}

func (db *model) Publish(queue int, messages []*mq.Message) error {
	for _, m := range messages {
		m.Queue = queue
		m.StoredAt = db.now().Truncate(time.Millisecond)
		m.Offset = int64(len(db.log[queue]))
		db.log[queue] = append(db.log[queue], m)
	}
	return nil
}

func (db *model) Load(s *repo.Snapshot) (err error) {
	if s.Bounds.Era != db.era {
		s.State = nil
	}
	s.Group = db.group
	s.Bounds = db.bounds()
	row := db.states[s.Consumer]
	switch {
	case row == nil:
		s.Version = 0
		s.State = group.NewState(make([]int64, len(db.log)))
		s.State.Absent = true
	case s.State == nil || s.Version != row.version:
		s.Version = row.version
		s.State, err = group.Decode(row.encoded)
	}
	return err
}

func newWrite(s *repo.Snapshot, effects *group.Effects, now time.Time) write {
	return write{
		consumer: s.Consumer, era: s.Bounds.Era, groupVersion: s.Group.Version,
		from: s.Version, to: max(s.Version+1, now.UnixMicro()), encoded: s.State.Encode(), effects: *effects,
	}
}

// apply is the compare-and-swap.
func (db *model) apply(w write) error {
	row := db.states[w.consumer]
	if row == nil {
		row = &stored{letters: map[int64]letter{}}
	}
	taken := func(d group.DeadLetter) bool { return !d.Again && d.Offset < db.floors[d.Queue] }
	if row.version != w.from || db.era != w.era || db.group.Version != w.groupVersion ||
		slices.ContainsFunc(w.effects.DeadLetters, taken) {
		return repo.ErrConflict
	}
	db.states[w.consumer] = row
	row.version = w.to
	row.encoded = w.encoded
	for _, gone := range w.effects.Unpark {
		row.retries = slices.DeleteFunc(row.retries, func(r group.Retry) bool {
			return r.Queue == gone.Queue && r.Offset == gone.Offset && r.Letter == gone.Letter
		})
	}
	row.retries = append(row.retries, w.effects.Park...)
	slices.SortStableFunc(row.retries, func(a, b group.Retry) int {
		return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Offset, b.Offset))
	})
	for _, d := range w.effects.DeadLetters {
		row.letters[d.Letter] = letter{message: db.log[d.Queue][d.Offset]}
	}
	for _, number := range w.effects.RedrivesSettled {
		delete(row.letters, number)
	}
	if w.effects.Pause {
		return db.SetPaused(true)
	}
	return nil
}

func (db *model) Save(s *repo.Snapshot, effects *group.Effects) error {
	if db.locks[s.Consumer] {
		return repo.ErrConflict
	}
	return db.store(s, effects)
}

func (db *model) store(s *repo.Snapshot, effects *group.Effects) error {
	w := newWrite(s, effects, db.now())
	err := db.apply(w)
	if err == nil {
		s.Version = w.to
	}
	return err
}

func (db *model) Step(s *repo.Snapshot, fn func() (*group.Effects, error)) error {
	db.locks[s.Consumer] = true
	defer delete(db.locks, s.Consumer)
	if err := db.Load(s); err != nil {
		return err
	}
	effects, err := fn()
	if err != nil || effects == nil {
		return err
	}
	return db.store(s, effects)
}

func (db *model) ReadLog(read dispatch.ReadLog) ([]*mq.Message, error) {
	messages := db.log[read.Queue]
	if read.Era != db.era || read.From < db.floors[read.Queue] || read.From >= int64(len(messages)) {
		return nil, logcache.ErrMoved
	}
	messages = messages[read.From:]
	n := 1
	for bytes := len(messages[0].Body); n < min(read.Count, len(messages)); n++ {
		bytes += len(messages[n].Body)
		if bytes > read.Bytes {
			break
		}
	}
	return messages[:n:n], nil
}

func (db *model) ReadLetters(s *repo.Snapshot, read dispatch.ReadLetters) (map[int64]*mq.Message, error) {
	messages := map[int64]*mq.Message{}
	row := cmp.Or(db.states[s.Consumer], &stored{})
	for _, number := range read.Numbers {
		if l, ok := row.letters[number]; ok && read.Bytes > 0 {
			messages[number] = l.message
			read.Bytes -= len(l.message.Body)
		}
	}
	return messages, nil
}

func (db *model) ReadRetries(s *repo.Snapshot, limit int) (retries []group.Retry, err error) {
	for _, r := range cmp.Or(db.states[s.Consumer], &stored{}).retries {
		if r.Due >= s.State.RetryDue && len(retries) < limit {
			r.Error = ""
			retries = append(retries, r)
		}
	}
	return retries, nil
}

// ReadStart knows only the start "earliest".
func (db *model) ReadStart() ([]int64, error) { return slices.Clone(db.floors), nil }

// machine begins a step on a copy of a stored state.
func (db *model) machine(consumer string, now time.Time) (*group.Machine, *repo.Snapshot) {
	s := &repo.Snapshot{Consumer: consumer}
	if err := db.Load(s); err != nil {
		panic(err)
	}
	return group.Begin(s.State, s.Group, s.Bounds, now), s
}

// change makes an operator's step. The caller sees to it that the state is not locked.
func (db *model) change(consumer string, fn func(*group.Machine, *stored)) error {
	m, s := db.machine(consumer, db.now())
	fn(m, db.states[consumer])
	if !m.Dirty {
		return nil
	}
	return db.store(s, &m.Effects)
}

func (db *model) Seek(consumer string, queue int, offset int64) error {
	return db.change(consumer, func(m *group.Machine, row *stored) {
		row.retries = slices.DeleteFunc(row.retries, func(r group.Retry) bool { return r.Letter == 0 && r.Queue == queue })
		m.Seek(queue, max(offset, db.floors[queue]))
	})
}

func (db *model) RetryNow(consumer string) error {
	return db.change(consumer, func(m *group.Machine, row *stored) {
		for i := range row.retries {
			row.retries[i].Due = min(row.retries[i].Due, m.Now())
		}
		m.RetryNow()
		db.replies = replies{}
	})
}

// Redrive redrives all of a state's dead letters.
func (db *model) Redrive(consumer string) error {
	return db.change(consumer, func(m *group.Machine, row *stored) {
		for _, number := range slices.Sorted(maps.Keys(row.letters)) {
			if l := row.letters[number]; !l.redriven {
				row.letters[number] = letter{l.message, true}
				row.retries = append(row.retries, group.Retry{Queue: l.message.Queue, Offset: l.message.Offset, Letter: number, Due: m.Now()})
				m.Redrive(1)
			}
		}
	})
}

// SetPaused also changes the group's version, as every change of its settings does.
func (db *model) SetPaused(paused bool) error {
	if db.group.Push != nil && db.group.Paused && !paused {
		db.newGeneration()
	}
	g := *db.group
	g.Paused = paused
	g.Version = max(g.Version+1, db.now().UnixMicro())
	db.group = &g
	return nil
}

// Retain deletes all of the log, as retention does on a topic that does not keep what is unconsumed.
func (db *model) Retain() error {
	db.floors = db.bounds().Heads
	return nil
}

// unfinishedFrom returns the first offset of a queue that some state still needs, or its head.
func (db *model) unfinishedFrom(queue int) int64 {
	offset := int64(len(db.log[queue]))
	for _, row := range db.states {
		state, err := group.Decode(row.encoded)
		if err != nil {
			panic(err)
		}
		offset = min(offset, state.Queues[queue].Committed())
		for _, r := range row.retries {
			if r.Letter == 0 && r.Queue == queue {
				offset = min(offset, r.Offset)
			}
		}
	}
	return offset
}

// wholeLog lets a state machine read the model directly.
type wholeLog struct {
	db       *model
	consumer string
}

func (l wholeLog) Read(queue int, from int64) []*mq.Message { return l.db.log[queue][from:] }

func (l wholeLog) Letters(numbers []int64) map[int64]*mq.Message {
	letters, _ := l.db.ReadLetters(&repo.Snapshot{Consumer: l.consumer}, dispatch.ReadLetters{Numbers: numbers, Bytes: plenty})
	return letters
}

// wouldGet returns how many messages a request would get from the stored state, with nothing cached or in its way.
func (db *model) wouldGet(r group.Request, now time.Time) int {
	consumer := db.group.StateOf(r.Consumer)
	m, s := db.machine(consumer, now)
	m.Log = wholeLog{db, consumer}
	if m.Absent {
		m.Join(db.floors)
	}
	if wanted := m.RetriesWanted(r.Max); wanted > 0 {
		retries, _ := db.ReadRetries(s, wanted+1)
		m.Resume(retries, wanted)
	}
	return len(m.Receive(r))
}
