package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func groupGrant(actions, topic string, groups ...string) apitest.JSON {
	return apitest.JSON{"actions": strings.Fields(actions), "topics": []string{topic}, "groups": groups}
}

// Every operation of the contract is tried, so that a route which is added later is tried too. Their group is "x".
func aGroupGrantOpensOnlyItsGroup(t *testing.T, g guarded) {
	topic := name(t)
	g.admin.Put("/v1/topics/"+topic, nil).Want(201)
	type caller struct{ action, topic, group, token string }
	var callers []caller
	for _, action := range []string{"consume", "read", "admin"} {
		for _, scope := range [][2]string{{topic, "x"}, {topic, "xy"}, {topic + "y", "x"}, {"*", "*"}} {
			// A grant on every producer is the half of * that a grant on groups must not complete.
			grants := []any{groupGrant(action, scope[0], scope[1]), apitest.JSON{"actions": []string{"admin"}, "producers": []string{"*"}}}
			made := g.admin.Post("/v1/api-keys", apitest.JSON{"name": action, "grants": grants}).Want(201)
			callers = append(callers, caller{action, scope[0], scope[1], made.Text("key")})
		}
	}
	for _, op := range operations(t, topic) {
		needs := strings.Fields(fmt.Sprint(op.Extensions["x-access"]))
		for _, c := range callers {
			hasAction := c.action == "admin" || slices.Contains(needs, c.action)
			ofTopic := c.topic != topic+"y"
			var allowed bool
			switch {
			case needs[0] == "public" || needs[0] == "any" || strings.Contains(op.template, "{producer}"):
				allowed = true
			case strings.Contains(op.template, "{group}"):
				allowed = hasAction && ofTopic && c.group != "xy"
			case op.OperationID == "listGroups":
				allowed = hasAction && ofTopic
			}
			if got := statusOf(t, g, op.method, op.path, c.token); (got == 403) == allowed || got == 401 {
				t.Errorf("%s needs %v; %s on %s/%s got %d", op.OperationID, needs, c.action, c.topic, c.group, got)
			}
		}
	}
}

func aGroupGrantSettlesOnlyItsOwnReceipts(t *testing.T, g guarded) {
	topic := name(t)
	path := "/v1/topics/" + topic
	owner, _ := g.key(groupGrant("admin", topic, "x"))
	owner.Put(path+"/groups/x", nil).Problem(404, "not_found")
	owner.Post("/v1/publish", apitest.JSON{"messages": []any{apitest.JSON{"topic": topic, "body": 1}}}).Want(403)
	g.admin.Get(path).Want(404)

	g.admin.Post(path+"/messages", `{"body": 1}`).Want(201)
	owner.Put(path+"/groups/x", `{"mode": "shared", "lease": "1h"}`).Want(201)
	g.admin.Put(path+"/groups/y", `{"mode": "shared", "lease": "1h"}`).Want(201)
	own := owner.Post(path+"/groups/x/receive", nil).Want(200).Texts("messages.*.receipt")
	theirs := g.admin.Post(path+"/groups/y/receive", nil).Want(200).Texts("messages.*.receipt")
	for _, op := range operations(t, topic) {
		for _, field := range []string{"receipts", "ack"} {
			switch body := (apitest.JSON{field: theirs}); {
			case !takesField(op, field):
			case strings.Contains(op.template, "{group}"):
				owner.Post(op.path, body).Want(200).Has("stale", theirs)
				owner.Post(strings.Replace(op.path, "/groups/x", "/groups/y", 1), body).Problem(403, "forbidden", `group "y"`)
			default:
				owner.Post(op.path, body).Problem(403, "forbidden", `group "y"`)
				owner.Post(op.path, apitest.JSON{field: slices.Concat(own, theirs)}).Want(403)
			}
		}
	}
	owner.Post("/v1/publish", apitest.JSON{"cancel_timers": []any{apitest.JSON{"topic": topic, "timer": "t"}}}).Want(403)
	owner.Get(path+"/groups/x").Has("in_flight", 1)
	owner.Post("/v1/publish", apitest.JSON{"ack": own}).Want(201)
	owner.Get(path+"/groups/x").Has("finished", 1)
	g.admin.Get(path+"/groups/y").Has("in_flight", 1).Has("finished", 0).Has("retrying", 0)

	// Its admin is enough for a push, and for the secret.
	const push = `{"push": {"url": "http://127.0.0.1:1/"}}`
	member, _ := g.key(groupGrant("consume", topic, "x"), groupGrant("admin", topic, "y"))
	member.Put(path+"/groups/x", push).Want(403)
	g.secrets.Store(owner.Put(path+"/groups/x", push).Want(200).Text("push.secret"), true)
	member.Get(path+"/groups/x").Want(200).Has("push.secret", nil)
}

func aGroupGrantListsOnlyItsGroups(t *testing.T, g guarded) {
	first, second := name(t), name(t)
	for _, topic := range []string{first, second} {
		for _, group := range []string{"a_1", "ab1", "b.1", "b.2"} {
			g.admin.Put("/v1/topics/"+topic+"/groups/"+group, nil).Want(201)
		}
	}
	c, key := g.key(groupGrant("read", first, "a_1"), groupGrant("admin", second, "b.*"))
	g.admin.Get(key).Has("grants.*.groups", [][]string{{"a_1"}, {"b.*"}})
	c.Get("/v1/topics").Has("topics", []any{})
	c.Get("/v1/topics/"+first+"/groups").Has("groups.*.name", []string{"a_1"})
	page := c.Get("/v1/topics/"+second+"/groups?limit=1").Has("groups.*.name", []string{"b.1"})
	c.Get("/v1/topics/"+second+"/groups?page="+page.Text("next_page")).Has("groups.*.name", []string{"b.2"}).Has("next_page", nil)
	all := c.Get("/v1/groups").Texts("groups.*.name")
	if slices.Sort(all); !slices.Equal(all, []string{"a_1", "b.1", "b.2"}) {
		t.Errorf("the key lists %q", all)
	}

	for _, faulty := range []string{
		`"actions": ["read"], "topics": ["t"], "groups": []`,
		`"actions": ["read"], "topics": ["t"], "groups": [""]`,
		`"actions": ["read"], "topics": ["t"], "groups": ["a/b"]`,
		`"actions": ["read"], "topics": ["t"], "groups": ["g"], "producers": ["p"]`,
		`"actions": ["consume", "publish"], "topics": ["t"], "groups": ["g"]`,
		`"actions": ["read"], "topics": ["t"], "group": "g"`,
	} {
		refusal := g.admin.Post("/v1/api-keys", `{"name": "k", "grants": [{`+faulty+`}]}`).Want(400)
		if !strings.Contains(refusal.Text("detail"), "group") {
			t.Errorf("%s: %s", faulty, refusal.Body)
		}
	}
}
