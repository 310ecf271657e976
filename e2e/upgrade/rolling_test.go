//go:build unix

package upgrade

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestARollingUpgrade(t *testing.T) {
	t.Parallel()
	source := releaseSource(t)
	binary := build(t, source, "./cmd/halfpast")
	apitest.Binary(t) // It is built now, so that the traffic does not run all through a compile.

	t.Run("loses and doubles nothing", func(t *testing.T) {
		t.Parallel()
		upgradeUnderTraffic(t, binary)
	})
	t.Run("fences the old nodes off", func(t *testing.T) {
		t.Parallel()
		upgradeAndTryTheOldNode(t, source, binary)
	})
}

func upgradeUnderTraffic(t *testing.T, binary string) {
	producer := httptest.NewServer(http.HandlerFunc(answerTrafficCheck))
	t.Cleanup(producer.Close)
	databaseURL := pgtest.URL(t)
	first := apitest.StartOther(t, binary, databaseURL)
	second := apitest.StartOther(t, binary, databaseURL)
	traffic := startTraffic(t, databaseURL, producer.URL, first.Client, second.Client)
	traffic.awaitRounds()

	today := apitest.StartOn(t, databaseURL)
	t.Cleanup(traffic.stop) // This way the clients stop before the new node does, should the test fail.
	traffic.addNode(today.Client)
	traffic.awaitRounds()
	traffic.finish(today.Client, connect(t, databaseURL))

	out, err := exec.CommandContext(t.Context(), binary, "serve", "--listen=127.0.0.1:0", "--database-url", databaseURL).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "upgrade Halfpast") {
		t.Errorf("the release, started on today's schema, ended with %v:\n%s", err, out)
	}
}
