package mq

import (
	"encoding/base64"
	"time"
)

// Through marks an instant in a group's dead letters. It selects those that had died by then and have not died again
// since. Its token is a stored format, as users keep it.
type Through struct {
	GroupID int64
	DiedBy  time.Time
}

// Token returns the mark as users see it.
func (t Through) Token() *string {
	return new(base64.RawURLEncoding.EncodeToString(appendNumbers(nil, t.GroupID, t.DiedBy.UnixMicro())))
}

// ParseThrough reads the token of one of a group's marks.
func ParseThrough(text string, g *Group) (Through, error) {
	const latest = 1 << 56 // microseconds: after any clock's time, and within what PostgreSQL can hold
	var numbers [2]int64
	rest, ok := readToken(text, numbers[:])
	if !ok || len(rest) > 0 || numbers[1] <= 0 || numbers[1] > latest {
		return Through{}, Invalid("through", "%s is not a token; send through of a list or a dry run, whole", Quote(text))
	}
	if numbers[0] != g.ID {
		return Through{}, Invalid("through", "is from another group, or from one that has been deleted; list the dead letters of %q again", g.Name)
	}
	return Through{GroupID: g.ID, DiedBy: time.UnixMicro(numbers[1])}, nil
}
