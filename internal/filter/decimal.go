package filter

import (
	"cmp"
	"strconv"
	"strings"
)

// maxExponentDigits keeps an exponent, plus the length of any text, inside an int64.
const maxExponentDigits = 18

// decimal is an exact number, sign × 0.digits × 10^magnitude, that points into
// the text it was read from. A filter only compares, which needs no arithmetic:
// unlike a big-number library, this allocates nothing and takes time in
// proportion to the text, whatever the exponent.
type decimal struct {
	sign      int
	magnitude int64
	digits    string // no zero at either end; may still hold the text's point, which counts for nothing
}

// parseDecimal reads forms such as 12, -0.5, .5, 5. and 1.5E+3.
func parseDecimal(text string) (decimal, bool) {
	sign, text := cutSign(text)
	whole := countDigits(text)
	end, count := whole, whole
	if end < len(text) && text[end] == '.' {
		count += countDigits(text[end+1:])
		end = count + 1
	}
	exponent, ok := parseExponent(text[end:])
	if count == 0 || !ok {
		return decimal{}, false
	}
	digits := strings.TrimLeft(text[:end], "0.")
	if digits == "" {
		return decimal{}, true
	}
	zeros := end - len(digits)
	if zeros > whole {
		zeros-- // The point was among them.
	}
	return decimal{sign: sign, magnitude: exponent + int64(whole-zeros), digits: strings.TrimRight(digits, "0.")}, true
}

// parseExponent reads what follows a number's digits: nothing, or a form such as e-3.
func parseExponent(text string) (int64, bool) {
	if text == "" {
		return 0, true
	}
	sign, digits := cutSign(text[1:])
	if (text[0] != 'e' && text[0] != 'E') || digits == "" || len(digits) > maxExponentDigits || countDigits(digits) < len(digits) {
		return 0, false
	}
	exponent, err := strconv.ParseInt(digits, 10, 64)
	return int64(sign) * exponent, err == nil
}

func cutSign(text string) (int, string) {
	if rest, ok := strings.CutPrefix(text, "-"); ok {
		return -1, rest
	}
	return 1, strings.TrimPrefix(text, "+")
}

func countDigits(text string) int {
	n := 0
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return n
}

// compare returns -1, 0 or 1 as d is less than, equal to or greater than other.
func (d decimal) compare(other decimal) int {
	if d.sign != other.sign {
		return cmp.Compare(d.sign, other.sign)
	}
	if d.magnitude != other.magnitude {
		return d.sign * cmp.Compare(d.magnitude, other.magnitude)
	}
	a, b := d.digits, other.digits
	for a != "" && b != "" {
		a, b = strings.TrimPrefix(a, "."), strings.TrimPrefix(b, ".")
		if a[0] != b[0] {
			return d.sign * cmp.Compare(a[0], b[0])
		}
		a, b = a[1:], b[1:]
	}
	return d.sign * cmp.Compare(len(a), len(b))
}
