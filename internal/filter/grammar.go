package filter

import (
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// reserved lists RocketMQ's keywords. LIKE and ESCAPE are left out so that a
// filter which uses them as property names keeps working.
var reserved = []string{
	"AND", "OR", "NOT", "IS", "NULL", "TRUE", "FALSE", "BETWEEN", "IN", "CONTAINS", "STARTSWITH", "ENDSWITH",
}

// Stray takes whatever no other rule does, so lexing cannot fail and every
// mistake gets its advice from syntax.go.
var tokens = lexer.MustSimple([]lexer.SimpleRule{
	{Name: "space", Pattern: `[\s\v\x{85}\p{Z}\x{FEFF}]+|--[^\r\n]*|/\*(?s:.*?)\*/`},
	{Name: "String", Pattern: `'(?:[^']|'')*'`},
	{Name: "Quoted", Pattern: "`(?:[^`]|``)+`"},
	{Name: "Number", Pattern: `(?:\d+[lL]|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)`},
	{Name: "Name", Pattern: `[A-Za-z_$][A-Za-z0-9_$]*`},
	{Name: "Keyword", Pattern: strings.Join(reserved, "|")}, // Given out by markKeyword: Name matches first.
	{Name: "Foreign", Pattern: `==|&&|\|\||/\*|=>|=<`},
	{Name: "Operator", Pattern: `<>|!=|<=|>=|[=<>]`},
	{Name: "Punctuation", Pattern: `[-+(),]`},
	{Name: "Stray", Pattern: `(?s:.)`},
})

var symbols = tokens.Symbols()

// One token decides every choice, so the parser never backtracks and the token
// that it stops at is the one at fault.
var parser = participle.MustBuild[disjunction](
	participle.Lexer(tokens),
	participle.Map(markKeyword, "Name"),
	participle.CaseInsensitive("Name"),
	participle.UseLookahead(0),
)

func markKeyword(token lexer.Token) (lexer.Token, error) {
	if upper := strings.ToUpper(token.Value); slices.Contains(reserved, upper) {
		token.Type, token.Value = symbols["Keyword"], upper
	}
	return token, nil
}

type disjunction struct {
	Terms []*conjunction `parser:"@@ ('OR' @@)*"`
}

type conjunction struct {
	Factors []*predicate `parser:"@@ ('AND' @@)*"`
}

type predicate struct {
	Nots    []string    `parser:"@'NOT'*"`
	Subject *operand    `parser:"@@"`
	Compare *comparison `parser:"( @@"`
	Null    *nullTest   `parser:"| @@"`
	Negated *wordTest   `parser:"| 'NOT' @@"`
	Test    *wordTest   `parser:"| @@ )?"`
}

type comparison struct {
	Operator string   `parser:"@Operator"`
	Right    *operand `parser:"@@"`
}

type nullTest struct {
	Not bool `parser:"'IS' @'NOT'? 'NULL'"`
}

// wordTest is a test that NOT may stand in front of.
type wordTest struct {
	Between *rangeTest `parser:"  'BETWEEN' @@"`
	In      []*operand `parser:"| 'IN' '(' @@ (',' @@)* ')'"`
	Like    *likeTest  `parser:"| 'LIKE' @@"`
	Text    *textTest  `parser:"| @@"`
}

type rangeTest struct {
	Low  *operand `parser:"@@"`
	High *operand `parser:"'AND' @@"`
}

type likeTest struct {
	Pattern *operand `parser:"@@"`
	Escape  *operand `parser:"('ESCAPE' @@)?"`
}

type textTest struct {
	Operator string   `parser:"@('CONTAINS' | 'STARTSWITH' | 'ENDSWITH')"`
	Part     *operand `parser:"@@"`
}

type operand struct {
	Pos    lexer.Position
	Name   string       `parser:"  @(Name | Quoted)"`
	Text   string       `parser:"| @String"`
	Word   string       `parser:"| @('TRUE' | 'FALSE' | 'NULL')"`
	Group  *disjunction `parser:"| '(' @@ ')'"`
	Number string       `parser:"| @(('-' | '+') Number | Number)"`
}

// bare returns the value inside parentheses that hold nothing else, as in (price) > 5.
func (o *operand) bare() *operand {
	if o.Group == nil || len(o.Group.Terms) > 1 || len(o.Group.Terms[0].Factors) > 1 {
		return o
	}
	p := o.Group.Terms[0].Factors[0]
	if len(p.Nots) > 0 || p.Compare != nil || p.Null != nil || p.Negated != nil || p.Test != nil {
		return o
	}
	return p.Subject.bare()
}

// unquote removes a token's outer quotes and undoubles those inside.
func unquote(token string) string {
	quote := token[:1]
	return strings.ReplaceAll(token[1:len(token)-1], quote+quote, quote)
}
