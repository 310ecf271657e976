package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// source is the SQL being compiled, which turns offsets into positions.
type source string

func (s source) errorAt(pos lexer.Position, message string) error {
	return errorAt(fieldFilter, string(s), pos.Offset, message)
}

func (s source) parse(maxDepth int) (*disjunction, error) {
	all, err := parser.Lex("", strings.NewReader(string(s)))
	if err != nil {
		return nil, &Error{Field: fieldFilter, Message: err.Error()}
	}
	if err := s.checkDepth(all, maxDepth); err != nil {
		return nil, err
	}
	tree, err := parser.ParseString("", string(s))
	if err == nil {
		return tree, nil
	}
	at := len(all) - 1
	if fault, ok := errors.AsType[participle.Error](err); ok {
		at = slices.IndexFunc(all, func(t lexer.Token) bool { return t.EOF() || t.Pos.Offset >= fault.Position().Offset })
	}
	found := "the filter ends too soon"
	if !all[at].EOF() {
		found = fmt.Sprintf("unexpected %.40q", all[at].Value)
	}
	return nil, s.errorAt(all[at].Pos, found+"; "+advise(all[:at], all[at]))
}

// checkDepth runs before the parser, which recurses.
func (s source) checkDepth(all []lexer.Token, limit int) error {
	open, nots := 0, 0
	for _, token := range all {
		switch token.Value {
		case "(":
			open++
		case ")":
			open--
		}
		if nots++; token.Value != "NOT" {
			nots = 0
		}
		if open > limit || nots > limit {
			return s.errorAt(token.Pos, fmt.Sprintf("it is nested more than %d levels deep; use fewer parentheses or NOTs", limit))
		}
	}
	return nil
}

const (
	adviceBackticks  = "put a property name with other characters than A-Z, a-z, 0-9, _ and $ in backticks, as in `ship-to`"
	adviceArithmetic = "there is no arithmetic; "
	adviceQuotes     = "put text in single quotes, as in 'eu', and an unusual property name in backticks"
	adviceValue      = "expected a property name, a number or text in single quotes"
	adviceTests      = "BETWEEN, IN, LIKE, CONTAINS, STARTSWITH or ENDSWITH"
)

// habits maps what people bring from other languages to what works here.
var habits = map[string]string{
	"==": "use = to compare",
	"=>": "use >=",
	"=<": "use <=",
	"&&": "use AND",
	"&":  "use AND",
	"||": "use OR",
	"|":  "use OR",
	"!":  "use NOT",
	`"`:  "double quotes mean nothing here: " + adviceQuotes,
	"“":  adviceQuotes,
	"‘":  adviceQuotes,
	"’":  adviceQuotes,
	"'":  "close the text with a single quote, and double one that is inside it, as in 'Mo''s'",
	"`":  "put a name between two backticks, as in `ship-to`",
	"/*": "close the comment with */",
	"[":  "put a list in parentheses, as in region IN ('eu', 'us')",
	";":  "remove it",
	"*":  adviceArithmetic + "to accept every message, leave the filter empty",
	"/":  adviceArithmetic + adviceBackticks,
	"+":  adviceArithmetic + "compare with the result",
	"-":  adviceArithmetic + adviceBackticks,
	"%":  "put a pattern in single quotes, as in sku LIKE 'mug%'",
}

// advise shows the way out of an unexpected token, given the tokens before it.
func advise(before []lexer.Token, token lexer.Token) string {
	if advice, ok := habits[token.Value]; ok {
		return advice
	}
	var last lexer.Token
	if len(before) > 0 {
		last = before[len(before)-1]
	}
	switch {
	case token.Type == symbols["Stray"], isDottedName(last, token):
		return adviceBackticks
	case endsWith(before, "IS"), endsWith(before, "IS", "NOT"):
		return "write IS NULL or IS NOT NULL, and compare other values with ="
	case last.Value == "IN", endsWith(before, "IN", "("):
		return "IN takes a list of one or more values, as in region IN ('eu', 'us')"
	case last.Value == "NOT" && len(before) > 1 && endsValue(before[len(before)-2]):
		return "expected " + adviceTests
	case last.Value == "-", last.Value == "+":
		return "expected a number"
	case endsValue(last):
		return adviseAfterValue(before, token)
	case token.Type == symbols["Keyword"]:
		return adviceValue + " (a property named like a keyword goes in backticks)"
	default:
		return adviceValue
	}
}

func adviseAfterValue(before []lexer.Token, token lexer.Token) string {
	open, inRange := 0, false
	for _, t := range before {
		switch t.Value {
		case "(":
			open++
		case ")":
			open--
		case "BETWEEN", "AND":
			inRange = t.Value == "BETWEEN"
		}
	}
	last := before[len(before)-1]
	switch {
	case inRange:
		return "BETWEEN takes two bounds, as in amount BETWEEN 1 AND 9"
	case token.EOF():
		return "add the missing )"
	case token.Value == ")" && open == 0:
		return "it closes no (, so remove it"
	case token.Type == symbols["Operator"]:
		return "join two comparisons with AND, or use BETWEEN"
	case last.Type == symbols["Name"], last.Type == symbols["Quoted"]:
		return "expected AND, OR, a comparison such as =, IS NULL, " + adviceTests
	case open > 0:
		return "expected AND, OR or ), or a comma in a list"
	default:
		return "expected AND, OR or the end of the filter"
	}
}

// isDottedName spots a name such as items.0, whose end is lexed as a number.
func isDottedName(last, token lexer.Token) bool {
	return last.Type == symbols["Name"] && strings.HasPrefix(token.Value, ".")
}

func endsValue(token lexer.Token) bool {
	switch token.Type {
	case symbols["Name"]:
		return !slices.Contains([]string{"LIKE", "ESCAPE"}, strings.ToUpper(token.Value))
	case symbols["Quoted"], symbols["String"], symbols["Number"]:
		return true
	default:
		return slices.Contains([]string{")", "TRUE", "FALSE", "NULL"}, token.Value)
	}
}

func endsWith(all []lexer.Token, values ...string) bool {
	tail := all[max(0, len(all)-len(values)):]
	return slices.EqualFunc(tail, values, func(t lexer.Token, value string) bool { return t.Value == value })
}
