package group_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Databases hold such bytes, so every later release must read them.
const (
	// format1State is firstState, with the errors "later" at offset 16 and "never" at 17.
	format1State = "018080c489e5c5b20682c0e285e3680406080a0c020202026184c0e285e3689a0104120000000000000000000000c8010e10281e9c130c1802610a081406e8070202bcc0e285e3683c9a010ce5b7a5e4baba00020202c7010100000000000080080002c7010400bbc0e285e36800000000080002d704060080c0e285e3680000000a6c61746572080002000822ffbfe285e3680000000a6e65766572020c1d020054000000000000000201000000000000807816"
	// format2State is fullState, in one row.
	format2State = "02005e8080c489e5c5b20682c0e285e3680406080a0c02029c130e101214020635303316181c1e20220e14021a020224060204120000000000000000c8010e10281e9c130c18026104026184c0e285e3689a01026286c0e285e36800049a0112d804ec0488c0e285e3683c9c0100000080c0e285e3680204000004080204b0090202020400000000ae09080202130204000000000000110002000c181406e8070200000002bcc0e285e3683c9a01000ce5b7a5e4baba020202c7010100000000000080180002c7010400000000bbc0e285e3683b99010000280002d704060000000080c0e285e368000000280002000800000022ffbfe285e3680000000c1d0200540000000000000000000405000000000000006402020100000000000080131600"
	// format2Head and format2Entry are what TestJournalFormatDoesNotChange stores for its second step.
	format2Head  = "02045e8080c489e5c5b20682c0e285e3680406080c0c02029c130e101214020635303316181c1e20220e14021a020224060204120000000000000000c8010e10281e9c130c180261"
	format2Entry = "0202620000029a010000000000040000000207000000000000000000000202140004181604ea070200000002bcc0e285e3683c9a01000ce5b7a5e4baba0a0202c901010000000000008002040000020000000000"
)

const someKey = 1<<63 + 1

// firstState sets every field that format 1 has.
func firstState() *group.State {
	leased := group.SpanState{Phase: group.Leased, Failures: 1, Until: firstDay + 30, Lease: 30, Stream: 77, Consumer: "工人"}
	s := &group.State{
		Clock: firstDay * 1000, Turn: 1, RetryDue: firstDay + 1, Dead: 2, Redriving: 3, Expired: 4, Finished: 5, SeenUntil: 6, Absent: true,
		Members: map[string]group.Member{"a": {Until: firstDay + 2, Stream: 77}},
		Queues: []group.Queue{{Cursor: group.Cursor{Next: 9}}, {Cursor: group.Cursor{
			Next: 100, Parked: 7, Holder: "a", Epoch: 8, Delivered: 20, OneAtATimeUntil: 15, Era: 1230, PriorEpoch: 6, PriorDelivered: 12,
		}}},
	}
	s.Queues[1].Put(
		group.Span{From: 10, To: 13, Token: 500, SpanState: leased},
		group.Span{From: 14, To: 15, Token: 400, Key: someKey, SpanState: leased},
		group.Span{From: 15, To: 16, Token: 300, SpanState: group.SpanState{Phase: group.Lapsed}},
		group.Span{From: 16, To: 17, SpanState: group.SpanState{Phase: group.Backoff, Until: firstDay, HasError: true}},
		group.Span{From: 17, To: 18, SpanState: group.SpanState{Phase: group.Blocked, Failures: 17, HasError: true}},
		group.Span{From: 3, To: 4, Letter: 42},
	)
	s.Queues[1].SetWait(someKey, group.Wait{From: 40, Count: 11})
	return s
}

// fullState sets every field.
func fullState() *group.State {
	s := firstState()
	s.ClockEra = 1230
	s.Meter = group.Meter{Spent: 7, At: 8, BehindAt: 9}
	s.TTLExpired = 10
	s.Endpoint = group.Endpoint{LastError: "503", LastSuccess: 11, Generation: 12, Health: group.Health{
		Gone: true, Failures: 10, FirstFail: group.Position{Queue: 1, Offset: 13}, Several: true, ProbeGap: 14, ProbeAt: 15,
		ThrottledUntil: 16, Yields: true, HeadStartUntil: 17,
		Refusals: []group.Refusal{{Position: group.Position{Queue: 1, Offset: 18}, Due: 19, Overtaken: true}},
	}}
	s.Members["b"] = group.Member{Until: firstDay + 3}
	s.Stalls = map[int64]group.Stall{77: {Unsettled: 9, First: 300, Last: 310, ProbeAt: firstDay + 4, Lease: 30}, 78: {ProbeAt: firstDay, Lease: 1}}
	s.Queues[1].SetWait(5, group.Wait{From: 50, Count: 1, Cut: true})
	s.Queues[0].Put(
		group.Span{From: 1, To: 3, Token: 600, SpanState: group.SpanState{Phase: group.Leased, Place: group.Behind, Excuses: 1, Spared: 2, Batch: 599}},
		group.Span{From: 4, To: 5, Token: 590, SpanState: group.SpanState{Phase: group.Leased, Place: group.Passed, Batch: 590}},
	)
	return s
}

// describe prints all that is stored of a state, with maps sorted and nil the same as empty.
func describe(s *group.State) string {
	text := fmt.Sprintln(s.Clock, s.ClockEra, s.Turn, s.RetryDue, s.Dead, s.Redriving, s.Expired, s.Finished, s.SeenUntil, s.Absent, s.Members, s.Stalls)
	text += fmt.Sprintln(s.Meter, s.TTLExpired, s.Endpoint)
	for i := range s.Queues {
		q := &s.Queues[i]
		text += fmt.Sprintf("%+v\n%+v\n%+v\n%v\n", q.Cursor, slices.Collect(q.Spans(0)), slices.Collect(q.Redriven(0)), q.Waiting)
	}
	return text
}

func fromHex(t testing.TB, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decode(t testing.TB, row []byte, entries ...[]byte) *group.State {
	t.Helper()
	state, err := group.Decode(row, entries...)
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func wantState(t testing.TB, got, want *group.State) {
	t.Helper()
	if describe(got) != describe(want) {
		t.Fatalf("the state is\n%.2000s\nwant\n%.2000s", describe(got), describe(want))
	}
}

func TestFormat1IsReadAndItsErrorsMoveToRows(t *testing.T) {
	t.Parallel()
	w := newWorld(t, mq.ModeBroadcast, 2)
	w.state = decode(t, fromHex(t, format1State))
	wantState(t, w.state, firstState())
	w.step(func(*group.Machine) {})
	if want := (map[group.Position]string{{Queue: 1, Offset: 16}: "later", {Queue: 1, Offset: 17}: "never"}); !maps.Equal(w.errors, want) {
		t.Errorf("the errors are %v", w.errors)
	}
	w.restart()
	wantState(t, w.state, firstState())
}

func TestFormat2DoesNotChange(t *testing.T) {
	t.Parallel()
	if got := hex.EncodeToString(fullState().Encode()); got != format2State {
		t.Fatalf("format2State = %q", got)
	}
	wantState(t, decode(t, fromHex(t, format2State)), fullState())
}

func TestJournalFormatDoesNotChange(t *testing.T) {
	t.Parallel()
	s := fullState()
	for key := range uint64(1000) {
		s.Queues[0].SetWait(key, group.Wait{From: 8, Count: 1})
	}
	first := s.Write()
	s.Written(first)

	w := newWorld(t, mq.ModeShared, 2)
	w.now = 0
	w.state = s
	w.step(func(m *group.Machine) {
		m.Ack([]mq.Receipt{{GroupID: w.group.ID, Queue: 1, Offset: 10, Token: 500}})
		m.Queues[0].SetWait(7, group.Wait{})
		delete(m.Members, "b")
	})
	head, entry := hex.EncodeToString(w.stored.row), hex.EncodeToString(w.stored.entries[0])
	if head != format2Head || entry != format2Entry {
		t.Fatalf("format2Head = %q, format2Entry = %q", head, entry)
	}
	wantState(t, decode(t, fromHex(t, format2Head), first.Entry, fromHex(t, format2Entry)), s)
	for _, entries := range [][][]byte{nil, {first.Entry}, w.stored.entries} {
		if _, err := group.Decode(w.stored.row, entries...); err == nil {
			t.Errorf("a journal with %d of its 2 entries is accepted", len(entries))
		}
	}
}

func TestFieldsOfAnotherReleaseAreZeroOrKept(t *testing.T) {
	t.Parallel()
	const lengthAt = 2 // of the state's record; it is a varint, which counts in twos
	row := group.NewState([]int64{5}).Encode()
	end := lengthAt + 1 + int(row[lengthAt])/2

	newer := slices.Insert(slices.Clone(row), end, 42)
	newer[lengthAt] += 2
	if again := decode(t, newer).Encode(); !bytes.Equal(again, newer) {
		t.Errorf("%x is stored again as %x", newer, again)
	}
	older := slices.Delete(slices.Clone(row), end-1, end)
	older[lengthAt] -= 2
	if again := decode(t, older).Encode(); !bytes.Equal(again, row) {
		t.Errorf("%x is stored again as %x", older, again)
	}
}

func TestDecodeRefusesCutLongNewerAndImpossibleStates(t *testing.T) {
	t.Parallel()
	var bad [][]byte
	for _, text := range []string{format1State, format2State} {
		data := fromHex(t, text)
		bad = append(bad, append([]byte{3}, data[1:]...), append(slices.Clone(data), 0))
		for n := range data {
			bad = append(bad, data[:n])
		}
	}
	for _, spoil := range []func(*group.State){
		func(s *group.State) { s.Turn = 2 },
		func(s *group.State) { s.Meter.Spent = -1 },
		func(s *group.State) { s.Queues[1].Next = 17 },
		func(s *group.State) { s.Queues[1].Put(group.Span{From: 12, To: 14}) },
		func(s *group.State) { s.Queues[1].Put(group.Span{From: 30, To: 30}) },
		func(s *group.State) { s.Queues[1].Put(group.Span{From: 30, To: 32, Key: 1}) },
	} {
		s := fullState()
		spoil(s)
		bad = append(bad, s.Encode())
	}
	for _, data := range bad {
		if _, err := group.Decode(data); err == nil {
			t.Errorf("%x is accepted", data)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(fromHex(f, format1State))
	f.Add(fullState().Encode())
	f.Add(group.NewState(make([]int64, 4)).Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if state, err := group.Decode(data); err == nil {
			wantState(t, decode(t, state.Encode()), state)
		}
	})
}
