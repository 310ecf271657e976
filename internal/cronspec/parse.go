package cronspec

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A minimal container has no zone files.
	"unicode"

	"github.com/gdgvda/cron"
)

const (
	maxBytes = 1024
	form     = `write minute, hour, day of month, month and day of week, as in "30 9 * * MON-FRI", ` +
		`with seconds first if you need them; or @hourly, @daily, @weekly, @monthly, @yearly or "@every 10s"`
)

// probe is where searches that test an expression begin: the start of a leap year.
var probe = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Parse reads an expression in an IANA time zone; an empty one is UTC. Its errors
// are of type *Error.
func Parse(expr, timezone string) (*Spec, error) {
	zone, err := loadZone(timezone)
	if err != nil {
		return nil, err
	}
	fields, err := split(expr)
	if err != nil {
		return nil, err
	}
	spec := &Spec{zone: zone, local: zone, written: slices.Clone(fields)}
	switch fields[0] {
	case "@every":
		spec.zone = time.UTC
		fields = []string{"@every", daysToHours(spaceAtUnit.ReplaceAllString(strings.Join(fields[1:], " "), "$1$2"))}
	case "@hourly":
		spec.hourly = true
	}
	if n := len(fields); n >= 5 {
		fields[n-1] = sundayAsZero(fields[n-1])
		spec.hourly = coversEveryHour(fields[n-4])
	}
	spec.schedule, err = parseFields(fields...)
	if err != nil {
		return nil, invalid("%v; %s", err, form)
	}
	if spec.schedule.Next(probe).IsZero() {
		return nil, invalid("%q never occurs; choose a day that the month has", expr)
	}
	return spec, nil
}

func invalid(format string, args ...any) error {
	return &Error{Field: "cron", Message: fmt.Sprintf(format, args...)}
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

// loadZone refuses the names for the machine's own zone, on which nodes could disagree.
func loadZone(name string) (*time.Location, error) {
	name = strings.TrimFunc(name, isBlank)
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || strings.Contains(name, "localtime") {
		return nil, &Error{Field: "timezone", Message: fmt.Sprintf(
			`%.64q is not an IANA time zone; use a name such as "Europe/Paris", in that letter case, or leave it out for UTC`, name)}
	}
	return zone, nil
}

// split returns the fields of an expression, and refuses what the library would misread.
func split(expr string) ([]string, error) {
	if len(expr) > maxBytes {
		return nil, invalid("it is %d bytes long; shorten it to at most %d", len(expr), maxBytes)
	}
	fields := strings.FieldsFunc(expr, isBlank)
	switch n := len(fields); {
	case n == 0:
		return nil, invalid("it is empty; %s", form)
	case strings.Contains(strings.ToUpper(fields[0]), "TZ="):
		return nil, invalid(`remove the TZ= or CRON_TZ= prefix, and give the zone in "timezone"`)
	case strings.ContainsFunc(strings.Join(fields, ""), func(r rune) bool { return r < ' ' || r > '~' }):
		return nil, invalid("%+q has a character that is not printable ASCII; %s", expr, form)
	case strings.HasPrefix(fields[0], "@"):
		fields[0] = strings.ToLower(fields[0])
	case n != 5 && n != 6:
		return nil, invalid("expected 5 or 6 fields, found %d; %s", n, form)
	case fifthWeekday.MatchString(fields[n-1]):
		return nil, invalid(`#5 is not supported; for the last such day of the month use L, as in "5L"`)
	case overstepped(fields):
		return nil, invalid(`a step is longer than its field, which starts over before it ends; for an interval write "@every 90m"`)
	}
	return fields, nil
}

var stepOf = regexp.MustCompile(`/(\d+)`)

// overstepped spots a step such as */90 in the minutes, which would run every 60.
func overstepped(fields []string) bool {
	spans := []int{60, 60, 24, 31, 12, 7}[6-len(fields):]
	for i, field := range fields {
		for _, match := range stepOf.FindAllStringSubmatch(field, -1) {
			if step, _ := strconv.Atoi(match[1]); step > spans[i] { // too many digits give the largest int
				return true
			}
		}
	}
	return false
}

// In a month with no fifth such weekday, the library would run on a wrong day.
var fifthWeekday = regexp.MustCompile(`#\+?0*5`)

func parseFields(fields ...string) (cron.Schedule, error) {
	parser, err := cron.NewDefaultParser(cron.SecondOptional | cron.StandardOptions)
	if err != nil {
		return nil, err
	}
	return parser.Parse(strings.Join(fields, " "))
}

func coversEveryHour(field string) bool {
	schedule, err := parseFields("0", field, "*", "*", "*")
	if err != nil {
		return false
	}
	for hour := range 24 {
		at := probe.Add(time.Duration(hour) * time.Hour)
		if !schedule.Next(at).Equal(at.Add(time.Hour)) {
			return false
		}
	}
	return true
}

// spaceAtUnit is a space that a duration may have, as in "1h 30m". One between two digits is left to be refused.
var spaceAtUnit = regexp.MustCompile(` ([a-z]+) ?|([a-z]) `)

var leadingDays = regexp.MustCompile(`^(\d{1,5})d(.*)$`)

// daysToHours lets @every take "7d", as every other duration in the API does.
func daysToHours(duration string) string {
	match := leadingDays.FindStringSubmatch(duration)
	if match == nil {
		return duration
	}
	days, _ := strconv.Atoi(match[1]) // The pattern admits only digits.
	return fmt.Sprintf("%dh%s", days*24, match[2])
}

var (
	dayNames       = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	rangeToSunday  = regexp.MustCompile(`^([0-7]|[a-z]{3})-(7|sun)(?:/([1-9]))?$`)
	startsAtSunday = regexp.MustCompile(`^0?7($|[-/#L])`)
)

// sundayAsZero rewrites a day-of-week field for the library, which knows only 0 to 6.
func sundayAsZero(field string) string {
	items := strings.Split(field, ",")
	for i, item := range items {
		if days := expandRangeToSunday(strings.ToLower(item)); days != "" {
			items[i] = days
		} else {
			items[i] = startsAtSunday.ReplaceAllString(item, "0$1")
		}
	}
	return strings.Join(items, ",")
}

// expandRangeToSunday lists the days of a range such as 5-7 or fri-sun, and
// returns "" for anything else.
func expandRangeToSunday(item string) string {
	match := rangeToSunday.FindStringSubmatch(item)
	if match == nil {
		return ""
	}
	first, err := strconv.Atoi(match[1])
	if err != nil {
		first = slices.Index(dayNames, match[1])
	}
	if first < 0 || (first == 0 && match[2] == "sun") {
		return ""
	}
	step, err := strconv.Atoi(match[3])
	if err != nil {
		step = 1
	}
	var days []string
	for day := first; day <= 7; day += step {
		days = append(days, dayNames[day%7])
	}
	return strings.Join(days, ",")
}
