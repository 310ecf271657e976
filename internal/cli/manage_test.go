package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

// do runs a command whose arguments have no spaces.
func (s shell) do(code int, line string) output {
	s.t.Helper()
	return s.exits(code, strings.Fields(line)...)
}

func TestTopicsAndGroups(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	sh.do(0, "topics").says("No topics")
	sh.do(0, "topics put orders --queues=1 --retention=7d --no-keep-unconsumed").says("Retention 7d", "Keep unconsumed false")
	sh.do(0, "topics put orders --reset=retention --json").has("retention", "72h").has("keep_unconsumed", "false")
	sh.do(4, "topics put orders --queues=2")
	sh.do(0, "groups put orders workers --max-attempts=0 --backoff=1s,2s --tags=paid").says("Max attempts 0", "Backoff 1s,2s")
	sh.do(0, "groups put orders workers --reset=tags --json").has("tags", "*").has("max_attempts", "0")
	sh.pipe(jsonLines("1", "2", "3")).do(0, "publish orders")
	sh.do(0, "topics list").says("orders 1 3 0 72h")
	sh.do(0, "topics get orders").says("QUEUE FLOOR HEAD\n0 0 3")
	sh.do(0, "groups").says("orders workers cluster 3")

	sh.do(2, "groups seek orders workers")
	sh.do(0, "groups seek orders workers --to=latest --dry-run").says("0 0 3", "again: 0 messages. Skipped: 3 messages.", "dry run")
	sh.do(0, "groups seek orders workers --offset=0=2").says("0 0 2")
	sh.do(0, "groups get orders workers").says("Lag 1")
	sh.do(0, "groups pause orders workers")
	sh.do(0, "groups list orders --json").has("paused", "true")
	sh.do(0, "groups resume orders workers --json").has("paused", "false")

	sh.do(4, "topics delete orders").says("--force")
	sh.do(0, "groups put orders spare")
	sh.do(0, "groups delete orders spare")
	sh.do(3, "groups get orders spare").says("halfpast groups put orders spare")
	sh.do(3, "topics get spare").says("halfpast topics put spare")
	sh.do(0, "topics delete orders --force").says("Deleted topic orders.")
	n.Get("/v1/topics/orders").Want(404)
}

func TestBlockedMessagesAndDeadLetters(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	sh.do(0, "groups put orders workers --mode=ordered --max-attempts=1 --on-exhausted=block")
	sh.pipe(jsonLines(`{"body": 1, "order_key": "甲"}`, `{"body": 2, "order_key": "b"}`)).do(0, "publish orders --envelope")
	fail := func() {
		receipts := n.Post(group+"/receive", nil).Texts("messages.*.receipt")
		n.Post(group+"/nack", apitest.JSON{"receipts": receipts, "error": "timed out"}).Want(200)
	}
	fail()
	// A Chinese character is two columns wide.
	if out := sh.do(0, "groups blocked orders workers").stdout; !strings.Contains(out, " 甲         -") || !strings.Contains(out, " b          -") {
		t.Errorf("the table is not aligned:\n%s", out)
	}
	sh.do(0, "groups retries orders workers").says("No retry waits")
	sh.do(0, "groups retry-now orders workers --json").has("blocked", "0")
	fail()
	ids := sh.do(0, "groups blocked orders workers --json").field("id")
	sh.do(0, "groups skip orders workers "+strings.Join(ids, " ")).says("Skipped 2 messages.")

	sh.do(0, "dead-letters errors orders workers --json").has("count", "2")
	sh.do(0, "dead-letters list orders workers --error=other").says("No dead letters")
	sh.do(0, "dead-letters list orders workers --search=甲 --json").has("order_key", "甲")
	sh.do(0, "groups dismiss-loss orders workers").says("is warning:dead_letters")
	sh.do(2, "dead-letters purge orders workers")
	sh.do(2, "dead-letters purge orders workers --error=")
	sh.do(0, "dead-letters purge orders workers --all --dry-run").says("Would purge 2 dead letters.")
	sh.do(0, "dead-letters redrive orders workers --id="+ids[0]).says("Redrove 1 dead letter.")
	sh.do(0, "dead-letters list orders workers --json").has("id", ids[1])
	sh.do(0, "dead-letters purge orders workers --all --json").has("count", "1")
	sh.do(0, "consume orders workers -n1 --json").has("id", ids[0]).has("redriven", "true")
}

func TestTimersAndSchedules(t *testing.T) {
	t.Parallel()
	_, sh := start(t)
	sh.do(0, "publish orders 1 --delay=7d --timer=t").says("as timer t.")
	sh.do(0, "publish orders 2 --delay-level=18 --timer=t").says("in place of")
	sh.do(0, "timers move orders t --deliver-at=2035-01-02T23:00:00+08:00").says("2035-01-02T15:00:00.000Z")
	sh.do(0, "timers get orders t").says("Body 2")
	sh.do(0, "lookup orders t --timer").says(" scheduled ")
	sh.do(0, "timers cancel orders t").says("Cancelled")
	sh.do(3, "timers cancel orders t")

	sh.do(0, `schedules put orders nightly {"job":"<b>"} --cron=@daily --tag=job`).says(`Body {"job":"<b>"}`)
	sh.do(2, "schedules put orders nightly --tag=other").says("body")
	sh.do(0, "schedules put orders nightly --timezone=Asia/Shanghai").says("Tag job")
	sh.do(0, "schedules list orders").says("nightly @daily Asia/Shanghai")
	for _, put := range []string{"topics put new", "groups put new g", "producers put p", "schedules put new s 1 --cron=@yearly"} {
		sh.do(0, put+" --create-only")
		sh.do(4, put+" --create-only").says("there is already")
	}
	sh.do(4, "namespaces put default --create-only").says("there is already")
	sh.run("schedules", "put", "orders", "nightly", "--cron=0 15 10 ? * 6L").says("UPCOMING\nSat ", "T10:15:00+08:00", "FRIL")
	sh.do(0, "schedules list orders").says("Schedule nightly: The day of the week")
	sh.do(0, "schedules put orders nightly 1 --ttl=1h").says("TTL 1h")
	sh.do(0, "schedules pause orders nightly").says("Paused schedule nightly.")
	sh.do(0, "schedules get orders nightly").says("Paused true", "Next -")
	sh.do(0, "schedules run orders nightly").says("Published ")
	sh.do(0, "schedules resume orders nightly").says("Next run: 2")
	sh.do(0, "schedules delete orders nightly")
	sh.do(3, "schedules get orders nightly")
}

func TestFlowControlFlags(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	sh.do(0, "groups put orders g --max-in-flight=3 --rate=0.5").says("Max in flight 3", "Rate 0.5", "TTL expired 0")
	sh.do(0, "groups put orders g --reset=max_in_flight,rate").says("Max in flight -", "Rate -")
	sh.do(2, "groups put orders g --rate=0").says("rate")
	sh.do(2, "publish orders 1 --ttl=0s").says("ttl")
	sh.do(0, "publish orders 1 --ttl=7d")
	n.Get("/v1/topics/orders/messages").Time("messages.0.expires_at")
}

func TestListsFollowPages(t *testing.T) {
	t.Parallel()
	_, sh := start(t)
	sh.pipe(jsonLines(numbers(1, 1200)...)).do(0, "publish orders --delay=1h")
	for args, want := range map[string]int{"--json": 1200, "--json --limit=1001": 1001, "--limit=2": 3, "": 1201} {
		if got := strings.Count(sh.do(0, "timers list orders "+args).stdout, "\n"); got != want {
			t.Errorf("with %q, %d lines; want %d", args, got, want)
		}
	}
}

func TestProducersAndTransactions(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/check" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, `{"state": "commit"}`)
	}))
	defer endpoint.Close()
	sh.do(0, "producers put shop --check-after=1h --check-url="+endpoint.URL).says("Secret whsec_")
	sh.do(1, "producers test shop").says("Status 404")
	sh.do(0, "producers put shop --check-url="+endpoint.URL+"/check")
	sh.do(0, "producers test shop --json").has("outcome", "commit")
	for _, id := range []string{"a", "b", "c"} {
		n.Post("/v1/producers/shop/transactions", fmt.Sprintf(`{"id": %q, "messages": [{"topic": "orders", "body": 1}]}`, id)).Want(201)
	}
	sh.do(0, "producers list").says("shop 3 0")
	sh.do(4, "producers delete shop")
	sh.do(0, "transactions commit shop a").says("Committed a, with 1 message.")
	sh.do(0, "transactions rollback shop b --json").has("state", "rolled_back")
	sh.do(4, "transactions commit shop b")
	sh.do(0, "transactions list shop --state=prepared --json").has("id", "c")
	sh.do(0, "transactions check shop c --json").has("state", "committed")
	sh.do(0, "transactions get shop c").says("Decided by check", "commit 200")
	sh.do(0, "transactions list shop --newest-first --json").has("id", "c", "b", "a")
	sh.do(0, "transactions recheck shop").says("0 transactions")
	sh.do(0, "producers put shop --reset=check_url").says("Check URL -") // or a check would decide d while e waits
	for _, id := range []string{"d", "e"} {
		n.Post("/v1/producers/shop/transactions", fmt.Sprintf(`{"id": %q, "order_key": "k", "messages": [{"topic": "orders", "body": 1}]}`, id))
	}
	sh.do(0, "transactions commit shop e").says("takes effect after d")
	sh.do(0, "transactions list shop --waiting --json").has("waiting_for", "d")
	sh.do(0, "transactions get shop e").says("Order key k", "Waiting for d")
	sh.do(0, "producers get shop").says("Waiting 1")
	sh.do(0, "transactions rollback shop d")
	sh.do(0, "producers delete shop")
	sh.do(3, "producers get shop")
}

func TestAPIKeys(t *testing.T) {
	t.Parallel()
	const token = "a-long-enough-admin-token"
	_, sh := start(t, "--admin-token="+token)
	sh.do(0, "health").says("ok")
	sh.do(5, "api-keys list").says("HALFPAST_TOKEN")
	admin := sh
	admin.token = token
	admin.do(2, "api-keys create shop --actions=publish").says("--topics")
	created := admin.do(0, "api-keys create shop --actions=publish,read --topics=orders* --json")
	id := created.field("id")[0]
	admin.do(0, "api-keys list").says(id + " shop")
	admin.do(0, "api-keys get "+id).says("publish,read orders*")

	sh.token = created.field("key")[0]
	sh.do(0, "publish orders 1")
	sh.do(5, "publish other 1")
	admin.do(0, "api-keys revoke "+id)
	sh.do(5, "publish orders 1")

	admin.do(2, "api-keys create billing --actions=admin --topics=orders --groups=").says("groups")
	admin.do(2, "api-keys create billing --actions=admin --topics=orders --ttl=0").says("ttl")
	created = admin.do(0, "api-keys create billing --actions=admin --topics=orders --groups=billing,tax --ttl=7d --json")
	admin.do(0, "api-keys get "+created.field("id")[0]).says("admin orders billing,tax").says("Expires 2")
	sh.token = created.field("key")[0]
	sh.do(0, "groups put orders billing")
	sh.do(0, "consume orders billing -n 1")
	sh.do(5, "groups put orders mail")
	sh.do(5, "audit")
	admin.do(0, "audit --since=1h --actor=billing --topic=orders").says(`billing putGroup orders billing - {"created":true`)
	admin.do(0, "audit --since=2999-01-01T00:00:00Z").says("No audit events.")
}

func TestAServerThatIsAway(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	n.Stop()
	sh.do(1, "health").says("not ready")
	for _, args := range []string{"topics", "tail orders", "consume orders workers", "demo", "publish orders 1 --retry-for=300ms"} {
		sh.do(6, args).says("Is the server running?")
	}
	sh.pipe("1\n").do(6, "publish orders --retry-for=0").says("Published 0 messages. Nothing from line 1 on")
}

func TestTheDemoFillsEveryPage(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	demo := sh.background("demo", "--rate=10")
	for _, path := range []string{
		"/v1/topics/demo-orders/groups/invoices/dead-letters?error=tax+id",
		"/v1/topics/demo-orders/groups/invoices/dead-letters?error=timed+out",
		"/v1/topics/demo-orders/groups/warehouse/blocked",
		"/v1/topics/demo-timeouts/timers",
		"/v1/topics/demo-reminders/timers",
		"/v1/producers/demo-shop/transactions?state=unresolved",
	} {
		apitest.Eventually(t, "something at "+path, func() bool { return strings.Contains(string(n.Get(path).Body), `"id"`) })
	}
	for _, state := range []string{"committed", "rolled_back"} {
		apitest.Eventually(t, "a check to leave a transaction "+state, func() bool {
			return strings.Contains(string(n.Get("/v1/producers/demo-shop/transactions?state="+state).Body), `"decided_by":"check"`)
		})
	}
	demo.interrupt(0)
	demo.line().says("Placed ")
	n.Get("/v1/topics/demo-reminders/schedules/daily-settlement").Want(200)
	sh.do(0, "demo --for=300ms").says("Placed ")
}
