package access

import (
	"context"
	"fmt"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	// storeUsesEvery is the least time between two writes of the keys' last uses.
	storeUsesEvery = time.Second
	// lastStoreTimeout bounds how long the last of those writes holds up a node or a namespace that is stopping.
	lastStoreTimeout = time.Second
)

// use refuses a key that has expired, and notes the use of any other. Only its first use in a minute causes a write,
// which the request does not wait for.
func (k *Keyring) use(key *cachedKey) error {
	now := k.repo.Now()
	if !key.Expires.IsZero() && !now.Before(key.Expires) {
		return unauthorized(fmt.Sprintf("the key %s expired at %s; get a new one", mq.Quote(key.Name), key.Expires.UTC().Format(time.RFC3339)))
	}
	minute := now.Truncate(time.Minute).Unix()
	if key.usedAt.Load() < minute {
		key.usedAt.Store(minute)
		signal(k.used)
	}
	return nil
}

func signal(wanted chan<- struct{}) {
	select {
	case wanted <- struct{}{}:
	default:
	}
}

// keepStoringUses writes the keys' last uses as they change, until ctx ends. With no use it does nothing.
func (k *Keyring) keepStoringUses(ctx context.Context) {
	defer func() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastStoreTimeout)
		defer cancel()
		k.trouble.Report("keys", k.storeUses(last))
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.used:
		}
		if err := k.storeUses(ctx); err != nil && ctx.Err() == nil {
			k.trouble.Report("keys", err)
			signal(k.used)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(storeUsesEvery):
		}
	}
}

// storeUses is one step of keepStoringUses.
func (k *Keyring) storeUses(ctx context.Context) error {
	uses := map[string]time.Time{}
	keys := k.cache.all()
	for _, key := range keys {
		if at := key.usedAt.Load(); at > key.storedUsedAt {
			uses[key.KeyID] = time.Unix(at, 0)
		}
	}
	if len(uses) == 0 {
		return nil
	}
	if err := k.repo.APIKeys.NoteUses(ctx, uses); err != nil {
		return fmt.Errorf("store when API keys were last used: %w", err)
	}
	for _, key := range keys {
		if at, stored := uses[key.KeyID]; stored {
			key.storedUsedAt = at.Unix()
		}
	}
	return nil
}
