package namespace

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

// Put creates or updates a namespace.
func (r *Registry) Put(ctx context.Context, name string, in api.NamespaceSettings, mode mq.PutMode) (api.Namespace, bool, error) {
	var quotas *mq.Quotas
	if in.Quotas != nil {
		parsed, err := mq.ParseQuotas(*in.Quotas)
		if err != nil {
			return api.Namespace{}, false, err
		}
		quotas = &parsed
	}
	e, created, err := r.db.Namespaces.Put(ctx, name, quotas, mode)
	if err != nil {
		return api.Namespace{}, false, err
	}
	if name == mq.DefaultNamespace {
		r.main.Quotas.Set(e.Namespace, time.Now())
	}
	if created {
		r.log.Warn("created a namespace; a backup by pg_dump --schema=halfpast leaves it out, so use --schema='halfpast*'",
			"ns", name, "schema", e.Schema)
	}
	r.announce(ctx, name)
	return view(e), created, nil
}

// Get returns a namespace and its usage.
func (r *Registry) Get(ctx context.Context, name string) (api.Namespace, error) {
	e, err := r.db.Namespaces.Get(ctx, name)
	if err != nil {
		return api.Namespace{}, err
	}
	i, release, err := r.Use(ctx, name)
	if err != nil {
		return api.Namespace{}, err
	}
	defer release()
	usage, err := i.Quotas.Usage(ctx, true)
	out := view(e)
	out.Usage = &usage
	return out, err
}

// List lists the namespaces.
func (r *Registry) List(ctx context.Context, page mq.Page) (api.NamespacePage, error) {
	entries, next, err := r.db.Namespaces.List(ctx, page)
	out := api.NamespacePage{NextPage: next}
	for _, e := range entries {
		out.Namespaces = append(out.Namespaces, view(e))
	}
	return out, err
}

// Delete deletes a namespace and all that is in it.
func (r *Registry) Delete(ctx context.Context, name string, force bool) error {
	if err := r.db.Namespaces.Delete(ctx, name, force); err != nil {
		return err
	}
	r.announce(ctx, name)
	return nil
}

// announce has every node look at the directory again. This node's next request for the namespace sees the change.
func (r *Registry) announce(ctx context.Context, name string) {
	r.main.Hub.WakePeers(wake.Key{Kind: wake.Directory})
	r.mu.Lock()
	s := r.slots[name]
	r.mu.Unlock()
	if s != nil {
		s.change.Lock()
		defer s.change.Unlock()
		r.renewLocked(repo.Unaudited(ctx), []*slot{s})
	}
}

func view(e repo.Entry) api.Namespace {
	return api.Namespace{Name: e.Name, Schema: e.Schema, CreatedAt: e.CreatedAt, Quotas: e.Quotas.View()}
}
