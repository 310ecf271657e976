//go:build unix

package upgrade

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestTheReleasedClientsWorkUnderANamespacesURL(t *testing.T) {
	t.Parallel()
	source := releaseSource(t)
	n := apitest.Start(t, adminFlag)
	admin := asAdmin(n)
	admin.Put("/v1/namespaces/shop", `{"quotas": {"topics": 20, "publish_rate": 1000}}`).Want(201)
	url := n.URL + "/ns/shop"

	binary := build(t, source, "./cmd/halfpast")
	for _, step := range []struct{ command, says string }{
		{"groups put mail senders --mode=shared", "senders"},
		{"publish mail hello --key=k", ""},
		{"tail mail --start=earliest -n 1", "hello"},
		{"consume mail senders -n 1", "hello"},
		{"lookup mail k", "hello"},
		{"health", ""},
	} {
		args := append(strings.Fields(step.command), "--url", url, "--token", adminToken)
		if out := output(t, exec.CommandContext(t.Context(), binary, args...)); !strings.Contains(out, step.says) {
			t.Errorf("halfpast %s printed %s", step.command, out)
		}
	}
	runShop(t, source, url) // which uses all of the Go client
	admin.Get("/ns/shop/v1/topics/mail/groups/senders").Has("finished", 1)
	admin.Get("/v1/topics").Has("topics", []any{})
}

// buildNext compiles today's server with one more migration, which needs the busiest tables to itself.
func buildNext(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	migration := filepath.Join(dir, "next.sql")
	overlay := filepath.Join(dir, "overlay.json")
	check(t, os.WriteFile(migration, []byte(`ALTER TABLE halfpast.log ADD next_release int; ALTER TABLE halfpast.timers ADD next_release int`), 0o600))
	replace, err := json.Marshal(object{"Replace": object{"migrations/9999_next.up.sql": migration}})
	check(t, err)
	check(t, os.WriteFile(overlay, replace, 0o600))
	return apitest.Build(t, "next-halfpast", root, "./cmd/halfpast", "-overlay", overlay)
}

func TestTheNextReleaseMigratesNamespacesThatAreInUse(t *testing.T) {
	t.Parallel()
	binary := buildNext(t)
	old := apitest.Start(t)
	db, backup := connect(t, old.DatabaseURL), connect(t, old.DatabaseURL)
	migrated := func(name string) bool {
		return value[bool](db, `SELECT n.version = 9999 AND m.version = 9999 FROM halfpast.namespaces n, halfpast_`+name+`.schema_migrations m
			WHERE name = $1`, name)
	}
	messages := func(name string) string { return "/ns/" + name + "/v1/topics/t/messages" }
	for _, name := range []string{"busy", "idle", "live"} {
		old.Put("/v1/namespaces/"+name, nil).Want(201)
	}
	old.Post(messages("busy"), `{"body": 1}`).Want(201)
	backup.exec(`BEGIN; LOCK halfpast_busy.settings, halfpast_busy.log IN ACCESS SHARE MODE`)

	ctx, stop := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop()
	published := 0
	traffic.Go(func() {
		for ; ctx.Err() == nil; published++ {
			reply, err := old.Try(t.Context(), "POST", messages("live"), object{"body": 1, "delay": fmt.Sprint(published%2, "ms")})
			if err != nil || reply.Status != 201 {
				t.Errorf("a publish during the upgrade got %v, %v", reply, err)
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
	next := apitest.StartOther(t, binary, old.DatabaseURL)
	next.Get(messages("live")).Want(200)
	stop()
	traffic.Wait()
	await(t, next.Client, "/ns/live/v1/topics/t", "appended", published)
	if !migrated("idle") || !migrated("live") || migrated("busy") {
		t.Errorf("migrated: idle %t, live %t, busy %t", migrated("idle"), migrated("live"), migrated("busy"))
	}

	// The busy one is refused, and requests that come together do not each wait for an attempt of their own.
	var requests sync.WaitGroup
	soon, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for range 20 {
		requests.Go(func() {
			if reply, err := next.Try(soon, "GET", messages("busy"), nil); err != nil || reply.Status != 503 {
				t.Errorf("a read of the busy namespace got %v, %v", reply, err)
			}
		})
	}
	old.Post(messages("busy"), `{"body": 2}`).Want(201)
	requests.Wait()
	backup.exec(`COMMIT`)
	apitest.Eventually(t, "the busy namespace to be served", func() bool { return next.Get(messages("busy")).Status == 200 })

	// One that a node of the older release creates is migrated when it is first used.
	old.Put("/v1/namespaces/late", nil).Want(201)
	next.Post(messages("late"), `{"body": 1}`).Want(201)
	if !migrated("busy") || !migrated("late") {
		t.Errorf("migrated: busy %t, late %t", migrated("busy"), migrated("late"))
	}
}
