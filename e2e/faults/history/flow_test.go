package history

import "testing"

func TestFlowControl(t *testing.T) {
	t.Parallel()
	const (
		acked    = "; 40 41 x ack ok a b"
		perishes = "0 1 p publish ok a b; 30 31 z audit ok a,at=0/0,key=k,expires=5 b,at=0/1,key=k;"
		bAlone   = "8 9 x receive ok" + b + "; 10 11 x ack ok b;"
		final    = "50 51 z final ok appended=2 ttl_expired="
	)
	run(t, []example{
		{"at the rate", shared, "with rate=1;" + two + "2 2 x receive ok" + a + "; 3 3 y receive ok" + b + acked, nil},
		{"over the rate", shared, "with rate=1;" + two + "2 2 x receive ok" + a + "; 2 2 y receive ok" + b + acked, flaws(OverRate)},
		{"a slow reply hides when", shared, "with rate=1;" + two + "2 4 x receive ok" + a + "; 4 4 y receive ok" + b + acked, nil},

		{"one after the other", shared, "with max_in_flight=1;" + two + "2 3 x receive ok" + a + "; 4 7 x ack ok a; 5 6 y receive ok" + b + "; 8 9 y ack ok b", nil},
		{"two at once", shared, "with max_in_flight=1;" + two + "2 3 x receive ok" + a + "; 5 6 y receive ok" + b + acked, flaws(OverLimit)},
		{"two in a reply", cluster, "with max_in_flight=1;" + two + "2 3 x receive ok" + a + b + acked, flaws(OverLimit)},
		{"after a lease ran out", shared, "with max_in_flight=1;" + two + "2 3 x receive ok" + a + "; 13 14 y receive ok" + b + acked, nil},
		{"a repeat takes no room", cluster, "with max_in_flight=1;" + one + "2 3 x receive ok" + a + "; 4 5 x receive ok" + a + "; 6 7 x ack ok a", nil},

		{"back after its delay", shared, one + "2 3 x receive ok" + a + "; 4 5 x return ok delay=5 a; 6 9 x receive ok" + a + "; 10 11 x ack ok a", nil},
		{"back too soon", shared, one + "2 3 x receive ok" + a + "; 4 5 x return ok delay=5 a; 6 7 x receive ok" + a + "; 10 11 x ack ok a", flaws(DelayIgnored)},

		{"a ttl frees the key", ordered, perishes + bAlone + final + "1", nil},
		{"but not before it ends", ordered, perishes + "2 3 x receive ok" + b + "; 10 11 x ack ok b;" + final + "1", flaws(Reordered)},
		{"a ttl that is not counted", ordered, perishes + bAlone + final + "0", flaws(TTLMiscounted)},
		{"a ttl that is counted twice", ordered, perishes + bAlone + final + "2", flaws(TTLMiscounted)},
		{"delivered past its ttl", shared, perishes + "8 9 x receive ok" + a + b + acked + ";" + final + "0", flaws(PastTTL)},
		{"repeated past its ttl", cluster, perishes + "2 3 x receive ok" + a + "; 8 9 x receive ok" + a + b + acked + ";" + final + "0", nil},
	})
}

func TestPausedSchedules(t *testing.T) {
	t.Parallel()
	const (
		paused = "1 2 p schedule ok s occurs=10 occurs=20; 3 4 p pause ok s;"
		ran    = "; 90 91 z audit ok r1,from=s,at=0/0,stored="
	)
	run(t, []example{
		{"silent", "", paused + empty, nil},
		{"ran", "", paused + ran + "10", flaws(RanPaused)},
		{"ran by hand", "", paused + "5 6 p run ok s" + ran + "5", nil},
		{"a run by hand is gone", "", paused + "5 6 p run ok s" + empty, flaws(Lost)},
		{"resumed", "", paused + "15 16 p resume ok s" + ran + "20", nil},
		{"made up for the pause", "", paused + "15 16 p resume ok s" + ran + "15 r2,from=s,at=0/1,stored=20", flaws(RanPaused)},
	})
}
