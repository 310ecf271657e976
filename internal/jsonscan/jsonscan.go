// Package jsonscan finds where a JSON value ends, and checks it on the way. Every message's body passes through here,
// and it takes about two thirds of jsontext's time.
//
// It accepts just what jsontext does when names may repeat, which a fuzz test holds it to. It cannot say what is wrong
// with the rest: ask jsontext for that.
package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Each of the functions here takes the index at which something starts, and returns the index after it, or one of these.
const (
	Invalid = -1
	TooDeep = -2
)

// Space skips any whitespace.
func Space(data []byte, at int) int {
	for at < len(data) && data[at] <= ' ' && (data[at] == ' ' || data[at] == '\n' || data[at] == '\r' || data[at] == '\t') {
		at++
	}
	return at
}

// Value skips a value that has no more than so many levels of objects and lists.
func Value(data []byte, at, levels int) int {
	if at >= len(data) {
		return Invalid
	}
	switch data[at] {
	case '"':
		return text(data, at)
	case '{':
		return object(data, at, levels)
	case '[':
		return list(data, at, levels)
	case 't':
		return word(data, at, "true")
	case 'f':
		return word(data, at, "false")
	case 'n':
		return word(data, at, "null")
	}
	return number(data, at)
}

func is(data []byte, at int, c byte) bool { return uint(at) < uint(len(data)) && data[at] == c }

func object(data []byte, at, levels int) int {
	if levels == 0 {
		return TooDeep
	}
	at = Space(data, at+1)
	if is(data, at, '}') {
		return at + 1
	}
	for is(data, at, '"') {
		at = text(data, at)
		if at < 0 {
			return at
		}
		at = Space(data, at)
		if !is(data, at, ':') {
			return Invalid
		}
		at = Value(data, Space(data, at+1), levels-1)
		if at < 0 {
			return at
		}
		at = Space(data, at)
		if is(data, at, '}') {
			return at + 1
		}
		if !is(data, at, ',') {
			return Invalid
		}
		at = Space(data, at+1)
	}
	return Invalid
}

func list(data []byte, at, levels int) int {
	if levels == 0 {
		return TooDeep
	}
	at = Space(data, at+1)
	if is(data, at, ']') {
		return at + 1
	}
	for {
		at = Value(data, at, levels-1)
		if at < 0 {
			return at
		}
		at = Space(data, at)
		if is(data, at, ']') {
			return at + 1
		}
		if !is(data, at, ',') {
			return Invalid
		}
		at = Space(data, at+1)
	}
}

func word(data []byte, at int, want string) int {
	end := at + len(want)
	if end > len(data) || string(data[at:end]) != want {
		return Invalid
	}
	return end
}

func number(data []byte, at int) int {
	if is(data, at, '-') {
		at++
	}
	if is(data, at, '0') {
		at++
	} else {
		at = digits(data, at)
	}
	if is(data, at, '.') {
		at = digits(data, at+1)
	}
	if is(data, at, 'e') || is(data, at, 'E') {
		at++
		if is(data, at, '+') || is(data, at, '-') {
			at++
		}
		at = digits(data, at)
	}
	return at
}

// digits skips one or more.
func digits(data []byte, from int) int {
	at := from
	for at < len(data) && data[at]-'0' <= 9 {
		at++
	}
	if at == from {
		return Invalid
	}
	return at
}

// text skips a string. It takes eight bytes at a time for as long as they are plain ASCII.
func text(data []byte, start int) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for at := start + 1; at+8 <= len(data); at += 8 {
		eight := binary.LittleEndian.Uint64(data[at:])
		// A byte's high bit ends up set if it is a quote, a backslash, a control or not ASCII. A borrow can set those of
		// later bytes too, so only the first counts.
		special := (((eight ^ '"'*ones) - ones) | ((eight ^ '\\'*ones) - ones) | (eight - ' '*ones) | eight) & highBits
		if special == 0 {
			continue
		}
		at += bits.TrailingZeros64(special) / 8
		if data[at] == '"' {
			return at + 1
		}
		break
	}
	return anyText(data, start)
}

// anyText is text for any string. It leaves UTF-8 and escapes to the libraries.
func anyText(data []byte, start int) int {
	escapes := false
	for at := start + 1; at < len(data) && data[at] >= ' '; at++ {
		switch data[at] {
		case '\\':
			escapes = true
			at++
		case '"':
			whole := data[start : at+1]
			if escapes && !jsontext.Value(whole).IsValid() || !utf8.Valid(whole) {
				return Invalid
			}
			return at + 1
		}
	}
	return Invalid
}
