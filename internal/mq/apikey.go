package mq

import "time"

// APIKey is a caller's key, without its secret.
type APIKey struct {
	ID        string
	Name      string
	Grants    []Grant
	CreatedAt time.Time
}

// Grant lets a key take some actions on some topics and producers. Its JSON is a storage format.
type Grant struct {
	Actions   []string `json:"actions"`
	Producers []string `json:"producers,omitempty"`
	Topics    []string `json:"topics,omitempty"`
}
