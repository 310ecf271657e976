package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

// makeKey returns a client with an admin key that maker has made, and the reply that made it. ttl may be nil.
func makeKey(maker *apitest.Client, ttl any) (*apitest.Client, *apitest.Reply) {
	settings := apitest.JSON{"name": "temp", "grants": []any{grant("admin", "*")}}
	if ttl != nil {
		settings["ttl"] = ttl
	}
	made := maker.Post("/v1/api-keys", settings).Want(201)
	return maker.With(apitest.Token(made.Text("key"))), made
}

func nothingOutlastsItsKey(t *testing.T, g guarded) {
	path := "/v1/topics/" + name(t)
	g.admin.Put(path+"/groups/x", `{"mode": "shared"}`).Want(201)
	g.admin.Post("/v1/api-keys", apitest.JSON{"name": "k", "grants": []any{grant("read", "*")}, "ttl": "0s"}).Problem(400, "invalid", "ttl")

	c, made := makeKey(g.admin, "1h")
	expiry := made.Text("expires_at")
	if life := made.Time("expires_at").Sub(made.Time("created_at")); (life - time.Hour).Abs() > time.Minute {
		t.Errorf("the key lasts %s", life)
	}
	c.Post(path+"/tickets", `{"ttl": "2h"}`).Has("expires_at", expiry)
	child, reply := makeKey(c, nil)
	reply.Has("expires_at", expiry)
	grandchild, reply := makeKey(child, "2h")
	reply.Has("expires_at", expiry)
	if _, reply := makeKey(c, "1m"); !reply.Time("expires_at").Before(made.Time("expires_at")) {
		t.Errorf("a shorter ttl gave %s", reply.Body)
	}
	grandchild.Get("/v1/whoami").Want(200)
	g.admin.Delete("/v1/api-keys/" + made.Text("id")).Want(204)
	child.Get("/v1/whoami").Want(401)
	grandchild.Get("/v1/whoami").Want(401)

	// A key with no expiry can make its successor, and then be revoked.
	old, made := makeKey(g.admin, nil)
	successor, reply := makeKey(old, nil)
	reply.Has("expires_at", nil)
	successor.Delete("/v1/api-keys/" + made.Text("id")).Want(204)
	successor.Get("/v1/whoami").Want(200)

	c, made = makeKey(g.admin, "3s")
	ticket := g.ticket(c, path, nil)
	for _, stream := range []*apitest.Stream{c.Stream(path + "/stream"), c.Stream(path + "/groups/x/stream"), g.Stream(path + "/stream?" + ticket)} {
		stream.Rest()
	}
	apitest.Eventually(t, "the key to expire", func() bool { return c.Get("/v1/whoami").Status == 401 })
	c.Get("/v1/whoami").Problem(401, "unauthorized", "expired")
	g.Get(path+"/messages?"+ticket).Problem(401, "unauthorized", "expired")
	g.admin.Get("/v1/api-keys/"+made.Text("id")).Has("expires_at", made.Text("expires_at"))
}

func aKeyShowsItsLastUse(t *testing.T, g guarded) {
	// In a namespace of its own, as the metric is of all keys.
	admin := newNamespace(g.admin, "uses")
	c, made := makeKey(admin, "1h")
	_, unused := makeKey(admin, "10m")
	key := "/v1/api-keys/" + made.Text("id")
	admin.Get(key).Has("last_used_at", nil)
	c.Get("/v1/whoami").Want(200)
	apitest.Eventually(t, "the use to show", func() bool { return admin.Get(key).Value("last_used_at") != nil })
	if at := admin.Get(key).Time("last_used_at"); at.Second() != 0 || at.Sub(made.Time("created_at")).Abs() > 2*time.Minute {
		t.Errorf("it was last used at %s", at)
	}
	admin.Get("/v1/api-keys/"+unused.Text("id")).Has("last_used_at", nil)

	metrics := string(admin.Get("/metrics").Body)
	for _, want := range []string{
		fmt.Sprintf(`halfpast_api_key_next_expiry_timestamp_seconds{ns="uses"} %g`, float64(made.Time("expires_at").Unix())),
		`halfpast_audit_events_total{action="createApiKey",ns="uses"} 2`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
