package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/halfpast/halfpast/handlers"
	"github.com/halfpast/halfpast/internal/filter"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/webhook"
)

type serveCommand struct {
	Listen string `env:"HALFPAST_LISTEN" default:"127.0.0.1:1230" help:"The address to serve on. Beyond loopback it needs --admin-token or --no-auth."`
	databaseFlags
	StandbyURL string `env:"HALFPAST_STANDBY_URL" name:"standby-url" placeholder:"URL" help:"A hot standby of --database-url, which serves replays and catch-up reads of the log."`
	PoolSize   int    `env:"HALFPAST_POOL_SIZE" default:"16" help:"Database connections, besides two that listen and watch."`
	Pooler     string `env:"HALFPAST_POOLER" default:"auto" enum:"auto,transaction,none" help:"Overrides the guess whether the database is behind a pooler in transaction mode: transaction, or none."`
	AutoCreate bool   `env:"HALFPAST_AUTO_CREATE" default:"true" help:"A publish, a prepare or a group's PUT creates a missing topic, unless --auto-create=false."`
	Pprof      string `env:"HALFPAST_PPROF" placeholder:"ADDR" help:"Serve Go's profiler on this loopback address."`

	DrainPeriod time.Duration `env:"HALFPAST_DRAIN_PERIOD" default:"0s" help:"After SIGTERM, fail /readyz but go on serving for this long, so that a load balancer can notice."`

	AdminToken   string   `env:"HALFPAST_ADMIN_TOKEN" group:"Access" placeholder:"TOKEN" xor:"auth" help:"Turns access control on. Prefer the variable: other users can see a flag."`
	NoAuth       bool     `env:"HALFPAST_NO_AUTH" group:"Access" xor:"auth" help:"Serve any address and Host with no access control."`
	AllowOrigin  []string `env:"HALFPAST_ALLOW_ORIGIN" group:"Access" placeholder:"ORIGIN" help:"Sites whose pages may call the API, such as https://shop.example.com, or *."`
	WebhookAllow []string `env:"HALFPAST_WEBHOOK_ALLOW" group:"Access" placeholder:"CIDR" help:"Private ranges that check-backs and pushes may go to, such as 10.0.0.0/8."`
	TLSCert      string   `env:"HALFPAST_TLS_CERT" group:"Access" name:"tls-cert" type:"path" placeholder:"FILE" and:"tls" help:"Serve HTTPS with this PEM certificate chain. A renewed one is picked up."`
	TLSKey       string   `env:"HALFPAST_TLS_KEY" group:"Access" name:"tls-key" type:"path" placeholder:"FILE" and:"tls" help:"The certificate's PEM key."`

	MaxBytesInFlight     int    `env:"HALFPAST_MAX_BYTES_IN_FLIGHT" group:"Limits" default:"134217728" help:"Request bodies held at once, and again replies; past it, 429."`
	DiskReserveBytes     uint64 `env:"HALFPAST_DISK_RESERVE_BYTES" group:"Limits" placeholder:"BYTES" help:"With less free on the private PostgreSQL's disk, publishes get a 503. By default 512 MiB, or a quarter of a smaller disk."`
	MaxWaiting           int    `env:"HALFPAST_MAX_WAITING" group:"Limits" default:"20000" help:"Polls and streams open at once; past it, 429."`
	MaxChecksPerProducer int    `env:"HALFPAST_MAX_CHECKS_PER_PRODUCER" group:"Limits" default:"8" help:"Check-backs that this node has out to one producer at once."`
	MaxBodyBytes         int    `env:"HALFPAST_MAX_BODY_BYTES" group:"Limits" default:"${body_bytes}" help:"One message's body."`
	MaxRequestBytes      int    `env:"HALFPAST_MAX_REQUEST_BYTES" group:"Limits" default:"${request_bytes}" help:"One request."`
	MaxRequestMessages   int    `env:"HALFPAST_MAX_REQUEST_MESSAGES" group:"Limits" default:"${messages}" help:"Messages in one request."`
	MaxReplyBytes        int    `env:"HALFPAST_MAX_REPLY_BYTES" group:"Limits" default:"${reply_bytes}" help:"One reply, which still has at least one message."`
	MaxReplyMessages     int    `env:"HALFPAST_MAX_REPLY_MESSAGES" group:"Limits" default:"${max}" help:"The highest max and max_in_flight."`
	MaxKeys              int    `env:"HALFPAST_MAX_KEYS" group:"Limits" default:"${keys}" help:"Keys of a message."`
	MaxProperties        int    `env:"HALFPAST_MAX_PROPERTIES" group:"Limits" default:"${properties}" help:"Properties of a message."`
	MaxPropertyBytes     int    `env:"HALFPAST_MAX_PROPERTY_BYTES" group:"Limits" default:"${property_bytes}" help:"All properties of a message."`
	MaxLabelBytes        int    `env:"HALFPAST_MAX_LABEL_BYTES" group:"Limits" default:"${label_bytes}" help:"A key, tag, order key, content type or idempotency key."`
	MaxJSONDepth         int    `env:"HALFPAST_MAX_JSON_DEPTH" group:"Limits" default:"${json_depth}" name:"max-json-depth" help:"Nesting of a body."`
	MaxFilterBytes       int    `env:"HALFPAST_MAX_FILTER_BYTES" group:"Limits" default:"${filter_bytes}" help:"A filter."`
	MaxFilterDepth       int    `env:"HALFPAST_MAX_FILTER_DEPTH" group:"Limits" default:"${filter_depth}" help:"Nesting of a filter."`
	MaxDelay             string `env:"HALFPAST_MAX_DELAY" group:"Limits" default:"${delay}" help:"The longest delay."`
	MaxWait              string `env:"HALFPAST_MAX_WAIT" group:"Limits" default:"${wait}" help:"The longest wait."`
}

// serveDefaults gives the flags the default limits, which stand in one place.
func serveDefaults() kong.Vars {
	l := mq.DefaultLimits()
	vars := kong.Vars{"delay": mq.FormatDuration(l.Delay), "wait": mq.FormatDuration(l.Wait)}
	for name, n := range map[string]int{
		"body_bytes": l.BodyBytes, "request_bytes": l.RequestBytes, "messages": l.Messages, "reply_bytes": l.ReplyBytes, "max": l.Max,
		"keys": l.Keys, "properties": l.Properties, "property_bytes": l.PropertyBytes, "label_bytes": l.LabelBytes,
		"json_depth": l.JSONDepth, "filter_bytes": l.Filter.Bytes, "filter_depth": l.Filter.Depth,
	} {
		vars[name] = strconv.Itoa(n)
	}
	return vars
}

// settings are the flags, checked and ready for use.
type settings struct {
	limits  mq.Limits
	guard   webhook.Guard
	origins []string
}

func (c *serveCommand) settings() (s settings, err error) {
	c.AdminToken = strings.TrimSpace(c.AdminToken) // a token read from a file ends in a newline, and a header cannot
	if s.guard.Loopback, err = loopbackAddress("--listen", c.Listen); err != nil {
		return s, err
	}
	if !s.guard.Loopback && c.AdminToken == "" && !c.NoAuth {
		return s, fmt.Errorf("--listen %s can be reached from other machines; set --admin-token, or --no-auth if something else guards it", c.Listen)
	}
	if loopback, _ := loopbackAddress("--pprof", c.Pprof); c.Pprof != "" && !loopback {
		return s, errors.New("--pprof has no access control; give it a loopback address, such as 127.0.0.1:6060")
	}
	if c.StandbyURL != "" && c.DatabaseURL == "" {
		return s, errors.New("--standby-url needs --database-url, as the private PostgreSQL has no standby")
	}
	if c.DrainPeriod < 0 || c.DrainPeriod > maxDrainPeriod {
		return s, fmt.Errorf("--drain-period: %v is out of range; give it 0s to %v", c.DrainPeriod, mq.FormatDuration(maxDrainPeriod))
	}
	for _, text := range c.WebhookAllow {
		prefix, err := parseRange(strings.TrimSpace(text))
		if err != nil {
			return s, fmt.Errorf("--webhook-allow: %q is not an address or a range; write one such as 10.0.0.0/8", text)
		}
		s.guard.Allow = append(s.guard.Allow, prefix)
	}
	for _, text := range c.AllowOrigin {
		origin, err := parseOrigin(strings.TrimSpace(text))
		if err != nil {
			return s, err
		}
		s.origins = append(s.origins, origin)
	}
	s.limits, err = c.limits()
	return s, err
}

func loopbackAddress(flag, address string) (bool, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return false, fmt.Errorf("%s: %q is not a host and port; write one such as 127.0.0.1:1230", flag, address)
	}
	return handlers.IsLoopback(host), nil
}

func parseRange(text string) (netip.Prefix, error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		return ip.Prefix(ip.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err
}

// parseOrigin writes an origin as a browser sends it: with no slash, and no port if it is the scheme's own.
func parseOrigin(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme == "" || u.Host == "" || strings.Trim(u.Path, "/") != "" {
		return "", fmt.Errorf("--allow-origin: %q is not an origin; write one such as https://shop.example.com", text)
	}
	if strings.Contains(u.Host, "*") {
		return "", fmt.Errorf("--allow-origin: %q has a wildcard; list each origin, or write * for all", text)
	}
	return u.Scheme + "://" + strings.TrimSuffix(u.Host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme]), nil
}

func (c *serveCommand) limits() (l mq.Limits, err error) {
	const mostBytes = 256 << 20 // PostgreSQL takes 1 GB in a statement, and base64 and escapes make data grow
	for _, flag := range []struct {
		name        string
		value, most int
	}{
		{"pool-size", c.PoolSize, 10_000}, {"max-bytes-in-flight", c.MaxBytesInFlight, 1 << 40}, {"max-waiting", c.MaxWaiting, 1 << 30},
		{"max-checks-per-producer", c.MaxChecksPerProducer, 10_000}, {"max-body-bytes", c.MaxBodyBytes, mostBytes},
		{"max-request-bytes", c.MaxRequestBytes, mostBytes}, {"max-request-messages", c.MaxRequestMessages, 100_000},
		{"max-reply-bytes", c.MaxReplyBytes, mostBytes}, {"max-reply-messages", c.MaxReplyMessages, 10_000},
		{"max-keys", c.MaxKeys, 1000}, {"max-properties", c.MaxProperties, 10_000}, {"max-property-bytes", c.MaxPropertyBytes, 1 << 20},
		{"max-label-bytes", c.MaxLabelBytes, 64 << 10}, {"max-json-depth", c.MaxJSONDepth, 5000},
		{"max-filter-bytes", c.MaxFilterBytes, 1 << 20}, {"max-filter-depth", c.MaxFilterDepth, 1000},
	} {
		if err := mq.CheckRange("--"+flag.name, flag.value, 1, flag.most); err != nil {
			return l, err
		}
	}
	l = mq.Limits{
		BodyBytes: c.MaxBodyBytes, RequestBytes: c.MaxRequestBytes, Messages: c.MaxRequestMessages, ReplyBytes: c.MaxReplyBytes,
		Max: c.MaxReplyMessages, Keys: c.MaxKeys, Properties: c.MaxProperties, PropertyBytes: c.MaxPropertyBytes,
		LabelBytes: c.MaxLabelBytes, JSONDepth: c.MaxJSONDepth, Filter: filter.Limits{Bytes: c.MaxFilterBytes, Depth: c.MaxFilterDepth},
	}
	if l.Delay, err = mq.ParseDuration("--max-delay", c.MaxDelay, 0, mq.Forever); err == nil {
		l.Wait, err = mq.ParseDuration("--max-wait", c.MaxWait, 0, time.Hour)
	}
	return l, err
}
