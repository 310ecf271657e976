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
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return out, err
	}
	letters, err := b.repo.DeadLetters.List(ctx, s.Group.ID, contains, page.After.N[0], page.After.Text, page.Limit+1, b.Limits.ReplyBytes)
	fill := mq.NewPageFill[api.Message](page)
	for _, letter := range letters {
		fill.Add(letter.View(topic), mq.PageKey{N: [3]int64{letter.Number}, Text: letter.Consumer}, letter.Message.Size())
	}
	out.Messages, out.NextPage = fill.Items, fill.Next()
	return out, err
}

// DeadLetterErrors counts a group's dead letters by error.
func (b *Broker) DeadLetterErrors(ctx context.Context, topic, name string) (out api.ErrorCounts, err error) {
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return out, err
	}
	counts, err := b.repo.DeadLetters.Errors(ctx, s.Group.ID)
	for _, c := range counts {
		out.Errors = append(out.Errors, api.ErrorCount{Error: c.Error, Count: c.Count})
	}
	return out, err
}

// Redrive sends dead letters back to their group.
func (b *Broker) Redrive(ctx context.Context, topic, name string, in api.DeadLetterSelection) (api.Count, error) {
	return b.onDeadLetters(ctx, topic, name, in, b.repo.DeadLetters.Redrive)
}

// Purge deletes dead letters.
func (b *Broker) Purge(ctx context.Context, topic, name string, in api.DeadLetterSelection) (api.Count, error) {
	return b.onDeadLetters(ctx, topic, name, in, b.repo.DeadLetters.Purge)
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
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return out, err
	}
	if out.Count, err = act(ctx, s.Group, which); out.Count > 0 && !which.DryRun {
		b.touch(ctx, s.Group)
	}
	return out, err
}
