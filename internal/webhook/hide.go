package webhook

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/halfpast/halfpast/internal/mq"
)

// minSecretBytes is the least that is hidden in a reply. Shorter text is no secret, and would be found all over it.
const minSecretBytes = 4

// hideSecrets takes out of a reply what it echoes of its request's secrets, as error pages often do.
func hideSecrets(text string, s *mq.PushSettings) string {
	secrets := append(secretsOfURL(s.URL), s.Secret, s.OldSecret.Secret)
	for value := range maps.Values(s.Headers) {
		secrets = append(secrets, strings.TrimSpace(value))
		if _, token, hasScheme := strings.Cut(strings.TrimSpace(value), " "); hasScheme { // as in "Bearer ..."
			secrets = append(secrets, token)
		}
	}
	// A replacer tries them in order, and one that is the start of another must not leave the rest of that behind.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= minSecretBytes {
			pairs = append(pairs, secret, mq.Hidden)
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// secretsOfURL returns a URL's credentials and query, both as they are sent and as a server decodes them.
func secretsOfURL(full string) []string {
	u, err := url.Parse(full)
	if err != nil {
		return nil
	}
	secrets := []string{u.RawQuery}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		value := pair[strings.IndexByte(pair, '=')+1:]
		decoded, _ := url.QueryUnescape(value) // "" if it cannot be decoded
		secrets = append(secrets, value, decoded)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		secrets = append(secrets, u.User.Username(), password, basic)
	}
	return secrets
}
