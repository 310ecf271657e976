package pgurl

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// ignored are libpq's parameters that protect nothing, or that have no meaning for a node.
var ignored = []string{
	"fallback_application_name", // a node names its own sessions
	"tcp_user_timeout",          // every call has a deadline of its own
	"load_balance_hosts",        // only one of the hosts is the primary
	"requiressl",                // see impliedParameters
	"sslcompression", "sslkeylogfile", "gsslib", "gssdelegation",
}

// refused are libpq's parameters that a node cannot honour, where to go on without them would give less protection
// than was asked for, or would sign in by some other means.
var refused = []struct {
	name     string
	harmless []string // values that ask for nothing, besides the empty one
	wayOut   string
}{
	{"gssencmode", []string{"disable", "prefer"}, "use TLS, with sslmode=verify-full"},
	{"sslcrl", nil, "a node cannot check for revoked certificates; remove it if that is acceptable"},
	{"sslcrldir", nil, "a node cannot check for revoked certificates; remove it if that is acceptable"},
	{"requirepeer", nil, "keep the socket in a directory that only PostgreSQL's user can write to, and remove it"},
	{"replication", []string{"0", "false", "off", "no"}, "a node needs an ordinary session; remove it"},
	{"scram_client_key", nil, "sign in with a password or a certificate"},
	{"scram_server_key", nil, "sign in with a password or a certificate"},
	{"oauth_issuer", nil, "sign in with a password or a certificate"},
	{"oauth_client_id", nil, "sign in with a password or a certificate"},
	{"oauth_client_secret", nil, "sign in with a password or a certificate"},
	{"oauth_scope", nil, "sign in with a password or a certificate"},
}

var tlsVersions = map[string]uint16{
	"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
}

// impliedParameters says in pgx's words what two of libpq's parameters ask for.
func impliedParameters(config *pgconn.Config) url.Values {
	implied := url.Values{}
	plain := func(target *pgconn.FallbackConfig) bool { return target.TLSConfig == nil }
	if config.RuntimeParams["requiressl"] == "1" && slices.ContainsFunc(targets(config), plain) {
		implied.Set("sslmode", "require")
	}
	// With no host, pgx has chosen the local socket.
	network, _ := pgconn.NetworkAddress(config.Host, config.Port)
	if addresses := config.RuntimeParams["hostaddr"]; addresses != "" && network == "unix" {
		implied.Set("host", addresses)
	}
	return implied
}

// applyLibpqParameters acts on what pgx took for settings of the session, and leaves only the real ones.
func applyLibpqParameters(config *pgconn.Config) error {
	for _, name := range ignored {
		take(config, name)
	}
	for _, parameter := range refused {
		value := take(config, parameter.name)
		if value != "" && !slices.Contains(parameter.harmless, value) {
			return fmt.Errorf("the database URL sets %s, which Halfpast cannot honour: %s", parameter.name, parameter.wayOut)
		}
	}
	return errors.Join(applyKeepalives(config), applyTLSVersions(config), applyHostAddresses(config))
}

// take removes a parameter from those that go to PostgreSQL, and returns its value.
func take(config *pgconn.Config, name string) string {
	value := config.RuntimeParams[name]
	delete(config.RuntimeParams, name)
	return value
}

// targets lists what pgx tries in turn. A host comes twice if it may be tried both with TLS and without.
func targets(config *pgconn.Config) []*pgconn.FallbackConfig {
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	return append([]*pgconn.FallbackConfig{first}, config.Fallbacks...)
}

func applyKeepalives(config *pgconn.Config) error {
	values := map[string]int{"keepalives": 1} // for the others, zero means the default
	for _, name := range []string{"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"} {
		text := strings.TrimSpace(take(config, name))
		if text == "" {
			continue
		}
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return fmt.Errorf("the database URL's %s is not a whole number", name)
		}
		values[name] = int(n)
	}
	dialer := &net.Dialer{Timeout: config.ConnectTimeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   values["keepalives"] != 0,
		Idle:     time.Duration(values["keepalives_idle"]) * time.Second,
		Interval: time.Duration(values["keepalives_interval"]) * time.Second,
		Count:    values["keepalives_count"],
	}}
	config.DialFunc = dialer.DialContext
	return nil
}

func applyTLSVersions(config *pgconn.Config) error {
	var bounds [2]uint16 // zero leaves Go's own bound
	for i, name := range []string{"ssl_min_protocol_version", "ssl_max_protocol_version"} {
		text := take(config, name)
		bounds[i] = tlsVersions[strings.ToLower(text)]
		if text != "" && bounds[i] == 0 {
			return fmt.Errorf("the database URL's %s is not a version of TLS; write TLSv1.2 or TLSv1.3", name)
		}
	}
	for _, target := range targets(config) {
		if target.TLSConfig != nil {
			target.TLSConfig.MinVersion = bounds[0]
			target.TLSConfig.MaxVersion = bounds[1]
		}
	}
	return nil
}

// applyHostAddresses dials hostaddr in place of each host. The certificate is still checked against the host's name.
func applyHostAddresses(config *pgconn.Config) error {
	list := take(config, "hostaddr")
	if list == "" {
		return nil
	}
	malformed := errors.New("the database URL's hostaddr must list one IP address for each host")
	addresses := strings.Split(list, ",")
	all := targets(config)
	if len(all)%len(addresses) != 0 {
		return malformed
	}
	triesPerHost := len(all) / len(addresses)
	for i, address := range addresses {
		if address == "" { // this host is looked up by name
			continue
		}
		if _, err := netip.ParseAddr(address); err != nil {
			return malformed
		}
		tries := all[i*triesPerHost : (i+1)*triesPerHost]
		host := tries[0].Host
		for _, try := range tries {
			if try.Host != host {
				return malformed
			}
			try.Host = address
		}
	}
	config.Host = all[0].Host
	return nil
}
