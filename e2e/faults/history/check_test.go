package history

import (
	"testing"

	"github.com/halfpast/halfpast/internal/api"
)

const (
	empty = "; 90 91 z audit ok"
	justA = "; 90 91 z audit ok a,at=0/0,key=k"
	aAndB = "; 90 91 z audit ok a,at=0/0,key=k b,at=0/1,key=k"
)

func TestLog(t *testing.T) {
	t.Parallel()
	run(t, []example{
		{"clean", "", "1 2 p publish ok a,at=0/0; 3 4 p publish ok b,at=0/1" + aAndB, nil},
		{"no audit", "", "1 2 p publish ok a,at=0/0", flaws(Lost)},
		{"acknowledged and gone", "", "1 2 p publish ok a,at=0/0" + empty, flaws(Lost)},
		{"read and gone", "", "1 2 p publish unknown a; 3 4 r read ok a,at=0/0" + empty, flaws(Lost)},
		{"unknown and absent", "", "1 2 p publish unknown a" + empty, nil},
		{"unknown and present", "", "1 2 p publish unknown a" + justA, nil},
		{"unknown and stored after the audit", "", "1 2 p publish unknown a; 95 96 r read ok a,at=0/0" + empty, nil},
		{"refused and present", "", "1 2 p publish failed a" + justA, flaws(Phantom)},
		{"unknown, then refused, and present", "", "1 2 p publish unknown a; 3 4 p publish failed a" + justA, nil},
		{"never sent", "", justA, flaws(Phantom)},
		{"stored twice", "", "1 2 p publish unknown a; 3 4 p publish ok a,at=0/1; 90 91 z audit ok a,at=0/0 a,at=0/1", flaws(Duplicated)},
		{"two ids", "", "1 2 p publish ok a,id=1; 90 91 z audit ok a,at=0/0,id=2", flaws(Duplicated)},
		{"gap", "", "1 2 p publish ok a b; 90 91 z audit ok a,at=0/0 b,at=0/2", flaws(Gap)},
		{"gap at the start", "", "1 2 p publish ok a; 90 91 z audit ok a,at=0/1", flaws(Gap)},
		{"two at one offset", "", "1 2 p publish ok a b; 90 91 z audit ok a,at=0/0 b,at=0/0", flaws(Collision)},
		{"offset given out again", "", "1 2 p publish ok b,at=0/0; 3 4 p publish ok a,at=0/0" + justA, flaws(Collision, Lost)},
		{"against real time", "", "1 2 p publish ok b,at=0/1; 3 4 p publish ok a,at=0/0" + aAndB, flaws(Reordered)},
		{"concurrent in either order", "", "1 4 p publish ok b,at=0/1; 3 5 q publish ok a,at=0/0" + aAndB, nil},
		{"unknown and overtaken", "", "1 2 p publish unknown b; 3 4 p publish ok a,at=0/0" + aAndB, nil},
		{"against the request", "", "1 2 p publish ok b a" + aAndB, flaws(Reordered)},
		{"key in two queues", "", "1 2 p publish ok a b; 90 91 z audit ok a,at=0/0,key=k b,at=1/0,key=k", flaws(Reordered)},
	})
}

func TestReaders(t *testing.T) {
	t.Parallel()
	const sent = "1 2 p publish ok a b" + aAndB + ";"
	run(t, []example{
		{"clean", "", sent + "3 4 r read ok a,at=0/0; 5 6 r read unknown; 7 8 r read ok b,at=0/1", nil},
		{"skips", "", sent + "3 4 r read ok b,at=0/1", flaws(Gap)},
		{"repeats", "", sent + "3 4 r read ok a,at=0/0; 5 6 r read ok a,at=0/0 b,at=0/1", flaws(Duplicated)},
		{"stops short", "", sent + "3 4 r read ok a,at=0/0", flaws(Lost)},
		{"sees another order", "", sent + "3 4 r read ok b,at=0/0 a,at=0/1", flaws(Collision, Duplicated)},
	})
}

func TestTimers(t *testing.T) {
	t.Parallel()
	const set = "1 2 p publish ok a,due=10;"
	run(t, []example{
		{"on the dot", "", set + "90 91 z audit ok a,at=0/0,stored=10", nil},
		{"stored early", "", set + "90 91 z audit ok a,at=0/0,stored=9", flaws(Early)},
		{"read early", "", set + "3 9 r read ok a,at=0/0,stored=10" + justA, flaws(Early)},
		{"poll opened early", "", set + "3 11 r read ok a,at=0/0,stored=10" + justA, nil},
		{"never fired", "", set + empty, flaws(Lost)},
		{"cancelled", "", set + "3 4 p cancel ok a" + empty, nil},
		{"cancelled and delivered", "", set + "3 4 p cancel ok a" + justA, flaws(CancelledRead)},
		{"not cancelled and never fired", "", set + "3 4 p cancel failed a" + empty, flaws(Lost)},
		{"perhaps cancelled and absent", "", set + "3 4 p cancel unknown a; 5 6 p cancel failed a" + empty, nil},
		{"perhaps cancelled and delivered", "", set + "3 4 p cancel unknown a" + justA, nil},
		{"against due times", "", set + "3 4 p publish ok b,due=9" + aAndB, flaws(Reordered)},
		{"stored after its time", "", set + "3 12 p publish ok b,due=9" + aAndB, nil},
	})
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	const (
		half       = "1 2 p prepare ok transaction=t state=prepared a;"
		commit     = "5 6 p commit ok transaction=t state=committed;"
		rollback   = "5 6 p rollback ok transaction=t state=rolled_back;"
		committed  = "80 81 z inquire ok transaction=t state=committed;"
		rolledBack = "80 81 z inquire ok transaction=t state=rolled_back;"
	)
	run(t, []example{
		{"committed", "", half + commit + committed + justA, nil},
		{"rolled back", "", half + rollback + rolledBack + empty, nil},
		{"committed by a check", "", half + "5 5 c answer unknown transaction=t state=committed;" + committed + justA, nil},
		{"an answer that came second", "", half + "4 4 c answer unknown transaction=t state=rolled_back;" + commit + justA, nil},
		{"a commit that came second", "", half + rollback + "5 7 q commit failed transaction=t state=rolled_back" + empty, nil},
		{"unknown commit read at once", "", half + "5 9 p commit unknown transaction=t; 3 6 r read ok a,at=0/0;" + committed + justA, nil},
		{"unknown prepare", "", "1 2 p prepare unknown transaction=t a" + empty, nil},
		{"read before the commit", "", half + "3 4 r read ok a,at=0/0;" + commit + justA, flaws(HalfRead)},
		{"read and never decided", "", half + justA, flaws(HalfRead, Unsettled)},
		{"read despite a rollback", "", half + rollback + justA, flaws(RolledBackRead)},
		{"committed in part", "", "1 2 p prepare ok transaction=t a b;" + commit + justA, flaws(Lost)},
		{"both outcomes", "", half + commit + rollback + empty, flaws(TwoOutcomes)},
		{"outcome changed", "", half + commit + rolledBack + empty, flaws(TwoOutcomes)},
		{"decision forgotten", "", half + rollback + "7 8 p inquire ok transaction=t state=prepared" + empty, flaws(TwoOutcomes)},
		{"rolled back unasked", "", half + "5 6 p rollback failed transaction=t;" + rolledBack + empty, flaws(Unasked)},
		{"committed unasked", "", half + committed + justA, flaws(Unasked, HalfRead)},
		{"never decided", "", half + empty, flaws(Unsettled)},
	})
}

const (
	cluster, broadcast = api.GroupModeCluster, api.GroupModeBroadcast
	shared, ordered    = api.GroupModeShared, api.GroupModeOrdered

	one = "0 1 p publish ok a" + justA + ";"
	two = "0 1 p publish ok a b" + aAndB + ";"
	a   = " a,at=0/0,key=k,stored=1"
	b   = " b,at=0/1,key=k,stored=1"
)

func TestSettling(t *testing.T) {
	t.Parallel()
	const got = one + "2 3 x receive ok" + a + ";"
	run(t, []example{
		{"settled", shared, got + "4 5 x ack ok a", nil},
		{"perhaps settled", shared, got + "4 5 x ack unknown a", nil},
		{"never delivered", shared, one, flaws(Unsettled)},
		{"never acked", shared, got, flaws(Unsettled)},
		{"ack refused", shared, got + "4 5 x ack failed a; 6 7 x ack ok a,stale", flaws(Unsettled)},
		{"one broadcast consumer left out", broadcast, got + "4 5 x advance ok a", flaws(Unsettled)},
		{"both broadcast consumers at once", broadcast, got + "2 3 y receive ok" + a + "; 4 5 x ack ok a; 4 5 y ack ok a", nil},
		{"delivered after an ack", shared, got + "4 5 x ack ok a; 6 7 y receive ok" + a, flaws(Duplicated)},
		{"delivered after a commit", cluster, got + "4 5 x advance ok a; 6 7 x receive ok" + a, flaws(Duplicated)},
		{"delivered after an unknown ack", shared, got + "4 5 x ack unknown a; 20 21 y receive ok" + a + "; 22 23 y ack ok a", nil},
		{"acked twice", shared, got + "20 21 y receive ok" + a + "; 22 23 x ack ok a; 24 25 y ack ok a", flaws(Duplicated)},
		{"committed twice", cluster, got + "4 5 x advance ok a; 6 7 x advance ok a", nil},
	})
}

func TestDeliveryOrder(t *testing.T) {
	t.Parallel()
	const (
		backwards = two + "2 3 x receive ok" + b + "; 4 5 x ack ok b; 6 7 x receive ok" + a + "; 8 9 x ack ok a"
		unsure    = two + "2 3 x receive ok" + a + "; 4 5 x ack unknown a; 2 6 y receive ok" + b + "; 8 9 y ack ok b"
	)
	run(t, []example{
		{"backwards in shared", shared, backwards, nil},
		{"backwards in a key", ordered, backwards, flaws(Reordered)},
		{"backwards in a queue", cluster, backwards, flaws(Reordered)},
		{"backwards in a reply", cluster, two + "2 3 x receive ok" + b + a + "; 4 5 x advance ok a b", flaws(Reordered)},
		{"in order in a reply", cluster, two + "2 3 x receive ok" + a + b + "; 4 5 x advance ok a b", nil},
		{"next of a key after an unknown ack", ordered, unsure, nil},
		{"next of a queue after an unknown ack", cluster, unsure, nil},
	})
}

func TestHolders(t *testing.T) {
	t.Parallel()
	const (
		x       = "2 3 x receive ok" + a + ";"
		y       = "8 9 y receive ok" + a + "; 40 41 y ack ok a;"
		yLate   = "8 13 y receive ok" + a + "; 40 41 y ack ok a;"
		xAgain  = "20 21 x receive ok" + a + ";"
		ySoon   = "22 23 y receive ok" + a + "; 40 41 y ack ok a;"
		bothOfK = "40 41 x ack ok a; 40 41 x ack ok b;"
	)
	run(t, []example{
		{"of a message", shared, one + x + y, flaws(TwoHolders)},
		{"of a queue", cluster, one + x + y, flaws(TwoHolders)},
		{"of a queue at the same moment", cluster, one + "7 10 x receive ok" + a + ";" + y, flaws(TwoHolders)},
		{"of a key", ordered, two + x + "4 5 y receive ok" + b + ";" + bothOfK, flaws(TwoHolders, Reordered)},
		{"of a key in one reply", ordered, two + "2 3 x receive ok" + a + b + ";" + bothOfK, flaws(TwoHolders)},
		{"after a refused nack", shared, one + x + "4 5 x return failed a;" + y, flaws(TwoHolders)},
		{"after a nack of an earlier delivery", shared, one + x + "4 5 x return ok a;" + xAgain + ySoon, flaws(TwoHolders)},
		{"in one epoch", cluster, one + "2 3 x receive ok" + a + ",epoch=7; 20 21 y receive ok" + a + ",epoch=7; 22 23 y ack ok a", flaws(TwoHolders)},
		{"long poll with a fresh message", shared, `0 1 p publish unknown a; 2 20 x receive ok a,at=0/0,stored=19
			21 22 y receive ok a,at=0/0,stored=19; 23 24 y ack ok a` + justA, flaws(TwoHolders)},

		{"lease ran out", shared, one + x + yLate, nil},
		{"hold ran out", cluster, one + x + yLate, nil},
		{"reply came after its lease", shared, one + "2 14 x receive ok" + a + ";" + yLate, nil},
		{"nacked", shared, one + x + "4 10 x return ok a;" + y, nil},
		{"perhaps nacked", cluster, one + x + "4 5 x return unknown a;" + y, nil},
		{"a nack that landed late", cluster, one + x + "4 5 x return unknown a;" + xAgain + ySoon, nil},
		{"repeat to the holder", cluster, one + x + "4 5 x receive ok" + a + "; 6 7 x ack ok a", nil},
		{"a repeat renews nothing", cluster, one + x + "6 7 x receive ok" + a + ";" + yLate, nil},
		{"repeat of a lost reply", cluster, one + "2 3 x receive unknown; 6 7 x receive ok" + a + ";" + yLate, nil},
		{"no lost reply to repeat", cluster, one + "2 3 x receive failed; 6 7 x receive ok" + a + ";" + yLate, flaws(TwoHolders)},
	})
}
