package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

const (
	adminToken    = "an-admin-token-for-tests"
	allowedOrigin = "https://shop.example"
)

// guarded is a node with access control. Its client has no token.
type guarded struct {
	*apitest.Client
	t     *testing.T
	admin *apitest.Client
	node  *apitest.Node
	// secrets must never reach the log.
	secrets *sync.Map
}

func TestAccess(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, "--admin-token", adminToken, "--allow-origin", allowedOrigin, "--log-level", "debug")
	secrets := &sync.Map{}
	secrets.Store(adminToken, true)
	t.Cleanup(func() {
		for secret := range secrets.Range {
			if strings.Contains(node.Logs(), secret.(string)) {
				t.Errorf("the log has the secret %s", secret)
			}
		}
	})
	for label, test := range map[string]func(*testing.T, guarded){
		"every operation needs what the contract says":  everyOperationIsGuarded,
		"a write is checked for every topic it touches": everyTopicIsChecked,
		"a producer's admin decides its transactions":   aProducersAdminDecidesItsTransactions,
		"a key sees only its own":                       listsAreScoped,
		"secrets are only for admins":                   secretsAreHidden,
		"push is only for admins":                       pushNeedsAdmin,
		"a key is shown once and stored as a hash":      keysAreHashed,
		"revoking ends streams on every node":           revokingEndsStreams,
		"a ticket reads one topic through its filter":   ticketsAreNarrow,
		"an allowed origin gets CORS":                   allowedOriginGetsCORS,
		"a group grant opens only its group":            aGroupGrantOpensOnlyItsGroup,
		"a group grant settles only its own receipts":   aGroupGrantSettlesOnlyItsOwnReceipts,
		"a group grant lists only its groups":           aGroupGrantListsOnlyItsGroups,
		"nothing outlasts its key":                      nothingOutlastsItsKey,
		"a key shows its last use":                      aKeyShowsItsLastUse,
		"the trail says who, and is kept for 90 days":   theTrailSaysWhoAndIsKeptFor90Days,
		"a change of quotas is in both trails":          aChangeOfQuotasIsInBothTrails,
	} {
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			c := node.For(t)
			test(t, guarded{Client: c, t: t, admin: c.With(apitest.Token(adminToken)), node: node, secrets: secrets})
		})
	}
}

// key returns a client with a new key, and that key's path.
func (g guarded) key(grants ...apitest.JSON) (*apitest.Client, string) {
	g.t.Helper()
	made := g.admin.Post("/v1/api-keys", apitest.JSON{"name": "tester", "grants": grants}).Want(201)
	g.secrets.Store(made.Text("key"), true)
	return g.With(apitest.Token(made.Text("key"))), "/v1/api-keys/" + made.Text("id")
}

func (g guarded) ticket(c *apitest.Client, topicPath string, settings any) string {
	g.t.Helper()
	ticket := c.Post(topicPath+"/tickets", settings).Want(201).Text("ticket")
	g.secrets.Store(ticket, true)
	return "ticket=" + url.QueryEscape(ticket)
}

// grant gives actions on the topics and the producers with these names.
func grant(actions string, names ...string) apitest.JSON {
	return apitest.JSON{"actions": strings.Fields(actions), "topics": names, "producers": names}
}

// statusOf does not read the reply, which may be a stream.
func statusOf(t *testing.T, g guarded, method, path, token string) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), apitest.Patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, g.URL+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	if token != "" {
		apitest.Token(token)(req)
	}
	resp, err := g.HTTP.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusUnauthorized && !strings.HasPrefix(resp.Header.Get("WWW-Authenticate"), "Bearer") {
		t.Errorf("%s %s: a 401 without WWW-Authenticate", method, path)
	}
	return resp.StatusCode
}

func everyOperationIsGuarded(t *testing.T, g guarded) {
	s := newSiteOn(t, g.admin)
	ticket := g.ticket(g.admin, s.path, nil)
	type caller struct{ action, scope, token string }
	var callers []caller
	for _, action := range []string{"publish", "consume", "read", "admin"} {
		for _, scope := range []string{s.topic, s.topic[:len(s.topic)-1], s.topic + "x*", "*"} {
			made := g.admin.Post("/v1/api-keys", apitest.JSON{"name": action, "grants": []any{grant(action, scope)}}).Want(201)
			callers = append(callers, caller{action, scope, made.Text("key")})
		}
	}
	for _, op := range operations(t, s.topic) {
		needs := strings.Fields(fmt.Sprint(op.Extensions["x-access"]))
		check := func(who, path, token string, allowed bool, refusals ...int) {
			got := statusOf(t, g, op.method, path, token)
			if refused := got == 401 || got == 403; refused == allowed || refused && !slices.Contains(refusals, got) {
				t.Errorf("%s needs %v; %s got %d", op.OperationID, needs, who, got)
			}
		}
		g.admin.Put(s.path, nil).Want(200, 201)
		if needs[0] == "public" {
			check("nobody", op.path, "", true)
			continue
		}
		check("nobody", op.path, "", false, 401)
		check("a wrong token", op.path, adminToken+"x", false, 401)
		if op.Parameters.GetByInAndName("query", "ticket") == nil && statusOf(t, g, op.method, op.with(ticket), "") != 400 {
			check("a ticket", op.with(ticket), "", false, 401, 403)
		}
		named := strings.Contains(op.template, "{topic}") || strings.Contains(op.template, "{producer}")
		for _, c := range callers {
			granted := needs[0] != "admin-token" && (c.action == "admin" || slices.Contains(needs, c.action)) && (c.scope == "*" || named && c.scope == s.topic)
			check(c.action+" on "+c.scope, op.path, c.token, granted || needs[0] == "any", 403)
		}
		check("the admin", op.path, adminToken, true)
	}
	g.Get("/").Want(200)
	g.Get("/docs").Want(200)
}

func everyTopicIsChecked(t *testing.T, g guarded) {
	own, other := newSiteOn(t, g.admin), newSiteOn(t, g.admin)
	p := newProducer(t, g.admin, nil)
	c, _ := g.key(grant("publish consume", own.topic, p.name), grant("read", other.topic))
	other.send(`{"body": 1}`).Want(201)
	other.send(`{"body": 1, "delay": "1h", "timer": "t"}`).Want(201)
	receipt, mine, missing := other.receipt(), own.message(`"body": 1`), name(t)

	for _, path := range []string{"/v1/publish", p.path + "/transactions"} {
		c.Post(path, `{"messages": [`+mine+`,`+other.message(`"body": 1`)+`]}`).Problem(403, "forbidden", other.topic)
		c.Post(path, `{"messages": [`+mine+`], "cancel_timers": [`+other.timerRef("t")+`]}`).Problem(403, "forbidden", other.topic)
		c.Post(path, `{"messages": [{"topic": "`+missing+`", "body": 1}]}`).Problem(403, "forbidden", missing)
	}
	g.admin.Get("/v1/topics/" + missing).Want(404)
	c.Post("/v1/publish", `{"messages": [`+mine+`], "ack": ["`+receipt+`"]}`).Problem(403, "forbidden")
	c.Put(own.path+"/groups/g", `{"mode": "shared"}`).Want(201)
	c.Post(own.path+"/groups/g/ack", `{"receipts": ["`+receipt+`"]}`).Want(200, 400, 403)
	other.Get(other.path+"/groups/g").Has("in_flight", 1)

	p.prepare("messages", mine, other.message(`"body": 1`)).Want(201)
	p.Post(p.path+"/transactions", `{"id": "timers", "cancel_timers": [`+other.timerRef("t")+`]}`).Want(201)
	for _, decision := range []string{"messages/commit", "messages/rollback", "timers/commit"} {
		c.Post(p.path+"/transactions/"+decision, nil).Problem(403, "forbidden", other.topic)
	}
	own.holds(0, 0)
	other.holds(1, 1)

	// A replay is no way round a grant.
	batch := `{"messages": [` + other.message(`"body": 1`) + `]}`
	g.admin.Post("/v1/publish", batch, idempotencyKey(other.topic)).Want(201)
	c.Post("/v1/publish", batch, idempotencyKey(other.topic)).Want(403)
	c.Post("/v1/publish", `{"messages": [`+mine+`]}`).Want(201)
}

func listsAreScoped(t *testing.T, g guarded) {
	stem := name(t)
	for _, each := range []string{stem + "-1", stem + "_1", stem + "_2", stem + "x1"} {
		g.admin.Put("/v1/topics/"+each+"/groups/g", nil).Want(201)
		g.admin.Put("/v1/producers/"+each, nil).Want(201)
	}
	c, _ := g.key(grant("read", stem+"_*"))
	for list, path := range map[string]string{"topics": "topics.*.name", "groups": "groups.*.topic", "producers": "producers.*.name"} {
		if got := allPages(c, "/v1/"+list+"?limit=1", path); !slices.Equal(got, []string{stem + "_1", stem + "_2"}) {
			t.Errorf("got the %s %v", list, got)
		}
	}
	c.Get("/v1/whoami").Want(200).Has("access_control", true).Has("name", "tester").Has("grants.0.topics.0", stem+"_*")

	topicsOnly, _ := g.key(apitest.JSON{"actions": []string{"admin"}, "topics": []string{"*"}})
	topicsOnly.Get("/v1/producers").Want(200).Has("producers", []any{})
	topicsOnly.Get("/v1/producers/" + stem + "_1").Want(403)
	topicsOnly.Get("/v1/api-keys").Want(403)
}

func secretsAreHidden(t *testing.T, g guarded) {
	const password, query = "a-password-in-a-url", "a-token-in-a-query"
	s, e := newSiteOn(t, g.admin), newEndpoint(t, 200, "")
	e.do(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }) // an error might quote the URL
	settings := e.eager(1)
	settings["check_url"] = strings.Replace(e.URL, "//", "//shop:"+password+"@", 1) + "/check?token=" + query
	p := newProducer(t, g.admin, settings)
	p.prepare("tx", s.message(`"body": 1`)).Want(201)
	p.await("tx", "unresolved")

	c, _ := g.key(grant("publish consume read", "*"), apitest.JSON{"actions": []string{"admin"}, "topics": []string{"*"}})
	for _, secret := range []string{p.secret, password, query} {
		g.secrets.Store(secret, true)
		for _, path := range []string{p.path, "/v1/producers", p.path + "/transactions", p.path + "/transactions/tx", "/metrics"} {
			if bytes.Contains(c.Get(path).Want(200).Body, []byte(secret)) {
				t.Errorf("%s shows %s", path, secret)
			}
		}
	}
	owner, _ := g.key(grant("admin", p.name))
	owner.Get(p.path).Want(200).Has("secret", p.secret).Has("check_url", settings["check_url"])
}

func keysAreHashed(t *testing.T, g guarded) {
	made := g.admin.Post("/v1/api-keys", apitest.JSON{"name": "once", "grants": []any{grant("read", "a")}}).Want(201)
	key := made.Text("key")
	g.admin.Get("/v1/api-keys/"+made.Text("id")).Want(200).Has("name", "once").Has("key", nil)
	if !slices.Contains(allPages(g.admin, "/v1/api-keys?limit=7", "api_keys.*.id"), made.Text("id")) {
		t.Error("the key is not listed")
	}
	if sqlValue[bool](t, sqlConn(t, g.node.DatabaseURL),
		`SELECT bool_or(strpos(k::text, $1) > 0 OR position($1::text::bytea IN hash) > 0) FROM halfpast.api_keys k`, key) {
		t.Error("the key itself is stored")
	}
	g.Get("/v1/whoami", apitest.Header("Authorization", "bearer "+key)).Want(200)
	for _, bad := range []string{
		`[]`, `[{"actions": ["write"], "topics": ["a"]}]`, `[{"actions": [], "topics": ["a"]}]`, `[{"actions": ["read"]}]`,
		`[{"actions": ["read"], "topics": ["*a"]}]`, `[{"actions": ["read"], "topics": ["a%"]}]`,
	} {
		g.admin.Post("/v1/api-keys", `{"name": "bad", "grants": `+bad+`}`).Problem(400, "invalid", "grants")
	}
	g.admin.Get("/v1/api-keys/%00").Want(400, 404)
}

func revokingEndsStreams(t *testing.T, g guarded) {
	second := apitest.StartOn(t, g.node.DatabaseURL, "--admin-token", adminToken)
	s := newSiteOn(t, g.admin)
	s.Put(s.path+"/groups/g", `{"mode": "shared"}`).Want(201)
	here, keyPath := g.key(grant("read consume", s.topic))
	there := *here
	there.URL = second.URL
	ticket := g.ticket(here, s.path, nil)
	streams := []*apitest.Stream{
		here.Stream(s.path + "/stream"), here.Stream(s.path + "/groups/g/stream"), g.Stream(s.path + "/stream?" + ticket),
		there.Stream(s.path + "/stream"), second.Stream(s.path + "/stream?" + ticket),
	}
	others := g.admin.Stream(s.path + "/stream")

	g.admin.Delete(keyPath).Want(204)
	here.Get(s.path).Problem(401, "unauthorized")
	g.Get(s.path+"/messages?"+ticket).Problem(401, "unauthorized")
	for _, stream := range streams {
		stream.Rest()
	}
	there.Get(s.path).Want(401)
	g.admin.Delete(keyPath).Want(404)
	s.send(`{"body": 1}`).Want(201)
	others.Next().Has("body", 1)
}

func ticketsAreNarrow(t *testing.T, g guarded) {
	s, other := newSiteOn(t, g.admin), newSiteOn(t, g.admin)
	for i, fields := range []string{`"a", "properties": {"user": "u8"}`, `"c", "properties": {"user": "u7"}`,
		`"a", "properties": {"user": "u7"}`, `"b", "properties": {"user": "u7"}`} {
		s.send(fmt.Sprintf(`{"body": %d, "tag": %s}`, i, fields)).Want(201)
	}
	ticket := g.ticket(g.admin, s.path, `{"tags": "a || b", "filter": "user = 'u7'"}`)
	for query, want := range map[string][]int{
		"": {2, 3}, "&tags=*": {2, 3}, "&tags=b||c": {3}, "&filter=" + url.QueryEscape("user = 'u8' OR TAGS = 'a'"): {2},
	} {
		g.Get(s.path+"/messages?"+ticket+query).Want(200).Has("messages.*.body", want)
	}
	g.Stream(s.path+"/stream?start=earliest&"+ticket).Next().Has("body", 2)
	g.Get(other.path+"/messages?"+ticket).Want(401, 403)
	g.Get(s.path+"/messages?"+ticket[:len(ticket)-4]+"AAAA").Problem(401, "unauthorized")
	g.Get(s.path+"/messages", apitest.Token(strings.TrimPrefix(ticket, "ticket="))).Want(401)
	g.admin.Post(s.path+"/tickets", `{"ttl": "8d"}`).Problem(400, "invalid", "ttl")
	g.admin.Post(s.path+"/tickets", `{"filter": "user ="}`).Problem(400, "invalid_filter")

	// An open stream does not outlive its ticket.
	brief := s.path + "/stream?" + g.ticket(g.admin, s.path, `{"ttl": "1s"}`)
	g.Get(brief).Want(200, 401)
	apitest.Eventually(t, "the ticket to expire", func() bool { return g.Get(brief).Status == 401 })
}

func allowedOriginGetsCORS(t *testing.T, g guarded) {
	s := newSiteOn(t, g.admin)
	from := apitest.Header("Origin", allowedOrigin)
	wantHeader := func(header http.Header, name, want string) {
		t.Helper()
		if got := strings.Join(header.Values(name), ","); !strings.Contains(strings.ToLower(got), strings.ToLower(want)) {
			t.Errorf("%s is %q, want %q in it", name, got, want)
		}
	}
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
		preflight := g.Do(http.MethodOptions, s.path+"/messages", nil, from, apitest.Header("Access-Control-Request-Method", method),
			apitest.Header("Access-Control-Request-Headers", "authorization,content-type,idempotency-key,last-event-id,traceparent,tracestate,baggage")).Want(200, 204)
		wantHeader(preflight.Header, "Access-Control-Allow-Methods", method)
		wantHeader(preflight.Header, "Access-Control-Allow-Headers", "idempotency-key")
	}
	sent := s.send(`{"body": 1}`, from).Want(201)
	wantHeader(sent.Header, "Access-Control-Expose-Headers", "Idempotent-Replayed")
	for _, header := range []http.Header{sent.Header, g.Get(s.path, from).Want(401).Header, s.Stream(s.path+"/stream", from).Header} {
		wantHeader(header, "Access-Control-Allow-Origin", allowedOrigin)
	}
	for _, foreign := range []string{allowedOrigin + ".test", "http://shop.example", "null"} {
		s.send(`{"body": 1}`, apitest.Header("Origin", foreign)).Problem(403, "forbidden", "--allow-origin")
	}
	s.Get(s.path, apitest.Header("Host", "mq.example"), apitest.Header("Origin", "https://mq.example")).Want(200).Has("appended", 1)
}
