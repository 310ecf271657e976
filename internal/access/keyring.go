package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

const (
	keyPrefix    = "hpk_"
	recheckEvery = 500 * time.Millisecond // behind the hint that a revocation sends
)

// Keyring knows the admin token, the API keys and the tickets.
type Keyring struct {
	repo         *repo.Repo
	hub          *wake.Hub
	open         bool
	adminHash    [sha256.Size]byte
	ticketSecret []byte
	recheck      chan struct{}

	mu     sync.RWMutex
	byID   map[string]*cachedKey
	byHash map[[sha256.Size]byte]*cachedKey
}

type cachedKey struct {
	Principal
	revoke context.CancelFunc
}

// NewKeyring returns a keyring. With no admin token, everyone is the admin.
func NewKeyring(ctx context.Context, r *repo.Repo, hub *wake.Hub, adminToken string) (*Keyring, error) {
	secret, err := r.APIKeys.TicketSecret(ctx)
	k := &Keyring{
		repo: r, hub: hub, open: adminToken == "", adminHash: sha256.Sum256([]byte(adminToken)),
		ticketSecret: append(secret, adminToken...), // so that a new admin token ends the old one's tickets
		recheck:      make(chan struct{}, 1), byID: map[string]*cachedKey{}, byHash: map[[sha256.Size]byte]*cachedKey{},
	}
	hub.On(wake.Keys, func(wake.Key) {
		select {
		case k.recheck <- struct{}{}:
		default:
		}
	})
	return k, err
}

// Open reports whether access control is off.
func (k *Keyring) Open() bool { return k.open }

func unauthorized(detail string) error { return mq.Errorf(api.ProblemCodeUnauthorized, "%s", detail) }

// Authenticate returns the caller that sent an Authorization header.
func (k *Keyring) Authenticate(ctx context.Context, header string) (*Principal, error) {
	if k.open {
		return Admin, nil
	}
	scheme, token, _ := strings.Cut(header, " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, unauthorized(`this server needs a token; send "Authorization: Bearer" with the admin token or an API key`)
	}
	hash := sha256.Sum256([]byte(token))
	if subtle.ConstantTimeCompare(hash[:], k.adminHash[:]) == 1 {
		return Admin, nil
	}
	k.mu.RLock()
	key := k.byHash[hash]
	k.mu.RUnlock()
	if key == nil && strings.HasPrefix(token, keyPrefix) {
		stored, err := k.repo.APIKeys.ByHash(ctx, hash[:])
		if err != nil {
			return nil, err
		}
		if stored != nil {
			key = k.remember(*stored, &hash)
		}
	}
	if key == nil {
		return nil, unauthorized("the token is wrong or was revoked; send the admin token or a live API key")
	}
	return &key.Principal, nil
}

func (k *Keyring) remember(stored mq.APIKey, hash *[sha256.Size]byte) *cachedKey {
	k.mu.Lock()
	defer k.mu.Unlock()
	key := k.byID[stored.ID]
	if key == nil {
		key = &cachedKey{Principal: Principal{Name: stored.Name, KeyID: stored.ID, Grants: grantViews(stored.Grants)}}
		key.Valid, key.revoke = context.WithCancel(context.Background())
		k.byID[stored.ID] = key
	}
	if hash != nil {
		k.byHash[*hash] = key
	}
	return key
}

func (k *Keyring) forget(id string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if key := k.byID[id]; key != nil {
		key.revoke()
		delete(k.byID, id)
		maps.DeleteFunc(k.byHash, func(_ [sha256.Size]byte, cached *cachedKey) bool { return cached == key })
	}
}

// Run drops the cached keys that other nodes have revoked, until ctx ends.
func (k *Keyring) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.recheck:
		case <-time.After(recheckEvery):
		}
		k.mu.RLock()
		ids := slices.Collect(maps.Keys(k.byID))
		k.mu.RUnlock()
		if len(ids) == 0 {
			continue
		}
		live, err := k.repo.APIKeys.ByID(ctx, ids...)
		for _, id := range ids {
			if err == nil && !slices.ContainsFunc(live, func(key mq.APIKey) bool { return key.ID == id }) {
				k.forget(id)
			}
		}
	}
}

// Create makes a key. This is the only time that its secret is seen.
func (k *Keyring) Create(ctx context.Context, in api.NewAPIKey) (api.APIKey, error) {
	if err := mq.CheckName("name", in.Name); err != nil {
		return api.APIKey{}, err
	}
	if err := checkGrants(in.Grants); err != nil {
		return api.APIKey{}, err
	}
	token := keyPrefix + rand.Text()
	hash := sha256.Sum256([]byte(token))
	key := mq.APIKey{ID: uuid.Must(uuid.NewV7()).String(), Name: in.Name, Grants: storedGrants(in.Grants)}
	if err := k.repo.APIKeys.Create(ctx, &key, hash[:]); err != nil {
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

// Revoke deletes a key, and ends its streams and tickets on every node.
func (k *Keyring) Revoke(ctx context.Context, id string) error {
	if uuid.Validate(id) != nil {
		return errNoKey
	}
	deleted, err := k.repo.APIKeys.Delete(ctx, id)
	if err != nil {
		return err
	}
	k.forget(id)
	if k.hub.WakeAll(wake.Key{Kind: wake.Keys}); !deleted {
		return errNoKey
	}
	return nil
}
