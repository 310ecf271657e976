package mq

import "github.com/halfpast/halfpast/internal/api"

// PutMode says what a PUT does if its name is taken.
type PutMode int

// The modes.
const (
	CreateOrUpdate PutMode = iota
	CreateOnly
)

// ParsePutMode reads the If-None-Match header.
func ParsePutMode(ifNoneMatch *string) (PutMode, error) {
	switch {
	case ifNoneMatch == nil:
		return CreateOrUpdate, nil
	case *ifNoneMatch == "*":
		return CreateOnly, nil
	}
	return 0, Invalid("If-None-Match", "%s is not *, and there are no entity tags; send * to create only", Quote(*ifNoneMatch))
}

// Check refuses a PUT that may only create, if what it names exists.
func (m PutMode) Check(exists bool, noun, name string) error {
	if m == CreateOnly && exists {
		return Errorf(api.ProblemCodeAlreadyExists, "there is already a %s %q; choose another name, or change that one", noun, name)
	}
	return nil
}
