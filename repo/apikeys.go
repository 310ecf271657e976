package repo

import (
	"context"

	"github.com/halfpast/halfpast/internal/mq"
)

// APIKeys are the keys of callers.
type APIKeys struct{ *database }

func (r *database) apiKeys(ctx context.Context, condition string, args ...any) (keys []mq.APIKey, err error) {
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT key_id, name, grants, created_at FROM halfpast.api_keys WHERE `+condition, args...),
			&keys, func(k *mq.APIKey) []any { return []any{&k.ID, &k.Name, &k.Grants, &k.CreatedAt} })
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

// Create stores a key, and fills in when.
func (r APIKeys) Create(ctx context.Context, key *mq.APIKey, hash []byte) error {
	return r.write(ctx, func(t *tx) error {
		t.queue(`INSERT INTO halfpast.api_keys (key_id, name, hash, grants) VALUES ($1, $2, $3, $4) RETURNING created_at`,
			key.ID, key.Name, hash, key.Grants).scan(&key.CreatedAt)
		return nil
	})
}

// Delete revokes a key, and reports whether there was one.
func (r APIKeys) Delete(ctx context.Context, id string) (bool, error) {
	var n int64
	err := r.write(ctx, func(t *tx) error {
		t.queue(`DELETE FROM halfpast.api_keys WHERE key_id = $1`, id).count(&n)
		return nil
	})
	return n > 0, err
}

// TicketSecret returns the secret that every node signs tickets with.
func (r APIKeys) TicketSecret(ctx context.Context) (secret []byte, err error) {
	err = r.read(ctx, func(t *tx) error {
		t.queue(`SELECT ticket_secret FROM halfpast.settings`).scan(&secret)
		return nil
	})
	return secret, err
}
