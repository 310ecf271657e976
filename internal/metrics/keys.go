package metrics

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/repo"
)

// keyInUseFor is how long after its last use a key's expiry still matters. A key that has been replaced drops out.
const keyInUseFor = 24 * time.Hour

// keyExpiry names no key, as whoever may scrape need not be allowed to list them.
var keyExpiry = gauge("api_key_next_expiry_timestamp_seconds",
	"When the first of the API keys used in the last 24 hours expires. It is left out if none of them will.")

func (r *reading) readKeys(ctx context.Context, db *repo.Repo) error {
	at, err := db.APIKeys.NextExpiry(ctx, db.Now().Add(-keyInUseFor))
	if at != nil {
		r.add(keyExpiry, at.Unix())
	}
	return err
}
