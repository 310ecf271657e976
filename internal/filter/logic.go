package filter

import "strings"

// truth is SQL's three-valued logic, ordered so that AND is min and OR is max.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// message is what a filter can see of one.
type message struct {
	tag        string
	properties map[string]string
}

type condition func(message) truth

func always(t truth) condition {
	return func(message) truth { return t }
}

func not(c condition) condition {
	return func(m message) truth { return -c(m) }
}

func allOf(parts ...condition) condition {
	if len(parts) == 1 {
		return parts[0]
	}
	return func(m message) truth {
		result := yes
		for _, part := range parts {
			if result = min(result, part(m)); result == no {
				break
			}
		}
		return result
	}
}

func anyOf(parts ...condition) condition {
	if len(parts) == 1 {
		return parts[0]
	}
	return func(m message) truth {
		result := no
		for _, part := range parts {
			if result = max(result, part(m)); result == yes {
				break
			}
		}
		return result
	}
}

type kind int

const (
	kindProperty kind = iota // text that takes the kind of what it is compared with
	kindText
	kindNumber
	kindBoolean
	kindNull
)

func (k kind) String() string {
	return [...]string{"a property", "text", "a number", "TRUE or FALSE", "NULL"}[k]
}

// value is a compiled operand.
type value struct {
	kind      kind
	text      string    // a property's name, or the text itself
	number    decimal   // for kindNumber
	condition condition // for kindBoolean and kindNull
}

func (v *value) asText(m message) (string, bool) {
	switch {
	case v.kind != kindProperty:
		return v.text, true
	case v.text == "TAGS":
		return m.tag, m.tag != ""
	default:
		text, ok := m.properties[v.text]
		return text, ok
	}
}

func (v *value) asNumber(m message) (decimal, bool) {
	if v.kind == kindNumber {
		return v.number, true
	}
	text, _ := v.asText(m)
	return parseDecimal(text)
}

func (v *value) asTruth(m message) truth {
	if v.condition != nil {
		return v.condition(m)
	}
	switch text, _ := v.asText(m); {
	case strings.EqualFold(text, "true"):
		return yes
	case strings.EqualFold(text, "false"):
		return no
	default:
		return unknown
	}
}

func (v *value) isNull(m message) truth {
	if v.condition != nil {
		return truthOf(v.condition(m) == unknown)
	}
	_, ok := v.asText(m)
	return truthOf(!ok)
}

// satisfies applies a test to the value's text; a missing property is unknown.
func (v *value) satisfies(test func(string) bool) condition {
	return func(m message) truth {
		text, ok := v.asText(m)
		if !ok {
			return unknown
		}
		return truthOf(test(text))
	}
}

// outcomes gives a comparison's truth when its left side is less, equal and greater.
var outcomes = map[string][3]truth{
	"=":  {no, yes, no},
	"<":  {yes, no, no},
	"<=": {yes, yes, no},
	">":  {no, no, yes},
	">=": {no, yes, yes},
}

func compareNumbers(left *value, operator string, right *value) condition {
	outcome := outcomes[operator]
	return func(m message) truth {
		a, okA := left.asNumber(m)
		b, okB := right.asNumber(m)
		if !okA || !okB {
			return unknown
		}
		return outcome[a.compare(b)+1]
	}
}

// equal compares by the kind of whichever side has one. Two properties are
// equal if they are the same text or the same number.
func equal(left, right *value) condition {
	switch {
	case left.kind == kindNumber || right.kind == kindNumber:
		return compareNumbers(left, "=", right)
	case left.kind == kindBoolean || right.kind == kindBoolean:
		return func(m message) truth { return left.asTruth(m) * right.asTruth(m) }
	case right.kind == kindText:
		return left.satisfies(func(text string) bool { return text == right.text })
	case left.kind == kindText:
		return equal(right, left)
	}
	sameNumber := compareNumbers(left, "=", right)
	return func(m message) truth {
		a, okA := left.asText(m)
		b, okB := right.asText(m)
		if !okA || !okB {
			return unknown
		}
		return truthOf(a == b || sameNumber(m) == yes)
	}
}
