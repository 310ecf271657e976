package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/cadence"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

const keyPrefix = "hpk_"

// Keyring knows the admin token, the API keys and the tickets.
type Keyring struct {
	repo         *repo.Repo
	hub          *wake.Hub
	trouble      *trouble.Reporter
	open         bool
	adminHash    tokenHash
	ticketSecret []byte
	cache        *keyCache
	recheck      chan struct{} // a hint that some node has revoked a key
	used         chan struct{} // a key has a use that is not yet stored
}

// NewKeyring returns a keyring. With no admin token, everyone is the admin.
func NewKeyring(ctx context.Context, r *repo.Repo, hub *wake.Hub, troubles *trouble.Reporter, adminToken string) (*Keyring, error) {
	secret, err := r.APIKeys.TicketSecret(ctx)
	if err != nil {
		return nil, err
	}
	k := &Keyring{
		repo: r, hub: hub, trouble: troubles, open: adminToken == "", adminHash: sha256.Sum256([]byte(adminToken)),
		ticketSecret: append(secret, adminToken...), // so that a new admin token ends the old one's tickets
		cache:        newKeyCache(r.Now),
		used:         make(chan struct{}, 1),
		recheck:      make(chan struct{}, 1),
	}
	hub.On(wake.Keys, func(wake.Key) { signal(k.recheck) })
	return k, nil
}

// Open reports whether access control is off.
func (k *Keyring) Open() bool { return k.open }

func unauthorized(detail string) error { return mq.Errorf(api.ProblemCodeUnauthorized, "%s", detail) }

// The refusals of a request that has no valid token.
var (
	ErrNoToken    = unauthorized(`this server needs a token; send "Authorization: Bearer" with the admin token or an API key`)
	ErrWrongToken = unauthorized("the token is wrong, was revoked, or belongs to another namespace; send the admin token or a live API key")
)

// bearer returns the token of an Authorization header, or "".
func bearer(header string) string {
	scheme, token, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func (k *Keyring) isAdmin(hash tokenHash) bool {
	return subtle.ConstantTimeCompare(hash[:], k.adminHash[:]) == 1
}

// IsAdmin reports whether the caller that sent an Authorization header may do everything, in every namespace.
func (k *Keyring) IsAdmin(header string) bool {
	return k.open || k.isAdmin(sha256.Sum256([]byte(bearer(header))))
}

// Authenticate returns the caller that sent an Authorization header.
func (k *Keyring) Authenticate(ctx context.Context, header string) (*Principal, error) {
	if k.open {
		return Admin, nil
	}
	token := bearer(header)
	if token == "" {
		return nil, ErrNoToken
	}
	hash := sha256.Sum256([]byte(token))
	if k.isAdmin(hash) {
		return Admin, nil
	}
	key := k.cache.withHash(hash)
	if key == nil && strings.HasPrefix(token, keyPrefix) {
		stored, err := k.repo.APIKeys.ByHash(ctx, hash[:])
		if err != nil {
			return nil, err
		}
		if stored != nil {
			key = k.cache.remember(*stored, new(hash))
		}
	}
	if key == nil {
		return nil, ErrWrongToken
	}
	if err := k.use(key); err != nil {
		return nil, err
	}
	return &key.Principal, nil
}

// recheckEvery is how long a revoked key may still work on a node that missed the hint.
const recheckEvery = 500 * time.Millisecond

// Run drops the cached keys that other nodes have revoked, and stores when keys were last used, until ctx ends.
func (k *Keyring) Run(ctx context.Context) {
	var storing sync.WaitGroup
	defer storing.Wait()
	storing.Go(func() { k.keepStoringUses(ctx) }) // apart, so that a write which hangs cannot delay a revocation
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.recheck:
		case <-cadence.Of(k.repo.Namespace()).Next(recheckEvery):
		}
		k.trouble.Report("keys", k.dropRevoked(ctx))
	}
}

// dropRevoked is one step of Run. If it fails the cached keys go on working, so that an outage of the database does
// not end every stream.
func (k *Keyring) dropRevoked(ctx context.Context) error {
	ids := k.cache.ids()
	if len(ids) == 0 {
		return nil
	}
	revoked, err := k.repo.APIKeys.Revoked(ctx, ids)
	if err != nil {
		return fmt.Errorf("look for revoked API keys: %w", err)
	}
	for _, id := range revoked {
		k.cache.forget(id)
	}
	return nil
}

// Create makes a key, which does not outlast its maker. This is the only time that its secret is seen.
func (k *Keyring) Create(ctx context.Context, by *Principal, in api.NewAPIKey) (api.APIKey, error) {
	if err := mq.CheckName("name", in.Name); err != nil {
		return api.APIKey{}, err
	}
	if err := checkGrants(in.Grants); err != nil {
		return api.APIKey{}, err
	}
	token := keyPrefix + rand.Text()
	hash := sha256.Sum256([]byte(token))
	key := mq.APIKey{ID: uuid.Must(uuid.NewV7()).String(), Name: in.Name, Grants: storedGrants(in.Grants)}
	var endsWith *string
	if !by.Expires.IsZero() {
		key.ExpiresAt = new(by.Expires)
		endsWith = new(by.KeyID)
	}
	if in.TTL != nil {
		life, err := mq.ParseDuration("ttl", *in.TTL, time.Millisecond, mq.Forever)
		if err != nil {
			return api.APIKey{}, err
		}
		key.ExpiresAt = new(by.noLaterThanExpiry(mq.CeilMilli(k.repo.Now().Add(life))))
	}
	err := k.repo.APIKeys.Create(ctx, &key, hash[:], endsWith)
	if errors.Is(err, repo.ErrKeyGone) {
		return api.APIKey{}, ErrWrongToken
	}
	if err != nil {
		return api.APIKey{}, err
	}
	view := keyView(key)
	view.Key = &token
	return view, nil
}

var errNoKey = mq.NotFound("no API key has this id; GET /v1/api-keys lists them")

// Key returns a key, without its secret.
func (k *Keyring) Key(ctx context.Context, id string) (api.APIKey, error) {
	if uuid.Validate(id) != nil {
		return api.APIKey{}, errNoKey
	}
	keys, err := k.repo.APIKeys.ByID(ctx, id)
	switch {
	case err != nil:
		return api.APIKey{}, err
	case len(keys) == 0:
		return api.APIKey{}, errNoKey
	}
	return keyView(keys[0]), nil
}

// Keys lists the keys, without their secrets.
func (k *Keyring) Keys(ctx context.Context, page mq.Page) (out api.APIKeyPage, err error) {
	keys, err := k.repo.APIKeys.List(ctx, page.After.Text, page.Limit+1)
	keys, out.NextPage = mq.Fill(keys, page, func(key mq.APIKey) mq.PageKey { return mq.PageKey{Text: key.ID} })
	for _, key := range keys {
		out.APIKeys = append(out.APIKeys, keyView(key))
	}
	return out, err
}

// Revoke deletes a key and those that end with it, and ends their streams and tickets on every node.
func (k *Keyring) Revoke(ctx context.Context, id string) error {
	if uuid.Validate(id) != nil {
		return errNoKey
	}
	deleted, err := k.repo.APIKeys.Delete(ctx, id)
	if err != nil {
		return err
	}
	for _, gone := range append(deleted, id) {
		k.cache.forget(gone)
	}
	k.hub.WakeAll(wake.Key{Kind: wake.Keys})
	if len(deleted) == 0 {
		return errNoKey
	}
	return nil
}
