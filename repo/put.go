package repo

import "context"

// put is the one way to create or update a named thing. fn finds the thing and locks it, applies the change, stores
// it, and reads all that the reply needs, so that no delete can come between the write and the reply. If another
// transaction creates the same name first, the insert fails and fn runs again, as an update.
func (r *database) put(ctx context.Context, fn func(*tx) error) error {
	return retry(errRace, func() error { return r.write(ctx, fn) })
}
