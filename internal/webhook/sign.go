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
	"sync"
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
	macs sync.Pool // of *keyedMAC, so that each push need not key one anew
}

type keyedMAC struct {
	hash.Hash
	secret string
}

func (s *signer) sign(header http.Header, req Request, id string) error {
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	prefix := []byte(id + "." + timestamp + ".")
	signatures, err := s.signature(req.Secret, prefix, req.Payload)
	if err == nil && req.OldSecret != "" {
		var old string
		old, err = s.signature(req.OldSecret, prefix, req.Payload)
		signatures += " " + old
	}
	header[idHeader] = []string{id}
	header[timestampHeader] = []string{timestamp}
	header[signatureHeader] = []string{signatures}
	return err
}

func (s *signer) signature(secret string, prefix, payload []byte) (string, error) {
	mac, _ := s.macs.Get().(*keyedMAC)
	if mac == nil || mac.secret != secret {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) == 0 {
			return "", errBadSecret
		}
		mac = &keyedMAC{hmac.New(sha256.New, key), secret}
	}
	defer s.macs.Put(mac)
	mac.Reset()
	mac.Write(prefix)
	mac.Write(payload)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)), nil
}
