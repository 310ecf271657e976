package repo

// Advisory locks, as keys within lockClass. The class keeps them apart from those of an application.
const (
	lockClass      = 0x48616c66 // "Half"
	lockCatalog    = 0          // shared by whatever writes under a topic or producer; exclusive to delete one
	lockTimers     = -1         // to change or remove any pending timer; adding an unnamed one needs no lock
	lockOutbox     = -2
	queueStripes   = 1021          // keys 1 to this; striping bounds what one flush takes of the lock table
	stateLockClass = lockClass + 1 // keys are hashes of group and consumer
	topicLockClass = lockClass + 2 // keys are hashes of topics; held for upkeep
)

// lockCatalogShared takes the catalog lock, shared, so that no topic or producer is deleted until the commit.
func (t *tx) lockCatalogShared() {
	if !t.entered {
		t.queue(`SELECT pg_advisory_xact_lock_shared($1::int, $2::int)`, lockClass, lockCatalog)
		t.entered = true
	}
}

func (t *tx) lock(class, key int32) {
	t.queue(`SELECT pg_advisory_xact_lock($1::int, $2::int)`, class, key)
}

// tryLock takes a lock unless another node has it, in which case that node is doing the work.
func (t *tx) tryLock(class, key int32) (locked bool, err error) {
	t.queue(`SELECT pg_try_advisory_xact_lock($1::int, $2::int)`, class, key).scan(&locked)
	err = t.flush()
	return locked, err
}
