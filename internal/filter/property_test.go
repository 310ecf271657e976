package filter

import (
	"errors"
	"flag"
	"log"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed; -rapid.seed on the command line still overrides it.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "1000")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func TestDecimalsCompareAsFractionsDo(t *testing.T) {
	t.Parallel()
	numbers := rapid.StringMatching(`[-+]?([019]{1,3}\.?[019]{0,3}|\.[019]{1,3})([eE][-+]?[0-3])?`)
	rapid.Check(t, func(t *rapid.T) {
		x, y := numbers.Draw(t, "x"), numbers.Draw(t, "y")
		a, okA := parseDecimal(x)
		b, okB := parseDecimal(y)
		ratA, _ := new(big.Rat).SetString(x)
		ratB, _ := new(big.Rat).SetString(y)
		if got, want := a.compare(b), ratA.Cmp(ratB); !okA || !okB || got != want {
			t.Fatalf("got %d (%t, %t), want %d", got, okA, okB, want)
		}
	})
}

func TestWhatIsNoNumber(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", ".", "-", "-+1", "e1", "1e", "1e+", "1e+-1", "1e1.5", "1.2.3", "0x10", "1_000", "1,5", "Inf", "5L", "５"} {
		if _, ok := parseDecimal(text); ok {
			t.Errorf("%q was read as a number", text)
		}
	}
}

func TestLikeAgreesWithARegularExpression(t *testing.T) {
	t.Parallel()
	translate := strings.NewReplacer("!%", "%", "!!", "!", "%", ".*", "_", ".")
	rapid.Check(t, func(t *rapid.T) {
		// The padding carries the state across word boundaries.
		padding := strings.Repeat("a", rapid.SampledFrom([]int{0, 61, 126, 300}).Draw(t, "padding"))
		like := padding + rapid.StringMatching(`([a杭%_]|!%|!!){0,6}`).Draw(t, "like")
		text := padding + rapid.StringMatching(`[a杭%!\n]{0,6}`).Draw(t, "text")
		want := regexp.MustCompile("(?s)^" + translate.Replace(like) + "$").MatchString(text)
		if p, ok := compilePattern(like, '!'); !ok || p.match(text) != want {
			t.Fatalf("want %t", want)
		}
	})
}
