package history

// checkChains checks that transactions which share an order key took effect in the order of their prepares. Their
// messages must take the key, which puts them in one queue.
func (c *checker) checkChains() {
	var keys []string
	chains := map[string][]*story{}
	for _, s := range c.stories {
		if !s.sentBy(Prepare) || s.sends[0].op.OrderKey == "" {
			continue
		}
		key := s.sends[0].op.OrderKey
		if chains[key] == nil {
			keys = append(keys, key)
		}
		chains[key] = append(chains[key], s)
	}
	for _, key := range keys {
		for _, a := range chains[key] {
			for _, b := range chains[key] {
				c.checkTurn(a, b)
			}
		}
	}
}

// checkTurn checks a message b against a message a, if a's transaction was surely prepared before b's.
func (c *checker) checkTurn(a, b *story) {
	if len(b.placed) == 0 || a.transaction() == b.transaction() || !firstEnd(a.sends).Before(firstStart(b.sends)) {
		return
	}
	about := append(a.about(), b.about()...)
	before := c.transactions[a.transaction()]
	if firstEnd(b.placed).Before(earlier(before.commitAsked, before.rollbackAsked)) {
		c.report(OutOfTurn, about, "the second was in the log before anybody asked to decide the first")
		return
	}
	if len(a.placed) == 0 || !a.due().IsZero() { // a delayed message comes when it is due
		return
	}
	first, second := *a.placed[0].Place, *b.placed[0].Place
	if first.Queue != second.Queue || first.Offset > second.Offset {
		c.report(OutOfTurn, about, "they are at %v and %v", first, second)
	}
}
