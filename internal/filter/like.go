package filter

import (
	"slices"
	"unicode/utf8"
)

const (
	noEscape = rune(-1)
	wordBits = 64
)

// pattern matches LIKE in one pass over the text, by the shift-and method: bit i
// of the state says that the text so far can match the pattern's first i
// characters. A character costs one step for each 64 in the pattern, where
// backtracking or a regular expression can cost one for each of them.
type pattern struct {
	length  int             // characters to match, not counting %
	literal map[rune]bitset // the bits that a character can move into
	other   bitset          // the bits that any character can move into: each _
	stay    bitset          // the bits that outlast any character: each %
}

type bitset []uint64

func (b bitset) set(i int)      { b[i/wordBits] |= 1 << (i % wordBits) }
func (b bitset) has(i int) bool { return b[i/wordBits]&(1<<(i%wordBits)) != 0 }

// compilePattern fails only if the text ends with an unfinished escape.
func compilePattern(text string, escape rune) (*pattern, bool) {
	words := utf8.RuneCountInString(text)/wordBits + 1
	p := &pattern{literal: map[rune]bitset{}, other: make(bitset, words), stay: make(bitset, words)}
	escaped := false
	for _, r := range text {
		switch {
		case !escaped && r == escape:
			escaped = true
		case !escaped && r == '%':
			p.stay.set(p.length)
		case !escaped && r == '_':
			p.length++
			p.other.set(p.length)
		default:
			escaped = false
			p.length++
			if p.literal[r] == nil {
				p.literal[r] = make(bitset, words)
			}
			p.literal[r].set(p.length)
		}
	}
	return p, !escaped
}

func (p *pattern) match(text string) bool {
	var small [4]uint64 // Keeps the state of all but very long patterns off the heap.
	state := bitset(slices.Grow(small[:0], len(p.stay))[:len(p.stay)])
	state.set(0)
	openEnded := p.stay.has(p.length)
	for _, r := range text {
		if openEnded && state.has(p.length) {
			return true
		}
		moves, ok := p.literal[r]
		if !ok {
			moves = p.other
		}
		var carry, alive uint64
		for i, word := range state {
			state[i] = (word<<1|carry)&(moves[i]|p.other[i]) | word&p.stay[i]
			carry = word >> (wordBits - 1)
			alive |= state[i]
		}
		if alive == 0 {
			return false
		}
	}
	return state.has(p.length)
}
