package cronspec

import (
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

const (
	newYork  = "America/New_York"    // 2025: 02:00 to 03:00 on 9 March, 02:00 to 01:00 on 2 November
	lordHowe = "Australia/Lord_Howe" // 2025: 02:00 to 01:30 on 6 April, 02:00 to 02:30 on 5 October
	santiago = "America/Santiago"    // 2024: 24:00 to 23:00 on 6 April, 00:00 to 01:00 on 8 September
)

func mustParse(t *testing.T, expr, zone string) *Spec {
	t.Helper()
	spec, err := Parse(expr, zone)
	if err != nil {
		t.Fatalf("Parse(%q, %q): %v", expr, zone, err)
	}
	return spec
}

func TestOccurrences(t *testing.T) {
	t.Parallel()
	// times is where the search starts, then each occurrence in turn.
	for _, c := range []struct{ name, expr, zone, times string }{
		{"five fields", "30 9 * * MON-FRI", "", "2025-01-03T09:29:59.999Z 2025-01-03T09:30:00Z 2025-01-06T09:30:00Z"},
		{"seconds", "*/20 * * * * *", "UTC", "2025-01-01T00:00:20.5Z 2025-01-01T00:00:40Z 2025-01-01T00:01:00Z"},
		{"as saved", "\uFEFF 0\t9  * * *\r\n", " Asia/Kolkata\n", "2025-01-01T00:00:00Z 2025-01-01T09:00:00+05:30"},
		{"descriptor", "@Daily", "Asia/Tokyo", "2025-01-01T00:00:00Z 2025-01-02T00:00:00+09:00"},
		{"every", "@every  10s", "", "2025-01-01T00:00:03.2Z 2025-01-01T00:00:13Z 2025-01-01T00:00:23Z"},
		{"every is real time", "@every 1d1h", newYork, "2025-03-08T12:00:00Z 2025-03-09T13:00:00Z"},
		{"either day field", "0 0 15 * 1", "", "2025-01-12T00:00:00Z 2025-01-13T00:00:00Z 2025-01-15T00:00:00Z"},
		{"2100 is no leap year", "0 0 29 2 *", newYork, "2096-03-01T00:00:00Z 2104-02-29T00:00:00-05:00"},
		{"end of a leap year", "0 12 * * *", newYork, "2040-12-30T18:00:00Z 2040-12-31T12:00:00-05:00 2041-01-01T12:00:00-05:00"},

		{"skipped", "30 2 * * *", newYork, "2025-03-08T02:30:00-05:00 2025-03-09T03:00:00-04:00 2025-03-10T02:30:00-04:00"},
		{"many skipped", "*/20 2,3 * * *", newYork, "2025-03-09T01:00:00-05:00 2025-03-09T03:00:00-04:00 2025-03-09T03:20:00-04:00"},
		{"repeated", "30 1 * * *", newYork, "2025-11-01T01:30:00-04:00 2025-11-02T01:30:00-04:00 2025-11-03T01:30:00-05:00"},
		{"asked in the repeat", "30 1 * * *", newYork, "2025-11-02T01:10:00-05:00 2025-11-03T01:30:00-05:00"},
		{"after the repeat", "0 2 * * *", newYork, "2025-11-02T01:10:00-04:00 2025-11-02T02:00:00-05:00"},
		{"hourly in spring", "30 * * * *", newYork, "2025-03-09T01:30:00-05:00 2025-03-09T03:30:00-04:00"},
		{"hourly in autumn", "@hourly", newYork, "2025-11-02T01:00:00-04:00 2025-11-02T01:00:00-05:00 2025-11-02T02:00:00-05:00"},

		{"half an hour skipped", "15 2 * * *", lordHowe, "2025-10-04T02:15:00+10:30 2025-10-05T02:30:00+11:00 2025-10-06T02:15:00+11:00"},
		{"half an hour repeated", "45 1 * * *", lordHowe, "2025-04-06T01:00:00+11:00 2025-04-06T01:45:00+11:00 2025-04-07T01:45:00+10:30"},
		{"hourly keeps its minute", "0 * * * *", lordHowe, "2025-04-06T01:00:00+11:00 2025-04-06T02:00:00+10:30"},

		{"midnight skipped", "@daily", santiago, "2024-09-07T00:00:00-04:00 2024-09-08T01:00:00-03:00 2024-09-09T00:00:00-03:00"},
		{"midnight put off", "@daily", santiago, "2024-04-06T00:00:00-03:00 2024-04-07T00:00:00-04:00 2024-04-08T00:00:00-04:00"},
		{"last hour repeated", "30 23 * * *", santiago, "2024-04-06T12:00:00Z 2024-04-06T23:30:00-03:00 2024-04-07T23:30:00-04:00"},
		{"a day skipped", "0 9 * * *", "Pacific/Apia", "2011-12-29T09:00:00-10:00 2011-12-31T00:00:00+14:00 2011-12-31T09:00:00+14:00"},
	} {
		spec := mustParse(t, c.expr, c.zone)
		var previous time.Time
		for i, text := range strings.Fields(c.times) {
			want, err := time.Parse(time.RFC3339, text)
			if err != nil {
				t.Fatal(err)
			}
			if got := spec.Next(previous); i > 0 && (!got.Equal(want) || got.Location() != time.UTC) {
				t.Errorf("%s: after %s came %s, want %s", c.name, previous, got, want.UTC())
			}
			previous = want
		}
	}
}

func TestAWholeYear(t *testing.T) {
	t.Parallel()
	for _, name := range []string{newYork, lordHowe, santiago, "Europe/London"} {
		zone := mustParse(t, "@daily", name).zone
		// 2048 is a leap year, and past the changes that zone files list.
		for _, year := range []int{2024, 2048} {
			first, end := time.Date(year, 1, 1, 0, 0, 0, 0, zone), time.Date(year+1, 1, 2, 0, 0, 0, 0, zone)
			for _, daily := range []string{"0 0 * * *", "45 1 * * *", "15 2 * * *", "30 23 * * *"} {
				spec, at := mustParse(t, daily, name), first.Add(-time.Second)
				for day := 1; day <= 366; day++ {
					if at = spec.Next(at); at.In(zone).YearDay() != day {
						t.Fatalf("%q in %s: run %d is at %s", daily, name, day, at.In(zone))
					}
				}
			}
			spec := mustParse(t, "*/30 0-11,12-23 * * *", name)
			for at := first; at.Before(end); at = at.Add(30 * time.Minute) {
				if next := spec.Next(at); next.Sub(at) != 30*time.Minute {
					t.Fatalf("%s: after %s came %s", name, at, next.In(zone))
				}
			}
		}
	}
}

func TestSevenIsSunday(t *testing.T) {
	t.Parallel()
	for field, same := range map[string]string{
		"7": "0", "6,7": "0,6", "5-7": "0,5,6", "0-7": "*", "1-7/2": "0,1,3,5", "2-7/2": "2,4,6", "7-7": "0",
		"FRI-SUN": "0,5,6", "sun-sun": "0", "7-2": "0-2", "7L": "0L", "7#2": "0#2", "*/7": "0",
	} {
		a, b := mustParse(t, "0 0 * * "+field, ""), mustParse(t, "0 0 0 * * "+same, "")
		for day := range 62 {
			if at := probe.AddDate(0, 0, day); !a.Next(at).Equal(b.Next(at)) {
				t.Fatalf("%q differs from %q after %s", field, same, at)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ expr, zone, field, advice string }{
		{" ", "", "cron", "empty"},
		{"* * * *", "", "cron", "found 4"},
		{"0 0 0 * * ? 2030", "", "cron", "found 7"},
		{"60 * * * *", "", "cron", "[0, 59]"},
		{"* * * * 8", "", "cron", "out of valid range"},
		{"*/0 * * * *", "", "cron", "step"},
		{"*/90 * * * *", "", "cron", "@every"},
		{"0 0 */36 * * *", "", "cron", "@every"},
		{"0 0 30 2 *", "", "cron", "never occurs"},
		{"0 0 * * 5#5", "", "cron", "5L"},
		{"TZ=UTC", "", "cron", `"timezone"`},
		{"CRON_TZ=Asia/Tokyo 0 9 * * *", "", "cron", `"timezone"`},
		{"0 9 * * 1–5", "", "cron", "ASCII"},
		{"@reboot", "", "cron", "@daily"},
		{"@hourly 5", "", "cron", "@daily"},
		{"@every", "", "cron", "@every 10s"},
		{"@every 10", "", "cron", "missing unit"},
		{"@every 500ms", "", "cron", "one second"},
		{strings.Repeat("1,", 600) + " * * * *", "", "cron", "at most 1024"},
		{"@daily", "Local", "timezone", "Europe/Paris"},
		{"@daily", "localtime", "timezone", "Europe/Paris"},
		{"@daily", "Mars/Olympus", "timezone", "Europe/Paris"},
		{"@daily", "+02:00", "timezone", "Europe/Paris"},
	} {
		_, err := Parse(c.expr, c.zone)
		if fault, ok := errors.AsType[*Error](err); !ok || fault.Field != c.field || !strings.Contains(err.Error(), c.advice) {
			t.Errorf("Parse(%.40q, %q) = %v, want %s and %q", c.expr, c.zone, err, c.field, c.advice)
		}
	}
}

func FuzzParse(f *testing.F) {
	for i, expr := range []string{"30 2 * * *", "*/5 * * * * 5-7", "0 0 L-3 2 ?", "0 0 15W * 7#2", "@every 1d2h", "@daily", "TZ=", "\xff"} {
		f.Add(expr, uint8(i), uint32(1741503600))
	}
	zones := []string{"", newYork, lordHowe, santiago}
	f.Fuzz(func(t *testing.T, expr string, zone uint8, seconds uint32) {
		spec, err := Parse(expr, zones[int(zone)%len(zones)])
		if err != nil {
			if _, ok := errors.AsType[*Error](err); !ok || !utf8.ValidString(err.Error()) || strings.Contains(err.Error(), "\x00") {
				t.Fatalf("bad error %#v", err)
			}
			return
		}
		after := time.Unix(int64(seconds), 0)
		if next := spec.Next(after); !next.After(after) || !spec.Next(next).After(next) {
			t.Fatalf("after %s came %s, then %s", after, next, spec.Next(next))
		}
	})
}
