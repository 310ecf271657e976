package metrics

import (
	"context"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

var (
	quotaLimit = gauge("quota_limit", "Each quota that the namespace has.", "quota")
	quotaUsage = gauge("quota_usage", "What it uses of its quotas of stored_bytes and topics.", "quota")
)

// readQuotas leaves the usage of publish_rate and waiting to the metrics that each node counts.
func (r *reading) readQuotas(ctx context.Context, db *repo.Repo, directory repo.Namespaces) error {
	entry, err := directory.Get(ctx, db.Namespace())
	if err != nil {
		return err
	}
	for _, q := range []struct {
		name  mq.Quota
		limit int64
		usage func(context.Context) (int64, error)
	}{
		{mq.QuotaPublishRate, entry.Quotas.PublishRate, nil},
		{mq.QuotaWaiting, entry.Quotas.Waiting, nil},
		{mq.QuotaStoredBytes, entry.Quotas.StoredBytes, db.Usage.StoredBytes},
		{mq.QuotaTopics, entry.Quotas.Topics, db.Usage.Topics},
	} {
		if q.limit == 0 {
			continue
		}
		r.add(quotaLimit, q.limit, string(q.name))
		if q.usage == nil {
			continue
		}
		used, err := q.usage(ctx)
		if err != nil {
			return err
		}
		r.add(quotaUsage, used, string(q.name))
	}
	return nil
}
