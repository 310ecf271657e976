package cli

import (
	"context"
	"slices"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

type namespaceRef struct {
	Namespace string `arg:"" help:"The namespace."`
}

type namespacesCmd struct {
	List   namespaceListCmd   `cmd:"" default:"withargs" help:"List namespaces and their quotas."`
	Get    namespaceGetCmd    `cmd:"" help:"Show a namespace, its quotas and its usage."`
	Put    namespacePutCmd    `cmd:"" help:"Create a namespace, or change the quotas that are given."`
	Delete namespaceDeleteCmd `cmd:"" help:"Delete a namespace with all that is in it."`
}

type namespaceListCmd struct{ paging }

func (c namespaceListCmd) Run(ctx context.Context, s *session) error {
	return listing[api.Namespace]{
		header: "NAMESPACE PUBLISH_RATE WAITING STORED_BYTES TOPICS",
		cells: func(n api.Namespace) row {
			q := n.Quotas
			return row{n.Name, mq.NonZero(q.PublishRate), mq.NonZero(q.Waiting), mq.NonZero(q.StoredBytes), mq.NonZero(q.Topics)}
		},
		fetch: func(limit int, page string) ([]api.Namespace, string, error) {
			reply, err := s.api.ListNamespaces(ctx, api.ListNamespacesParams{Limit: limit, Page: page})
			return reply.Namespaces, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
}

// quotaSection is a table of quotas beside their usage, which may be nil.
func quotaSection(q api.Quotas, usage *api.Usage) string {
	rows := []row{
		{mq.QuotaPublishRate, mq.NonZero(q.PublishRate)}, {mq.QuotaWaiting, mq.NonZero(q.Waiting)},
		{mq.QuotaStoredBytes, mq.NonZero(q.StoredBytes)}, {mq.QuotaTopics, mq.NonZero(q.Topics)},
	}
	header := "QUOTA LIMIT"
	if usage != nil {
		header += " USED"
		for i, used := range []any{usage.PublishRate, usage.Waiting, usage.StoredBytes, usage.Topics} {
			rows[i] = append(rows[i], used)
		}
	}
	return section(header, rows, func(r row) row { return r })
}

func (s *session) showNamespace(n api.Namespace, err error) error {
	if err != nil {
		return err
	}
	return s.detail(n, []row{{"Namespace", n.Name}, {"Schema", n.Schema}, {"Created", n.CreatedAt}}, quotaSection(n.Quotas, n.Usage))
}

type namespaceGetCmd struct{ namespaceRef }

func (c namespaceGetCmd) Run(ctx context.Context, s *session) error {
	return s.showNamespace(s.api.GetNamespace(ctx, c.Namespace))
}

type namespacePutCmd struct {
	namespaceRef
	creating
	PublishRate *int64   `placeholder:"N" help:"Messages a second, over all nodes."`
	Waiting     *int64   `placeholder:"N" help:"Open polls and streams on each node."`
	StoredBytes *int64   `placeholder:"BYTES" help:"Bodies in logs, timers, half messages and dead letters."`
	Topics      *int64   `placeholder:"N" help:"Topics."`
	Reset       []string `enum:"publish_rate,waiting,stored_bytes,topics" placeholder:"QUOTA" help:"Lift quotas: ${enum}."`
}

// Run reads the quotas first, as a PUT replaces them all.
func (c namespacePutCmd) Run(ctx context.Context, s *session) error {
	put := s.api.PutNamespace
	if c.CreateOnly {
		put = s.api.CreateNamespace
	}
	was, err := put(ctx, c.Namespace, api.NamespaceSettings{})
	if err != nil {
		return err
	}
	quotas := was.Quotas
	for name, q := range c.flags(&quotas) {
		switch {
		case slices.Contains(c.Reset, string(name)):
			*q.value = 0
		case q.flag != nil:
			*q.value = *q.flag
		}
	}
	if quotas == was.Quotas {
		return s.showNamespace(was, nil)
	}
	return s.showNamespace(s.api.PutNamespace(ctx, c.Namespace, api.NamespaceSettings{Quotas: &quotas}))
}

// Validate refuses a quota before the namespace is created. A zero could not be told from one that is left out.
func (c namespacePutCmd) Validate() error {
	for name, q := range c.flags(new(api.Quotas)) {
		if q.flag != nil && *q.flag < 1 {
			return badInput("the quota %s must be 1 or more; lift it with --reset=%[1]s", name)
		}
	}
	return nil
}

// quotaFlag is a flag, and the field that it sets.
type quotaFlag struct{ flag, value *int64 }

func (c namespacePutCmd) flags(q *api.Quotas) map[mq.Quota]quotaFlag {
	return map[mq.Quota]quotaFlag{
		mq.QuotaPublishRate: {c.PublishRate, &q.PublishRate}, mq.QuotaWaiting: {c.Waiting, &q.Waiting},
		mq.QuotaStoredBytes: {c.StoredBytes, &q.StoredBytes}, mq.QuotaTopics: {c.Topics, &q.Topics},
	}
}

type namespaceDeleteCmd struct {
	namespaceRef
	Force bool `help:"Even if it has topics or producers."`
}

func (c namespaceDeleteCmd) Run(ctx context.Context, s *session) error {
	return s.done(s.api.DeleteNamespace(ctx, c.Namespace, api.DeleteNamespaceParams{Force: c.Force}), "Deleted namespace %s.", c.Namespace)
}

type whoamiCmd struct{}

func (whoamiCmd) Run(ctx context.Context, s *session) error {
	me, err := s.api.GetIdentity(ctx)
	if err != nil {
		return err
	}
	return s.detail(me, []row{{"Name", me.Name}, {"Namespace", me.Namespace}, {"Access control", me.AccessControl}, {"Server", me.Version}},
		quotaSection(me.Quotas, me.Usage))
}
