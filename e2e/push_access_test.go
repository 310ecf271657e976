package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func pushNeedsAdmin(t *testing.T, g guarded) {
	h := newHook(t)
	h.do(func(w http.ResponseWriter, a arrival) { // as a framework's error page does
		w.WriteHeader(http.StatusNotFound)
		_, password, _ := a.BasicAuth()
		_, _ = fmt.Fprint(w, "no route ", a.RequestURI, a.URL.Query(), password, a.Header["Authorization"], a.Header["X-Key"])
	})
	url := strings.Replace(h.URL, "//", "//shop:in-password@", 1) + "/in?token=in%2Dquery"
	push := apitest.JSON{"url": url, "headers": apitest.JSON{"X-Key": "in-header"}}
	group := newRigOn(t, g.admin).pushGroup("g", "", apitest.JSON{"push": push, "max_attempts": 1})
	secret := group.status().Has("push.url", url).Has("push.headers.X-Key", "in-header").Text("push.secret")
	secrets := []string{secret, "in-password", "in-query", "in%2Dquery", "in-header", "c2hvcDppbi1wYXNzd29yZA"}
	for _, text := range secrets {
		g.secrets.Store(text, true)
	}
	id := group.fill(1)[0]
	group.until("dead", 1)

	user, _ := g.key(grant("publish consume read", group.name))
	pull := group.topic + "/groups/pull"
	user.Put(pull, `{"mode": "shared", "push": null}`).Want(201)
	user.Put(pull, apitest.JSON{"push": push}).Problem(403, "forbidden", "admin")
	user.Put(group.topic+"/groups/new", apitest.JSON{"push": push}).Problem(403, "forbidden", "admin")
	for _, body := range []string{`{}`, `{"push": null}`, `{"tags": "a"}`, `{"push": {"timeout": "1s"}}`} {
		user.Put(group.groupPath, body).Problem(403, "forbidden", "admin")
	}
	user.Post(group.groupPath+"/test", nil).Problem(403, "forbidden")
	user.Post(group.groupPath+"/rotate-secret", nil).Problem(403, "forbidden")

	user.Get(group.groupPath).Has("push.url", h.URL+"/in").Has("push.secret", nil).Has("push.headers.X-Key", "[hidden]")
	for _, path := range []string{
		group.groupPath, group.topic + "/groups", "/v1/groups", group.groupPath + "/dead-letters", group.groupPath + "/dead-letters/errors",
		group.topic + "/messages/" + id,
	} {
		shown := string(user.Get(path).Want(200).Body)
		if !strings.Contains(shown, "no route") && !strings.Contains(path, id) {
			t.Errorf("%s lacks the error: %s", path, shown)
		}
		for _, text := range secrets {
			if strings.Contains(shown, text) {
				t.Errorf("%s shows %s: %s", path, text, shown)
			}
		}
	}
	owner, _ := g.key(grant("admin", group.name))
	owner.Put(group.groupPath, `{}`).Want(200).Has("push.secret", secret)
	owner.Get(group.topic+"/groups").Has("groups.0.push.url", url)
}
