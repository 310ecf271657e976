package cli_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestPushGroups(t *testing.T) {
	t.Parallel()
	n, sh := start(t)
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Teams") != "mail, web: 2" {
			http.Error(w, "who are you", http.StatusForbidden)
		}
	}))
	t.Cleanup(endpoint.Close)
	sh.run("groups", "put", "orders", "workers", "--push-url="+endpoint.URL, "--push-format=raw", "--push-header=X-Teams: mail, web: 2").
		says("Mode shared", "Max in flight 16", "Push format raw", "Push headers X-Teams: mail, web: 2", "Push secret whsec_", "Push status ok")
	sh.do(0, "groups").says("PUSH", "false ok")
	sh.do(0, "groups test orders workers").says("Status 200")
	sh.do(2, "groups put orders workers --push-header=nameless").says("NAME:VALUE")
	sh.do(0, "groups put orders workers --reset=push_headers --push-timeout=3s").says("Push timeout 3s", "Push format raw")
	sh.do(1, "groups test orders workers").says("Status 403", "who are you")
	sh.do(0, "groups rotate-secret orders workers --overlap=1h --json").has("secret", n.Get(group).Text("push.secret"))
	sh.do(0, "groups put orders workers --reset=push")
	n.Get(group).Has("push", nil)

	sh.do(0, "producers put shop")
	sh.do(0, "producers rotate-secret shop").says(n.Get("/v1/producers/shop").Text("secret"))
}
