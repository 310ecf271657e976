package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

// keyPair is where a certificate and its key are kept.
type keyPair struct{ certFile, keyFile string }

func newKeyPair(t *testing.T) keyPair {
	dir := t.TempDir()
	return keyPair{certFile: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem")}
}

// renew writes a new certificate and key, and returns the settings of a client that trusts no other.
func (p keyPair) renew(t *testing.T) *tls.Config {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		DNSNames: []string{"mq.example"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
	}
	certificate, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	secret, keyErr := x509.MarshalPKCS8PrivateKey(key)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	err = errors.Join(certErr, keyErr, os.WriteFile(p.certFile, text, 0o600),
		os.WriteFile(p.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return &tls.Config{RootCAs: roots}
}

func signalNode(t *testing.T, n *apitest.Node, signal syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(n.PID(), signal); err != nil {
		t.Fatal(err)
	}
}

func TestARenewedCertificateIsServedWithoutARestart(t *testing.T) {
	t.Parallel()
	files := newKeyPair(t)
	first := files.renew(t)
	n := apitest.Start(t, "--tls-cert", files.certFile, "--tls-key", files.keyFile, apitest.InDefault)
	n.HTTP.Transport = apitest.Validate(t, &http.Transport{TLSClientConfig: first, ForceAttemptHTTP2: true})
	serves := func(trusting *tls.Config) bool {
		conn, err := tls.Dial("tcp", strings.TrimPrefix(n.URL, "https://"), trusting)
		return err == nil && conn.Close() == nil
	}
	s := newSiteOn(t, n.Client)
	stream := s.Stream(s.path + "/stream")

	second := files.renew(t)
	apitest.Eventually(t, "the new certificate", func() bool { return serves(second) })

	if err := os.WriteFile(files.keyFile, []byte("half a key"), 0o600); err != nil {
		t.Fatal(err)
	}
	signalNode(t, n, syscall.SIGHUP)
	apitest.Eventually(t, "the broken key to be reported", func() bool { return strings.Contains(n.Logs(), "source=certificate") })
	if !serves(second) {
		t.Error("the last good certificate is no longer served")
	}

	// This connection dates from the first certificate.
	s.send(`{"body": 1}`).Want(201)
	stream.Next().Has("body", 1)
}
