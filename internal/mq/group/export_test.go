package group

// Put lets tests build any state.
func (q *Queue) Put(spans ...Span) {
	for _, s := range spans {
		q.put(s)
	}
}

// SetWait lets tests build any state.
func (q *Queue) SetWait(key uint64, w Wait) { q.setWait(key, w) }
