package cronspec

import (
	"strings"
	"testing"
)

func TestWarningsNameTheOtherReadingAndAPlainForm(t *testing.T) {
	t.Parallel()
	// The phrases of each warning, in order.
	for expr, want := range map[string][][]string{
		"0 15 10 ? * 6L":      {{`"SATL" here`, `Quartz`, `"FRIL"`}},
		"15 10 ? * 6#3":       {{`"SAT#3" here`, `Quartz`, `"FRI#3"`}},
		"0 0 9 ? * 2-6":       {{`"TUE-SAT" here`, `"MON-FRI"`}},
		"0 0 9 * * 1,7":       {{`"MON,SUN" here`, `"SUN,SAT"`}},
		"0 9 1-7 * */7":       {{`either`, `Unix cron`, `"SUN#1"`}},
		"0 9 */2 * mon":       {{`either`, `Unix cron`, `Write "*" in one`}},
		"0 9 1,* * MON":       {{`Unix cron would run every day`}},
		"0 0 9 8-14 * TUE":    {{`either`, `Spring`, `"TUE#2"`}},
		"0 0 9 * * */2":       {{`"SUN,TUE,THU,SAT" here`, `Spring`, `"SUN,MON,WED,FRI"`}},
		"0 0 9 * * MON/3":     {{`"MON,THU" here`, `Spring`, `"SUN,MON,THU"`}},
		"0 0 0 13 * 5":        {{`Spring`}, {`Quartz`}},
		"30 9 * * 1-5":        nil,
		"0 9 1,15 * MON":      nil,
		"0 9 */2 * *":         nil,
		"0 9 * * */2":         nil,
		"0 9 */1 * 0-6":       nil,
		"0 15 10 ? * FRIL":    nil,
		"0 15 10 L * ?":       nil,
		"0 0 9 ? * 1-7":       nil,
		"0 0 9 * * 0":         nil,
		"0 0 9 * * mon-fri":   nil,
		"*/10 * * * * *":      nil,
		"@weekly":             nil,
		"@every 1 h 30 m 5 s": nil,
	} {
		spec, err := Parse(expr, "")
		if err != nil {
			t.Errorf("%s: %v", expr, err)
			continue
		}
		got := spec.Warnings()
		if len(got) != len(want) {
			t.Errorf("%s: got %q, want %d warnings", expr, got, len(want))
			continue
		}
		for i, phrases := range want {
			for _, phrase := range phrases {
				if !strings.Contains(got[i], phrase) {
					t.Errorf("%s: %q lacks %q", expr, got[i], phrase)
				}
			}
		}
	}
}

func TestTheSuggestedFormsRunOnTheOtherDialectsDays(t *testing.T) {
	t.Parallel()
	for expr, want := range map[string]string{"0 15 10 ? * FRIL": "2000-01-28", "0 9 * * SUN#1": "2000-01-02"} {
		spec, err := Parse(expr, "")
		if err != nil {
			t.Fatal(err)
		}
		if got := spec.Next(probe).Format("2006-01-02"); got != want || len(spec.Warnings()) > 0 {
			t.Errorf("%s: runs on %s and warns %q, want %s and no warning", expr, got, spec.Warnings(), want)
		}
	}
}
