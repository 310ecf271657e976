package repo

import (
	"cmp"
	"slices"
)

// mapSlice returns fn of each item. The result is never nil, which pgx would send as NULL and not as an empty array.
func mapSlice[In, Out any](items []In, fn func(In) Out) []Out {
	out := make([]Out, len(items))
	for i, item := range items {
		out[i] = fn(item)
	}
	return out
}

// distinct sorts items in place, and drops the repeats.
func distinct[T cmp.Ordered](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}

// first returns the first item, or nil if there is none.
func first[T any](items []T) *T {
	if len(items) == 0 {
		return nil
	}
	return &items[0]
}

// ragged is a list for each row of a statement, which unnest cannot take as it is. Row i has
// values[from[i]:to[i]], in SQL's terms: counting from 1, with both ends included.
type ragged[T any] struct {
	values   []T
	from, to []int32
}

func newRagged[T any]() *ragged[T] { return &ragged[T]{values: []T{}} }

func (r *ragged[T]) add(values []T) {
	r.from = append(r.from, int32(len(r.values)+1))
	r.values = append(r.values, values...)
	r.to = append(r.to, int32(len(r.values)))
}
