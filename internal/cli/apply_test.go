package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/halfpast/halfpast/internal/apitest"
)

// awkwardBody has what a careless trip through YAML would change.
const awkwardBody = `{"z":12345678901234567890123,"a":[1.10,1e400,"1e400","007","true","null",null,false,"",{}],` +
	`"<<":"订单 <&>\n  two\n","2026-01-01":"~","no":"yes"}`

// furnish sets every setting, with secrets, and returns the paths of the resources.
func furnish(n *apitest.Node) (paths []string) {
	for _, resource := range [][2]string{
		{"/v1/topics/orders", `{"queues": 2, "retention": "7d", "keep_unconsumed": false}`},
		{"/v1/topics/null", `{"priority_levels": 3}`},
		{"/v1/topics/null/groups/2024", `{}`},
		{"/v1/topics/orders/groups/points", `{"mode": "ordered", "start": "2026-01-01T00:00:00+08:00", "tags": "paid || 已付",
			"filter": "total > 100\nAND region = 'a: b'", "lease": "1m 30s", "max_attempts": 0, "backoff": ["1s", "2m"],
			"on_exhausted": "block", "consumer_expiry": "1h", "max_in_flight": 3, "rate": 0.25}`},
		{"/v1/topics/orders/groups/mailer", `{"push": {"url": "` + n.URL + `/hook?token=s3cret", "timeout": "2s", "format": "raw",
			"headers": {"Authorization": "Bearer s3cret"}}}`},
		{"/v1/topics/orders/schedules/nightly", `{"cron": "*/5 2 * * *", "timezone": "Asia/Shanghai", "message": {"body": ` + awkwardBody +
			`, "tag": "007", "keys": ["1"], "order_key": "k", "ttl": "1h", "properties": {"n": "5", "empty": ""}}}`},
		{"/v1/topics/null/schedules/bytes", `{"cron": "@yearly", "message": {"body_base64": "AP8=", "content_type": "image/png", "priority": 2}}`},
		{"/v1/topics/null/schedules/nothing", `{"cron": "@yearly", "message": {"body": null}}`},
		{"/v1/producers/shop", `{"check_url": "` + n.URL + `/check?token=s3cret", "check_after": "5s", "check_interval": "6s",
			"check_timeout": "7s", "max_checks": 3, "on_exhausted": "rollback"}`},
	} {
		n.Put(resource[0], resource[1]).Want(201)
		paths = append(paths, resource[0])
	}
	n.Post("/v1/topics/orders/groups/mailer/pause", nil).Want(200)
	n.Post("/v1/topics/orders/schedules/nightly/pause", nil).Want(200)
	return paths
}

// settingsOf returns a resource without the fields that differ between two servers with the same settings.
func settingsOf(c *apitest.Client, path string) string {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(c.Get(path).Want(200).Body))
	decoder.UseNumber()
	_ = decoder.Decode(&fields) // It has been checked against the contract.
	for _, name := range []string{"created_at", "secret"} {
		delete(fields, name)
	}
	if push, ok := fields["push"].(map[string]any); ok {
		delete(push, "secret")
	}
	return fmt.Sprintf("%#v", fields)
}

func TestExportAndApplyMakeAnExactCopy(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	paths := furnish(n)
	file := sh.run("export").stdout
	if strings.Contains(file, "s3cret") || strings.Contains(file, "whsec_") {
		t.Fatalf("the export has a secret:\n%s", file)
	}
	// A setting that is added to the API must be added to the file, and to furnish.
	for _, schema := range []string{"TopicSettings", "GroupSettings", "PushSettings", "ScheduleSettings", "ProducerSettings", "NewMessage"} {
		for setting := range apitest.Spec(t).Components.Schemas[schema].Value.Properties {
			notScheduled := slices.Contains([]string{"topic", "delay", "delay_level", "deliver_at", "timer"}, setting)
			if !notScheduled && !strings.Contains(file, " "+setting+":") {
				t.Errorf("the export lacks %s of %s", setting, schema)
			}
		}
	}
	sh.pipe(file).run("apply", "-f", "-", "--prune").says("Nothing to change")

	n.Put("/v1/namespaces/copy", nil).Want(201)
	other := shell{t: t, url: n.URL + "/ns/copy"}
	other.pipe(file).exits(2, "apply", "-f", "-").says("push.url: is hidden", "check_url: is hidden")
	filled := strings.NewReplacer("?[hidden]", "?token=${TOKEN}", "'[hidden]'", "Bearer ${TOKEN}").Replace(file)
	other.pipe(filled).exits(2, "apply", "-f", "-").says("TOKEN is not set")
	apply := other.command("apply", "-f", "-")
	apply.Env = append(apply.Env, "TOKEN=s3cret\n")
	apply.Stdin = strings.NewReader(filled)
	if out, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("apply: %v\n%s", err, out)
	}
	if again := other.run("export").stdout; again != file {
		t.Errorf("the copy exports as\n%s\nwant\n%s", again, file)
	}
	copied := apitest.NewClient(t, other.url)
	for _, path := range paths {
		if got, want := settingsOf(copied, path), settingsOf(n.Client, path); got != want {
			t.Errorf("%s is\n%s\nwant\n%s", path, got, want)
		}
	}
	if got := copied.Get("/v1/topics/orders/schedules/nightly").Body; !bytes.Contains(got, []byte(awkwardBody)) {
		t.Errorf("the body changed: %s", got)
	}

	// Hidden values outlive a change beside them, and a change of one does not print it.
	edited := strings.Replace(file, "timeout: 2s", "timeout: 3s", 1)
	sh.pipe(edited).run("apply", "-f", "-").says("update group orders/mailer\n push.timeout: 2s -> 3s\n")
	n.Get("/v1/topics/orders/groups/mailer").Has("push.url", n.URL+"/hook?token=s3cret").Has("push.headers.Authorization", "Bearer s3cret")
	changed := sh.pipe(strings.ReplaceAll(edited, "[hidden]", "n3w")).run("apply", "-f", "-").says("push.headers.Authorization", "check_url")
	if strings.Contains(changed.stdout, "s3cret") || strings.Contains(changed.stdout, "n3w") {
		t.Errorf("apply printed a secret:\n%s", changed.stdout)
	}
}

func TestApplyChangesWhatDiffersAndDeletesOnlyWithPrune(t *testing.T) {
	t.Parallel()
	const token = "apply-test-admin-token"
	n, sh := start(t, "--admin-token="+token)
	sh.token = token
	admin := n.With(apitest.Token(token))
	admin.Put("/v1/topics/orders/groups/points", `{"lease": "1m", "rate": 5}`).Want(201)
	admin.Post("/v1/topics/orders/groups/points/pause", nil).Want(200)
	admin.Put("/v1/topics/orders/groups/old", nil).Want(201)
	admin.Put("/v1/topics/old/groups/behind", nil).Want(201)
	admin.Post("/v1/topics/old/raw", "x").Want(201)
	admin.Put("/v1/producers/old", apitest.JSON{"check_url": n.URL}).Want(201)

	reader := sh
	reader.token = admin.Post("/v1/api-keys", `{"name": "r", "grants": [{"actions": ["read"], "topics": ["*"], "producers": ["*"]}]}`).Text("key")
	reader.exits(5, "export").says("producer old", "admin")

	// As Notepad or PowerShell saves it.
	const file = "---\n# Orders\ntopics:\n  orders:\n    groups:\n      points: &slow\n        lease: 2m  \n      audit: *slow\n      plain:\n---\n"
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(file, "\n", "\r\n"))
	sh.check(err)
	const difference = "create group orders/audit\ncreate group orders/plain\nupdate group orders/points\n lease: 1m -> 2m\n rate: 5 -> (none)\n"
	before := sh.run("export").stdout
	sh.pipe(saved).run("apply", "-f", "-", "--dry-run").says(difference, "dry run")
	sh.pipe(file).exits(4, "apply", "-f", "-", "--prune").says("topic old has unconsumed messages")
	for _, c := range []struct{ more, want string }{
		{"  t:\n    retension: 1h", `line 4: "retension" is not a setting`},
		{"  t:\n    queues: 2.5", "line 4: expected a whole number"},
		{"  t:\n\tqueues: 2", "line 4: found character"},
		{"  new:", "line 3: mapping key \"new\" already defined"},
		{"  a b:", "line 3: topic a b: name"},
		{"  caf\xe9:", "line 3: this is not UTF-8"},
		{"  orders:\n    queues: 8", "line 4: topic orders: queues: is fixed"},
		{"  orders:\n    groups:\n      points:\n        mode: shared", "line 6: group orders/points: mode: is fixed"},
		{"  t:\n    groups:\n      g:\n        lease: 1s\n        filter: a >", "line 7: group t/g: invalid filter"},
		{"  t:\n    groups:\n      g:\n        push:\n          url: ftp://x", "line 7: group t/g: push.url"},
		{"  t:\n    schedules:\n      s:\n        cron: */5 * * * *", "line 6: did not find"},
		{"  t:\n    schedules:\n      s:\n        cron: 61 * * * *\n        message: {body: 1}", "line 6: schedule t/s: cron"},
		{"  t:\n    schedules:\n      s:\n        cron: 1 * * * *\n        message: {body: {zip: 007}}", "line 7: schedule t/s: message.body: 007"},
		{"producers:\n  p:\n    check_after: 5", "line 5: producer p: check_after"},
		{"---\ntopics:", "line 4: a second document"},
	} {
		sh.pipe("topics:\n  new:\n"+c.more+"\n").exits(2, "apply", "-f", "-").says(c.want)
	}
	sh.pipe("# nothing\n").exits(2, "apply", "-f", "-", "--prune", "--force").says("empty")
	if after := sh.run("export").stdout; after != before {
		t.Fatalf("a dry run or a refused file changed the server to\n%s", after)
	}

	sh.pipe("\uFEFF"+file).run("apply", "-f", "-").says(difference, "does not have topic old")
	admin.Get("/v1/topics/orders/groups/points").Has("lease", "2m").Has("rate", nil).Has("paused", true)
	admin.Get("/v1/topics/old").Want(200)
	sh.pipe(file).run("apply", "-f", "-", "--prune", "--force", "--json").has("resource", "topic old", "group orders/old", "producer old")
	admin.Get("/v1/groups").Has("groups.*.name", []string{"audit", "plain", "points"})
	sh.pipe(file).run("apply", "-f", "-", "--prune").says("Nothing to change")

	sh.pipe("topics: {orders: {groups: {points: {paused: false}}}}").run("apply", "-f", "-").says("paused: true -> false")
	admin.Get("/v1/topics/orders/groups/points").Has("paused", false)
}
