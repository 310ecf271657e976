package client_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/halfpast/halfpast/client"
	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

const (
	transactions = "/v1/producers/shop/transactions/"
	insertOrder  = `INSERT INTO orders VALUES ($1)`
)

var errSoldOut = errors.New("sold out")

// producer hides the driver. Its transact stores an order and publishes a message, both
// known by id, and calls during with the local transaction open.
type producer struct {
	transact      func(ctx context.Context, id string, during func() error) (api.Decision, error)
	createBarrier func(context.Context) error
	checkHandler  func(string) (http.Handler, error)
	resolve       func(context.Context, time.Duration) (int, error)
}

func wrap[Tx any](p *client.Producer[Tx], insert func(ctx context.Context, tx Tx, id string) error) producer {
	return producer{
		createBarrier: p.CreateBarrier, checkHandler: p.CheckHandler, resolve: p.Resolve,
		transact: func(ctx context.Context, id string, during func() error) (api.Decision, error) {
			t := client.Transaction{ID: id, Messages: []client.Message{{Topic: "orders", Body: id, Keys: []string{id}}}}
			return p.Transact(ctx, t, func(tx Tx) error { return errors.Join(insert(ctx, tx, id), during()) })
		},
	}
}

func onPgx(c *client.Client, db client.PgxDB) producer {
	return wrap(client.NewPgxProducer(c, "shop", db), func(ctx context.Context, tx pgx.Tx, id string) error {
		_, err := tx.Exec(ctx, insertOrder, id)
		return err
	})
}

type driver func(*testing.T, *client.Client, *pgxpool.Pool) producer

func pgxDriver(_ *testing.T, c *client.Client, pool *pgxpool.Pool) producer { return onPgx(c, pool) }

func sqlDriver(t *testing.T, c *client.Client, pool *pgxpool.Pool) producer {
	db := stdlib.OpenDB(*pool.Config().ConnConfig)
	t.Cleanup(func() { _ = db.Close() })
	return wrap(client.NewSQLProducer(c, "shop", db), func(ctx context.Context, tx *sql.Tx, id string) error {
		_, err := tx.ExecContext(ctx, insertOrder, id)
		return err
	})
}

func succeed() error { return nil }

// shop is a server, a local database, and a producer whose checks come only when a test asks for one.
type shop struct {
	*apitest.Node
	producer
	pool     *pgxpool.Pool
	driver   driver
	checkURL string
}

func newShop(t *testing.T, d driver) *shop {
	config, err := pgxpool.ParseConfig(pgtest.URL(t))
	check(t, err)
	// The barrier must not depend on the default.
	config.ConnConfig.RuntimeParams["default_transaction_isolation"] = "repeatable read"
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	check(t, err)
	t.Cleanup(pool.Close)
	_, err = pool.Exec(t.Context(), `CREATE TABLE orders (id text PRIMARY KEY)`)
	check(t, err)

	s := &shop{Node: apitest.Start(t), pool: pool, driver: d}
	s.producer = d(t, connect(t, s.Node), pool)
	var starts sync.WaitGroup
	for range 4 {
		starts.Go(func() {
			if err := s.createBarrier(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	starts.Wait()
	handler, err := s.checkHandler(s.Put("/v1/producers/shop", `{"check_after": "1h", "check_interval": "1h"}`).Text("secret"))
	check(t, err)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	s.checkURL = server.URL
	s.Put("/v1/producers/shop", apitest.JSON{"check_url": server.URL}).Want(200)
	return s
}

// via is another process of the shop, with its own network.
func (s *shop) via(t *testing.T, n network) producer {
	options := through(n)
	options.RetryFor = -1
	return s.driver(t, newClient(t, s.URL, options), s.pool)
}

// mute is a process whose decisions never reach the server.
func (s *shop) mute(t *testing.T) producer {
	return s.via(t, func(r *http.Request) (*http.Response, error) {
		if strings.HasPrefix(r.URL.Path, transactions) {
			return nil, io.ErrUnexpectedEOF
		}
		return s.HTTP.Transport.RoundTrip(r)
	})
}

// want checks that the order, the message and the transaction agree.
func (s *shop) want(t *testing.T, id string, state api.TransactionState, decidedBy string) {
	t.Helper()
	s.Get(transactions+id).Has("state", state).Has("decided_by", decidedBy)
	var rows, want int
	check(t, s.pool.QueryRow(t.Context(), `SELECT count(*) FROM orders WHERE id = $1`, id).Scan(&rows))
	if state == api.TransactionStateCommitted {
		want = 1
	}
	if messages := s.Get("/v1/topics/orders/lookup?key=" + id).Len("messages"); rows != want || messages != want {
		t.Errorf("%s is %s, with %d orders and %d messages", id, state, rows, messages)
	}
}

func forEachDriver(t *testing.T, test func(*testing.T, *shop)) {
	t.Parallel()
	for name, d := range map[string]driver{"pgx": pgxDriver, "sql": sqlDriver} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newShop(t, d))
		})
	}
}

func TestTheMessageFollowsTheLocalTransaction(t *testing.T) {
	forEachDriver(t, func(t *testing.T, s *shop) {
		for _, during := range []func() error{succeed, func() error { t.Error("the work ran twice"); return nil }} {
			decision, err := s.transact(t.Context(), "good", during)
			if err != nil || decision.State != api.TransactionStateCommitted || len(decision.Messages) != 1 {
				t.Errorf("got %+v, %v", decision, err)
			}
		}
		s.want(t, "good", api.TransactionStateCommitted, "api")

		if _, err := s.transact(t.Context(), "bad", func() error { return errSoldOut }); !errors.Is(err, errSoldOut) {
			t.Errorf("got %v", err)
		}
		_, err := s.transact(t.Context(), "bad", succeed)
		wantCode(t, err, api.ProblemCodeAlreadyDecided)
		s.want(t, "bad", api.TransactionStateRolledBack, "api")

		ctx, cancel := context.WithCancel(t.Context())
		if _, err := s.transact(ctx, "cancelled", func() error { cancel(); return nil }); err == nil || errors.Is(err, client.ErrOutcomeUnknown) {
			t.Errorf("got %v", err)
		}
		s.want(t, "cancelled", api.TransactionStateRolledBack, "api")

		_, err = s.transact(t.Context(), "overruled", func() error { s.Post(transactions+"overruled/rollback", nil).Want(200); return nil })
		if !errors.Is(err, client.ErrOverruled) {
			t.Errorf("got %v", err)
		}
		forced, err := s.transact(t.Context(), "forced", func() error { s.Post(transactions+"forced/commit", nil).Want(200); return errSoldOut })
		if !errors.Is(err, client.ErrOverruled) || !errors.Is(err, errSoldOut) || forced.State != api.TransactionStateCommitted {
			t.Errorf("got %+v, %v", forced, err)
		}
	})
}

func TestACheckBeforeTheLocalTransactionBegins(t *testing.T) {
	forEachDriver(t, func(t *testing.T, s *shop) {
		slow := s.via(t, func(r *http.Request) (*http.Response, error) {
			resp, err := s.HTTP.Transport.RoundTrip(r)
			if strings.HasSuffix(r.URL.Path, "/transactions") {
				s.Post(transactions+"late/check", nil).Has("checks.0.outcome", "rollback")
			}
			return resp, err
		})
		if _, err := slow.transact(t.Context(), "late", func() error { t.Error("the work ran"); return nil }); err == nil {
			t.Error("a transaction that was barred succeeded")
		}
		s.want(t, "late", api.TransactionStateRolledBack, "check")
	})
}

func TestACheckWhileTheLocalTransactionIsOpen(t *testing.T) {
	forEachDriver(t, func(t *testing.T, s *shop) {
		for state, end := range map[api.TransactionState]error{api.TransactionStateCommitted: nil, api.TransactionStateRolledBack: errSoldOut} {
			id, checked := string(state), make(chan error, 1)
			_, err := s.mute(t).transact(t.Context(), id, func() error {
				go func() {
					_, err := s.Try(t.Context(), http.MethodPost, transactions+id+"/check", nil)
					checked <- err
				}()
				apitest.Eventually(t, "the check to wait at the barrier", func() (waits bool) {
					check(t, s.pool.QueryRow(t.Context(), `SELECT count(*) > 0 FROM pg_stat_activity
						WHERE datname = current_database() AND wait_event = 'transactionid'`).Scan(&waits))
					return waits
				})
				return end
			})
			if !errors.Is(err, end) {
				t.Errorf("got %v, want %v", err, end)
			}
			check(t, await(t, "the check", checked))
			s.want(t, id, state, "check")
		}
	})
}

func TestACheckGivesUpOnALongLocalTransaction(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgxDriver)
	_, err := s.transact(t.Context(), "long", func() error {
		s.Post(transactions+"long/check", nil).Has("state", "prepared").Has("checks.0.outcome", "unknown").Has("checks.0.status", 200)
		return nil
	})
	check(t, err)
	s.want(t, "long", api.TransactionStateCommitted, "api")
}

func TestACheckAfterTheLocalTransactionEnded(t *testing.T) {
	forEachDriver(t, func(t *testing.T, s *shop) {
		for state, end := range map[api.TransactionState]error{api.TransactionStateCommitted: nil, api.TransactionStateRolledBack: errSoldOut} {
			id := string(state)
			decision, err := s.mute(t).transact(t.Context(), id, func() error { return end })
			if !errors.Is(err, end) || decision.State != api.TransactionStatePrepared {
				t.Errorf("got %+v, %v", decision, err)
			}
			s.Post(transactions+id+"/check", nil).Want(200)
			s.want(t, id, state, "check")
		}
	})
}

// lossyDB commits, and then reports that the connection broke.
type lossyDB struct {
	*pgxpool.Pool
	begins    *atomic.Int32
	staysAway bool
}

type lossyTx struct{ pgx.Tx }

func (db lossyDB) Begin(ctx context.Context) (pgx.Tx, error) {
	first := db.begins.Add(1) == 1
	if !first && db.staysAway {
		return nil, io.ErrUnexpectedEOF
	}
	tx, err := db.Pool.Begin(ctx)
	if first {
		tx = lossyTx{tx}
	}
	return tx, err
}

func (tx lossyTx) Commit(ctx context.Context) error {
	return errors.Join(tx.Tx.Commit(ctx), io.ErrUnexpectedEOF)
}

func TestALocalCommitWhoseReplyIsLostIsNotRolledBack(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgxDriver)
	c := connect(t, s.Node)
	_, err := onPgx(c, lossyDB{s.pool, new(atomic.Int32), false}).transact(t.Context(), "back", succeed)
	check(t, err)
	s.want(t, "back", api.TransactionStateCommitted, "api")

	_, err = onPgx(c, lossyDB{s.pool, new(atomic.Int32), true}).transact(t.Context(), "away", succeed)
	if !errors.Is(err, client.ErrOutcomeUnknown) {
		t.Errorf("got %v", err)
	}
	s.Post(transactions+"away/check", nil).Want(200)
	s.want(t, "away", api.TransactionStateCommitted, "check")
}

func TestOnlyASignedCheckReachesTheBarrier(t *testing.T) {
	t.Parallel()
	s := newShop(t, pgxDriver)
	resp, err := http.Post(s.checkURL, "application/json", strings.NewReader(`{"producer": "shop", "transaction_id": "next"}`))
	check(t, err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusUnauthorized {
		t.Errorf("an unsigned check got %d", resp.StatusCode)
	}
	s.Put("/v1/producers/other", apitest.JSON{"check_url": s.checkURL}).Want(201)
	s.Post("/v1/producers/other/test", nil).Has("status", 401)
	s.Post("/v1/producers/shop/test", nil).Has("status", 200).Has("outcome", "rollback")
	_, err = s.transact(t.Context(), "next", succeed)
	check(t, err)

	if _, err := s.checkHandler(""); err == nil {
		t.Error("an empty secret was taken")
	}
	_, err = s.pool.Exec(t.Context(), `DROP TABLE halfpast_barrier`)
	check(t, err)
	s.Post("/v1/producers/shop/test", nil).Has("status", 503).Has("outcome", "unknown")
}

func TestResolveDecidesByPolling(t *testing.T) {
	t.Parallel()
	s := newShop(t, sqlDriver)
	s.Put("/v1/producers/shop", `{"check_url": null}`).Want(200)
	_, err := s.mute(t).transact(t.Context(), "done", succeed)
	check(t, err)
	const abandoned = 101 // more than a page
	for i := range abandoned {
		s.Post("/v1/producers/shop/transactions", fmt.Sprintf(`{"id": "t%d", "messages": [{"topic": "orders", "body": 1, "keys": ["t%[1]d"]}]}`, i)).Want(201)
	}
	for _, step := range []struct {
		olderThan time.Duration
		want      int
	}{{time.Hour, 0}, {0, abandoned + 1}, {0, 0}} {
		if got, err := s.resolve(t.Context(), step.olderThan); got != step.want || err != nil {
			t.Errorf("older than %v: decided %d, %v; want %d", step.olderThan, got, err, step.want)
		}
	}
	s.want(t, "done", api.TransactionStateCommitted, "api")
	s.want(t, "t100", api.TransactionStateRolledBack, "api")
}
