package mq

import (
	"reflect"
	"slices"
	"testing"
	"time"
)

// Users keep cursors, so each form that was ever given out must still be read.
func TestCursorsKeepTheirFormats(t *testing.T) {
	want := Cursor{TopicID: 7, Stamp: time.UnixMilli(300), Offsets: []int64{300, 0, 2}}
	const firstRelease = "B6wCA6wCAAI" // 7, 300, 3 queues; 300, 0, 2
	if got, err := ParseCursor("cursor", firstRelease); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}

	want.Eras = []int64{9, 8}
	const current = "B6wCAAMCCQjYBNcEBA" // 7, 300, 0, 3 queues, 2 eras; 9, 8; +300, -300, +2
	if got, err := ParseCursor("cursor", current); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got := string(want.Append(nil)); got != current {
		t.Errorf("written as %s", got)
	}
	for size := range len(current) - 1 {
		if got, err := ParseCursor("cursor", current[:size]); err == nil {
			t.Errorf("cut to %d characters, it was read as %+v", size, got)
		}
	}
}

func TestACursorOverEvenQueuesStaysShortHoweverFarItHasRead(t *testing.T) {
	c := Cursor{TopicID: 1 << 52, Stamp: someTime, Eras: []int64{someTime.UnixMicro()}, Offsets: slices.Repeat([]int64{1 << 40}, MaxQueues)}
	if got := len(c.Append(nil)); got > 128 {
		t.Errorf("it has %d characters", got)
	}
}
