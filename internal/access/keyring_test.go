package access

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/pgtest"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/migrations"
	"github.com/halfpast/halfpast/repo"
)

const adminToken = "an-admin-token"

func TestMain(m *testing.M) { pgtest.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantUnauthorized(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || mq.CodeOf(err) != api.ProblemCodeUnauthorized {
		t.Errorf("%s: got %v, want a 401", what, err)
	}
}

// newKeyring is one node's keyring. It hears no hints, and its Run is not running.
func newKeyring(t *testing.T, db *repo.Repo, token string) *Keyring {
	t.Helper()
	k, err := NewKeyring(t.Context(), db, wake.NewHub(wake.NewRelay(nil, nil), "default"), trouble.New(slog.New(slog.DiscardHandler), func(string) {}), token)
	check(t, err)
	return k
}

func newKey(t *testing.T, k *Keyring) (key api.APIKey, header string) {
	t.Helper()
	key, err := k.Create(t.Context(), Admin, api.NewAPIKey{Name: "shop", Grants: []api.Grant{grant("read", "orders", "")}})
	check(t, err)
	return key, "Bearer " + *key.Key
}

func newTicket(t *testing.T, k *Keyring, header string) string {
	t.Helper()
	caller, err := k.Authenticate(t.Context(), header)
	check(t, err)
	ticket, err := k.Issue(caller, "orders", api.NewTicket{Tags: new("paid")}, new(mq.DefaultLimits()))
	check(t, err)
	return ticket.Ticket
}

func TestKeyring(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	_, err := migrations.Up(t.Context(), url)
	check(t, err)
	db, err := repo.Open(t.Context(), url, 4)
	check(t, err)
	t.Cleanup(db.Close)
	for name, test := range map[string]func(*testing.T, *repo.Repo){
		"only a live token is taken":              onlyALiveTokenIsTaken,
		"a refresh drops just the revoked keys":   aRefreshDropsJustTheRevokedKeys,
		"a ticket cannot be changed or outlasted": aTicketCannotBeChangedOrOutlasted,
		"a use is written once a minute":          aUseIsWrittenOnceAMinute,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, db)
		})
	}
}

func onlyALiveTokenIsTaken(t *testing.T, db *repo.Repo) {
	k := newKeyring(t, db, adminToken)
	key, header := newKey(t, k)
	for header, name := range map[string]string{header: "shop", "bearer  " + adminToken + " ": "admin"} {
		caller, err := k.Authenticate(t.Context(), header)
		if err != nil || caller.Name != name {
			t.Errorf("got %+v, %v; want %s", caller, err, name)
		}
	}
	for _, wrong := range []string{"", "Bearer", "Bearer ", adminToken, "Basic " + adminToken, header + "x", "Bearer " + key.ID} {
		_, err := k.Authenticate(t.Context(), wrong)
		wantUnauthorized(t, wrong, err)
	}
	check(t, k.Revoke(t.Context(), key.ID))
	_, err := k.Authenticate(t.Context(), header)
	wantUnauthorized(t, "a revoked key", err)
}

func aRefreshDropsJustTheRevokedKeys(t *testing.T, db *repo.Repo) {
	here := newKeyring(t, db, adminToken)
	elsewhere := newKeyring(t, db, adminToken)
	var callers []*Principal
	for i := range 6 {
		key, header := newKey(t, elsewhere)
		caller, err := here.Redeem(t.Context(), newTicket(t, elsewhere, header))
		if i < 3 {
			caller, err = here.Authenticate(t.Context(), header)
		}
		check(t, err)
		callers = append(callers, caller)
		if i%2 == 0 {
			check(t, elsewhere.Revoke(t.Context(), key.ID))
		}
	}

	ended, end := context.WithCancel(t.Context())
	end()
	if err := here.dropRevoked(ended); err == nil || len(here.cache.byID) != 6 {
		t.Errorf("a refresh that failed returned %v, and left %d keys", err, len(here.cache.byID))
	}
	check(t, here.dropRevoked(t.Context()))
	for i, caller := range callers {
		if revoked := caller.Valid.Err() != nil; revoked != (i%2 == 0) {
			t.Errorf("key %d: revoked is %t", i, revoked)
		}
	}
	if len(here.cache.byID) != 3 || len(here.cache.byHash) != 1 {
		t.Errorf("%d ids and %d hashes are left, want 3 and 1", len(here.cache.byID), len(here.cache.byHash))
	}
}

func aTicketCannotBeChangedOrOutlasted(t *testing.T, db *repo.Repo) {
	k := newKeyring(t, db, adminToken)
	key, header := newKey(t, k)
	ticket := newTicket(t, k, header)
	holder, err := k.Redeem(t.Context(), ticket)
	check(t, err)
	if holder.Tags != "paid" || !holder.May("read", Topic, "orders") || holder.May("read", Topic, "other") || holder.May("publish", Topic, "orders") {
		t.Errorf("the ticket gives %+v", holder)
	}
	for i := range ticket {
		changed := []byte(ticket)
		changed[i] ^= 1
		_, err := k.Redeem(t.Context(), string(changed))
		wantUnauthorized(t, "a changed ticket", err)
	}
	_, err = newKeyring(t, db, "another-admin-token").Redeem(t.Context(), ticket)
	wantUnauthorized(t, "after the admin token changed", err)
	check(t, k.Revoke(t.Context(), key.ID))
	_, err = k.Redeem(t.Context(), ticket)
	wantUnauthorized(t, "after its key was revoked", err)
}

func aUseIsWrittenOnceAMinute(t *testing.T, db *repo.Repo) {
	k := newKeyring(t, db, adminToken)
	_, header := newKey(t, k)
	// Under this context, a step fails if it goes to the database at all.
	ended, end := context.WithCancel(t.Context())
	end()
	check(t, k.storeUses(ended))

	began := db.Now().Truncate(time.Minute)
	_, err := k.Authenticate(t.Context(), header)
	check(t, err)
	if k.storeUses(ended) == nil {
		t.Error("the first use is not written")
	}
	check(t, k.storeUses(t.Context()))
	for _, node := range []*Keyring{k, newKeyring(t, db, adminToken)} {
		_, err := node.Authenticate(t.Context(), header)
		check(t, err)
		sameMinute := db.Now().Truncate(time.Minute).Equal(began)
		if node.storeUses(ended) != nil && sameMinute {
			t.Error("a second use in one minute is written")
		}
	}
}
