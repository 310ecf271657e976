// Package pgurl reads a database URL as psql does. It is the server's own and is not meant for import by users.
//
// pgx knows most of libpq's parameters, and sends any other to PostgreSQL as a setting, which PostgreSQL refuses. This
// package deals with the rest of libpq's list: each is honoured, ignored, or refused by name.
package pgurl

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// connectTimeout bounds the attempt on each host, unless the URL has a connect_timeout.
	connectTimeout = 3 * time.Second
	// cachedStatements is pgx's own default, which has room for all of the server's SQL.
	cachedStatements = 512
)

// errMalformed never quotes the URL: in a malformed one, nobody can tell which part is the password.
var errMalformed = errors.New("the database URL is not valid: write it as postgres://user:password@host:5432/database?name=value, " +
	"with any @ : / ? # % or space in the password percent-encoded, and check its parameters")

// Parse reads a URL, or libpq's keyword=value form. The connections that it describes go to a primary.
func Parse(databaseURL string) (*pgxpool.Config, error) {
	pool, err := parse(databaseURL)
	if err != nil {
		return nil, err
	}
	// pgx works out its hosts and their TLS settings while it parses, so a change to either needs a second reading.
	if implied := impliedParameters(&pool.ConnConfig.Config); len(implied) > 0 {
		pool, err = parse(withParameters(databaseURL, implied))
		if err != nil {
			return nil, err
		}
	}
	config := pool.ConnConfig
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	if err := applyLibpqParameters(&config.Config); err != nil {
		return nil, err
	}

	// The server's SQL and codecs depend on these, whatever the URL or the database prefers.
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["standard_conforming_strings"] = "on"
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	config.StatementCacheCapacity = cachedStatements
	config.DescriptionCacheCapacity = cachedStatements
	return pool, nil
}

// ParseAt is [Parse] for another server that is signed in to in the same way. Its certificate must have its own name.
func ParseAt(databaseURL, host string, port int) (*pgxpool.Config, error) {
	return Parse(withParameters(databaseURL, url.Values{"host": {host}, "port": {strconv.Itoa(port)}, "hostaddr": {""}}))
}

func parse(databaseURL string) (*pgxpool.Config, error) {
	pool, err := pgxpool.ParseConfig(databaseURL)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("a file that the database URL names: %w", unreadable)
	}
	if err != nil || spillsPassword(databaseURL) {
		return nil, errMalformed
	}
	return pool, nil
}

// spillsPassword reports whether an unescaped character has ended the password early.
// The rest would be taken for a host or a database, and connection errors name those.
func spillsPassword(databaseURL string) bool {
	_, rest, isURL := strings.Cut(databaseURL, "://")
	rest, _, _ = strings.Cut(rest, "=") // a parameter's value may have an @
	at := strings.LastIndex(rest, "@")
	return isURL && at >= 0 && strings.ContainsAny(rest[:at], "@/")
}

var keywordEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// withParameters adds parameters at the end, where they override any of the same name.
func withParameters(databaseURL string, parameters url.Values) string {
	if !strings.HasPrefix(databaseURL, "postgres://") && !strings.HasPrefix(databaseURL, "postgresql://") {
		for name := range parameters {
			databaseURL += " " + name + "='" + keywordEscapes.Replace(parameters.Get(name)) + "'"
		}
		return databaseURL
	}
	if strings.Contains(databaseURL, "?") {
		return strings.TrimSuffix(databaseURL, "&") + "&" + parameters.Encode()
	}
	return databaseURL + "?" + parameters.Encode()
}
