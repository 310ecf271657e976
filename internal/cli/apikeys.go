package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

type apiKeyRef struct {
	ID string `arg:"" help:"The key's id."`
}

type apiKeysCmd struct {
	List   apiKeyListCmd   `cmd:"" default:"withargs" help:"List API keys."`
	Get    apiKeyGetCmd    `cmd:"" help:"Show an API key's grants."`
	Create apiKeyCreateCmd `cmd:"" help:"Create an API key, and show it this once."`
	Revoke apiKeyRevokeCmd `cmd:"" help:"Revoke an API key."`
}

type apiKeyListCmd struct{ paging }

func (c apiKeyListCmd) Run(ctx context.Context, s *session) error {
	return listing[api.APIKey]{
		none:   "No API keys.",
		header: "ID NAME CREATED EXPIRES LAST_USED GRANTS",
		cells: func(k api.APIKey) row {
			return row{k.ID, k.Name, k.CreatedAt, k.ExpiresAt, k.LastUsedAt, len(k.Grants)}
		},
		fetch: func(limit int, page string) ([]api.APIKey, string, error) {
			reply, err := s.api.ListAPIKeys(ctx, api.ListAPIKeysParams{Limit: limit, Page: page})
			return reply.APIKeys, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
}

func (s *session) showAPIKey(k api.APIKey, err error) error {
	if err != nil {
		return err
	}
	fields := []row{{"Id", k.ID}, {"Name", k.Name}, {"Created", k.CreatedAt}, {"Expires", k.ExpiresAt}, {"Last used", k.LastUsedAt}}
	if k.Key != "" {
		fields = append(fields, row{"Key", k.Key})
		defer s.note("Keep the key now: it cannot be shown again.")
	}
	return s.detail(k, fields, section("ACTIONS TOPICS GROUPS PRODUCERS", k.Grants, func(g api.Grant) row {
		var actions []string
		for _, action := range g.Actions {
			actions = append(actions, fmt.Sprint(action))
		}
		return row{actions, g.Topics, g.Groups, g.Producers}
	}))
}

type apiKeyGetCmd struct{ apiKeyRef }

func (c apiKeyGetCmd) Run(ctx context.Context, s *session) error {
	return s.showAPIKey(s.api.GetAPIKey(ctx, c.ID))
}

type apiKeyCreateCmd struct {
	Name      string         `arg:"" help:"What the key is for."`
	Actions   []api.Action   `required:"" enum:"publish,consume,read,admin" placeholder:"ACTION" help:"Any of ${enum}."`
	Topics    []string       `placeholder:"NAME" help:"The topics that they apply to. A name may end in *."`
	Producers []string       `placeholder:"NAME" help:"The producers that they apply to. A name may end in *."`
	Groups    *[]string      `placeholder:"NAME" help:"Apply them only to these groups of the topics. A name may end in *."`
	TTL       *time.Duration `help:"How long the key works. Default: for ever."`
}

func (c apiKeyCreateCmd) Run(ctx context.Context, s *session) error {
	if len(c.Topics)+len(c.Producers) == 0 {
		return badInput("name what the key may use with --topics or --producers; '*' is all of them")
	}
	grant := api.Grant{Actions: c.Actions, Topics: c.Topics, Producers: c.Producers}
	if c.Groups != nil { // An empty list is sent, and refused: leaving it out would grant the whole topic.
		grant.Groups = append([]string{}, *c.Groups...)
	}
	key := api.NewAPIKey{Name: c.Name, Grants: []api.Grant{grant}}
	if c.TTL != nil {
		key.TTL = mq.FormatDuration(*c.TTL)
	}
	return s.showAPIKey(s.api.CreateAPIKey(ctx, key))
}

type apiKeyRevokeCmd struct{ apiKeyRef }

func (c apiKeyRevokeCmd) Run(ctx context.Context, s *session) error {
	return s.done(s.api.RevokeAPIKey(ctx, c.ID), "Revoked API key %s.", c.ID)
}
