package repo

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Upkeep is the work that keeps the tables small and searchable, and the search for all background work.
type Upkeep struct{ *database }

// TopicNeeds is the upkeep that a topic needs.
type TopicNeeds struct {
	ID        int64
	ExpiresAt *time.Time // when its oldest message is past retention; nil if it has none
	Index     bool
}

// Needs returns the needs of those of the topics that still exist.
func (r Upkeep) Needs(ctx context.Context, topicIDs []int64) ([]TopicNeeds, error) {
	return r.needs(ctx, `id = ANY($2)`, topicIDs)
}

// NeedsAfter returns the needs of some topics, by id, from after the given one.
func (r Upkeep) NeedsAfter(ctx context.Context, topicID int64, limit int) ([]TopicNeeds, error) {
	defer r.polls.take()()
	return r.needs(ctx, `id > $2 ORDER BY id LIMIT $3`, topicID, limit)
}

func (r Upkeep) needs(ctx context.Context, condition string, args ...any) (needs []TopicNeeds, err error) {
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`
			SELECT t.id, q.oldest + `+keepFor+`, coalesce(q.unindexed >= $1::int, false)
			FROM (SELECT * FROM halfpast.topics WHERE `+condition+`) t, LATERAL (
			    SELECT min(`+oldestStoredAt+`) AS oldest, sum(head - mark) AS unindexed FROM `+unindexed(`t.id`)+` b) q`,
			append([]any{runMessages}, args...)...), &needs, func(n *TopicNeeds) []any { return []any{&n.ID, &n.ExpiresAt, &n.Index} })
		return nil
	})
	return needs, err
}

// maxChores bounds each kind of job that one call to Chores finds. It finds the rest when those are done.
const maxChores = 1000

// Chores returns the jobs that no event announces.
func (r Upkeep) Chores(ctx context.Context) (jobs []mq.Job, err error) {
	defer r.polls.take()()
	err = r.read(ctx, func(t *tx) error {
		find := func(kind mq.JobKind, query string, args ...any) {
			collect(t.queue(query+` LIMIT $1`, append([]any{maxChores}, args...)...), &jobs, func(job *mq.Job) []any {
				job.Kind = kind
				return []any{&job.ID}
			})
		}
		find(mq.JobFree, `SELECT id FROM halfpast.garbage`)
		find(mq.JobRelease, `SELECT id FROM halfpast.waiting_chains WHERE releasing`)
		find(mq.JobForget, `SELECT g.topic_id FROM `+idleConsumers(`$2`, `1`), r.Now().UnixMilli())
		find(mq.JobIndexHalf, `SELECT p.id FROM halfpast.producers p WHERE `+needsHalfRun)
		return nil
	})
	return jobs, err
}

// FailingJobs returns the jobs whose errors show in their topics' statuses.
func (r Upkeep) FailingJobs(ctx context.Context) (jobs []mq.Job, err error) {
	defer r.polls.take()()
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`
			SELECT job, CASE WHEN job = $1 THEN 0 ELSE t.id END, CASE WHEN job = $1 THEN t.name ELSE '' END
			FROM halfpast.job_errors e, LATERAL (SELECT id, name FROM halfpast.topics WHERE id = e.topic_id OFFSET 0) t
			UNION ALL
			SELECT job, topic_id, '' FROM halfpast.job_errors WHERE job = $2`,
			string(mq.JobOutbox), string(mq.JobRelease)), &jobs, func(job *mq.Job) []any { return []any{&job.Kind, &job.ID, &job.Name} })
		return nil
	})
	return jobs, err
}

// topicOfJob is the id of the topic that has a job's id ($2) or name ($3). It is NULL for a job that is not a topic's,
// except that a release ($1) keeps its error under its chain's id. That shows in each topic whose timers the chain holds.
const topicOfJob = `coalesce((SELECT id FROM halfpast.topics WHERE id = $2), (SELECT id FROM halfpast.topics WHERE name = $3),
	CASE WHEN $1::text = '` + string(mq.JobRelease) + `' THEN $2 END)`

// ShowError puts a job's error in its topic's status, where every node shows it.
func (r Upkeep) ShowError(ctx context.Context, job mq.Job, cause string) error {
	return r.write(ctx, func(t *tx) error {
		t.queue(`
			INSERT INTO halfpast.job_errors (topic_id, job, error) SELECT id, $1, $4 FROM (SELECT `+topicOfJob+` AS id) t WHERE id IS NOT NULL
			ON CONFLICT (topic_id, job) DO UPDATE SET error = $4`, string(job.Kind), job.ID, job.Name, cause)
		return nil
	})
}

// ClearError takes a job's error out of its topic's status.
func (r Upkeep) ClearError(ctx context.Context, job mq.Job) error {
	return r.write(ctx, func(t *tx) error {
		t.queue(`DELETE FROM halfpast.job_errors WHERE job = $1 AND topic_id = `+topicOfJob, string(job.Kind), job.ID, job.Name)
		return nil
	})
}
