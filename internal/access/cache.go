package access

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// tokenHash is all that is kept of a token.
type tokenHash = [sha256.Size]byte

// keyCache holds the keys that this node has seen. A key's grants and expiry never change, so an entry is good
// until the key is revoked, and there are never more entries than keys.
type keyCache struct {
	mu     sync.RWMutex
	byID   map[string]*cachedKey
	byHash map[tokenHash]*cachedKey
	now    func() time.Time // the database's clock
}

type cachedKey struct {
	Principal
	revoke context.CancelFunc // ends Principal.Valid
	hash   *tokenHash         // nil while the node has seen only the key's tickets

	usedAt       atomic.Int64 // the minute of its last use, in Unix seconds
	storedUsedAt int64        // the latest that is known to be stored; only storeUses changes it
}

func newKeyCache(now func() time.Time) *keyCache {
	return &keyCache{byID: map[string]*cachedKey{}, byHash: map[tokenHash]*cachedKey{}, now: now}
}

func (c *keyCache) withID(id string) *cachedKey {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byID[id]
}

func (c *keyCache) withHash(hash tokenHash) *cachedKey {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byHash[hash]
}

func (c *keyCache) ids() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.byID))
}

func (c *keyCache) all() []*cachedKey {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.byID))
}

// remember returns the one entry for a key, so that its token and its tickets all end together.
func (c *keyCache) remember(stored mq.APIKey, hash *tokenHash) *cachedKey {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := c.byID[stored.ID]
	if key == nil {
		key = &cachedKey{Principal: Principal{
			Name: stored.Name, KeyID: stored.ID, Grants: grantViews(stored.Grants), Expires: mq.Deref(stored.ExpiresAt), now: c.now,
		}}
		key.storedUsedAt = mq.Deref(stored.LastUsedAt).Unix()
		key.usedAt.Store(key.storedUsedAt)
		key.Valid, key.revoke = context.WithCancel(context.Background())
		c.byID[stored.ID] = key
	}
	if hash != nil {
		key.hash = hash
		c.byHash[*hash] = key
	}
	return key
}

// forget drops a key, and ends the streams that use it.
func (c *keyCache) forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := c.byID[id]
	if key == nil {
		return
	}
	key.revoke()
	delete(c.byID, id)
	if key.hash != nil {
		delete(c.byHash, *key.hash)
	}
}
