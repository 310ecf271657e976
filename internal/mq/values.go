package mq

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// CheckName refuses what cannot name a topic, group, producer, consumer, timer, schedule or transaction.
func CheckName(field, name string) error {
	ok := name != "" && len(name) <= MaxNameBytes
	for i := 0; ok && i < len(name); i++ {
		c := name[i]
		alnum := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		ok = alnum || i > 0 && strings.IndexByte("_-.:", c) >= 0
	}
	if !ok {
		return Invalid(field, "%s is not a valid name; use 1 to %d of A-Z a-z 0-9 _ - . : starting with a letter or digit",
			Quote(name), MaxNameBytes)
	}
	return nil
}

// CheckText refuses text that PostgreSQL cannot hold, or that is longer than most bytes.
func CheckText(field, text string, most int) error {
	switch {
	case len(text) > most:
		return TooLarge(field, "%d bytes are over the limit of %d; shorten it", len(text), most)
	case !utf8.ValidString(text):
		return Invalid(field, "is not valid UTF-8; send it as UTF-8")
	case strings.IndexByte(text, 0) >= 0:
		return Invalid(field, "contains a NUL character, which only a body may; remove it")
	}
	return nil
}

// CleanText makes any text fit to store, for places where refusing it would lose something that matters more.
func CleanText(text string, most int) string {
	text = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
	if len(text) <= most {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:most], ""))
}

// Quote shows a user's value in a message, escaped and cut short.
func Quote(text string) string {
	const most = 80
	if len(text) > most {
		return strconv.Quote(strings.ToValidUTF8(text[:most], "")) + "..."
	}
	return strconv.Quote(text)
}

// CheckRange refuses a number outside lo to hi.
func CheckRange(field string, n, lo, hi int) error {
	if n < lo || n > hi {
		return Invalid(field, "%d is out of range; use %d to %d", n, lo, hi)
	}
	return nil
}

// DurationForm tells a user how to write a duration.
const DurationForm = `write a string with units ms, s, m, h or d, such as "250ms", "30m", "1h30m" or "7d"`

var (
	// Small units are taken because Go's Duration.String writes them. "M" is left out: it may mean months.
	durationPart  = regexp.MustCompile(`^ *([0-9]+(?:\.[0-9]+)?|\.[0-9]+) *(ms|ns|us|µs|[smhdSHD]) *`)
	durationUnits = map[string]time.Duration{
		"ns": 1, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	}
)

// ParseDuration reads a duration from lo to hi, and rounds it up to whole milliseconds.
func ParseDuration(field, text string, lo, hi time.Duration) (time.Duration, error) {
	var nanos float64 // a float cannot wrap around, so a huge delay never turns into a short one
	for rest, first := text, true; first || rest != ""; first = false {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || len(text) > 64 {
			return 0, Invalid(field, "%s is not a duration; %s", Quote(text), DurationForm)
		}
		n, _ := strconv.ParseFloat(part[1], 64) // the pattern admits only numbers
		nanos += math.Round(n * float64(durationUnits[strings.ToLower(part[2])]))
		rest = rest[len(part[0]):]
	}
	millis := math.Ceil(nanos / 1e6)
	if millis < float64(lo.Milliseconds()) || millis > float64(hi.Milliseconds()) {
		return 0, Invalid(field, "%s is out of range; use %s to %s", Quote(text), FormatDuration(lo), FormatDuration(hi))
	}
	return time.Duration(millis) * time.Millisecond, nil
}

// FormatDuration writes a duration as ParseDuration reads it. Days start at a week, so that "72h" stays "72h".
func FormatDuration(d time.Duration) string {
	if d < time.Millisecond {
		return "0s"
	}
	units := []string{"d", "h", "m", "s", "ms"}
	if d < 7*24*time.Hour {
		units = units[1:]
	}
	var out []byte
	for _, unit := range units {
		if n := d / durationUnits[unit]; n > 0 {
			out = append(strconv.AppendInt(out, int64(n), 10), unit...)
			d %= durationUnits[unit]
		}
	}
	return string(out)
}

// TimeForm tells a user how to write a time.
const TimeForm = `write RFC 3339 with a zone, such as "2030-01-02T15:04:05Z" or "2030-01-02T23:04:05+08:00"`

// ParseTime reads an RFC 3339 time. A space may stand for the "T", and for the "+" that a query string turns into one.
func ParseTime(field, text string) (time.Time, error) {
	clean := strings.ToUpper(strings.TrimSpace(text))
	if date := len(time.DateOnly); len(clean) > date && clean[date] == ' ' {
		clean = clean[:date] + "T" + clean[date+1:]
	}
	clean = strings.Replace(clean, " ", "+", 1)
	t, err := time.Parse(time.RFC3339, clean)
	for _, zone := range [...]string{"Z0700", "Z07"} { // as strftime, Java and PostgreSQL write it
		if err != nil {
			t, err = time.Parse("2006-01-02T15:04:05"+zone, clean)
		}
	}
	if err != nil || t.UTC().Year() < 0 || t.UTC().Year() > 9999 {
		return time.Time{}, Invalid(field, "%s is not a time; %s", Quote(text), TimeForm)
	}
	return t.UTC(), nil
}

// CeilMilli rounds a time up to a whole millisecond, so that nothing is early.
func CeilMilli(t time.Time) time.Time {
	return t.Add(time.Millisecond - 1).Truncate(time.Millisecond).UTC()
}

// Start is a place in every queue of a topic: Earliest, Latest or an RFC 3339 time.
type Start string

// The ends of a queue.
const (
	Earliest Start = "earliest"
	Latest   Start = "latest"
)

// ParseStart reads a Start.
func ParseStart(field, text string) (Start, error) {
	if s := Start(text); s == Earliest || s == Latest {
		return s, nil
	}
	t, err := ParseTime(field, text)
	if err != nil {
		return "", Invalid(field, `%s is not "earliest", "latest" or a time; for a time, %s`, Quote(text), TimeForm)
	}
	return Start(t.Format(time.RFC3339Nano)), nil
}

// Time returns the time that s names, unless it is an end of the queue.
func (s Start) Time() (time.Time, bool) {
	t, err := time.Parse(time.RFC3339, string(s))
	return t, err == nil
}

// Deref returns what p points to, or the zero value.
func Deref[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// NonZero returns a pointer to v, or nil for the zero value, as an optional field of a reply wants.
func NonZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// LikePattern returns the SQL LIKE pattern for a name, which may end in "*".
func LikePattern(name string) string { return strings.NewReplacer("_", `\_`, "*", "%").Replace(name) }
