package mq

import (
	"crypto/rand"
	"encoding/base64"
	"net/url"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

const (
	secretBytes    = 32
	defaultOverlap = 24 * time.Hour
	maxOverlap     = 30 * 24 * time.Hour
)

// NewSecret returns a random signing secret in the Standard Webhooks form.
func NewSecret() string {
	key := make([]byte, secretBytes)
	_, _ = rand.Read(key) // documented never to fail
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

// OldSecret is the secret that a rotation replaced. It signs beside the new one until the overlap ends, so that the
// receiver can change over at any moment in between. Its JSON is a storage format.
type OldSecret struct {
	Secret string `json:"secret"`
	Until  int64  `json:"until"` // Unix milliseconds
}

// Retire returns what is kept of a secret that is rotated now.
func Retire(secret string, in api.SecretRotation, now time.Time) (OldSecret, error) {
	overlap := defaultOverlap
	var err error
	if in.Overlap != nil {
		overlap, err = ParseDuration("overlap", *in.Overlap, 0, maxOverlap)
	}
	if err != nil || overlap == 0 {
		return OldSecret{}, err
	}
	return OldSecret{Secret: secret, Until: now.Add(overlap).UnixMilli()}, nil
}

// At returns the secret if it still signs at an instant, and otherwise "".
func (o OldSecret) At(now time.Time) string {
	if now.UnixMilli() >= o.Until {
		return ""
	}
	return o.Secret
}

// Hidden stands for what only an admin may see.
const Hidden = "[hidden]"

// BareURL returns a URL without what it may carry as a secret: its credentials, query and fragment.
func BareURL(full string) string {
	u, err := url.Parse(full)
	if err != nil {
		return ""
	}
	bare := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	return bare.String()
}
