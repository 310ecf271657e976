package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/halfpast/halfpast/client/api"
)

type healthCmd struct{}

func (healthCmd) Help() string {
	return "At a loopback address it finds out for itself whether the node serves TLS, and does not check the certificate."
}

func (healthCmd) Run(ctx context.Context, s *session) error {
	health, err := readiness(ctx, s.api)
	if err != nil {
		// Docker reserves the other codes of a health check.
		return &exitError{code: exitFailure, error: fmt.Errorf("not ready: %w", err)}
	}
	return s.result(health, "%s", health.Status)
}

// readiness asks a server whether it is ready. A container's check calls its own node at http://127.0.0.1, whether or
// not that serves TLS, and under a certificate that names some other host. The question is public and carries no token,
// so on loopback a certificate has nothing to protect.
func readiness(ctx context.Context, server *api.Client) (api.Health, error) {
	address, err := url.Parse(server.URL)
	if err != nil || !isLoopback(address.Hostname()) {
		return server.GetReadiness(ctx)
	}
	anyCertificate := *server.HTTP
	anyCertificate.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	local := api.Client{URL: server.URL, HTTP: &anyCertificate}

	health, err := local.GetReadiness(ctx)
	if err == nil || address.Scheme == "https" || isFromHalfpast(err) || timedOut(err) {
		return health, err
	}
	address.Scheme = "https"
	local.URL = address.String()
	health, secureErr := local.GetReadiness(ctx)
	if secureErr == nil || isFromHalfpast(secureErr) {
		return health, secureErr
	}
	return health, err
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func isFromHalfpast(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code != ""
}

func timedOut(err error) bool {
	failure, ok := errors.AsType[*url.Error](err)
	return ok && failure.Timeout()
}
