package broker

import (
	"cmp"
	"context"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// DeadLetters lists a group's dead letters. It works on a group that cannot be read, so that they can be saved.
func (b *Broker) DeadLetters(ctx context.Context, topic, name string, in api.ListDeadLettersParams, page mq.Page) (out api.MessagePage, err error) {
	if mq.Deref(in.Error) != "" && in.ErrorEquals != nil {
		return out, mq.Invalid("error_equals", "cannot be sent with error; send one of them")
	}
	which, err := selectByError(in.Error, in.ErrorEquals)
	if err != nil {
		return out, err
	}
	search := mq.Deref(in.Search)
	if err := b.checkKey("search", search); err != nil {
		return out, err
	}
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return out, err
	}
	which.Through, err = b.through(ctx, s.Group, in.Through)
	if err != nil {
		return out, err
	}
	return b.letterPage(ctx, topic, which, search, page)
}

func (b *Broker) letterPage(ctx context.Context, topic string, which repo.Selection, search string, page mq.Page) (out api.MessagePage, err error) {
	after := repo.LetterKey{Number: page.After.N[0], Consumer: page.After.Text}
	var letters []mq.DeadLetter
	var lastSearched *repo.LetterKey
	if search == "" {
		letters, err = b.repo.DeadLetters.List(ctx, which, after, page.Limit+1, page.Bytes)
	} else {
		letters, lastSearched, err = b.repo.DeadLetters.Search(ctx, which, search, after, page.Limit+1, page.Bytes)
	}
	fill := mq.NewPageFill[api.Message](page)
	for _, letter := range letters {
		fill.Add(letter.View(topic), letterPageKey(letter.Number, letter.Consumer), letter.Message.Size())
	}
	out = api.MessagePage{Messages: fill.Items, NextPage: fill.Next(), Through: which.Through.Token()}
	if !fill.Full() && lastSearched != nil {
		out.NextPage = letterPageKey(lastSearched.Number, lastSearched.Consumer).Token()
	}
	return out, err
}

func letterPageKey(number int64, consumer string) mq.PageKey {
	return mq.PageKey{N: [3]int64{number}, Text: consumer}
}

func selectByError(contains, equals *string) (repo.Selection, error) {
	which := repo.Selection{Contains: mq.Deref(contains), Equals: equals}
	return which, cmp.Or(
		mq.CheckText("error", which.Contains, mq.MaxErrorBytes),
		mq.CheckText("error_equals", mq.Deref(equals), mq.MaxErrorBytes))
}

// through returns the mark that a token names or, if there is none, one for now.
func (b *Broker) through(ctx context.Context, g *mq.Group, token *string) (mq.Through, error) {
	if token != nil {
		return mq.ParseThrough(*token, g)
	}
	return b.repo.DeadLetters.Mark(ctx, g.ID)
}

// DeadLetterErrors counts a group's dead letters by error.
func (b *Broker) DeadLetterErrors(ctx context.Context, topic, name string) (out api.ErrorCounts, err error) {
	s, err := b.status(ctx, topic, name)
	if err != nil {
		return out, err
	}
	through, err := b.repo.DeadLetters.Mark(ctx, s.Group.ID)
	if err != nil {
		return out, err
	}
	counts, err := b.repo.DeadLetters.Errors(ctx, through)
	for _, c := range counts {
		out.Errors = append(out.Errors, api.ErrorCount{Error: c.Error, Count: c.Count})
	}
	out.Through = through.Token()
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

// letterAction is a redrive or a purge. It returns how many dead letters it took.
type letterAction func(context.Context, *mq.Group, repo.Selection) (int64, error)

func (b *Broker) onDeadLetters(ctx context.Context, topic, name string, in api.DeadLetterSelection, act letterAction) (out api.Count, err error) {
	which, err := b.parseSelection(in)
	if err != nil {
		return out, err
	}
	s, err := b.soundStatus(ctx, topic, name)
	if err != nil {
		return out, err
	}
	which.Consumer, err = chosenConsumer(s.Group, in.Consumer)
	if err != nil {
		return out, err
	}
	which.Through, err = b.through(ctx, s.Group, in.Through)
	if err != nil {
		return out, err
	}
	if mq.Deref(in.DryRun) {
		out.Through = which.Through.Token()
		out.Count, err = b.repo.DeadLetters.Count(ctx, which)
		return out, err
	}
	describeSelection(ctx, in, which)
	out.Count, err = act(ctx, s.Group, which)
	if out.Count > 0 {
		b.touch(ctx, s.Group)
	}
	if err != nil {
		return out, err
	}
	return out, b.repo.Audit.EnsureStored(ctx)
}

// chosenConsumer returns the consumer that a call is limited to, or "" for all. It need not have a place in the group,
// as its dead letters outlast that.
func chosenConsumer(g *mq.Group, consumer *string) (string, error) {
	if consumer == nil {
		return "", nil
	}
	if g.Mode != mq.ModeBroadcast {
		return "", mq.Invalid("consumer", "only in a broadcast group does a message fail for one consumer alone; leave it out")
	}
	return *consumer, mq.CheckName("consumer", *consumer)
}

func (b *Broker) parseSelection(in api.DeadLetterSelection) (repo.Selection, error) {
	ways := 0
	for _, sent := range []bool{in.Ids != nil, in.Error != nil, in.ErrorEquals != nil, mq.Deref(in.All)} {
		if sent {
			ways++
		}
	}
	if ways != 1 || in.Error != nil && *in.Error == "" {
		return repo.Selection{}, mq.Invalid("ids", `send exactly one of ids, error (a non-empty substring), error_equals and "all": true`)
	}
	if in.Ids == nil {
		return selectByError(in.Error, in.ErrorEquals)
	}
	ids, err := b.parseIDs(in.Ids)
	return repo.Selection{IDs: ids}, err
}
