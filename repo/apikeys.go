package repo

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// ErrKeyGone means that the key with which a new one was to end has been revoked. Nothing was written.
var ErrKeyGone = errors.New("the key was revoked")

// APIKeys are the keys of callers.
type APIKeys struct{ *database }

func (r *database) apiKeys(ctx context.Context, condition string, args ...any) (keys []mq.APIKey, err error) {
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT key_id, name, grants, created_at, expires_at, last_used_at FROM halfpast.api_keys WHERE `+condition, args...),
			&keys, func(k *mq.APIKey) []any {
				return []any{&k.ID, &k.Name, &k.Grants, &k.CreatedAt, &k.ExpiresAt, &k.LastUsedAt}
			})
		return nil
	})
	return keys, err
}

// List returns keys by id, which is the order of creation, from after the given one.
func (r APIKeys) List(ctx context.Context, after string, limit int) ([]mq.APIKey, error) {
	return r.apiKeys(ctx, `key_id > $1 ORDER BY key_id LIMIT $2`, after, limit)
}

// ByID returns those of the keys that are not revoked.
func (r APIKeys) ByID(ctx context.Context, ids ...string) ([]mq.APIKey, error) {
	return r.apiKeys(ctx, `key_id = ANY($1)`, ids)
}

// Revoked returns those of the ids that no key has any more. Every node asks twice a second about all the keys that
// it has seen, so it costs one probe for each, and as a rule returns nothing.
func (r APIKeys) Revoked(ctx context.Context, ids []string) (revoked []string, err error) {
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT id FROM unnest($1::text[]) u (id)
			WHERE NOT EXISTS (SELECT FROM halfpast.api_keys k WHERE k.key_id = u.id OFFSET 0)`, ids),
			&revoked, func(id *string) []any { return []any{id} })
		return nil
	})
	return revoked, err
}

// ByHash returns the key with a hash, or nil.
func (r APIKeys) ByHash(ctx context.Context, hash []byte) (*mq.APIKey, error) {
	keys, err := r.apiKeys(ctx, `hash = $1`, hash)
	return first(keys), err
}

// Create stores a key, and fills in when. endsWith, if set, is the key whose revocation is also this one's.
func (r APIKeys) Create(ctx context.Context, key *mq.APIKey, hash []byte, endsWith *string) error {
	return r.write(ctx, func(t *tx) error {
		if endsWith != nil {
			if err := t.keepKey(*endsWith); err != nil {
				return err
			}
		}
		t.queue(`INSERT INTO halfpast.api_keys (key_id, name, hash, grants, expires_at, ends_with) VALUES ($1, $2, $3, $4, $5, $6)
			RETURNING created_at`, key.ID, key.Name, hash, key.Grants, key.ExpiresAt, endsWith).scan(&key.CreatedAt)
		t.describe(mq.Detail{"api_key": key.ID, "name": key.Name, "grants": key.Grants})
		if key.ExpiresAt != nil {
			t.describe(mq.Detail{"expires_at": key.ExpiresAt.UTC()})
		}
		return nil
	})
}

// keepKey holds off a key's revocation until the commit, so that the revocation finds the key that is being made.
func (t *tx) keepKey(id string) error {
	var exists bool
	t.queue(`SELECT true FROM halfpast.api_keys WHERE key_id = $1 FOR KEY SHARE`, id).scan(&exists)
	if err := t.flush(); err != nil || exists {
		return err
	}
	return ErrKeyGone
}

// Delete revokes a key and all that end with it, and returns their ids. There are none if there is no such key.
func (r APIKeys) Delete(ctx context.Context, id string) (deleted []string, err error) {
	err = r.put(ctx, func(t *tx) error { // which runs again if it deadlocks with NoteUses
		var name string
		deleted = nil
		t.queue(`DELETE FROM halfpast.api_keys WHERE key_id = $1 RETURNING name`, id).scan(&name)
		if err := t.flush(); err != nil || name == "" {
			t.unchanged()
			return err
		}
		// Each generation has a statement of its own, which sees the keys that were made while the one before it waited.
		for makers := []string{id}; len(makers) > 0; {
			var made []string
			collect(t.queue(`DELETE FROM halfpast.api_keys WHERE ends_with = ANY($1) RETURNING key_id`, makers),
				&made, func(id *string) []any { return []any{id} })
			if err := t.flush(); err != nil {
				return err
			}
			deleted = append(deleted, makers...)
			makers = made
		}
		t.describe(mq.Detail{"name": name})
		if len(deleted) > 1 {
			t.describe(mq.Detail{"also_revoked": deleted[1:]})
		}
		return nil
	})
	return deleted, err
}

// NoteUses stores when keys were last used, by id, unless another node has stored as much.
func (r APIKeys) NoteUses(ctx context.Context, uses map[string]time.Time) error {
	ids := slices.Sorted(maps.Keys(uses))
	return r.put(ctx, func(t *tx) error { // which runs again if it deadlocks with another node's
		t.queue(`UPDATE halfpast.api_keys k SET last_used_at = u.at FROM unnest($1::text[], $2::timestamptz[]) u (id, at)
			WHERE k.key_id = u.id AND (k.last_used_at IS NULL OR k.last_used_at < u.at)`,
			ids, mapSlice(ids, func(id string) time.Time { return uses[id] }))
		return nil
	})
}

// NextExpiry returns the earliest expiry that is still to come among the keys that have been used since a time, or nil.
func (r APIKeys) NextExpiry(ctx context.Context, usedSince time.Time) (at *time.Time, err error) {
	err = r.read(ctx, func(t *tx) error {
		t.queue(`SELECT min(expires_at) FROM halfpast.api_keys WHERE expires_at > now() AND last_used_at >= $1`, usedSince).scan(&at)
		return nil
	})
	return at, err
}

// TicketSecret returns the secret that every node signs tickets with.
func (r APIKeys) TicketSecret(ctx context.Context) (secret []byte, err error) {
	err = r.read(ctx, func(t *tx) error {
		t.queue(`SELECT ticket_secret FROM halfpast.settings`).scan(&secret)
		return nil
	})
	return secret, err
}
