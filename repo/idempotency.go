package repo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// One idempotency key can have several uses at once: by two callers on different topics, or before and after its
// topics were deleted. Each use is a row, whose id is the key's digest with the last two bytes counted on to the first
// that is free. So one scan of the primary key finds them all, and two concurrent repeats pick the same id and collide.

// keyPrefix is what the ids of one key's uses have in common.
type keyPrefix [14]byte

func prefixOf(id uuid.UUID) keyPrefix { return keyPrefix(id[:]) }

func (p keyPrefix) id(n uint16) uuid.UUID { return uuid.UUID(binary.BigEndian.AppendUint16(p[:], n)) }

// keyUse is one request that was stored under an idempotency key.
type keyUse struct {
	id          uuid.UUID
	fingerprint int64
	caller      *string // nil if the first release stored it, which knew neither callers nor topics
	topicIDs    []int64
	lapsed      bool // all of its topics have been deleted
	reply       []byte
}

// covers reports whether a request falls under this use, as a repeat or as a mismatch. Another API key's does if it
// could be the same service after a rotation.
func (u *keyUse) covers(key mq.Idempotency, topicIDs []int64) bool {
	if u.lapsed {
		return false
	}
	sameCaller := u.caller == nil || *u.caller == key.Caller
	sharesTopic := slices.ContainsFunc(topicIDs, func(id int64) bool { return slices.Contains(u.topicIDs, id) })
	return sameCaller || sharesTopic || u.fingerprint == key.Fingerprint
}

// keyUses are the uses of some keys: those that are stored, and those that this transaction has claimed.
type keyUses map[keyPrefix][]*keyUse

// readKeyUses reads the uses of keys, and keeps them from being swept until the commit.
func (t *tx) readKeyUses(keys []mq.Idempotency) (keyUses, error) {
	if len(keys) == 0 {
		return keyUses{}, nil
	}
	uses := t.queueKeyUses(keys)
	return uses, t.flush()
}

// queueKeyUses is readKeyUses with a result that the next flush fills in.
func (t *tx) queueKeyUses(keys []mq.Idempotency) keyUses {
	if len(keys) == 0 {
		return nil
	}
	lows := mapSlice(keys, func(key mq.Idempotency) [16]byte { return prefixOf(key.Digest).id(0) })
	highs := mapSlice(keys, func(key mq.Idempotency) [16]byte { return prefixOf(key.Digest).id(math.MaxUint16) })
	uses := keyUses{}
	t.queue(`
		SELECT key, fingerprint, caller, topic_ids, reply,
		       coalesce(topic_ids <> '{}', false) AND NOT EXISTS (SELECT FROM halfpast.topics WHERE id = ANY(k.topic_ids) OFFSET 0)
		FROM unnest($1::uuid[], $2::uuid[]) u (low, high), LATERAL (
		    SELECT * FROM halfpast.idempotency_keys WHERE key BETWEEN low AND high OFFSET 0 FOR KEY SHARE) k`, lows, highs).
		each(func(row pgx.Row) error {
			u := new(keyUse)
			err := row.Scan((*[16]byte)(&u.id), &u.fingerprint, &u.caller, &u.topicIDs, &u.reply, &u.lapsed)
			uses[prefixOf(u.id)] = append(uses[prefixOf(u.id)], u)
			return err
		})
	return uses
}

var errTooManyUses = errors.New("an idempotency key has more uses than can be stored")

// claim returns the use that a request repeats, or else a new one for the caller to give a reply and store.
func (uses keyUses) claim(key mq.Idempotency, topicIDs []int64) (use *keyUse, repeat bool, err error) {
	prefix := prefixOf(key.Digest)
	taken := map[uuid.UUID]bool{}
	for _, u := range uses[prefix] {
		taken[u.id] = true
		switch {
		case !u.covers(key, topicIDs):
		case u.fingerprint == key.Fingerprint:
			return u, true, nil
		default:
			err = mq.ErrIdempotencyMismatch // unless another use turns out to be its own
		}
	}
	if err != nil {
		return nil, false, err
	}
	if len(taken) > math.MaxUint16 {
		return nil, false, errTooManyUses
	}
	n := binary.BigEndian.Uint16(key.Digest[len(prefix):])
	for taken[prefix.id(n)] {
		n++
	}
	use = &keyUse{id: prefix.id(n), fingerprint: key.Fingerprint, caller: &key.Caller, topicIDs: topicIDs}
	uses[prefix] = append(uses[prefix], use)
	return use, false, nil
}

// storeKeyUses queues new uses. If another node has stored one first, the insert fails the transaction with errRace,
// and the next try finds that use.
func (t *tx) storeKeyUses(uses []*keyUse) {
	slices.SortFunc(uses, func(a, b *keyUse) int { return bytes.Compare(a.id[:], b.id[:]) })
	topics := newRagged[int64]()
	for _, u := range uses {
		topics.add(u.topicIDs)
	}
	t.queue(`
		INSERT INTO halfpast.idempotency_keys (key, fingerprint, caller, reply, topic_ids)
		SELECT key, fingerprint, caller, reply, ($7::bigint[])[low:high]
		FROM unnest($1::uuid[], $2::bigint[], $3::text[], $4::bytea[], $5::int[], $6::int[])
		    u (key, fingerprint, caller, reply, low, high)`,
		mapSlice(uses, func(u *keyUse) [16]byte { return u.id }),
		mapSlice(uses, func(u *keyUse) int64 { return u.fingerprint }),
		mapSlice(uses, func(u *keyUse) string { return *u.caller }),
		mapSlice(uses, func(u *keyUse) []byte { return u.reply }),
		topics.from, topics.to, topics.values)
}
