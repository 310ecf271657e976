package filter

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"unicode/utf8"
)

type labelledCase struct {
	Tags       string            `json:"tags"`
	Filter     string            `json:"filter"`
	Tag        string            `json:"tag"`
	Properties map[string]string `json:"properties"`
	Expect     string            `json:"expect"`
}

func labelledCases(tb testing.TB) []labelledCase {
	tb.Helper()
	data, err := os.ReadFile("testdata/cases.jsonl")
	if err != nil || len(data) == 0 {
		tb.Fatalf("no cases: %v", err)
	}
	var cases []labelledCase
	for line := range bytes.Lines(data) {
		var c labelledCase
		if err := json.Unmarshal(line, &c); err != nil {
			tb.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

func mustCompile(tb testing.TB, tags, sql string) *Filter {
	tb.Helper()
	f, err := Compile(tags, sql)
	if err != nil {
		tb.Fatalf("Compile(%q, %.80q): %v", tags, sql, err)
	}
	return f
}

func TestLabelledCases(t *testing.T) {
	t.Parallel()
	for i, c := range labelledCases(t) {
		got := "no_match"
		f, err := Compile(c.Tags, c.Filter)
		if err != nil {
			got = "invalid"
		} else if f.Match(c.Tag, c.Properties) {
			got = "match"
		}
		if got != c.Expect {
			t.Errorf("line %d: %+v: got %s (%v)", i+1, c, got, err)
		}
	}
}

func TestThreeValuedResults(t *testing.T) {
	t.Parallel()
	m := message{tag: "paid", properties: map[string]string{
		"n": "5", "m": "5.0", "s": "mug", "z": "cup", "vip": "True", "empty": "", "like": "x", "in$": "y", "a`b": "1",
		"huge": "1e999999999999", "long": strings.Repeat("9", 16000), "nan": "NaN", "spaced": " 5",
	}}
	for want, filters := range map[truth][]string{
		yes: {
			"TRUE", "(n) > (4)", "(n > 4) = TRUE", "vip = (n > 4)", "n = +5", "n > - 5", "n = 5.", "n = 50e-1", "n = m", "s <> z",
			"n IN (7, 5.0, -1)", "s IN (5, 'mug')", "n BETWEEN m AND 6", "5 BETWEEN n AND m", "'mug' = s", "'a' <> 'b'",
			"n NOT BETWEEN 6 AND gone", "empty = ''", "empty IS NOT NULL", "NULL IS NULL", "(gone = 1) IS NULL", "5 IS NOT NULL",
			"like like 'x'", "in$ = 'y'", "`a``b` = 1", "`TAGS` = 'paid'", "NOT s NOT IN ('mug')", "s CONTAINS ''",
			"huge > 9e999999999998", "long > 9e15999 AND long < 1e16000", "s LIKE 'm%%g' escape '!'", "empty LIKE '%'",
			"\uFEFFn = 5\r\n\r\n AND\u00a0s = 'mug' -- done", "gone = 1 OR TRUE",
		},
		no: {"s = z", "n IN (4, 6)", "gone = 1 AND FALSE", "NOT n = 5 OR FALSE", "empty LIKE '_'", "s LIKE 'MUG'", "s LIKE 'mu%%' ESCAPE '%'"},
		unknown: {
			"NULL", "NOT NULL", "s = 5", "s IN (5)", "s IN ('cup', 5)", "s > z", "s = gone", "n = TRUE", "n = FALSE",
			"nan > 0", "spaced = 5", "empty = 0", "gone LIKE '%'", "n BETWEEN 1 AND gone",
		},
	} {
		for _, sql := range filters {
			if got := mustCompile(t, "", sql).condition(m); got != want {
				t.Errorf("%s = %d, want %d", sql, got, want)
			}
		}
	}
}

func TestAcceptingEverythingCompilesToNil(t *testing.T) {
	t.Parallel()
	for _, tags := range []string{"", "*", " * ", "\uFEFF*\r\n"} {
		if f := mustCompile(t, tags, "\uFEFF \r\n"); f != nil || !f.Match("", nil) {
			t.Errorf("tags %q: got %v", tags, f)
		}
	}
}

func TestTagsAndSQLMustBothHold(t *testing.T) {
	t.Parallel()
	f := mustCompile(t, "paid", "n = 1")
	one := map[string]string{"n": "1"}
	if !f.Match("paid", one) || f.Match("paid", nil) || f.Match("refund", one) {
		t.Error("one half decided alone")
	}
}

func TestAWrongSeparatorOfTagsIsRefused(t *testing.T) {
	for tags, position := range map[string]int{"a|b": 2, "a || b | c": 8, "a ||| b": 5, "a OR b": 2, "已付，已发": 3, "已付｜｜已发": 3} {
		_, err := Compile(tags, "")
		if e, ok := errors.AsType[*Error](err); !ok || e.Position != position || !strings.Contains(e.Message, "paid || shipped") {
			t.Errorf("%q: got %v, want an error at %d", tags, err, position)
		}
	}
	if f, err := Compile("buy or sell || ORDER", ""); err != nil || !f.Match("buy or sell", nil) || !f.Match("ORDER", nil) {
		t.Errorf("words that only look like a separator: %v", err)
	}
}

func TestErrorsShowThePlaceAndTheWayOut(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ tags, sql, place, advice string }{
		{"杭州,b", "", "tags at position 3", "paid || shipped"},
		{" || ", "", "tags at position 2", "paid || shipped"},
		{"a\x00", "", "tags at position 2", "NUL"},
		{strings.Repeat("a", 8193), "", "tags", "at most 8192"},
		{"", strings.Repeat(" ", 8193), "filter", "at most 8192"},
		{"", "a = '\xff'", "filter at position 6", "UTF-8"},
		{"", "a == 1", "filter at position 3", "use ="},
		{"", "a = '杭州' && b = 1", "filter at position 10", "use AND"},
		{"", "(a = 1 || b = 1)", "filter at position 8", "use OR"},
		{"", `a = "eu"`, "filter at position 5", "single quotes"},
		{"", "a = 'eu", "filter at position 5", "close the text"},
		{"", "a = 1 /* x", "filter at position 7", "*/"},
		{"", "a = 1 AND", "filter at position 10", "ends too soon; expected a property"},
		{"", "-- nothing", "filter at position 11", "ends too soon"},
		{"", "a = 1 XOR b = 1", "filter at position 7", "expected AND"},
		{"", "a = 1 AND (b = 1 OR c =)", "filter at position 24", "expected a property"},
		{"", "(a = 1", "filter at position 7", "missing )"},
		{"", "a = 1)", "filter at position 6", "remove it"},
		{"", "ship-to = 1", "filter at position 5", "backticks"},
		{"", "order.id = 1", "filter at position 6", "backticks"},
		{"", "items.0 = 1", "filter at position 6", "backticks"},
		{"", "in = 1", "filter at position 1", "backticks"},
		{"", "a IS NOT TRUE", "filter at position 10", "IS NULL"},
		{"", "a = NULL", "filter at position 5", "IS NULL"},
		{"", "a NOT = 1", "filter at position 7", "expected BETWEEN"},
		{"", "a IN ()", "filter at position 7", "one or more"},
		{"", "a IN (eu)", "filter at position 7", "single quotes"},
		{"", "a BETWEEN 1", "filter at position 12", "two bounds"},
		{"", "a BETWEEN 2 AND 1", "filter at position 11", "lower bound first"},
		{"", "1 < a < 3", "filter at position 7", "BETWEEN"},
		{"", "a > '5'", "filter at position 5", "without quotes"},
		{"", "a > -b", "filter at position 6", "expected a number"},
		{"", "'a' = 5", "filter at position 7", "no single quotes"},
		{"", "a = 1 AND vip", "filter at position 11", "vip = TRUE"},
		{"", "a LIKE 'x!' ESCAPE '!'", "filter at position 8", "double it"},
		{"", "a LIKE 'x' ESCAPE ''", "filter at position 19", "one character"},
		{"", "a > 1e9999999999999999999", "filter at position 5", "18 digits"},
		{"", strings.Repeat("(", 8000), "filter at position 65", "64 levels"},
		{"", strings.Repeat("NOT ", 65) + "TRUE", "filter at position 257", "64 levels"},
	} {
		_, err := Compile(c.tags, c.sql)
		if err == nil || !strings.HasPrefix(err.Error(), "invalid "+c.place+": ") || !strings.Contains(err.Error(), c.advice) {
			t.Errorf("Compile(%.40q, %.40q) = %v, want %q and %q", c.tags, c.sql, err, c.place, c.advice)
		}
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	deep := strings.Repeat("NOT (", 64) + "a = '((('" + strings.Repeat(")", 64)
	if !mustCompile(t, "", deep+strings.Repeat(" ", DefaultBytes-len(deep))).Match("", map[string]string{"a": "((("}) {
		t.Error("a filter at both limits did not match")
	}
	for _, limits := range []Limits{{Depth: 63}, {Bytes: len(deep) - 1}} {
		if _, err := limits.Compile("", deep); err == nil {
			t.Errorf("%+v was not applied", limits)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, c := range labelledCases(f) {
		f.Add(c.Tags, c.Filter, "19.5")
	}
	f.Fuzz(func(t *testing.T, tags, sql, text string) {
		compiled, err := Compile(tags, sql)
		if err != nil {
			fault, ok := errors.AsType[*Error](err)
			if !ok || fault.Position > max(len(tags), len(sql))+1 || !utf8.ValidString(fault.Message) || strings.Contains(fault.Message, "\x00") {
				t.Fatalf("bad error %#v", err)
			}
			return
		}
		properties := map[string]string{"amount": text, "region": text, "sku": text}
		opposite, err := Compile(tags, "NOT ("+sql+"\n)")
		if compiled.Match(text, properties) && err == nil && opposite.Match(text, properties) {
			t.Fatal("a filter and its negation both match")
		}
	})
}

func BenchmarkMatch(b *testing.B) {
	properties := map[string]string{"region": "eu", "amount": "120.50", "sku": "mug-red-xl", "long": strings.Repeat("1", 16000)}
	for name, sql := range map[string]string{
		"typical":     "region IN ('eu', 'us') AND amount > 100",
		"like":        "sku LIKE 'mug%x_'",
		"long number": "long < 1e999999999",
		"long like":   "long NOT LIKE '%" + strings.Repeat("1_", 4000) + "2%'",
	} {
		b.Run(name, func(b *testing.B) {
			f := mustCompile(b, "paid", sql)
			b.ReportAllocs()
			for b.Loop() {
				if !f.Match("paid", properties) {
					b.Fatal("no match")
				}
			}
		})
	}
}
