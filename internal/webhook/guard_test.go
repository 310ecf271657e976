package webhook

import (
	"net/netip"
	"strings"
	"testing"
)

// The guard's rules are tested as a pure function: nothing here is dialled.
func TestGuard(t *testing.T) {
	t.Parallel()
	ranges := []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("fe80::/64")}
	for _, c := range []struct {
		guard            Guard
		allowed, refused string
	}{
		{
			Guard{},
			"93.184.216.34 ::ffff:93.184.216.34 2600::1",
			"127.0.0.1 ::1 0.0.0.0 :: 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 169.254.1.1 224.0.0.1 255.255.255.255 " +
				"::ffff:10.1.2.3 64:ff9b::a01:203 2002:a01:203:: fd00::1 fe80::1%eth0",
		},
		{Guard{Loopback: true}, "127.0.0.1 127.8.8.8 ::1 ::ffff:127.0.0.1", "0.0.0.0 :: 10.1.2.3"},
		{Guard{Allow: ranges}, "10.1.2.3 ::ffff:10.1.2.3 fe80::1%eth0 93.184.216.34", "10.2.0.1 127.0.0.1 fd00::1"},
	} {
		for addr := range strings.FieldsSeq(c.allowed) {
			if err := c.guard.Check(netip.MustParseAddr(addr)); err != nil {
				t.Errorf("%v refused %s: %v", c.guard, addr, err)
			}
		}
		for addr := range strings.FieldsSeq(c.refused) {
			if err := c.guard.Check(netip.MustParseAddr(addr)); err == nil || !strings.Contains(err.Error(), "--webhook-allow") {
				t.Errorf("%v on %s: got %v, want a refusal that names the flag", c.guard, addr, err)
			}
		}
		if c.guard.Check(netip.Addr{}) == nil {
			t.Errorf("%v allowed the zero address", c.guard)
		}
	}
}

func TestValidateURL(t *testing.T) {
	t.Parallel()
	for _, raw := range []string{"https://shop.example/check?a=b", "HTTP://u:p@shop.example:8080", "http://[::1]:9/"} {
		if err := ValidateURL(raw); err != nil {
			t.Errorf("%q: %v", raw, err)
		}
	}
	for raw, want := range map[string]string{
		"":                                   "http://",
		"shop.example/check":                 "http://",
		"ftp://shop.example":                 "http://",
		"http:///check":                      "no host",
		"http://shop.example:0":              "port",
		"http://shop.example:65536":          "port",
		"http://u:hunter2%zz@shop.example":   "malformed",
		"http://shop.example/?t=hunter2\r\n": "line break",
		"\uFEFFhttp://shop.example":          "unprintable",
		strings.Repeat("a", 2049):            "at most 2048",
	} {
		if err := ValidateURL(raw); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %q", raw, err, want)
		}
	}
}
