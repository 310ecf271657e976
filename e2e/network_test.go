package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestWithoutATokenOnlyLoopbackHostsAndTheOwnOriginAreServed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, host := range []string{"localhost", "LOCALHOST:1230", "127.0.0.1:1230", "[::1]:1230"} {
		s.Get(s.path, apitest.Header("Host", host)).Want(200)
	}
	for _, host := range []string{"shop.example", "localhost.example:1230", "127.0.0.1.example"} {
		s.send(`{"body": 1}`, apitest.Header("Host", host)).Problem(403, "forbidden", "--admin-token")
	}
	for _, origin := range []string{"https://shop.example", "null", "http://127.0.0.1:1"} {
		s.send(`{"body": 1}`, apitest.Header("Origin", origin)).Problem(403, "forbidden", "--allow-origin")
		if got := s.Get(s.path, apitest.Header("Origin", origin)).Want(403); got.Header.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s gets CORS headers", origin)
		}
	}
	s.send(`{"body": 1}`, apitest.Header("Origin", s.NodeURL())).Want(201)
	s.holds(1, 0)
}

// onLoopback talks to a node that listens on every address.
func onLoopback(t *testing.T, n *apitest.Node) *apitest.Client {
	return apitest.NewClient(t, "http://127.0.0.1"+n.URL[strings.LastIndex(n.URL, ":"):])
}

func TestANodeThatFacesANetworkSendsChecksToLoopbackOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	e := newEndpoint(t, 200, `{"state": "commit"}`)
	strict := apitest.Start(t, "--listen=0.0.0.0:0", "--admin-token", adminToken)
	p := newProducer(t, onLoopback(t, strict).With(apitest.Token(adminToken)), nil)
	for _, host := range []string{"localhost", "[::ffff:127.0.0.1]", "127.0.0.1"} {
		p.Put(p.path, apitest.JSON{"check_url": strings.Replace(e.URL, "127.0.0.1", host, 1)}).Want(200)
		got := p.Post(p.path+"/test", nil).Want(200).Has("outcome", "unknown")
		if !strings.Contains(got.Text("error"), "--webhook-allow") || len(e.checks()) > 0 {
			t.Errorf("%s was asked %d times, and the reply is %s", host, len(e.checks()), got.Body)
		}
	}

	lenient := apitest.StartOn(t, strict.DatabaseURL, "--listen=0.0.0.0:0", "--admin-token", adminToken, "--webhook-allow", "127.0.0.1/32")
	onLoopback(t, lenient).Post(p.path+"/test", nil, apitest.Token(adminToken)).Want(200).Has("outcome", "commit")
}

func TestTLSServesRequestsAndStreamsOverHTTP2(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	if err := errors.Join(err,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)); err != nil {
		t.Fatal(err)
	}
	n := apitest.Start(t, "--tls-cert", certFile, "--tls-key", keyFile, "--no-auth", apitest.InDefault)
	if !strings.HasPrefix(n.URL, "https://") {
		t.Fatalf("the node is at %s", n.URL)
	}
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	var onlyHTTP2 http.Protocols
	onlyHTTP2.SetHTTP2(true)
	n.HTTP.Transport = apitest.Validate(t, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, Protocols: &onlyHTTP2})

	s := newSiteOn(t, n.Client)
	stream := s.Stream(s.path + "/stream")
	s.send(`{"body": 1}`, apitest.Header("Origin", n.URL)).Want(201)
	stream.Next().Has("body", 1)
	s.Get(s.path, apitest.Header("Host", "mq.example")).Want(200) // --no-auth lifts the rule on hosts
}
