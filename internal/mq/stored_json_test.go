package mq

import (
	"reflect"
	"testing"

	"github.com/google/uuid"
)

// Each value must be written as databases hold it, and what they hold must be read as that value.
func TestStoredJSON(t *testing.T) {
	t.Parallel()
	const id, at = `"019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10"`, `"2030-01-02T15:04:05Z"`
	const topic = `{"id":1,"name":"orders","queues":4}`
	someID := uuid.MustParse(id)
	message := storedMessage(fullMessage())
	for want, value := range map[string]any{
		`{"messages":[{"id":` + id + `,"offset":0,"queue":0},{"deliver_at":` + at + `,"id":` + id + `,"replaced":` + id +
			`,"superseded_by":` + id + `,"timer":"t"}],"timers":[{"cancelled":false,"timer":"t","topic":"orders"}]}`: &Result{
			Messages: []Published{
				{ID: someID, Queue: new(0), Offset: new(int64(0))},
				{ID: someID, DeliverAt: someTime, Replaced: someID, SupersededBy: someID, Timer: "t"},
			},
			Timers: []TimerOutcome{{Topic: "orders", Timer: "t"}},
		},
		`{"cancels":[{"topic":` + topic + `,"timer":"t"}],"messages":[{"id":` + id + `,"topic":` + topic + `,"queue":-1,"due":` + at +
			`,"timer":"t","seq":7}]}`: &Write{
			Cancels: []Cancel{{Topic: orders, Timer: "t"}},
			Drafts:  []Draft{{ID: someID, Topic: orders, Queue: AnyQueue, Due: someTime, Timer: "t", Seq: 7}},
		},
		`{"at":` + at + `,"attempt":1,"error":"e","outcome":"unknown","reply":"r","status":500,"took":"1s"}`: &Check{
			At: someTime, Attempt: 1, Error: "e", Outcome: CheckUnknown, Reply: "r", Status: 500, Took: "1s",
		},
		`{"actions":["read"],"groups":["g"],"producers":["p"],"topics":["t*"]}`: &Grant{
			Actions: []string{"read"}, Groups: []string{"g"}, Producers: []string{"p"}, Topics: []string{"t*"},
		},
		`{"mode":"shared","start":"latest","tags":"*","filter":"a = 1","lease":"1s","max_attempts":2,"backoff":["1m"],` +
			`"on_exhausted":"block","consumer_expiry":"1h","max_in_flight":3,"rate":0.5}`: &GroupSettings{
			Mode: "shared", Start: "latest", Tags: "*", Filter: "a = 1", Lease: "1s", MaxAttempts: 2, Backoff: []string{"1m"},
			OnExhausted: "block", ConsumerExpiry: "1h", MaxInFlight: new(3), Rate: new(0.5),
		},
		`{"url":"u","timeout":"1s","format":"raw","headers":{"A":"b"},"secret":"new","old_secret":{"secret":"old","until":5},` +
			`"generation":6}`: &PushSettings{
			URL: "u", Timeout: "1s", Format: "raw", Headers: map[string]string{"A": "b"}, Secret: "new",
			OldSecret: OldSecret{Secret: "old", Until: 5}, Generation: 6,
		},
		`{"check_url":"u","check_after":"1s","check_interval":"2s","check_timeout":"3s","max_checks":4,"on_exhausted":"park"}`: &ProducerSettings{
			CheckURL: "u", CheckAfter: "1s", CheckInterval: "2s", CheckTimeout: "3s", MaxChecks: 4, OnExhausted: "park",
		},
		`{"body":{"total":1.50},"content_type":"application/json","delay":"30m","keys":["A-1001","张三"],"order_key":"user-7",` +
			`"properties":{"note":"<a> \"b\"\n"},"tag":"paid","timer":"unpaid","topic":"orders"}`: &message,
	} {
		if got, err := Marshal(value); err != nil || string(got) != want {
			t.Errorf("%T: %v\ngot  %s\nwant %s", value, err, got, want)
		}
		read := reflect.New(reflect.TypeOf(value).Elem()).Interface()
		if err := Unmarshal([]byte(want), read); err != nil || !reflect.DeepEqual(read, value) {
			t.Errorf("%s is read as %+v, %v", want, read, err)
		}
	}
}
