package mq

import (
	"regexp"
	"time"
)

// DefaultNamespace is the namespace of the bare paths. It always exists.
const DefaultNamespace = "default"

// Namespace is a whole Halfpast of its own, in one schema.
type Namespace struct {
	ID        int64 // a namespace that is deleted and made anew has another
	Name      string
	Schema    string
	CreatedAt time.Time
	Quotas    Quotas
	QuotasAt  time.Time // when they last changed
}

var namespaceName = regexp.MustCompile(`^[a-z0-9_-]{1,40}$`)

// CheckNamespace refuses what cannot name a namespace.
func CheckNamespace(name string) error {
	if !namespaceName.MatchString(name) {
		return Invalid("namespace", "%s is not a valid name; use 1 to 40 of a-z 0-9 _ -", Quote(name))
	}
	return nil
}

// NoNamespace says that a namespace is missing.
func NoNamespace(name string) *Error {
	return NotFound("namespace %q does not exist; create it with PUT /v1/namespaces/%[1]s", name)
}
