package filter

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// The methods in this file check the kinds in a parsed tree and turn it into a condition.

func (s source) disjunction(node *disjunction) (condition, error) {
	terms := make([]condition, len(node.Terms))
	for i, term := range node.Terms {
		factors := make([]condition, len(term.Factors))
		for j, factor := range term.Factors {
			cond, err := s.predicate(factor)
			if err != nil {
				return nil, err
			}
			if negated := len(factor.Nots)%2 == 1; negated != (factor.Negated != nil) {
				cond = not(cond)
			}
			factors[j] = cond
		}
		terms[i] = allOf(factors...)
	}
	return anyOf(terms...), nil
}

// predicate leaves the NOTs before the subject, and before a word test, to its caller.
func (s source) predicate(node *predicate) (condition, error) {
	switch {
	case node.Compare != nil:
		return s.comparison(node.Subject, node.Compare.Operator, node.Compare.Right)
	case node.Null != nil:
		subject, err := s.value(node.Subject)
		if err != nil {
			return nil, err
		}
		if node.Null.Not {
			return not(subject.isNull), nil
		}
		return subject.isNull, nil
	case node.Negated != nil:
		return s.wordTest(node.Subject, node.Negated)
	case node.Test != nil:
		return s.wordTest(node.Subject, node.Test)
	}
	subject, err := s.valueOf(node.Subject,
		"a value alone is not a condition; compare it, as in vip = TRUE or TAGS = 'paid'", kindBoolean, kindNull)
	if err != nil {
		return nil, err
	}
	return subject.condition, nil
}

func (s source) wordTest(subject *operand, test *wordTest) (condition, error) {
	switch {
	case test.Between != nil:
		return s.between(subject, test.Between)
	case test.Like != nil:
		return s.like(subject, test.Like)
	case test.Text != nil:
		return s.textTest(subject, test.Text)
	default:
		return s.in(subject, test.In)
	}
}

func (s source) comparison(leftNode *operand, operator string, rightNode *operand) (condition, error) {
	if operator != "=" && operator != "<>" && operator != "!=" {
		sides, err := s.numbers(operator, leftNode, rightNode)
		if err != nil {
			return nil, err
		}
		return compareNumbers(sides[0], operator, sides[1]), nil
	}
	const advice = "nothing equals NULL; use IS NULL or IS NOT NULL"
	left, err := s.valueOf(leftNode, advice, kindProperty, kindText, kindNumber, kindBoolean)
	if err != nil {
		return nil, err
	}
	right, err := s.valueOf(rightNode, advice, kindProperty, kindText, kindNumber, kindBoolean)
	if err != nil {
		return nil, err
	}
	if left.kind != right.kind && left.kind != kindProperty && right.kind != kindProperty {
		return nil, s.errorAt(rightNode.Pos,
			fmt.Sprintf("%s cannot be compared with %s; a property name takes no single quotes", left.kind, right.kind))
	}
	if operator == "=" {
		return equal(left, right), nil
	}
	return not(equal(left, right)), nil
}

func (s source) between(subject *operand, test *rangeTest) (condition, error) {
	values, err := s.numbers("BETWEEN", subject, test.Low, test.High)
	if err != nil {
		return nil, err
	}
	x, low, high := values[0], values[1], values[2]
	if low.kind == kindNumber && high.kind == kindNumber && low.number.compare(high.number) > 0 {
		return nil, s.errorAt(test.Low.Pos, "no number is in this range; put the lower bound first")
	}
	return allOf(compareNumbers(x, ">=", low), compareNumbers(x, "<=", high)), nil
}

func (s source) in(subjectNode *operand, list []*operand) (condition, error) {
	subject, err := s.valueOf(subjectNode, "IN needs a property name on its left, as in region IN ('eu', 'us')", kindProperty)
	if err != nil {
		return nil, err
	}
	texts := map[string]bool{}
	var numbers []decimal
	for _, node := range list {
		item, err := s.valueOf(node, "a list holds numbers, or text in single quotes, as in ('eu', 'us')", kindText, kindNumber)
		if err != nil {
			return nil, err
		}
		if item.kind == kindText {
			texts[item.text] = true
		} else {
			numbers = append(numbers, item.number)
		}
	}
	amongTexts := subject.satisfies(func(text string) bool { return texts[text] })
	if len(numbers) == 0 {
		return amongTexts, nil
	}
	slices.SortFunc(numbers, decimal.compare)
	return anyOf(amongTexts, func(m message) truth {
		number, ok := subject.asNumber(m)
		if !ok {
			return unknown
		}
		_, found := slices.BinarySearchFunc(numbers, number, decimal.compare)
		return truthOf(found)
	}), nil
}

var textTests = map[string]func(text, part string) bool{
	"CONTAINS":   strings.Contains,
	"STARTSWITH": strings.HasPrefix,
	"ENDSWITH":   strings.HasSuffix,
}

func (s source) textTest(subjectNode *operand, test *textTest) (condition, error) {
	subject, part, err := s.texts(subjectNode, test.Operator, test.Part)
	if err != nil {
		return nil, err
	}
	has := textTests[test.Operator]
	return subject.satisfies(func(text string) bool { return has(text, part) }), nil
}

func (s source) like(subjectNode *operand, test *likeTest) (condition, error) {
	subject, text, err := s.texts(subjectNode, "LIKE", test.Pattern)
	if err != nil {
		return nil, err
	}
	escape := noEscape
	if test.Escape != nil {
		const advice = "ESCAPE takes one character in single quotes, as in ESCAPE '!'"
		v, err := s.valueOf(test.Escape, advice, kindText)
		if err != nil {
			return nil, err
		}
		if utf8.RuneCountInString(v.text) != 1 {
			return nil, s.errorAt(test.Escape.Pos, advice)
		}
		escape, _ = utf8.DecodeRuneInString(v.text)
	}
	compiled, ok := compilePattern(text, escape)
	if !ok {
		return nil, s.errorAt(test.Pattern.Pos, "the pattern ends with its escape character; double it to match the character itself")
	}
	return subject.satisfies(compiled.match), nil
}

// texts compiles the two sides of an operator that works on text.
func (s source) texts(left *operand, operator string, right *operand) (*value, string, error) {
	subject, err := s.valueOf(left, operator+" needs a property name or text on its left", kindProperty, kindText)
	if err != nil {
		return nil, "", err
	}
	argument, err := s.valueOf(right, operator+" needs text in single quotes on its right", kindText)
	if err != nil {
		return nil, "", err
	}
	return subject, argument.text, nil
}

// numbers compiles the operands of an operator that works on numbers.
func (s source) numbers(operator string, nodes ...*operand) ([]*value, error) {
	values := make([]*value, len(nodes))
	for i, node := range nodes {
		v, err := s.valueOf(node, operator+" compares only numbers; write a property name, or a number without quotes", kindProperty, kindNumber)
		if err != nil {
			return nil, err
		}
		values[i] = v
	}
	return values, nil
}

// valueOf compiles an operand, and answers with advice if it is of none of the given kinds.
func (s source) valueOf(node *operand, advice string, kinds ...kind) (*value, error) {
	v, err := s.value(node)
	if err == nil && !slices.Contains(kinds, v.kind) {
		return nil, s.errorAt(node.Pos, advice)
	}
	return v, err
}

func (s source) value(node *operand) (*value, error) {
	switch node = node.bare(); {
	case strings.HasPrefix(node.Name, "`"):
		return &value{kind: kindProperty, text: unquote(node.Name)}, nil
	case node.Name != "":
		return &value{kind: kindProperty, text: node.Name}, nil
	case node.Text != "":
		return &value{kind: kindText, text: unquote(node.Text)}, nil
	case node.Word == "NULL":
		return &value{kind: kindNull, condition: always(unknown)}, nil
	case node.Word != "":
		return &value{kind: kindBoolean, condition: always(truthOf(node.Word == "TRUE"))}, nil
	case node.Group != nil:
		cond, err := s.disjunction(node.Group)
		return &value{kind: kindBoolean, condition: cond}, err
	}
	number, ok := parseDecimal(strings.TrimRight(node.Number, "lL"))
	if !ok {
		return nil, s.errorAt(node.Pos, fmt.Sprintf("the exponent is too large; use at most %d digits", maxExponentDigits))
	}
	return &value{kind: kindNumber, number: number}, nil
}
