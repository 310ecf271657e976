package client_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/internal/apitest"
)

// keyed is a transaction of the order A-1001, whose one message is its id.
func keyed(id string) client.Transaction {
	return client.Transaction{ID: id, OrderKey: "A-1001", Messages: []client.Message{{Topic: "orders", Body: id}}}
}

// losing is a process of the shop whose requests are lost: the replies to them, if they are heard.
func (s *shop) losing(t *testing.T, suffix string, heard bool) *client.Producer[pgx.Tx] {
	options := through(func(r *http.Request) (*http.Response, error) {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			return s.HTTP.Transport.RoundTrip(r)
		}
		if heard {
			reply, err := s.HTTP.Transport.RoundTrip(r)
			check(t, err)
			check(t, reply.Body.Close())
		}
		return nil, io.ErrUnexpectedEOF
	})
	options.RetryFor = -1
	return client.NewPgxProducer(newClient(t, s.URL, options), "shop", s.pool)
}

func TestTransactionsWithAKey(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgxDriver)
	p := client.NewPgxProducer(connect(t, s.Node), "shop", s.pool)
	idle := func(pgx.Tx) error { return nil }
	unwanted := func(pgx.Tx) error { t.Error("the work of a repeat ran"); return nil }

	// They take effect in the order of their work, although the first one's commit is lost.
	_, err := s.losing(t, "/commit", false).Transact(t.Context(), keyed("first"), idle)
	check(t, err)
	var mu sync.Mutex
	var all sync.WaitGroup
	order := []string{"first"}
	for i := range 12 {
		all.Go(func() {
			id := fmt.Sprint("t", i)
			decision, err := p.Transact(t.Context(), keyed(id), func(pgx.Tx) error {
				mu.Lock()
				defer mu.Unlock()
				order = append(order, id)
				return nil
			})
			if err != nil || decision.WaitingFor != "first" {
				t.Errorf("%s waits for %q, with the error %v", id, decision.WaitingFor, err)
			}
		})
	}
	all.Wait()
	_, err = p.Transact(t.Context(), keyed("first"), unwanted)
	check(t, err)
	s.Get("/v1/topics/orders/messages?max=100").Has("messages.*.body", order)

	// One whose prepare was stored under an earlier hold of the lock has lost its turn.
	if _, err := s.losing(t, "/transactions", true).Transact(t.Context(), keyed("late"), unwanted); err == nil {
		t.Fatal("a prepare with no reply succeeded")
	}
	if _, err := p.Transact(t.Context(), keyed("late"), unwanted); err == nil || errors.Is(err, client.ErrOutcomeUnknown) {
		t.Errorf("the repeat ended with %v", err)
	}
	s.Get(transactions+"late").Has("state", "rolled_back")

	// The lock is the one whose number the manual gives.
	manual, err := os.ReadFile("../docs/transactions.md")
	check(t, err)
	number := regexp.MustCompile("`A-1001` give `(-?\\d+)`").FindSubmatch(manual)[1]
	_, err = p.Transact(t.Context(), keyed(""), func(pgx.Tx) error {
		var free bool
		err := s.pool.QueryRow(t.Context(), `SELECT pg_try_advisory_xact_lock(`+string(number)+`)`).Scan(&free)
		if free {
			t.Errorf("the lock %s is not held during the work", number)
		}
		return err
	})
	check(t, err)
}

func TestPruningKeepsEveryRowThatTheServerCouldAskAbout(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgxDriver)
	p := client.NewPgxProducer(connect(t, s.Node), "shop", s.pool)
	prunes := func(want int64) {
		t.Helper()
		if got, err := p.PruneBarrier(t.Context()); got != want || err != nil {
			t.Fatalf("it pruned %d rows, and not %d: %v", got, want, err)
		}
	}
	server, err := pgx.Connect(t.Context(), s.DatabaseURL)
	check(t, err)
	defer server.Close(t.Context())

	_, err = s.mute(t).transact(t.Context(), "undecided", succeed)
	check(t, err)
	_, err = server.Exec(t.Context(), `UPDATE halfpast.transactions SET prepared_at = now() - interval '10 days'`)
	check(t, err)
	_, err = s.pool.Exec(t.Context(), `
		UPDATE halfpast_barrier SET created_at = now() - interval '10 days 1 minute';
		INSERT INTO halfpast_barrier SELECT 'shop', n, 'commit', now() - interval '20 days' FROM generate_series(1, 5001) n;
		INSERT INTO halfpast_barrier VALUES ('shop', 'recent', 'rollback', now() - interval '73 hours'), ('other', '1', 'commit', 'epoch')`)
	check(t, err)
	if got, err := s.losing(t, "/transactions", false).PruneBarrier(t.Context()); got != 0 || err == nil {
		t.Errorf("with no word from the server it pruned %d rows: %v", got, err)
	}
	prunes(5001)
	s.Post(transactions+"undecided/check", nil).Has("state", "committed")
	prunes(0)

	s.Delete("/v1/producers/shop").Want(204)
	s.Put("/v1/producers/shop", apitest.JSON{}).Want(201)
	prunes(1)
}
