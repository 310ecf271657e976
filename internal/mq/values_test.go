package mq

import (
	"math/big"
	"regexp"
	"strings"
	"testing"
	"time"
)

const day = 24 * time.Hour

var someTime = time.Date(2030, 1, 2, 15, 4, 5, 0, time.UTC)

var goodDurations = map[string]time.Duration{
	"0s": 0, "250ms": 250 * time.Millisecond, "90s": 90 * time.Second, "30m": 30 * time.Minute, "7d": 7 * day,
	"1h30m": 90 * time.Minute, "1h 30m": 90 * time.Minute, "30m1h": 90 * time.Minute, "1.5h": 90 * time.Minute,
	" 30 s ": 30 * time.Second, "2H": 2 * time.Hour, "1D": day, ".5s": 500 * time.Millisecond, "007s": 7 * time.Second,
	"1.1s": 1100 * time.Millisecond, "72h0m0s": 3 * day, "36525d": Forever, "3652d1ms": 3652*day + time.Millisecond,
	// Rounded up, so that nothing is early.
	"1ns": time.Millisecond, "500µs": time.Millisecond, "1001us": 2 * time.Millisecond, "1.0001s": 1001 * time.Millisecond,
}

// badDurations has the phrase that each refusal must hold.
var badDurations = map[string]string{
	"": DurationForm, " ": DurationForm, "30": DurationForm, "0": DurationForm, "s": DurationForm, "1h30": DurationForm,
	"-5s": DurationForm, "1e3s": DurationForm, "1,5h": DurationForm, "1M": DurationForm, "1w": DurationForm, "1y": DurationForm,
	"30min": DurationForm, "5 seconds": DurationForm, "PT30M": DurationForm, "00:30": DurationForm, "30秒": DurationForm,
	"３０s": DurationForm, "NaNs": DurationForm, strings.Repeat("9", 400) + "s": DurationForm,
	"36525d1ms": "out of range", "9999999999999999999999d": "out of range",
	// In 64 bits of nanoseconds, these wrap around to a short or a negative wait.
	"18446744073709551617ns": "out of range", "18446744074s": "out of range", "213504d": "out of range", "106751d106751d2d": "out of range",
}

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for text, want := range goodDurations {
		if got, err := ParseDuration("delay", text, 0, Forever); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, phrase := range badDurations {
		got, err := ParseDuration("delay", text, 0, Forever)
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q: got %v, %v; want a refusal with %q", text, got, err, phrase)
		}
	}
	if _, err := ParseLease(new("99ms")); err == nil || !strings.Contains(err.Error(), "use 100ms to 12h") {
		t.Errorf("a lease of 99ms: got %v, want the range", err)
	}
}

func TestFormatDuration(t *testing.T) {
	t.Parallel()
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 0: "0s", 1500 * time.Millisecond: "1s500ms", time.Minute: "1m", 90 * time.Minute: "1h30m",
		3 * day: "72h", 7 * day: "7d", 7*day + time.Second: "7d1s",
	} {
		if got := FormatDuration(d); got != want {
			t.Errorf("%v: got %q, want %q", d, got, want)
		}
	}
}

// exactNanos adds up a valid duration in rational numbers, which neither round nor overflow.
func exactNanos(text string) *big.Rat {
	sum := new(big.Rat)
	for _, part := range numberAndUnit.FindAllStringSubmatch(strings.ToLower(text), -1) {
		unit, err := time.ParseDuration("1" + part[2])
		if err != nil {
			unit = day
		}
		n, _ := new(big.Rat).SetString(part[1])
		sum.Add(sum, n.Mul(n, big.NewRat(int64(unit), 1)))
	}
	return sum
}

var numberAndUnit = regexp.MustCompile(`([0-9.]+) *([^0-9. ]+)`)

func FuzzParseDuration(f *testing.F) {
	for text := range goodDurations {
		f.Add(text)
	}
	for text := range badDurations {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration("delay", text, 0, Forever)
		if err != nil {
			wantInvalid(t, err, "delay")
			return
		}
		const slack = 10 * time.Microsecond // a float64 holds a century to half a microsecond
		excess, _ := new(big.Rat).Sub(big.NewRat(int64(d), 1), exactNanos(text)).Float64()
		if d < 0 || d > Forever || excess < -float64(slack) || excess > float64(time.Millisecond+slack) {
			t.Fatalf("%q is read as %v, which is off by %g ns", text, d, excess)
		}
		if again, err := ParseDuration("delay", FormatDuration(d), 0, Forever); err != nil || again != d {
			t.Fatalf("%v is written as %q, which is read as %v, %v", d, FormatDuration(d), again, err)
		}
	})
}

var goodTimes = map[string]time.Time{
	"2030-01-02T15:04:05Z":           someTime,
	"2030-01-02t15:04:05z":           someTime,
	" 2030-01-02T15:04:05Z\r\n":      someTime,
	"2030-01-02T15:04:05.000Z":       someTime,
	"2030-01-02T23:04:05+08:00":      someTime,
	"2030-01-02T23:04:05+0800":       someTime, // as date +%z prints it
	"2030-01-02T09:34:05-05:30":      someTime,
	"2030-01-02 23:04:05+08:00":      someTime, // as Python prints it
	"2030-01-02T23:04:05 08:00":      someTime, // an unescaped + in a query
	"2030-01-02 23:04:05 08:00":      someTime,
	"2030-01-02T15:04:05.000000001Z": someTime.Add(1),
	"2032-02-29T00:00:00Z":           time.Date(2032, 2, 29, 0, 0, 0, 0, time.UTC),
	"0001-01-01T00:00:00Z":           {},
	"9999-12-31T23:59:59Z":           time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
}

var badTimes = []string{
	"", "tomorrow", "1893596645", "2030-01-02", "2030-01-02T15:04:05", "2030-01-02 15:04:05", "2030-01-02T15:04Z",
	"2030/01/02 15:04:05Z", "2030-01-02T15:04:05 CST", "2030-01-02T15:04:05+8", "2030-02-30T00:00:00Z", "2030-01-02T24:00:00Z",
	"9999-12-31T23:59:59-01:00", "0000-01-01T00:00:00+01:00",
}

func TestTimesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for text, want := range goodTimes {
		if got, err := ParseTime("deliver_at", text); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range badTimes {
		if got, err := ParseTime("deliver_at", text); err == nil || !strings.Contains(err.Error(), TimeForm) {
			t.Errorf("%q: got %v, %v; want a refusal that shows the form", text, got, err)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for text := range goodTimes {
		f.Add(text)
	}
	for _, text := range badTimes {
		f.Add(text)
	}
	limits := DefaultLimits()
	now := someTime.Add(-time.Hour)
	f.Fuzz(func(t *testing.T, text string) {
		at, err := ParseTime("deliver_at", text)
		if err != nil {
			wantInvalid(t, err, "deliver_at")
			return
		}
		start, err := ParseStart("start", text)
		if again, ok := start.Time(); err != nil || !ok || !again.Equal(at) {
			t.Fatalf("%v as a start is %q, %v", at, start, err)
		}
		switch due, err := limits.Due(nil, &at, now); {
		case at.Sub(now) > limits.Delay:
			wantInvalid(t, err, "deliver_at")
		case err != nil || due.Before(at) || due.Before(now) || due.After(now) && due.Sub(at) >= time.Millisecond:
			t.Fatalf("%v is due at %v, %v", at, due, err)
		}
	})
}
