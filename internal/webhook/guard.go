package webhook

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"code.dny.dev/ssrf"
)

const (
	maxURLBytes = 2048
	urlForm     = "write it as https://shop.example/hooks"
)

var errMalformedURL = errors.New("the URL is malformed; " + urlForm + ", and percent-encode special characters")

var public = ssrf.New(ssrf.WithAnyPort())

// Guard decides which addresses a request may go to, on any port: public ones,
// and those that its fields add.
type Guard struct {
	Allow    []netip.Prefix
	Loopback bool
}

// Check returns nil if addr may be dialled.
func (g Guard) Check(addr netip.Addr) error {
	if !addr.IsValid() {
		return errors.New("a request needs an IP address that is public or in --webhook-allow")
	}
	// An IPv4 address in IPv6 form, or one with a zone, would be in no prefix.
	addr = addr.Unmap().WithZone("")
	allowed := slices.ContainsFunc(g.Allow, func(p netip.Prefix) bool { return p.Contains(addr) })
	if allowed || (g.Loopback && addr.IsLoopback()) || public.SafeAddr(addr) == nil {
		return nil
	}
	return fmt.Errorf("%s is not a public address; to send requests there, start the server with --webhook-allow=%s",
		addr, netip.PrefixFrom(addr, addr.BitLen()))
}

// control judges the address that is really being dialled, so a name that
// resolves differently from one moment to the next cannot get round the guard.
func (g Guard) control(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return g.Check(target.Addr())
}

// ValidateURL checks the form of a URL to send to. Its address is judged only when
// dialled. Errors never quote the URL, which may hold credentials.
func ValidateURL(raw string) error {
	if len(raw) > maxURLBytes {
		return fmt.Errorf("the URL is %d bytes long; shorten it to at most %d", len(raw), maxURLBytes)
	}
	if !utf8.ValidString(raw) || strings.ContainsFunc(raw, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		return errors.New("the URL has a space, a line break or an unprintable character; remove or percent-encode it")
	}
	u, err := url.Parse(raw)
	switch {
	case err != nil:
		return errMalformedURL
	case u.Scheme != "http" && u.Scheme != "https":
		return errors.New("the URL must start with http:// or https://; " + urlForm)
	case u.Hostname() == "":
		return errors.New("the URL has no host; " + urlForm)
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return errors.New("the URL's port must be from 1 to 65535")
	}
	return nil
}
