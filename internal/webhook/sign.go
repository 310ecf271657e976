package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"hash"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The headers of Standard Webhooks, as net/http spells them.
const (
	idHeader        = "Webhook-Id"
	timestampHeader = "Webhook-Timestamp"
	signatureHeader = "Webhook-Signature"
)

var errBadSecret = errors.New("the signing secret is unusable; rotate it")

// signer adds the headers of Standard Webhooks. The stock library would copy the body twice for each signature, which
// is a sixth of what a push costs, so it serves only to verify these in the tests.
type signer struct {
	current, old keyedMAC
	prefix       []byte // what is signed before the payload
	signatures   []byte
}

// keyedMAC is the hash of the secret that it last signed with.
type keyedMAC struct {
	hash   hash.Hash
	secret string
	sum    [sha256.Size]byte
}

func (s *signer) sign(header http.Header, req Request, id string) (err error) {
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	s.prefix = append(s.prefix[:0], id+"."+timestamp+"."...)
	s.signatures, err = s.current.appendSignature(s.signatures[:0], req.Secret, s.prefix, req.Payload)
	if err == nil && req.OldSecret != "" {
		s.signatures, err = s.old.appendSignature(append(s.signatures, ' '), req.OldSecret, s.prefix, req.Payload)
	}
	header[idHeader] = []string{id}
	header[timestampHeader] = []string{timestamp}
	header[signatureHeader] = []string{string(s.signatures)}
	return err
}

func (m *keyedMAC) appendSignature(dst []byte, secret string, prefix, payload []byte) ([]byte, error) {
	if m.hash == nil || m.secret != secret {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) == 0 {
			return nil, errBadSecret
		}
		m.hash = hmac.New(sha256.New, key)
		m.secret = secret
	}
	m.hash.Reset()
	m.hash.Write(prefix)
	m.hash.Write(payload)
	return base64.StdEncoding.AppendEncode(append(dst, "v1,"...), m.hash.Sum(m.sum[:0])), nil
}
