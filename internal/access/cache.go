package access

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"

	"github.com/halfpast/halfpast/internal/mq"
)

// tokenHash is all that is kept of a token.
type tokenHash = [sha256.Size]byte

// keyCache holds the live keys that this node has seen. A key's grants never change, so an entry is good until the
// key is revoked, and there are never more entries than keys.
type keyCache struct {
	mu     sync.RWMutex
	byID   map[string]*cachedKey
	byHash map[tokenHash]*cachedKey
}

type cachedKey struct {
	Principal
	revoke context.CancelFunc // ends Principal.Valid
	hash   *tokenHash         // nil while the node has seen only the key's tickets
}

func newKeyCache() *keyCache {
	return &keyCache{byID: map[string]*cachedKey{}, byHash: map[tokenHash]*cachedKey{}}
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

// remember returns the one entry for a key, so that its token and its tickets all end together.
func (c *keyCache) remember(stored mq.APIKey, hash *tokenHash) *cachedKey {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := c.byID[stored.ID]
	if key == nil {
		key = &cachedKey{Principal: Principal{Name: stored.Name, KeyID: stored.ID, Grants: grantViews(stored.Grants)}}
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
