package repo

import (
	"errors"
	"reflect"
	"testing"

	"github.com/google/uuid"
)

// The bytes are a storage format. The tests of the messages view hold halfpast.unpack to the same one.
func TestPackedMessagesKeepTheirFormat(t *testing.T) {
	const first = "0123456789abcdef" + "\x00\x00\x00\x02" + "\x00\x00\x00\x03" + "{}" + "[1]"
	const stored = first + "fedcba9876543210" + "\x00\x00\x00\x0b" + "\x00\x00\x00\x00" + `{"tag":"a"}`
	messages := packed{
		{ID: uuid.UUID([]byte("0123456789abcdef")), Meta: []byte("{}"), Body: []byte("[1]")},
		{ID: uuid.UUID([]byte("fedcba9876543210")), Meta: []byte(`{"tag":"a"}`), Body: []byte{}},
	}
	if got := string(messages.appendTo(nil)); got != stored {
		t.Errorf("packed as %q", got)
	}
	var read packed
	if err := read.ScanBytes([]byte(stored)); err != nil || !reflect.DeepEqual(read, messages) {
		t.Errorf("read %v, %v", read, err)
	}
	for size := 1; size < len(stored); size++ {
		if err := read.ScanBytes([]byte(stored[:size])); size != len(first) && !errors.Is(err, errCorrupt) {
			t.Errorf("cut to %d bytes: got %v", size, err)
		}
	}
}
