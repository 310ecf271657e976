package pgurl

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestNoParameterOfLibpqIsSentToPostgreSQL(t *testing.T) {
	t.Parallel()
	config, err := Parse("postgres://me@db/shop?role=owner&fallback_application_name=x&keepalives=1&keepalives_idle=30" +
		"&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=1000&replication=false&gssencmode=prefer&requiressl=0" +
		"&sslcompression=0&sslkeylogfile=keys&sslcrl=&sslcrldir=&requirepeer=&ssl_min_protocol_version=TLSv1.2" +
		"&ssl_max_protocol_version=TLSv1.3&gsslib=gssapi&gssdelegation=0&load_balance_hosts=random&hostaddr=127.0.0.1" +
		"&krbsrvname=postgres&sslsni=1&sslcertmode=allow&channel_binding=prefer&require_auth=scram-sha-256" +
		"&sslnegotiation=postgres&min_protocol_version=3.0&max_protocol_version=3.0&connect_timeout=5")
	if err != nil {
		t.Fatal(err)
	}
	got := slices.Sorted(maps.Keys(config.ConnConfig.RuntimeParams))
	if want := []string{"client_encoding", "role", "standard_conforming_strings"}; !slices.Equal(got, want) {
		t.Errorf("PostgreSQL is sent %v, want %v", got, want)
	}
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	t.Parallel()
	for _, parameter := range []string{
		"gssencmode=require", "sslcrl=hunter2", "sslcrldir=hunter2", "requirepeer=hunter2", "replication=database",
		"scram_client_key=hunter2", "oauth_client_secret=hunter2", "keepalives_idle=hunter2", "ssl_min_protocol_version=hunter2",
		"hostaddr=hunter2", "hostaddr=127.0.0.1",
	} {
		name, _, _ := strings.Cut(parameter, "=")
		_, err := Parse("postgres://me@a,b/shop?" + parameter)
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an error with the name and without the value", parameter, err)
		}
	}
}

func TestHostsAndTLSAreAsLibpqWouldHaveThem(t *testing.T) {
	t.Parallel()
	for databaseURL, want := range map[string]string{
		"postgres://a,b/shop?hostaddr=127.0.0.1,127.0.0.2&sslmode=verify-full": "[127.0.0.1 as a 127.0.0.2 as b]",
		"postgres://a,b/shop?hostaddr=,127.0.0.2":                              "[a as a a 127.0.0.2 as b 127.0.0.2]",
		"postgres://a/shop?requiressl=1":                                       "[a as a]",
		"host=a requiressl=1":                                                  "[a as a]",
		"host=/run/postgresql hostaddr=127.0.0.1 sslmode=disable":              "[127.0.0.1]",
	} {
		config, err := Parse(databaseURL)
		if err != nil {
			t.Fatalf("%s: %v", databaseURL, err)
		}
		var got []string
		for _, target := range targets(&config.ConnConfig.Config) {
			got = append(got, target.Host)
			if target.TLSConfig != nil {
				got = append(got, "as", target.TLSConfig.ServerName)
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s tries %v, want %s", databaseURL, got, want)
		}
	}

	config, err := Parse("postgres://a,b/shop?sslmode=require&ssl_min_protocol_version=TLSv1.3")
	if err != nil {
		t.Fatal(err)
	}
	for _, target := range targets(&config.ConnConfig.Config) {
		if target.TLSConfig.MinVersion != tls.VersionTLS13 {
			t.Errorf("%s may be reached with TLS below 1.3", target.Host)
		}
	}
}

func TestAMalformedURLIsNotQuoted(t *testing.T) {
	t.Parallel()
	for _, malformed := range []string{
		"postgres://me:hunter2@127.0.0.1:port/db",
		"postgres://me:hunter2@127.0.0.1/db?sslmode=sometimes",
		"postgres://me:hunter2@127.0.0.1/db?pool_max_conns=many",
		"postgres://me:x@hunter2@127.0.0.1/db",
		"postgres://me:12/hunter2@127.0.0.1/db",
		"postgres://me:%hunter2@127.0.0.1/db",
		"postgres:/me:hunter2@127.0.0.1/db",
		"host=127.0.0.1 password='hunter2",
	} {
		_, err := Parse(malformed)
		if err == nil || !strings.Contains(err.Error(), "the database URL is not valid") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", malformed, err)
		}
	}
	for _, valid := range []string{"postgres://me:p%40ss@a,b/db", "postgres:///db?user=me@cloud", "user=me@cloud dbname=db"} {
		if _, err := Parse(valid); err != nil {
			t.Errorf("%s: %v", valid, err)
		}
	}
}

func TestAnotherServerIsSignedInToInTheSameWayUnderItsOwnName(t *testing.T) {
	t.Parallel()
	for _, databaseURL := range []string{
		"postgres://me:secret@a:1,b:2/shop?sslmode=verify-full&hostaddr=127.0.0.1,127.0.0.2&role=owner",
		"user=me password=secret host=a,b port=1,2 dbname=shop sslmode=verify-full hostaddr=127.0.0.1,127.0.0.2 role=owner",
	} {
		pool, err := ParseAt(databaseURL, "worker", 6432)
		if err != nil {
			t.Fatal(err)
		}
		c := pool.ConnConfig
		got := fmt.Sprintln(c.Host, c.Port, len(c.Fallbacks), c.TLSConfig.ServerName, c.User, c.Password, c.Database, c.RuntimeParams["role"])
		if want := "worker 6432 0 worker me secret shop owner\n"; got != want {
			t.Errorf("%s: got %s", databaseURL, got)
		}
	}
}
