package mq

import (
	"fmt"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// Quota is the name of a quota.
type Quota string

// The quotas.
const (
	QuotaPublishRate Quota = "publish_rate"
	QuotaWaiting     Quota = "waiting"
	QuotaStoredBytes Quota = "stored_bytes"
	QuotaTopics      Quota = "topics"
)

// maxQuota is the largest whole number that every reader of JSON keeps exact.
const maxQuota = 1<<53 - 1

// Quotas are a namespace's limits. One that is zero is unlimited.
type Quotas struct {
	PublishRate int64
	Waiting     int64
	StoredBytes int64
	Topics      int64
}

// ParseQuotas checks the quotas of a PUT.
func ParseQuotas(in api.Quotas) (Quotas, error) {
	var p parser
	parse := func(quota Quota, sent *int64) int64 {
		if sent != nil && (*sent < 1 || *sent > maxQuota) {
			p.check(Invalid("quotas."+string(quota), "%d is not from 1 to %d; leave it out for no limit", *sent, int64(maxQuota)))
		}
		return Deref(sent)
	}
	quotas := Quotas{
		PublishRate: parse(QuotaPublishRate, in.PublishRate),
		Waiting:     parse(QuotaWaiting, in.Waiting),
		StoredBytes: parse(QuotaStoredBytes, in.StoredBytes),
		Topics:      parse(QuotaTopics, in.Topics),
	}
	return quotas, p.err
}

// View returns the quotas as a reply has them.
func (q Quotas) View() api.Quotas {
	return api.Quotas{
		PublishRate: NonZero(q.PublishRate), Waiting: NonZero(q.Waiting), StoredBytes: NonZero(q.StoredBytes), Topics: NonZero(q.Topics),
	}
}

// QuotaError refuses a request at a quota. It is the cause of the Error that a user reads.
type QuotaError struct {
	Quota      Quota
	RetryAfter time.Duration // zero if it is not known
}

func (e *QuotaError) Error() string { return "at the quota " + string(e.Quota) }

func (e *QuotaError) refusal(code api.ProblemCode, limit int64, help string) *Error {
	return &Error{Code: code, Cause: e, Detail: fmt.Sprintf("the namespace is at its quota %s of %d; %s", e.Quota, limit, help)}
}

// OverPublishRate refuses messages until a time has passed.
func OverPublishRate(limit int64, retryAfter time.Duration) *Error {
	cause := &QuotaError{Quota: QuotaPublishRate, RetryAfter: retryAfter}
	return cause.refusal(api.ProblemCodeRateLimited, limit, "try again after Retry-After")
}

// OverWaiting refuses a poll or a stream.
func OverWaiting(limit int64) *Error {
	cause := &QuotaError{Quota: QuotaWaiting}
	return cause.refusal(api.ProblemCodeRateLimited, limit, "close some polls or streams on this node, or use another node")
}

// OverStoredBytes refuses messages until some that are stored have gone.
func OverStoredBytes(limit int64) *Error {
	cause := &QuotaError{Quota: QuotaStoredBytes}
	return cause.refusal(api.ProblemCodeQuotaExceeded, limit,
		"shorten a topic's retention, delete topics, timers or dead letters, or have the quota raised")
}

// OverTopics refuses a new topic.
func OverTopics(limit int64) *Error {
	cause := &QuotaError{Quota: QuotaTopics}
	return cause.refusal(api.ProblemCodeQuotaExceeded, limit, "delete a topic, or have the quota raised")
}

// IsOverQuota reports whether a quota has refused a request.
func IsOverQuota(err error) bool {
	code := CodeOf(err)
	return code == api.ProblemCodeRateLimited || code == api.ProblemCodeQuotaExceeded
}
