package mq

import (
	"testing"

	"github.com/halfpast/halfpast/internal/api"
)

func TestAnOrderKeyChangesAFingerprintOnlyIfThereIsOne(t *testing.T) {
	t.Parallel()
	messages := []api.NewMessage{{Topic: new("orders"), Body: []byte(`1`)}}
	released, err := PrepareFingerprint(messages, nil)
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]int64{"": released, "A-1001": 8382730701544655091} {
		if got, err := OrderedFingerprint(messages, nil, key); err != nil || got != want {
			t.Errorf("with the key %q it is %d, and not %d: %v", key, got, want, err)
		}
	}
}
