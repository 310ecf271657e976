package group

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"
)

// pageSpans is the most spans that a page holds.
const pageSpans = 64

// spanList is spans in order. It is cut into pages, so that a change moves few spans, and so that a search can skip
// the pages whose summaries rule them out. A step's cost then hardly depends on the spans that it leaves alone.
type spanList struct {
	pages    []*page // none is empty
	count    int
	messages [phaseCount]int64
}

type page struct {
	spans   []Span
	summary summary
	summed  bool // false from a change until the summary is next needed
}

// summary says what a page may hold.
type summary struct {
	phases phases
	due    int64  // the earliest end of a lease or a backoff
	lines  uint64 // the lineBit of every span
}

// phases is a set of phases.
type phases uint8

const (
	deliverablePhases phases = 1<<Ready | 1<<Lapsed
	holdUpPhases      phases = 1<<Backoff | 1<<Blocked
	timedPhases       phases = 1<<Leased | 1<<Backoff
	unleasedPhases           = deliverablePhases | holdUpPhases
)

func (p phases) has(phase Phase) bool { return p&(1<<phase) != 0 }

// pageTest reports whether a page is worth looking at.
type pageTest func(*page) bool

func everyPage(*page) bool { return true }

func pagesWith(wanted phases) pageTest {
	return func(p *page) bool { return p.sum().phases&wanted != 0 }
}

func pagesDueBy(now int64) pageTest {
	return func(p *page) bool { return p.sum().due <= now }
}

func pagesOfLine(line int64) pageTest {
	bit := lineBit(line)
	return func(p *page) bool { return p.sum().lines&bit != 0 }
}

// lineBit hashes a line to one of 64 bits.
func lineBit(line int64) uint64 { return 1 << (uint64(line) * 0x9e3779b97f4a7c15 >> 58) }

func (p *page) sum() *summary {
	if p.summed {
		return &p.summary
	}
	p.summed = true
	p.summary = summary{due: math.MaxInt64}
	for i := range p.spans {
		s := &p.spans[i]
		p.summary.phases |= 1 << s.Phase
		p.summary.lines |= lineBit(s.line())
		if timedPhases.has(s.Phase) {
			p.summary.due = min(p.summary.due, s.Until)
		}
	}
	return &p.summary
}

// spanID tells a queue's spans apart, and orders them. One message may have several dead letters being redriven.
type spanID struct{ from, letter int64 }

func (s *Span) id() spanID { return spanID{s.From, s.Letter} }

func (a spanID) compare(b spanID) int {
	return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.letter, b.letter))
}

// position is where a span is in its list, until a span is inserted or deleted.
type position struct{ page, index int }

// at returns the span at a position, or nil at the end. Only Queue.replace may change it.
func (l *spanList) at(p position) *Span {
	if p.page == len(l.pages) {
		return nil
	}
	return &l.pages[p.page].spans[p.index]
}

func (l *spanList) first() *Span { return l.at(position{}) }

// before returns the position before another, which must not be the first.
func (l *spanList) before(p position) position {
	if p.index > 0 {
		return position{p.page, p.index - 1}
	}
	return position{p.page - 1, len(l.pages[p.page-1].spans) - 1}
}

// search returns the position of the first span that passes a test, which all later ones must pass too.
func (l *spanList) search(reached func(*Span) bool) position {
	n := sort.Search(len(l.pages), func(n int) bool {
		spans := l.pages[n].spans
		return reached(&spans[len(spans)-1])
	})
	if n == len(l.pages) {
		return position{page: n}
	}
	spans := l.pages[n].spans
	return position{n, sort.Search(len(spans), func(i int) bool { return reached(&spans[i]) })}
}

// locate returns where a span is, or would go.
func (l *spanList) locate(id spanID) position {
	return l.search(func(s *Span) bool { return s.From > id.from || s.From == id.from && s.Letter >= id.letter })
}

// reaching returns the position of the first span that holds an offset or a later one.
func (l *spanList) reaching(offset int64) position {
	return l.search(func(s *Span) bool { return s.To > offset })
}

// next returns the first position, from the given one on, of a span in one of some phases.
func (l *spanList) next(p position, wanted phases) position {
	if l.messagesIn(wanted) == 0 {
		return position{page: len(l.pages)}
	}
	for ; p.page < len(l.pages); p = (position{page: p.page + 1}) {
		page := l.pages[p.page]
		if p.index == 0 && page.sum().phases&wanted == 0 {
			continue
		}
		for ; p.index < len(page.spans); p.index++ {
			if wanted.has(page.spans[p.index].Phase) {
				return p
			}
		}
	}
	return p
}

// from yields the spans from a position on.
func (l *spanList) from(p position) iter.Seq2[position, *Span] {
	return func(yield func(position, *Span) bool) {
		for at := p; at.page < len(l.pages); at = (position{page: at.page + 1}) {
			for spans := l.pages[at.page].spans; at.index < len(spans); at.index++ {
				if !yield(at, &spans[at.index]) {
					return
				}
			}
		}
	}
}

func (l *spanList) messagesIn(wanted phases) (n int64) {
	for phase, count := range l.messages {
		if wanted.has(Phase(phase)) {
			n += count
		}
	}
	return n
}

func (l *spanList) total() int64 { return l.messagesIn(^phases(0)) }

// nextDue returns the earliest end of a lease or a backoff that is after a time.
func (l *spanList) nextDue(after int64) int64 {
	due := int64(math.MaxInt64)
	for _, p := range l.pages {
		if p.sum().due > after {
			due = min(due, p.summary.due)
			continue
		}
		for i := range p.spans {
			if s := &p.spans[i]; timedPhases.has(s.Phase) && s.Until > after {
				due = min(due, s.Until)
			}
		}
	}
	return due
}

func (l *spanList) insert(p position, s Span) {
	l.count++
	l.messages[s.Phase] += s.size()
	if p.page == len(l.pages) {
		// Most spans come at the end. They fill the last page, and then start another.
		if p.page == 0 || len(l.pages[p.page-1].spans) == pageSpans {
			l.pages = append(l.pages, new(page))
		}
		p.page = len(l.pages) - 1
		p.index = len(l.pages[p.page].spans)
	}
	into := l.pages[p.page]
	into.spans = slices.Insert(into.spans, p.index, s)
	into.summed = false
	if len(into.spans) > pageSpans {
		l.pages = slices.Insert(l.pages, p.page+1, &page{spans: slices.Clone(into.spans[pageSpans/2:])})
		into.spans = into.spans[:pageSpans/2]
	}
}

func (l *spanList) replace(p position, s Span) {
	old := l.at(p)
	l.messages[old.Phase] -= old.size()
	l.messages[s.Phase] += s.size()
	*old = s
	l.pages[p.page].summed = false
}

func (l *spanList) delete(p position) {
	old := l.at(p)
	l.count--
	l.messages[old.Phase] -= old.size()
	from := l.pages[p.page]
	from.summed = false
	if p.index == 0 {
		from.spans = from.spans[1:] // most spans go from the front, which then moves nothing
	} else {
		from.spans = slices.Delete(from.spans, p.index, p.index+1)
	}
	if len(from.spans) == 0 {
		l.pages = slices.Delete(l.pages, p.page, p.page+1)
		return
	}
	// Thin pages are joined, or a search would have as many pages as spans to look at.
	if p.page > 0 && len(l.pages[p.page-1].spans)+len(from.spans) <= pageSpans/2 {
		into := l.pages[p.page-1]
		into.spans = append(into.spans, from.spans...)
		into.summed = false
		l.pages = slices.Delete(l.pages, p.page, p.page+1)
	}
}
