package cli_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

const group = "/v1/topics/orders/groups/workers"

func TestTailFollowsAcrossARestart(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	sh.run("publish", "orders", "1", "--tag=paid")
	tail := sh.background("tail", "orders", "--start=earliest", "--tags=paid", "--json")
	tail.line().has("body", "1").has("offset", "0")
	n.Kill()
	n.Restart()
	sh.run("publish", "orders", "2", "--tag=other")
	sh.run("publish", "orders", "3", "--tag=paid")
	tail.line().has("body", "3")
	tail.interrupt(0)

	if got := sh.run("tail", "orders", "--start=earliest", "-n2", "--json").field("id"); len(got) != 2 {
		t.Errorf("-n2 printed %q", got)
	}
	sh.exits(2, "tail", "orders", "--filter=a >").says("filter")
	sh.exits(3, "tail", "misspelt")
}

func TestConsumeSettlesWhatItPrints(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"cluster", "broadcast", "shared", "ordered"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			n, sh := start(t)
			sh.run("groups", "put", "orders", "workers", "--mode", mode, "--lease=1h")
			sh.pipe(jsonLines(numbers(1, 9)...)).run("publish", "orders")
			consume := []string{"consume", "orders", "workers", "--json", "--consumer=me"}
			first := sh.run(append(consume, "-n4")...).field("body")
			n.Get(group).Has("finished", 4).Has("in_flight", 0)
			rest := sh.run(append(consume, "-n5")...).has("attempt", "1", "1", "1", "1", "1").field("body")
			if all := slices.Sorted(slices.Values(append(first, rest...))); !slices.Equal(all, numbers(1, 9)) {
				t.Errorf("printed %q", all)
			}
			sh.run(append(consume, "--idle=100ms")...).has("body")
			n.Get(group).Has("lag", 0)
		})
	}
}

func TestConsumeSettlesNothingThatItCouldNotWrite(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	sh.run("groups", "put", "orders", "workers", "--mode=shared", "--lease=1h")
	consumer := sh.background("consume", "orders", "workers")
	sh.run("publish", "orders", "first")
	consumer.line().says(`"first"`)
	sh.check(consumer.stdout.Close())
	sh.pipe(jsonLines("1", "2", "3")).run("publish", "orders")
	sh.wait(consumer.cmd, 1, &consumer.stderr)
	n.Get(group).Has("finished", 1).Has("in_flight", 0)
	n.Post(group+"/receive", nil).Has("messages.*.attempt", []int{1, 1, 1})
}

func TestLookupFindsAKeyOrAnID(t *testing.T) {
	t.Parallel()
	_, sh := start(t)
	sh.run("groups", "put", "orders", "workers")
	const key = "019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10"
	id := sh.run("publish", "orders", "1", "--key=张三 & co", "--key", key, "--json").field("id")[0]
	for _, query := range []string{id, strings.ToUpper(id), key, "张三 & co"} {
		sh.run("lookup", "orders", query).says(id+" stored", "workers=waiting")
	}
	sh.exits(3, "lookup", "orders", "李四").says("no message")
}

func TestUsersTextStaysTextInATerminal(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	const text = "a\x1b[2J\nb\u009b\u202e"
	n.Put(group, `{"mode": "shared"}`).Want(201)
	n.Post("/v1/topics/orders/messages", apitest.JSON{"body": text, "keys": []string{"k", text}}).Want(201)
	n.Post("/v1/topics/orders/messages", apitest.JSON{"body": text, "keys": []string{text}, "delay": "1h", "timer": "t"}).Want(201)
	receipts := n.Post(group+"/receive", nil).Texts("messages.*.receipt")
	n.Post(group+"/nack", apitest.JSON{"receipts": receipts, "error": text, "dead": true}).Want(200)
	for _, args := range []string{
		"tail orders --no-follow", "lookup orders k", "timers list orders", "timers get orders t", "dead-letters list orders workers",
	} {
		out := sh.run(strings.Fields(args)...).says(`a\u001b[2J\nb\u009b\u202e`)
		if strings.ContainsAny(out.stdout, "\x1b\u009b\u202e") || strings.Contains(out.stdout, "\nb") {
			t.Errorf("%s printed %q", args, out.stdout)
		}
	}
	if out := sh.exits(2, "topics", "list", "--"+text); strings.ContainsAny(out.stderr, "\x1b\u009b\u202e") {
		t.Errorf("an error printed %q", out.stderr)
	}
}
