package e2e

import (
	"bytes"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestCursorReadsEveryQueueOnceAndInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, apitest.JSON{"queues": 4})
	total, next, cursor := r.spread(5), make([]int, 4), ""
	for read := 0; read < total; {
		page := r.Get(r.topic+"/messages?max=7&cursor="+cursor).Want(200).Has("gap", nil)
		if got := page.Len("messages"); got != min(7, total-read) {
			t.Fatalf("got %d messages after %d of %d", got, read, total)
		}
		for i, queue := range page.Ints("messages.*.queue") {
			page.Has(fmt.Sprintf("messages.%d.offset", i), next[queue]).Has(fmt.Sprintf("messages.%d.receipt", i), nil)
			next[queue]++
			read++
		}
		cursor = page.Text("cursor")
	}
	r.Get(r.topic+"/messages?cursor="+cursor).Has("messages", []any{})
	reply := r.later("GET", r.topic+"/messages?wait=30s&cursor="+cursor, nil)
	ids := r.fill(1)
	reply().Has("messages.*.id", ids)
	r.Get(r.topic+"/groups").Has("groups", []any{})
}

func TestReadStartsWhereItIsTold(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ids := r.fill(1)
	latest := r.Get(r.topic+"/messages?start=latest").Has("messages", []any{}).Text("cursor")
	stream := r.Stream(r.topic + "/stream")
	time.Sleep(2 * time.Millisecond) // so that the two have different times
	ids = append(ids, r.fill(1)...)
	stored := stream.Next().Has("id", ids[1]).Text("stored_at")

	first := r.Get(r.topic+"/messages?max=1").Has("messages.*.id", ids[:1]).Text("cursor")
	r.Get(r.topic+"/messages?start="+stored).Has("messages.*.id", ids[1:])
	r.Get(r.topic+"/messages?start=earliest&cursor="+latest).Has("messages.*.id", ids[1:])
	r.Get(r.topic+"/messages?cursor="+first, apitest.Header("Last-Event-ID", stream.LastID)).Has("messages", []any{})
	r.Stream(r.topic+"/stream?start=earliest").Next().Has("id", ids[0])
	r.Stream(r.topic+"/stream?start=earliest&cursor="+stream.LastID, apitest.Header("Last-Event-ID", first)).Next().Has("id", ids[1])
}

func TestStreamDroppedOnAnIdleTopicMissesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, apitest.JSON{"queues": 4})
	r.fill(1)
	stream := r.Stream(r.topic + "/stream")
	var retry time.Duration
	for stream.LastID == "" || retry == 0 {
		retry = max(retry, stream.NextBlock().Retry)
	}
	stream.Close()
	for range 2 {
		ids := r.fill(2, apitest.JSON{"order_key": "k"})
		for _, id := range ids {
			stream = r.Stream(r.topic+"/stream", apitest.Header("Last-Event-ID", stream.LastID))
			stream.Next().Has("id", id)
			stream.Close()
		}
	}
	r.Stream(r.topic+"/stream", apitest.Header("Last-Event-ID", stream.LastID)).Quiet(rigQuiet)
}

func TestStreamedMessageIsOneUnnamedEventOnOneLine(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	stream := r.Stream(r.topic + "/stream?tags=" + url.QueryEscape("a || b"))
	const text = "x\n\nevent: gap\r\ndata: 你好\rid: 1"
	r.send(apitest.JSON{"tag": "other"})
	r.Post(r.topic+"/messages", "{\"tag\": \"a\", \"body\": {\r\n\"n\":\n1}}").Want(201)
	r.Post(r.topic+"/raw?tag=b", text, apitest.Header("Content-Type", "text/plain")).Want(201)
	for _, want := range []any{apitest.JSON{"n": 1}, text} {
		event := stream.Next()
		if event.Has("body", want); event.Name != "" || event.ID == "" || bytes.ContainsAny(event.Body, "\r\n") {
			t.Errorf("event %q with id %q: %q", event.Name, event.ID, event.Body)
		}
	}
}

func TestCursorFromBeforeATopicWasMadeAnewGetsAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fill(2)
	cursor, open := r.Get(r.topic+"/messages").Text("cursor"), r.Stream(r.topic+"/stream")
	r.Delete(r.topic).Want(204)
	open.Rest()
	r.Get(r.topic+"/messages?cursor="+cursor).Problem(404, "not_found")
	r.Put(r.topic, apitest.JSON{"queues": 1}).Want(201)
	ids := r.fill(3)
	next := r.Get(r.topic+"/messages?cursor="+cursor).Has("gap", true).Has("messages.*.id", ids).Text("cursor")
	r.Get(r.topic+"/messages?cursor="+next).Has("gap", nil)
	stream := r.Stream(r.topic+"/stream", apitest.Header("Last-Event-ID", cursor))
	if event := stream.Next(); event.Name != "gap" {
		t.Errorf("the first event is %q", event.Name)
	}
	stream.Next().Has("id", ids[0])
}

func TestBadReadsNameTheirFault(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, path := range []string{"/messages", "/stream"} {
		for query, field := range map[string]string{"cursor=junk": "cursor", "start=soon": "start", "max=0": "max", "max=x": "max", "wait=5": "wait"} {
			r.Get(r.topic+path+"?"+query).Problem(400, "invalid", field)
		}
		r.Get(r.topic+path+"?tag=a").Problem(400, "unknown_field", "tag")
		r.Get(r.topic+"x"+path).Problem(404, "not_found")
	}
}
