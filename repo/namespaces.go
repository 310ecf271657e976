package repo

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/citus"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/pgschema"
	"github.com/halfpast/halfpast/migrations"
)

// Namespaces are the directory of namespaces, which lives in the schema of the default one.
type Namespaces struct{ *database }

// schemaChangeTimeout bounds creating, migrating or dropping a namespace's schema.
const schemaChangeTimeout = 2 * time.Minute

// throughCitus opens a transaction on the directory that also has Citus reach a namespace's tables. A session that waits
// for a worker looks like one that waits for a frozen node, so it takes a name that heartbeats leave alone, and a
// timeout in their place. Citus sends values to a worker as text, in the session's style, and needs them to plan.
const throughCitus = `
	SELECT set_config('application_name', 'halfpast directory', true), set_config('idle_in_transaction_session_timeout', '15s', true),
	       set_config('DateStyle', 'ISO', true), set_config('plan_cache_mode', 'force_custom_plan', true)
	FROM pg_catalog.pg_extension WHERE extname = 'citus'`

// Entry is a namespace as the directory has it.
type Entry struct {
	mq.Namespace
	Version  uint      // of its schema
	ActiveAt time.Time // when a node last had it open, or its quotas changed; now, if one has it open
}

// entries returns the entries that meet a condition on n. The condition may go on to ORDER BY.
func (t *tx) entries(condition string, args ...any) (entries []Entry, err error) {
	t.queue(`
		SELECT id, name, created_at, version, `+quotaColumns+`,
		       CASE WHEN EXISTS (SELECT FROM "halfpast".wakeups WHERE namespace = n.name AND leased OFFSET 0) THEN now()
		            ELSE greatest(closed_at, quotas_at) END
		FROM "halfpast".namespaces n WHERE `+condition, args...).each(func(row pgx.Row) error {
		var e Entry
		err := row.Scan(slices.Concat([]any{&e.ID, &e.Name, &e.CreatedAt, &e.Version}, quotaFields(&e.Namespace), []any{&e.ActiveAt})...)
		e.Schema = pgschema.Of(e.Name)
		entries = append(entries, e)
		return err
	})
	err = t.flush()
	return entries, err
}

// entry returns a namespace's entry, or a not-found error. lock is empty, or a locking clause.
func (t *tx) entry(name, lock string) (Entry, error) {
	entries, err := t.entries(`name = $1 `+lock, name)
	if err != nil {
		return Entry{}, err
	}
	if len(entries) == 0 {
		return Entry{}, mq.NoNamespace(name)
	}
	return entries[0], nil
}

// Get returns a namespace, or a not-found error.
func (r Namespaces) Get(ctx context.Context, name string) (e Entry, err error) {
	err = r.read(ctx, func(t *tx) error {
		e, err = t.entry(name, "")
		return err
	})
	return e, err
}

// List returns a page of the namespaces, by name.
func (r Namespaces) List(ctx context.Context, page mq.Page) (entries []Entry, next *string, err error) {
	err = r.read(ctx, func(t *tx) error {
		entries, err = t.entries(`name > $1 ORDER BY name LIMIT $2`, page.After.Text, page.Limit+1)
		return err
	})
	entries, next = mq.Fill(entries, page, func(e Entry) mq.PageKey { return mq.PageKey{Text: e.Name} })
	return entries, next, err
}

// Put creates a namespace unless it exists, and replaces its quotas unless those are nil.
func (r Namespaces) Put(ctx context.Context, name string, quotas *mq.Quotas, mode mq.PutMode) (e Entry, created bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, schemaChangeTimeout)
	defer cancel()
	err = r.put(ctx, func(t *tx) error {
		t.queue(throughCitus)
		was, err := t.entry(name, `FOR UPDATE`)
		created = mq.IsNotFound(err)
		if created {
			err = t.createNamespace(name)
		}
		if err != nil {
			return err
		}
		if err := mode.Check(!created, "namespace", name); err != nil {
			return err
		}
		if quotas != nil && *quotas != was.Quotas {
			t.setQuotas(name, *quotas)
			t.auditAlsoIn(name)
		}
		e, err = t.entry(name, "")
		if err != nil {
			return err
		}
		return t.describePut(created, was.Quotas.View(), e.Quotas.View())
	})
	return e, created, err
}

// createNamespace makes a namespace's entry and its schema. Its publish function gets the rules of the default namespace's.
func (t *tx) createNamespace(name string) error {
	if err := t.checkNameSuitsCitus(name); err != nil {
		return err
	}
	// The row comes first, so that a concurrent PUT waits here and then finds the namespace.
	t.queue(`INSERT INTO "halfpast".namespaces (id, name) VALUES ($1, $2)`, newID(), name)
	if err := t.checkSchemaIsFree(pgschema.Of(name)); err != nil {
		return err
	}
	if err := t.migrateNamespace(name); err != nil {
		return err
	}
	t.queue(pgschema.Rewrite(`UPDATE halfpast.settings SET namespace = $1, publish_rules = (SELECT publish_rules FROM "halfpast".settings)`,
		pgschema.Of(name)), name)
	if err := t.flush(); err != nil {
		return err
	}
	return migrations.Distribute(t.ctx, t.conn.Conn(), name)
}

// checkNameSuitsCitus refuses a schema whose name needs quotes. Citus leaves them out when it passes a function's grants
// on to the workers, so migrations, restores and the team's own GRANT on publish would all fail.
func (t *tx) checkNameSuitsCitus(name string) error {
	if !strings.Contains(name, "-") {
		return nil
	}
	installed, err := citus.Installed(t.ctx, t.conn.Conn())
	if err != nil || !installed {
		return err
	}
	return mq.Invalid("namespace", "cannot have a hyphen on Citus; use %s", strings.ReplaceAll(name, "-", "_"))
}

// checkSchemaIsFree refuses a schema that is somebody else's. One of Halfpast's own, as from a restore, is taken over
// with all that it holds, and its namespace is woken for whatever has fallen due.
func (t *tx) checkSchemaIsFree(schema string) error {
	var exists, ours bool
	t.queue(`
		SELECT count(*) > 0, count(c.oid) = 3 FROM pg_catalog.pg_namespace n
		LEFT JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname IN ('schema_migrations', 'group_states', 'lookup_slots')
		WHERE n.nspname = $1`, schema).scan(&exists, &ours)
	if err := t.flush(); err != nil {
		return err
	}
	if exists && !ours {
		return mq.InUse("the database has a schema %q that is not Halfpast's; choose another name, or drop that schema", schema)
	}
	if ours {
		t.queue(`INSERT INTO "halfpast".wakeups (namespace, owner) VALUES ($1, 'restore') ON CONFLICT DO NOTHING`,
			strings.TrimPrefix(schema, pgschema.Of("")))
	}
	return nil
}

func (t *tx) migrateNamespace(name string) error {
	if err := t.flush(); err != nil {
		return err
	}
	err := migrations.UpNamespace(t.ctx, t.conn.Conn(), name)
	if errors.Is(err, migrations.ErrNoNamespace) {
		return mq.NoNamespace(name)
	}
	return err
}

// Migrate brings a namespace's schema up to date, if it is behind. It is when a node of the release before has created
// it, or when it was busy as this node started.
func (r Namespaces) Migrate(ctx context.Context, e Entry) error {
	if e.Version >= r.schema {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, schemaChangeTimeout)
	defer cancel()
	return r.write(ctx, func(t *tx) error {
		t.queue(throughCitus)
		return t.migrateNamespace(e.Name)
	})
}

// Delete drops a namespace's schema, with all that is in it.
func (r Namespaces) Delete(ctx context.Context, name string, force bool) error {
	if name == mq.DefaultNamespace {
		return mq.InUse("the namespace default cannot be deleted")
	}
	ctx, cancel := context.WithTimeout(ctx, schemaChangeTimeout)
	defer cancel()
	// The first look takes no lock, so a delete that is refused holds up no write.
	err := r.read(ctx, func(t *tx) error { return t.checkNamespaceUnused(name, force) })
	if err != nil {
		return err
	}
	return r.put(ctx, func(t *tx) error { // which runs again if it deadlocks with the namespace's traffic
		t.queue(throughCitus)
		if _, err := t.entry(name, `FOR UPDATE`); err != nil {
			return err
		}
		t.queue(`SELECT set_config('lock_timeout', $1, true)`, callTimeout.String())
		if err := t.freezeNamespace(name); err != nil {
			return err
		}
		if err := t.checkNamespaceUnused(name, force); err != nil {
			return err
		}
		t.queue(pgschema.Rewrite(`DROP SCHEMA halfpast CASCADE`, pgschema.Of(name)))
		t.queue(`DELETE FROM "halfpast".namespaces WHERE name = $1`, name)
		t.queue(`DELETE FROM "halfpast".wakeups WHERE namespace = $1`, name)
		t.queue(`DELETE FROM "halfpast".publish_rates WHERE namespace = $1`, name)
		return nil
	})
}

// freezeNamespace waits for the writes that could put a namespace to use, and keeps out any more until the commit.
func (t *tx) freezeNamespace(name string) error {
	schema := pgschema.Of(name)
	t.queue(pgschema.Rewrite(`LOCK halfpast.topics, halfpast.producers, halfpast.outbox`, schema))
	if err := t.flush(); err != nil {
		return err
	}
	place, err := t.findSchema(schema)
	if err == nil && place.Shards != nil {
		t.queue(pgschema.Rewrite(excludeNodes, schema), place.Shards.ID())
	}
	return err
}

func (t *tx) checkNamespaceUnused(name string, force bool) error {
	e, err := t.entry(name, "")
	if err != nil || force {
		return err
	}
	var used bool
	t.queue(pgschema.Rewrite(`SELECT EXISTS (SELECT FROM halfpast.topics) OR EXISTS (SELECT FROM halfpast.producers)
		OR EXISTS (SELECT FROM halfpast.outbox) OR EXISTS (SELECT FROM halfpast.set_aside)`, e.Schema)).scan(&used)
	if err := t.flush(); err != nil || !used {
		return err
	}
	return mq.InUse("namespace %q has topics, producers or rows that were set aside; add ?force=true to delete it with all that it holds", name)
}
