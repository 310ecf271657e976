package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/trouble"
)

// certificateInterval is how often the files are read again. Reading them, unlike watching them, sees a renewal however
// it is made: in place, by a rename, or by swapping a link as certbot and Kubernetes do.
const certificateInterval = 2 * time.Second

// certificate is the TLS certificate that new connections get.
type certificate struct {
	certFile string
	keyFile  string
	current  atomic.Pointer[tls.Certificate]
}

func loadCertificate(certFile, keyFile string) (*certificate, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile}
	_, err := c.reload()
	return c, err
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return c.current.Load(), nil
}

// reload reads the files, and keeps the current certificate if they cannot be used.
func (c *certificate) reload() (changed bool, err error) {
	loaded, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return false, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	was := c.current.Swap(&loaded)
	return was == nil || !slices.EqualFunc(was.Certificate, loaded.Certificate, bytes.Equal), nil
}

// watch reloads the certificate at intervals and on each SIGHUP, until ctx ends.
func (c *certificate) watch(ctx context.Context, hangUps <-chan os.Signal, troubles *trouble.Reporter) {
	ticker := time.NewTicker(certificateInterval)
	defer ticker.Stop()
	// A renewal writes two files, so a single failure may only mean that it is half done.
	failedBefore := false
	for {
		asked := false
		select {
		case <-ctx.Done():
			return
		case <-hangUps:
			asked = true
		case <-ticker.C:
		}
		changed, err := c.reload()
		if changed {
			troubles.Log().Info("loaded a new TLS certificate", "file", c.certFile)
		}
		if asked || failedBefore {
			troubles.Report("certificate", err)
		}
		failedBefore = err != nil
	}
}
