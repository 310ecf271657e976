package history

import "testing"

func TestStreams(t *testing.T) {
	t.Parallel()
	const (
		xStreamsBoth = two + "2 3 x receive ok stream=1" + a + "; 2 4 x receive ok stream=1" + b + ";"
		xAcksBoth    = "40 41 x ack ok a b;"
		// b is stored at 8, long after a, on the same stream.
		aThenB = `0 1 p publish ok a; 7 8 p publish ok b` + aAndB + `; 2 3 x receive ok stream=1` + a + `
			2 9 x receive ok stream=1 b,at=0/1,stored=8; 40 41 y ack ok b;`
	)
	run(t, []example{
		{"resumed", "", two + "2 3 r read ok stream=1 a,at=0/0; 5 6 r read ok stream=2 b,at=0/1", nil},
		{"bursts of one stream", "", two + "2 3 r read ok stream=1 a,at=0/0; 2 6 r read ok stream=1 b,at=0/1", nil},
		{"resumed too far on", "", two + "2 3 r read ok stream=1; 5 6 r read ok stream=2 b,at=0/1", flaws(Gap)},
		{"resumed too far back", "", two + "2 3 r read ok stream=1 a,at=0/0; 5 6 r read ok stream=2 a,at=0/0 b,at=0/1", flaws(Duplicated)},
		{"a gap with nothing deleted", "", two + "2 3 r read ok gap a,at=0/0 b,at=0/1", flaws(FalseGap)},
		{"a false gap excuses nothing", "", two + "2 3 r read ok gap b,at=0/1", flaws(FalseGap, Gap)},

		{"a queue in two bursts", cluster, xStreamsBoth + xAcksBoth, nil},
		{"a key in two bursts", ordered, xStreamsBoth + xAcksBoth, flaws(Reordered, TwoHolders)},
		{"a new stream leaves out the unsettled", cluster, two + "2 3 x receive ok stream=1" + a + "; 5 6 x receive ok stream=2" + b + ";" + xAcksBoth, flaws(Reordered)},
		{"two streams hold a message", shared, one + "2 3 x receive ok stream=1" + a + "; 2 5 y receive ok stream=1" + a + "; 6 7 y ack ok a", flaws(TwoHolders)},
		{"an earlier burst's lease ends the hold", cluster, aThenB + "12 13 y receive ok" + a + " b,at=0/1,stored=8; 14 15 y ack ok a", nil},
		{"an earlier burst that was settled does not", cluster, aThenB + "4 5 x ack ok a; 12 13 y receive ok b,at=0/1,stored=8", flaws(TwoHolders)},
		{"a repeat of what a stream never showed", cluster, one + "2 3 x open ok; 6 7 x receive ok stream=2" + a + "; 8 13 y receive ok" + a + "; 14 15 y ack ok a", nil},
	})
}

func TestSQLPublishes(t *testing.T) {
	t.Parallel()
	const timer = "1 2 p sql ok a,due=10;"
	run(t, []example{
		{"committed", "", "1 4 p sql ok committing=3 a; 2 5 r read ok a,at=0/0" + justA, nil},
		{"committed and absent", "", "1 4 p sql ok committing=3 a" + empty, flaws(Lost)},
		{"rolled back", "", "1 4 p sql failed a" + empty, nil},
		{"rolled back and present", "", "1 4 p sql failed a" + justA, flaws(Phantom)},
		{"read before the commit", "", "1 6 p sql ok committing=5 a; 2 3 r read ok a,at=0/0" + justA, flaws(HalfRead)},
		{"moved twice", "", "1 2 p sql ok a; 90 91 z audit ok a,at=0/0 a,at=0/1", flaws(Duplicated)},
		{"against the order of commits", "", "1 2 p sql ok b; 3 4 p sql ok a" + aAndB, flaws(Reordered)},
		{"against the order in a transaction", "", "1 2 p sql ok b a" + aAndB, flaws(Reordered)},
		{"overlapping, in either order", "", "1 4 p sql ok b; 3 6 q sql ok a" + aAndB, nil},
		{"overtaken over HTTP", "", "1 2 p sql ok b; 3 4 p publish ok a,at=0/0" + aAndB, nil},
		{"delayed and early", "", timer + "90 91 z audit ok a,at=0/0,stored=9", flaws(Early)},
		{"a timer that left the outbox late", "", "1 2 p publish ok a,due=10; 3 4 p sql ok b,due=9" + aAndB, nil},
		{"replaced and delivered", "", timer + "1 2 p cancel ok a" + justA, flaws(CancelledRead)},
		{"not found from its commit on", "", timer + "3 4 p cancel failed a,stale" + justA, flaws(TimerMissed)},
		{"not found once due", "", timer + "3 10 p cancel failed a,stale" + justA, nil},
		{"not found after an unknown commit", "", "1 2 p sql unknown a,due=10; 3 4 p cancel failed a,stale" + justA, nil},
		{"not found after an unknown cancel", "", timer + "3 4 p cancel unknown a; 5 6 p cancel failed a,stale" + empty, nil},
	})
}

func TestSchedules(t *testing.T) {
	t.Parallel()
	const (
		put    = "1 2 p schedule ok s occurs=10 occurs=11; 90 91 z audit ok"
		first  = " r1,from=s,at=0/0,stored="
		second = " r2,from=s,at=1/0,stored="
	)
	run(t, []example{
		{"on the dot", "", put + first + "10" + second + "11", nil},
		{"both late", "", put + first + "20" + second + "20", nil},
		{"once after downtime", "", put + first + "20", nil},
		{"early", "", put + first + "9" + second + "11", flaws(ExtraRun)},
		{"one occurrence twice", "", put + first + "10" + second + "10", flaws(ExtraRun, MissedRun)},
		{"more runs than occurrences", "", put + first + "20" + second + "20 r3,from=s,at=2/0,stored=20", flaws(ExtraRun)},
		{"never ran", "", put, flaws(MissedRun)},
		{"stopped short", "", put + first + "10", flaws(MissedRun)},
		{"put too late", "", "1 12 p schedule ok s occurs=10" + empty, nil},
		{"perhaps put", "", "1 2 p schedule unknown s occurs=10" + empty, nil},
		{"refused, and ran", "", "1 2 p schedule failed s occurs=10; 90 91 z audit ok" + first + "10", flaws(Phantom)},
		{"never put", "", "90 91 z audit ok" + first + "10", flaws(Phantom)},
	})
}

func TestSeeks(t *testing.T) {
	t.Parallel()
	const (
		got     = one + "2 3 x receive ok" + a + ",receipt=1;"
		settled = got + "4 5 x ack ok a,receipt=1;"
		back    = "6 7 o seek ok to=0/0;"
		past    = "6 7 o seek ok to=0/1;"
		again   = "8 9 y receive ok" + a + ",receipt=2; 10 11 y ack ok a,receipt=2;"
		onlyB   = "8 9 x receive ok" + b + "; 10 11 x ack ok b;"
	)
	run(t, []example{
		{"replayed", shared, settled + back + again, nil},
		{"not replayed", shared, settled + back, flaws(SeekIgnored)},
		{"replayed and not settled", shared, settled + back + "8 9 y receive ok" + a, flaws(SeekIgnored)},
		{"replayed to one broadcast consumer", broadcast, settled + back + again, flaws(SeekIgnored)},
		{"replayed twice", shared, settled + back + again + "30 31 x receive ok" + a, flaws(Duplicated)},
		{"replayed by a refused seek", shared, settled + "6 7 o seek failed to=0/0;" + again, flaws(Duplicated)},
		{"replayed by a seek of another queue", shared, settled + "6 7 o seek ok to=1/0;" + again, flaws(Duplicated)},
		{"perhaps sought, and replayed", shared, settled + "2 3 o seek unknown to=0/0;" + again, nil},
		{"perhaps sought, and not replayed", shared, settled + "6 7 o seek unknown to=0/0", nil},
		{"one unknown seek and two replays", shared, settled + "6 7 o seek unknown to=0/0;" + again + "30 31 x receive ok" + a + "; 32 33 x ack ok a", flaws(Duplicated)},
		{"back, and then past", shared, settled + back + "8 9 o seek ok to=0/1", nil},
		{"skipped", shared, one + past, nil},
		{"perhaps skipped", shared, one + "6 7 o seek unknown to=0/1", nil},
		{"skipped and delivered", shared, one + past + again, flaws(SeekIgnored)},
		{"skipped further than asked", cluster, two + past, flaws(SeekIgnored)},
		{"the next after a skip", cluster, two + past + onlyB, nil},
		{"a seek ends a hold", cluster, got + back + again, nil},
		{"an old receipt is stale", shared, got + back + "8 9 x ack ok a,receipt=1,stale;" + again, nil},
		{"an old receipt settles", shared, got + past + "8 9 x ack ok a,receipt=1", flaws(OldReceipt)},
		{"an ack that races a seek", shared, got + past + "6 9 x ack ok a,receipt=1", nil},
	})
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	const (
		limit     = "with max_attempts=3;"
		letter    = " a,at=0/0,dead=4,attempt=3"
		got       = "2 3 x receive ok" + a + ";"
		killed    = limit + one + got + "4 5 x kill ok a;"
		redrive   = "10 11 o redrive ok" + letter + ";"
		comesBack = "12 13 y receive ok" + a + ",redriven;"
		settled   = "14 15 y ack ok a,redriven;"
		stillDead = "92 93 z final ok" + letter + ";"
		noneDead  = "92 93 z final ok;"
	)
	run(t, []example{
		{"dead in the end", shared, killed + stillDead, nil},
		{"dead of lost replies", shared, limit + one + stillDead, nil},
		{"redriven and settled", shared, killed + redrive + comesBack + settled + noneDead, nil},
		{"redriven and dead again", shared, killed + redrive + comesBack + "92 93 z final ok a,at=0/0,dead=50,attempt=3", nil},
		{"perhaps redriven", shared, killed + "1 2 o redrive unknown" + letter + ";" + comesBack + settled + noneDead, nil},
		{"vanished", shared, killed + noneDead, flaws(LetterLost, Unsettled)},
		{"vanished behind a commit", cluster, killed + "6 7 x advance ok a;" + noneDead, flaws(LetterLost)},
		{"vanished in its redrive", shared, killed + redrive + noneDead, flaws(LetterLost, Unsettled)},
		{"two letters", shared, killed + "92 93 z final ok" + letter + letter, flaws(Duplicated)},
		{"a letter for each broadcast consumer", broadcast, limit + one + "92 93 z final ok" + letter + ",of=x" + letter + ",of=y", nil},
		{"another broadcast consumer's letter", broadcast, limit + one + "92 93 z final ok" + letter + ",of=x", flaws(Unsettled)},
		{"settled and dead", shared, limit + one + got + "4 5 x ack ok a;" + stillDead, flaws(DeadAndSettled)},
		{"delivered while dead", shared, killed + "12 13 y receive ok" + a + ";" + stillDead, flaws(DeadDelivered)},
		{"redriven unasked", shared, killed + comesBack + settled + noneDead, flaws(DeadDelivered)},
		{"redriven twice for one redrive", shared, killed + redrive + comesBack + "14 15 y kill ok a; 16 17 y receive ok" + a + ",redriven; 18 19 y ack ok a,redriven;" + noneDead, flaws(DeadDelivered)},
		{"redrive ignored", shared, killed + redrive + stillDead, flaws(RedriveIgnored)},
		{"redriven after a commit passed it", cluster, killed + "6 7 x advance ok a;" + redrive + comesBack + settled + noneDead, nil},
		{"dead with attempts left", shared, limit + one + "92 93 z final ok a,at=0/0,dead=4,attempt=2", flaws(WrongAttempts)},
		{"given up with attempts left", shared, killed + "92 93 z final ok a,at=0/0,dead=4,attempt=1", nil},
		{"dead with no limit", shared, one + stillDead, flaws(WrongAttempts)},
		{"an attempt too many", shared, limit + one + "2 3 x receive ok" + a + ",attempt=4;" + stillDead, flaws(WrongAttempts)},
		{"a death frees its key", ordered, limit + two + "5 6 x receive ok" + b + "; 7 8 x ack ok b;" + stillDead, nil},
		{"but not before it", ordered, limit + two + "2 3 x receive ok" + b + "; 7 8 x ack ok b;" + stillDead, flaws(Reordered)},
		{"a death that another consumer's redrive hid", broadcast, limit + two + "6 7 o list ok" + letter + ",of=x;" + redrive + `
			8 9 x receive ok` + b + "; 8 9 y receive ok" + b + "; 12 13 x receive ok" + a + ",redriven;" + comesBack + `
			14 15 x ack ok a,redriven b; 14 15 y ack ok a,redriven b;` + noneDead, nil},
	})
}

func TestRetention(t *testing.T) {
	t.Parallel()
	const (
		// Retention has taken a, and left b.
		sent     = "with retention=20; 0 1 p publish ok a,at=0/0,key=k; 29 30 p publish ok b,at=0/1,key=k; 40 41 z audit ok floor=0/1 b,at=0/1,key=k;"
		keep     = "with keep;"
		settlesA = "2 3 x receive ok" + a + "; 4 5 x ack ok a;"
		settlesB = "31 32 x receive ok b,at=0/1,key=k,stored=30; 33 34 x ack ok b;"
		expired  = "42 43 z final ok appended=2 expired="
		unseen   = "with retention=20; 0 1 p publish unknown a; 40 41 z audit ok floor=0/1; 42 43 z final ok appended=1 expired="
	)
	run(t, []example{
		{"deleted in time", "", sent + "21 22 o bounds ok floor=0/1", nil},
		{"deleted too soon", "", sent + "10 11 o bounds ok floor=0/1", flaws(DeletedEarly)},
		{"a floor on a topic that keeps all", "", "0 1 p publish ok a,at=0/0; 40 41 z audit ok floor=0/1", flaws(Lost)},
		{"gone from above the floor", "", "with retention=20; 0 1 p publish ok a,at=0/0; 40 41 z audit ok floor=0/0", flaws(Lost)},
		{"a hole above the floor", "", "with retention=20; 0 1 p publish ok a; 40 41 z audit ok floor=0/1 a,at=0/2", flaws(Gap)},

		{"a gap that is reported", "", sent + "31 32 r read ok gap b,at=0/1", nil},
		{"a gap in an event of its own", "", sent + "31 32 r read ok stream=1 gap; 31 33 r read ok stream=1 b,at=0/1", nil},
		{"a gap in silence", "", sent + "31 32 r read ok b,at=0/1", flaws(Gap)},
		{"a gap past a young message", "", "with retention=20;" + two + "3 4 r read ok gap b,at=0/1", flaws(DeletedEarly)},
		{"a gap does not excuse the rest", "", sent + "31 32 r read ok gap", flaws(Lost)},
		{"a gap to the end", "", "with retention=20; 0 1 p publish ok a,at=0/0; 40 41 z audit ok floor=0/1; 42 43 r read ok gap", nil},
		{"one gap does not excuse the next", "", `with retention=20; 0 1 p publish ok a,at=0/0 b,at=0/1 c,at=0/2 d,at=0/3
			40 41 z audit ok floor=0/4; 30 31 r read ok gap b,at=0/1; 32 33 r read ok d,at=0/3`, flaws(Gap)},

		{"a loss that is counted", ordered, sent + settlesB + expired + "1", nil},
		{"a loss in silence", shared, sent + settlesB + expired + "0", flaws(Uncounted)},
		{"an unseen loss that is counted", shared, unseen + "1", nil},
		{"an unseen loss in silence", shared, unseen + "0", flaws(Uncounted)},
		{"a count for each broadcast consumer", broadcast, unseen + "1", flaws(Uncounted)},
		{"a count with no loss", shared, sent + settlesA + settlesB + expired + "1", flaws(Overcounted)},
		{"a count does not excuse what is still stored", shared, sent + expired + "2", flaws(Unsettled)},
		{"a loss after the audit", shared, sent + expired + "2; 60 61 z bounds ok floor=0/2", nil},
		{"a gap after the audit", "", sent + "55 56 r read ok gap; 60 61 z bounds ok floor=0/2", nil},
		{"a replay that is counted", shared, sent + settlesA + "19 20 o seek ok to=0/0;" + settlesB + expired + "1", nil},
		{"a replay lost in silence", shared, sent + settlesA + "19 20 o seek ok to=0/0;" + settlesB + expired + "0", flaws(Uncounted)},
		{"retention ends a hold", ordered, sent + "28 29 y receive ok" + a + ";" + settlesB + expired + "1", nil},

		{"kept until settled", shared, keep + sent + settlesA + settlesB + expired + "0", nil},
		{"not kept, though counted", shared, keep + sent + settlesB + expired + "1", flaws(DeletedEarly, Overcounted, Unsettled)},
		{"not kept while in flight", shared, keep + sent + "22 23 x receive ok" + a + "; 24 25 o bounds ok floor=0/1; 26 27 x ack ok a;" + settlesB + expired + "0", flaws(DeletedEarly)},
		{"a dead letter outlives it", shared, "with max_attempts=1;" + keep + sent + settlesB + expired + "0 a,at=0/0,dead=4,attempt=1", nil},
	})
}
