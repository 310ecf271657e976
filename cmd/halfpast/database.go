package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/halfpast/halfpast/internal/cadence"
	"github.com/halfpast/halfpast/internal/localpg"
	"github.com/halfpast/halfpast/migrations"
	"github.com/halfpast/halfpast/repo"
)

// databaseFlags say where the data is, and how to log.
type databaseFlags struct {
	DatabaseURL string `env:"HALFPAST_DATABASE_URL" name:"database-url" placeholder:"URL" help:"PostgreSQL 14 to 18; list several hosts for failover. Without it, a private PostgreSQL runs in --data-dir."`
	DataDir     string `env:"HALFPAST_DATA_DIR" default:"halfpast-data" type:"path" help:"Where the private PostgreSQL keeps its data."`
	LogLevel    string `env:"HALFPAST_LOG_LEVEL" default:"info" enum:"debug,info,warn,error" help:"debug also logs every request."`
	LogFormat   string `env:"HALFPAST_LOG_FORMAT" default:"text" enum:"text,json" help:"The format of the log, which goes to standard error."`
}

func (f *databaseFlags) logger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.LogLevel)) // the flag admits only levels
	options := &slog.HandlerOptions{Level: level}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// database is a migrated database.
type database struct {
	url     string
	schema  uint
	private *localpg.Server // nil with --database-url
}

// withDatabase runs fn on a migrated database. If that is the private one and it exits, fn's context ends.
func (f *databaseFlags) withDatabase(ctx context.Context, log *slog.Logger, fn func(context.Context, database) error) (err error) {
	db := database{url: f.DatabaseURL}
	if db.url == "" {
		private, startErr := localpg.Start(ctx, localpg.Options{Dir: f.DataDir, Log: log})
		if startErr != nil {
			return startErr
		}
		log.Info("started a private PostgreSQL", "data_dir", f.DataDir)
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		go func() {
			<-private.Done()
			cancel()
		}()
		defer func() {
			if stopErr := private.Stop(); err == nil {
				err = stopErr
			}
		}()
		db = database{url: private.URL(), private: private}
	}
	db.schema, err = migrate(ctx, db.url, log)
	if err != nil {
		return err
	}
	return fn(ctx, db)
}

// connect opens the node's storage. The private PostgreSQL's disk is guarded until ctx ends.
func (c *serveCommand) connect(ctx context.Context, db database) (*repo.Repo, error) {
	opts := repo.Options{PoolSize: c.PoolSize, Pooler: repo.Pooler(c.Pooler)}
	if db.private != nil {
		guard, err := db.private.Guard("log", int64(c.DiskReserveBytes))
		if err != nil {
			return nil, err
		}
		go guard.Run(ctx, cadence.Node().Wait)
		opts.Room = guard.Room
	}
	return repo.OpenWith(ctx, db.url, opts)
}

// migrate waits for a PostgreSQL that says that it is starting, as one does that was started together with the node.
func migrate(ctx context.Context, url string, log *slog.Logger) (schema uint, err error) {
	const cannotConnectNow, patience = "57P03", time.Minute
	for started := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		schema, err = migrations.UpWithLog(ctx, url, log)
		if e, ok := errors.AsType[*pgconn.PgError](err); !ok || e.Code != cannotConnectNow || time.Since(started) > patience {
			return schema, err
		}
	}
}

type migrateCommand struct {
	databaseFlags
}

func (c *migrateCommand) Run(ctx context.Context) error {
	return c.withDatabase(ctx, c.logger(), func(_ context.Context, db database) error {
		_, err := fmt.Printf("The schema is at version %d.\n", db.schema)
		return err
	})
}
