package access

import (
	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// keyView returns a key as the API shows it.
func keyView(key mq.APIKey) api.APIKey {
	return api.APIKey{
		ID: key.ID, Name: key.Name, Grants: grantViews(key.Grants),
		CreatedAt: key.CreatedAt, ExpiresAt: key.ExpiresAt, LastUsedAt: key.LastUsedAt,
	}
}

func grantViews(grants []mq.Grant) (views []api.Grant) {
	for _, g := range grants {
		views = append(views, api.Grant{Actions: convert[api.Action](g.Actions), Topics: g.Topics, Groups: g.Groups, Producers: g.Producers})
	}
	return views
}

// storedGrants returns a request's grants as they are stored.
func storedGrants(sent []api.Grant) (grants []mq.Grant) {
	for _, g := range sent {
		grants = append(grants, mq.Grant{Actions: convert[string](g.Actions), Topics: g.Topics, Groups: g.Groups, Producers: g.Producers})
	}
	return grants
}

func convert[To, From ~string](words []From) []To {
	converted := make([]To, len(words))
	for i, word := range words {
		converted[i] = To(word)
	}
	return converted
}
