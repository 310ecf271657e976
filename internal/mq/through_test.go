package mq_test

import (
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Users keep these tokens, so every later release must read them.
func TestThroughTokenDoesNotChange(t *testing.T) {
	t.Parallel()
	const token = "zgn7gOLE8qKZAw"
	want := mq.Through{GroupID: 1230, DiedBy: time.UnixMicro(1_800_000_000_000_123)}
	if got := *want.Token(); got != token {
		t.Errorf("the token is %q", got)
	}
	got, err := mq.ParseThrough(" "+token+"\n", &mq.Group{ID: 1230})
	if err != nil || got != want {
		t.Errorf("read as %+v, %v", got, err)
	}
	if _, err := mq.ParseThrough(token[:len(token)-2], &mq.Group{ID: 1230}); err == nil {
		t.Error("a token that is cut short is accepted")
	}
}
