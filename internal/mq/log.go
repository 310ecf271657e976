package mq

// Range is the offsets of a queue from From up to, and not including, To.
type Range struct {
	Queue    int
	From, To int64
}
