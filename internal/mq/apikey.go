package mq

import "time"

// APIKey is a caller's key, without its secret.
type APIKey struct {
	ID         string
	Name       string
	Grants     []Grant
	CreatedAt  time.Time
	ExpiresAt  *time.Time
	LastUsedAt *time.Time // to the minute
}

// Grant lets a key take some actions on some topics and producers or, if it has Groups, only on those groups of the
// topics. Its JSON is a storage format.
type Grant struct {
	Actions   []string `json:"actions"`
	Groups    []string `json:"groups,omitempty"`
	Producers []string `json:"producers,omitempty"`
	Topics    []string `json:"topics,omitempty"`
}
