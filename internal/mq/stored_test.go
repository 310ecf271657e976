package mq

import (
	"reflect"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
)

// Databases hold the values in this file, and nodes of two releases share them during an
// upgrade. If one of these tests fails, change the code back; a new value needs a migration.

var orders = TopicRef{ID: 1, Name: "orders", Queues: 4}

func draftOf(t *testing.T, in api.NewMessage, topic TopicRef, origin Origin) Draft {
	t.Helper()
	limits := DefaultLimits()
	origin.Now = someTime.Add(123456 * time.Microsecond)
	d, err := limits.NewDraft(&in, topic, origin)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func fullMessage() api.NewMessage {
	return api.NewMessage{
		Topic: new("orders"), Body: []byte(`{"total":1.50}`), ContentType: new("application/json"), Tag: new("paid"),
		Keys: []string{"A-1001", "张三"}, OrderKey: new("user-7"), Properties: map[string]string{"note": "<a> \"b\"\n"},
		Delay: new("30m"), Timer: new("unpaid"),
	}
}

func TestStoredMeta(t *testing.T) {
	t.Parallel()
	const published = `"published_at":"2030-01-02T15:04:05.123Z"`
	plain := draftOf(t, api.NewMessage{Body: []byte(`1`)}, orders, Origin{}).Message
	full := draftOf(t, fullMessage(), orders, Origin{Producer: "shop", TransactionID: "pay-1"}).Message
	binary := draftOf(t, api.NewMessage{BodyBase64: []byte{0}, Priority: new(2)},
		TopicRef{Queues: 3, Priority: true}, Origin{Schedule: "nightly"}).Message
	brief := draftOf(t, api.NewMessage{Body: []byte(`1`), TTL: new("1m")}, orders, Origin{}).Message

	for want, m := range map[string]*Message{
		`{"ttl_ms":60000,` + published + `}`:                                     brief,
		`{"ttl_ms":60000,"deliver_at":"2030-01-02T15:04:05Z",` + published + `}`: brief.Fired(someTime),
		`{` + published + `}`:                                                    plain,
		`{` + published + `,"content_type":"application/json","tag":"paid","order_key":"user-7","timer":"unpaid","producer":"shop",` +
			`"transaction_id":"pay-1","keys":["A-1001","张三"],"properties":{"note":"<a> \"b\"\n"}}`: full,
		`{` + published + `,"schedule":"nightly","priority":2,"binary":true}`: binary,
		`{"deliver_at":"2030-01-02T15:04:05Z",` + published + `}`:             plain.Fired(someTime),
	} {
		if string(m.Meta) != want {
			t.Errorf("got  %s\nwant %s", m.Meta, want)
		}
		if read := (&Message{Meta: []byte(want)}).Fields(); !reflect.DeepEqual(read, m.Fields()) {
			t.Errorf("%s is read as %+v, want %+v", want, read, m.Fields())
		}
	}
}

func TestStoredHashes(t *testing.T) {
	t.Parallel()
	for _, want := range []struct {
		key       string
		keyHash   int32
		orderHash uint64
		queues    [3]int // of 3, 4 and 64
	}{
		// The first is the published XXH64 test vector for "abc".
		{"abc", 0x44bc2cf5ad770999 >> 33, 0x44bc2cf5ad770999, [3]int{0x44bc2cf5ad770999 % 3, 1, 25}},
		{"A-1001", 1247982777, 10720090434729580238, [3]int{2, 2, 14}},
		{"张三", 1373958837, 11802216545206307974, [3]int{1, 2, 6}},
	} {
		got := want
		got.keyHash = KeyHash(want.key)
		for i, queues := range []int{3, 4, 64} {
			d := draftOf(t, api.NewMessage{Body: []byte(`1`), OrderKey: &want.key}, TopicRef{Queues: queues}, Origin{})
			got.queues[i], got.orderHash = d.Queue, d.Message.OrderHash()
		}
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if got := (&Message{Meta: []byte(`{}`)}).OrderHash(); got != 0 {
		t.Errorf("OrderHash with no order key: got %d, want 0", got)
	}
	if got, want := IDHash(uuid.MustParse("019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10")), int32(1521874572); got != want {
		t.Errorf("IDHash: got %d, want %d", got, want)
	}
}

// A fingerprint that changed would turn a retry across an upgrade into a 409 or a 422.
func TestStoredFingerprints(t *testing.T) {
	t.Parallel()
	cancels := storedTimerRefs([]api.TimerRef{{Topic: "timeouts", Timer: "unpaid"}})
	timed := api.NewMessage{BodyBase64: []byte{0, 255}, DeliverAt: &someTime, Priority: new(1), Properties: map[string]string{"b": "2", "a": "1"}}
	for name, c := range map[string]struct {
		messages []api.NewMessage
		rest     []any
		want     int64
	}{
		"publish": {[]api.NewMessage{{Body: []byte(`1`)}}, []any{storedTimerRefs(nil), []string(nil)}, 5874028201509503661},
		"batch":   {[]api.NewMessage{fullMessage(), timed}, []any{cancels, []string{"AQAAAQ"}}, -1400901090064410808},
		"prepare": {[]api.NewMessage{fullMessage(), {Body: []byte(`1`), DelayLevel: new(3)}}, []any{cancels}, -7726123748147364488},
	} {
		if got, err := fingerprint(c.messages, c.rest...); err != nil || got != c.want {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, c.want)
		}
	}
}
