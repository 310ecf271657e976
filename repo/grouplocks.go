package repo

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// stateKey names a state. Its consumer is "" unless the group is a broadcast one.
type stateKey struct {
	group    int64
	consumer string
}

// lock returns the key, in stateLockClass, of the lock that every step of the state holds when it commits.
func (k stateKey) lock() int32 {
	return int32(xxhash.Sum64String(strconv.FormatInt(k.group, 10) + "/" + k.consumer))
}

// groupLock returns the key of the lock that stops a whole group. It is the lock of the group's one state, so most
// steps need no second lock. A broadcast group has no such state, and the steps of its consumers share the lock.
func groupLock(groupID int64) int32 { return stateKey{group: groupID}.lock() }

// freezeGroups waits for the steps of the groups that are committing, and lets no other commit until this
// transaction ends. Statements queued after it see all that those steps stored. Each group takes a place in
// PostgreSQL's lock table.
func (t *tx) freezeGroups(groupIDs []int64) {
	t.lock(stateLockClass, mapSlice(groupIDs, groupLock)...)
}

// shareGroupLock keeps a state's group from being frozen until the commit. The caller holds the state's own lock.
func (t *tx) shareGroupLock(key stateKey) {
	if key.consumer != "" {
		t.lockShared(stateLockClass, groupLock(key.group))
	}
}

// deathLock returns the key of the lock that a step shares from before it stamps a dead letter until it commits. No
// consumer can have this name, so it is no state's lock.
func deathLock(groupID int64) int32 { return stateKey{groupID, "/dead-letters"}.lock() }
