package mq

import (
	"regexp"
	"strings"
	"time"
)

// plainDuration is how every client can be expected to read a duration: no spaces, and units in lower case.
var plainDuration = regexp.MustCompile(`^([0-9.]+(ns|us|µs|ms|[smhd]))+$`)

// ShowDuration returns a stored setting as a reply echoes it: as it was written if that is plain, else rewritten.
// Settings are stored as written, and "1m 30s" or "0.25d" would stop a client that reads a lease with Go's
// time.ParseDuration.
func ShowDuration(written string) string {
	inDays := strings.Contains(written, "d")
	if plainDuration.MatchString(written) && !inDays {
		return written
	}
	d, err := ParseDuration("", written, 0, Forever)
	if err != nil || plainDuration.MatchString(written) && d >= 24*time.Hour {
		return written
	}
	return FormatDuration(d)
}

// ShowDurations is ShowDuration for a list.
func ShowDurations(written []string) []string {
	shown := make([]string, len(written))
	for i, text := range written {
		shown[i] = ShowDuration(text)
	}
	return shown
}
