package broker

import (
	"context"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// DeadLetters lists a group's dead letters whose error contains a text.
func (b *Broker) DeadLetters(ctx context.Context, topic, name, contains string, page mq.Page) (out api.MessagePage, err error) {
	if err := mq.CheckText("error", contains, mq.MaxErrorBytes); err != nil {
		return out, err
	}
	s, err := b.standing(ctx, topic, name)
	if err != nil {
		return out, err
	}
	letters, err := b.repo.DeadLetters(ctx, s.Group.ID, contains, page.After.N[0], page.After.Text, page.Limit+1, b.Limits.ReplyBytes)
	n := fitting(letters, page.Limit, b.Limits.ReplyBytes, func(d mq.DeadLetter) *mq.Message { return d.Message })
	letters, out.NextPage = cut(letters, n, func(d mq.DeadLetter) mq.PageKey { return mq.PageKey{N: [3]int64{d.Number}, Text: d.Consumer} })
	for _, letter := range letters {
		out.Messages = append(out.Messages, letter.View(topic))
	}
	return out, err
}

// DeadLetterErrors counts a group's dead letters by error.
func (b *Broker) DeadLetterErrors(ctx context.Context, topic, name string) (out api.ErrorCounts, err error) {
	s, err := b.standing(ctx, topic, name)
	if err == nil {
		out.Errors, err = b.repo.DeadLetterErrors(ctx, s.Group.ID)
	}
	return out, err
}

// Redrive sends dead letters back to their group.
func (b *Broker) Redrive(ctx context.Context, topic, name string, in api.DeadLetterSelection) (api.Count, error) {
	return b.onDeadLetters(ctx, topic, name, in, b.repo.Redrive)
}

// Purge deletes dead letters.
func (b *Broker) Purge(ctx context.Context, topic, name string, in api.DeadLetterSelection) (api.Count, error) {
	return b.onDeadLetters(ctx, topic, name, in, b.repo.Purge)
}

func (b *Broker) onDeadLetters(ctx context.Context, topic, name string, in api.DeadLetterSelection,
	act func(context.Context, *mq.Group, repo.Selection) (int64, error),
) (out api.Count, err error) {
	which := repo.Selection{Contains: mq.Deref(in.Error), DryRun: mq.Deref(in.DryRun)}
	switch all := mq.Deref(in.All); {
	case in.Ids != nil && in.Error == nil && !all:
		which.IDs, err = b.parseIDs(in.Ids)
	case in.Ids == nil && which.Contains != "" && !all:
		err = mq.CheckText("error", which.Contains, mq.MaxErrorBytes)
	case in.Ids != nil || in.Error != nil || !all:
		err = mq.Invalid("ids", `send exactly one of ids, error (a non-empty substring) and "all": true`)
	}
	if err != nil {
		return out, err
	}
	s, err := b.standing(ctx, topic, name)
	if err != nil {
		return out, err
	}
	if out.Count, err = act(ctx, s.Group, which); out.Count > 0 && !which.DryRun {
		b.touch(ctx, s.Group)
	}
	return out, err
}
