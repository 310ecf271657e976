package client

import (
	"testing"
	"time"
)

func TestALeaseIsReadHoweverTheServerTookIt(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"90s", "1m30s", "1m 30s", " 1 M 30 S ", "1.5m", "90000ms", "0.001d 3.6s", "90000000µs"} {
		if got, err := parseDuration(text); got != 90*time.Second || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"90", "soon", "1w"} {
		if got, err := parseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
