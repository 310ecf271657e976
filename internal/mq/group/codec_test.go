package group_test

import (
	"encoding/hex"
	"fmt"
	"testing"

	"github.com/halfpast/halfpast/internal/mq/group"
)

// storedState is goldenState in format 1. Databases hold such bytes, so every later release must read them.
const storedState = "018080c489e5c5b20682c0e285e3680406080a0c020202026184c0e285e3689a0104120000000000000000000000c8010e10281e9c130c1802610a081406e8070202bcc0e285e3683c9a010ce5b7a5e4baba00020202c7010100000000000080080002c7010400bbc0e285e36800000000080002d704060080c0e285e3680000000a6c61746572080002000822ffbfe285e3680000000a6e65766572020c1d020054000000000000000201000000000000807816"

// goldenState sets every field. Its maps have one entry each, so it has one encoding.
func goldenState() *group.State {
	leased := group.SpanState{Phase: group.Leased, Failures: 1, Until: firstDay + 30, Lease: 30, Stream: 77, Consumer: "工人"}
	return &group.State{
		Clock: firstDay * 1000, Turn: 1, RetryDue: firstDay + 1, Dead: 2, Redriving: 3, Expired: 4, Finished: 5, SeenUntil: 6, Absent: true,
		Members: map[string]group.Member{"a": {Until: firstDay + 2, Stream: 77}},
		Queues: []group.Queue{{Next: 9}, {
			Next: 100, Parked: 7, Holder: "a", Epoch: 8, Delivered: 20, OneAtATimeUntil: 15, Era: 1230, PriorEpoch: 6, PriorDelivered: 12,
			Spans: []group.Span{
				{From: 10, To: 13, Token: 500, SpanState: leased},
				{From: 14, To: 15, Token: 400, Key: 1<<63 + 1, SpanState: leased},
				{From: 15, To: 16, Token: 300, SpanState: group.SpanState{Phase: group.Lapsed}},
				{From: 16, To: 17, SpanState: group.SpanState{Phase: group.Backoff, Until: firstDay, Error: "later"}},
				{From: 17, To: 18, SpanState: group.SpanState{Phase: group.Blocked, Failures: 17, Error: "never"}},
			},
			Redriven: []group.Span{{From: 3, To: 4, Letter: 42, SpanState: group.SpanState{Phase: group.Ready}}},
			Waiting:  map[uint64]group.Wait{1<<63 + 1: {From: 40, Count: 11}},
		}},
	}
}

// describe prints the exported fields of a state, with maps sorted and nil the same as empty.
func describe(s *group.State) string {
	top := *s
	top.Queues = nil
	text := fmt.Sprintf("%+v", top)
	for _, q := range s.Queues {
		text += fmt.Sprintln(q.Next, q.Spans, q.Redriven, q.Waiting, q.Parked, q.Holder, q.Epoch, q.Delivered, q.OneAtATimeUntil)
		text += fmt.Sprintln(q.Era, q.PriorEpoch, q.PriorDelivered)
	}
	return text
}

func TestStoredFormatDoesNotChange(t *testing.T) {
	t.Parallel()
	if got := hex.EncodeToString(goldenState().Encode()); got != storedState {
		t.Errorf("encoded as %s", got)
	}
	data, err := hex.DecodeString(storedState)
	if err != nil {
		t.Fatal(err)
	}
	state, err := group.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := describe(state), describe(goldenState()); got != want {
		t.Errorf("decoded as\n%swant\n%s", got, want)
	}
}

func TestDecodeRefusesCutLongAndNewerStates(t *testing.T) {
	t.Parallel()
	data := goldenState().Encode()
	bad := [][]byte{append([]byte{2}, data[1:]...), append(goldenState().Encode(), 0)}
	for n := range data {
		bad = append(bad, data[:n])
	}
	for _, data := range bad {
		if _, err := group.Decode(data); err == nil {
			t.Errorf("%x is accepted", data)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(goldenState().Encode())
	f.Add(group.NewState(make([]int64, 4)).Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := group.Decode(data)
		if err != nil {
			return
		}
		again, err := group.Decode(state.Encode())
		if err != nil {
			t.Fatal(err)
		}
		if got, want := describe(again), describe(state); got != want {
			t.Errorf("stored again as\n%swant\n%s", got, want)
		}
	})
}
