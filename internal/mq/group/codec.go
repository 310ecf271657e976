package group

import "encoding/binary"

// codec walks values in either direction, so that writing and reading cannot disagree about a layout.
type codec struct {
	buf             []byte // what has been written, or what is left to read
	writing, failed bool
	inRecord        bool // reading past the end gives zeros
}

// done reports whether all was read, and well.
func (c *codec) done() bool { return !c.failed && len(c.buf) == 0 }

// number writes n and returns it, or ignores n and returns what it reads.
func (c *codec) number(n int64) int64 {
	if c.writing {
		c.buf = binary.AppendVarint(c.buf, n)
		return n
	}
	if c.inRecord && len(c.buf) == 0 {
		return 0
	}
	n, size := binary.Varint(c.buf)
	if size <= 0 {
		c.failed = true
		return 0
	}
	c.buf = c.buf[size:]
	return n
}

func (c *codec) numbers(numbers ...*int64) {
	for _, n := range numbers {
		*n = c.number(*n)
	}
}

// near walks a number as its distance from another, which takes few bytes if they are close.
func (c *codec) near(n *int64, other int64) { *n = other + c.number(*n-other) }

// integer walks a number of a narrower type.
func integer[T ~int | ~uint8](c *codec, n *T) {
	wide := c.number(int64(*n))
	*n = T(wide)
	c.failed = c.failed || int64(*n) != wide
}

func (c *codec) flag(set *bool) {
	var n int64
	if *set {
		n = 1
	}
	*set = c.number(n) != 0
}

// flags walks several flags as the bits of one number.
func (c *codec) flags(flags ...*bool) {
	var bits int64
	for i, set := range flags {
		if *set {
			bits |= 1 << i
		}
	}
	bits = c.number(bits)
	for i, set := range flags {
		*set = bits&(1<<i) != 0
	}
	c.failed = c.failed || bits>>len(flags) != 0
}

// count walks a number of things that each take at least a byte.
func (c *codec) count(n int) int {
	integer(c, &n)
	if !c.writing && (n < 0 || n > len(c.buf)) {
		c.failed = true
		return 0
	}
	return n
}

func (c *codec) hash(h *uint64) {
	switch {
	case c.writing:
		c.buf = binary.LittleEndian.AppendUint64(c.buf, *h)
	case len(c.buf) < 8:
		c.failed = true
	default:
		*h = binary.LittleEndian.Uint64(c.buf)
		c.buf = c.buf[8:]
	}
}

func (c *codec) text(s *string) {
	n := c.count(len(*s))
	if c.writing {
		c.buf = append(c.buf, *s...)
		return
	}
	*s = string(c.buf[:n])
	c.buf = c.buf[n:]
}

// record walks fields behind their length, so that a later release can add to their end. Fields that a stored record
// lacks read as zero. Fields that this release does not know are kept in newer, and written back.
func (c *codec) record(newer *string, fields func(*codec)) {
	inner := codec{writing: c.writing, inRecord: true}
	if c.writing {
		inner.buf = make([]byte, 0, 64)
		fields(&inner)
		c.count(len(inner.buf) + len(*newer))
		c.buf = append(append(c.buf, inner.buf...), *newer...)
		return
	}
	n := c.count(0)
	inner.buf = c.buf[:n]
	c.buf = c.buf[n:]
	fields(&inner)
	*newer = string(inner.buf)
	c.failed = c.failed || inner.failed
}

func walkSlice[T any](c *codec, items *[]T, walk func(*T)) {
	n := c.count(len(*items))
	if !c.writing {
		*items = make([]T, n)
	}
	for i := range *items {
		walk(&(*items)[i])
	}
}
