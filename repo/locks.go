package repo

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/halfpast/halfpast/internal/mq"
)

// Each kind of advisory lock has a class, which keeps its keys apart from other kinds' and from an application's.
// A transaction takes them in the order of this list, and sorted within a class. Rows of transactions and of
// idempotency keys are locked wherever they are met, as a delete, which holds the most, never waits for those.
const (
	// upkeepLockClass makes nodes take turns at a topic's retention and index, and at freeing a deleted thing's rows.
	upkeepLockClass = lockClassBase + 2
	// producerLockClass is shared by prepares, and exclusive to delete the producer.
	producerLockClass = lockClassBase + 3
	// chainLockClass is held to add a transaction to a chain, and to decide or release one. It comes before the rows of
	// the chain's transactions: whoever locks one of those without it must wait for no other lock.
	chainLockClass = lockClassBase + 7
	// topicLockClass is shared by whatever adds a timer, group, schedule or half message to a topic, and exclusive to
	// delete it. A plain publish does without: the delete takes the queue locks too.
	topicLockClass = lockClassBase + 4
	// quotaLockClass has the two locks below. One is held to create a topic under a quota, and one to change the tally.
	quotaLockClass = lockClassBase + 11
	// stateLockClass guards a group's state. Its keys are hashes of group and consumer.
	stateLockClass = lockClassBase + 1
	// outboxLockClass makes nodes take turns at a topic's outbox, which keeps its order.
	outboxLockClass = lockClassBase + 5
	// timerLockClass is held to fire a topic's timers or schedules, and to change or remove one of its timers.
	timerLockClass = lockClassBase + 6
	// queueLockClass is held to append to a queue.
	queueLockClass = lockClassBase

	lockClassBase = 0x48616c66 // "Half"
	// lockClasses is how many classes each namespace has room for.
	lockClasses = 32
)

// The keys of quotaLockClass.
const (
	topicsQuotaLock int32 = iota
	tallyLock
)

// queueStripes is how many queue locks there are. Sharing them bounds what one flush takes of PostgreSQL's lock table.
const queueStripes = 1021

func queueLock(topicID int64, queue int) int32 { return int32(1 + (topicID+int64(queue))%queueStripes) }

// nameStripes is to the locks of topics and producers what queueStripes is to those of queues.
const nameStripes = 4093

// nameLock goes by name, so that a topic can be locked before it is read or created.
func nameLock(name string) int32 { return int32(xxhash.Sum64String(name) % nameStripes) }

func idLock(id int64) int32 { return int32(id % nameStripes) }

func upkeepLock(id int64) int32 { return int32(id) }

// class returns a class of locks as this namespace has it.
func (s *space) class(class int32) int32 { return class + s.lockShift }

// lock queues taking exclusive locks.
func (t *tx) lock(class int32, keys ...int32) { t.lockWith(`pg_advisory_xact_lock`, class, keys) }

// lockShared queues taking shared locks.
func (t *tx) lockShared(class int32, keys ...int32) {
	t.lockWith(`pg_advisory_xact_lock_shared`, class, keys)
}

func (t *tx) lockWith(function string, class int32, keys []int32) {
	keys = distinct(keys)
	if len(keys) == 1 {
		t.queue(`SELECT `+function+`($1::int, $2::int)`, t.space.class(class), keys[0])
		return
	}
	t.queue(`SELECT count(`+function+`($1::int, key)) FROM unnest($2::int[]) key`, t.space.class(class), keys)
}

// jointLocks is the arguments of a statement that is queued, and so can still take more locks.
type jointLocks struct{ classes, keys []int32 }

// joinQueueLocks queues one statement that takes the locks of all the appends until the next flush, in their order.
func (t *tx) joinQueueLocks() {
	t.queueLocks = &jointLocks{}
	t.queue(`SELECT count(pg_advisory_xact_lock(class, key)) FROM unnest($1::int[], $2::int[]) l (class, key)`,
		&t.queueLocks.classes, &t.queueLocks.keys)
}

func (j *jointLocks) add(class int32, keys []int32) {
	for _, key := range keys {
		j.classes = append(j.classes, class)
		j.keys = append(j.keys, key)
	}
}

// lockTopicShared keeps the topics of these names from being deleted until the commit.
func (t *tx) lockTopicShared(names ...string) {
	t.lockShared(topicLockClass, mapSlice(names, nameLock)...)
}

// requireTopics fails the transaction with ErrTopicGone unless the topics exist, and keeps them until it commits.
func (t *tx) requireTopics(topics []mq.TopicRef) {
	t.lockTopicShared(mq.TopicNames(topics)...)
	t.queue(`SELECT halfpast.expect(count(*) = cardinality($1::bigint[]), 'HP404') FROM halfpast.topics WHERE id = ANY($1)`,
		topicIDs(topics))
}

// topicIDs returns the distinct ids of those of the topics that exist.
func topicIDs(topics []mq.TopicRef) []int64 {
	ids := distinct(mapSlice(topics, func(topic mq.TopicRef) int64 { return topic.ID }))
	return slices.DeleteFunc(ids, func(id int64) bool { return id == 0 })
}
