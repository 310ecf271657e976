package e2e

import (
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestAStreamOpensWithACursorEventThatHasData(t *testing.T) {
	t.Parallel()
	r := newRig(t, apitest.JSON{"queues": 4})
	r.fill(1)
	opening := r.Stream(r.topic + "/stream").NextBlock()
	if opening.Name != "cursor" || opening.ID == "" || opening.Retry == 0 {
		t.Fatalf("the first block is %+v", opening)
	}
	opening.Has("cursor", opening.ID)
	ids := r.fill(1)
	r.Get(r.topic+"/messages?cursor="+opening.ID).Has("messages.*.id", ids)
}

func TestEveryEventOfAFilteredReplayResumesJustAfterItself(t *testing.T) {
	t.Parallel()
	r := newRig(t, apitest.JSON{"queues": 64})
	const wanted = 12
	for i := range wanted {
		r.send(apitest.JSON{"tag": "no", "order_key": string(rune('a' + i))}, apitest.JSON{"tag": "yes"})
	}
	stream := r.Stream(r.topic + "/stream?start=earliest&tags=yes")
	var ids, cursors []string
	for range wanted {
		event := stream.Next()
		ids = append(ids, event.Text("id"))
		cursors = append(cursors, event.ID)
	}
	for i, cursor := range cursors[:wanted-1] {
		r.Get(r.topic+"/messages?tags=yes&max=100&cursor="+cursor).Has("gap", nil).Has("messages.*.id", ids[i+1:])
	}
}
