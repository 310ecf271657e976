package cronspec

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// comparedRuns is how many days of two readings are compared. It covers two months of a daily job.
const comparedRuns = 62

// days is the two fields of an expression that dialects disagree on.
type days struct{ ofMonth, ofWeek string }

// Warnings says where Unix cron, Quartz or Spring would run the expression on other days, and how to leave no doubt.
// Unix cron has five fields and the other two have six, so each is asked only about a line that may have come from it.
func (s *Spec) Warnings() (warnings []string) {
	n := len(s.written)
	if strings.HasPrefix(s.written[0], "@") {
		return nil
	}
	d := days{ofMonth: s.written[n-3], ofWeek: strings.ToUpper(s.written[n-1])}
	if n == 5 {
		warnings = append(warnings, d.unixStars())
	} else {
		warnings = append(warnings, d.springBothDays(), d.springSteps())
	}
	if n == 6 || d.ofMonth == "?" { // only Quartz's family writes "?", with or without seconds
		warnings = append(warnings, d.quartzNumbers())
	}
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" })
}

// either reports whether a day runs if either field has it. That holds unless one of them is unrestricted.
func (d days) either() bool {
	items := strings.Split(d.ofMonth+","+d.ofWeek, ",")
	return !slices.Contains(items, "*") && !slices.Contains(items, "?")
}

// unixStars covers Unix cron's test for an unrestricted field, which looks only at its first character.
func (d days) unixStars() string {
	unixEither := !strings.HasPrefix(d.ofMonth, "*") && !strings.HasPrefix(d.ofWeek, "*")
	switch {
	case strings.Contains(d.ofMonth+d.ofWeek, "?") || unixEither == d.either() || d.fieldsAgree():
		return ""
	case unixEither:
		return `A "*" in a list leaves the choice of days to the other day field; Unix cron would run every day. ` +
			`Write "*" alone.`
	}
	return d.eitherNotBoth("Unix cron")
}

func (d days) springBothDays() string {
	if !d.either() || d.fieldsAgree() {
		return ""
	}
	return d.eitherNotBoth("Spring")
}

// weeksOfMonth are the ranges that people write for "the first Monday" and its like.
var weeksOfMonth = []string{"1-7", "8-14", "15-21", "22-28"}

func (d days) eitherNotBoth(dialect string) string {
	advice := `Write "*" in one of them; "MON#1" is the first Monday of a month, and "MONL" the last.`
	week := slices.Index(weeksOfMonth, d.ofMonth)
	if names := weekdayNames(d.ofWeek); week >= 0 && len(names) == len("MON") {
		advice = fmt.Sprintf(`For that, write "*" and "%s#%d".`, names, week+1)
	}
	return fmt.Sprintf("It runs on days that match either %q in the month or %q in the week; %s runs only on days that match both. %s",
		d.ofMonth, d.ofWeek, dialect, advice)
}

// openStep is a step with no end, such as */2 or MON/2.
var openStep = regexp.MustCompile(`^(\*|[0-7]|[A-Z]{3})(/[0-9]+)$`)

// springSteps covers Spring's week, which runs from Monday as 1 to Sunday as 7.
func (d days) springSteps() string {
	items := strings.Split(d.ofWeek, ",")
	for i, item := range items {
		if match := openStep.FindStringSubmatch(item); match != nil {
			first := strings.NewReplacer("*", "1", "SUN", "7").Replace(match[1])
			items[i] = first + "-7" + match[2]
		}
	}
	spring := strings.Join(items, ",")
	if sameDays(days{"*", d.ofWeek}, days{"*", spring}) {
		return ""
	}
	return fmt.Sprintf("The day of the week %q is %q here; Spring steps from Monday to Sunday, and reads %q. Write the names that you mean.",
		d.ofWeek, weekdayNames(d.ofWeek), weekdayNames(spring))
}

// quartzNumbers covers Quartz's week, which runs from Sunday as 1 to Saturday as 7.
func (d days) quartzNumbers() string {
	quartz, valid := nameDays(d.ofWeek, 1)
	if !valid || sameDays(days{"*", d.ofWeek}, days{"*", quartz}) {
		return ""
	}
	ours, _ := nameDays(d.ofWeek, 0)
	return fmt.Sprintf("The day of the week %q is %q here; Quartz counts Sunday as 1, and reads %q. Write the names that you mean.",
		d.ofWeek, ours, quartz)
}

// dayNumber is a number that names a day, and not one after "/" or "#" that counts them.
var dayNumber = regexp.MustCompile(`(^|[,-])[0-9]+`)

// nameDays writes the days of a field by name, given the number of Sunday. It reports whether each number was a day.
func nameDays(field string, sunday int) (named string, valid bool) {
	valid = true
	named = dayNumber.ReplaceAllStringFunc(field, func(match string) string {
		digits := strings.TrimLeft(match, ",-")
		number, _ := strconv.Atoi(digits) // Parse has accepted it
		if number < sunday {
			valid = false
			return match
		}
		return strings.TrimSuffix(match, digits) + strings.ToUpper(dayNames[(number-sunday)%7])
	})
	return named, valid
}

// weekdayNames lists the days of the week that a field has, as in "MON,WED". It returns a field that picks days by
// their place in the month as it is.
func weekdayNames(field string) string {
	if strings.ContainsAny(field, "#L") {
		return field
	}
	runs := days{"*", field}.runs()
	var names []string
	for day, name := range dayNames {
		if slices.ContainsFunc(runs, func(run time.Time) bool { return int(run.Weekday()) == day }) {
			names = append(names, strings.ToUpper(name))
		}
	}
	return strings.Join(names, ",")
}

// fieldsAgree reports whether the two fields have the same days, so that "either" and "both" come to the same.
func (d days) fieldsAgree() bool { return sameDays(days{d.ofMonth, "*"}, days{"*", d.ofWeek}) }

func sameDays(a, b days) bool { return a == b || slices.Equal(a.runs(), b.runs()) }

// runs returns the first days on which the fields run, or none if they cannot be read.
func (d days) runs() (runs []time.Time) {
	schedule, err := parseFields("0", "0", d.ofMonth, "*", sundayAsZero(d.ofWeek))
	if err != nil {
		return nil
	}
	at := probe
	for range comparedRuns {
		at = schedule.Next(at)
		runs = append(runs, at)
	}
	return runs
}
