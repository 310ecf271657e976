package history

// checkSQLIsolation checks that nobody saw a message from SQL before its transaction asked to commit.
func (c *checker) checkSQLIsolation(s *story) {
	if s.sentBy(PublishSQL) && firstEnd(s.placed).Before(s.sends[0].op.Committing) {
		c.report(HalfRead, s.about(), "it was at %v while its SQL transaction was open", *s.placed[0].Place)
	}
}

// checkSQLOrder checks that a key's undelayed messages from SQL keep the order of transactions that did not overlap.
// They wait in the outbox for a time that no client knows, so checkOrder says little about them.
func (c *checker) checkSQLOrder() {
	youngest := map[string]*story{} // by key: of the messages so far, the one whose transaction began last
	for _, m := range c.log() {
		s := c.byLabel[m.Label]
		if m.Key == "" || !s.sentBy(PublishSQL) || !s.due().IsZero() || !s.sends[0].possible() {
			continue
		}
		before := youngest[m.Key]
		if before != nil && firstEnd(s.sends).Before(before.notBefore()) {
			c.report(Reordered, []string{before.label, s.label}, "the second was committed before the first's transaction began")
		}
		if before == nil || s.notBefore().After(before.notBefore()) {
			youngest[m.Key] = s
		}
	}
}
