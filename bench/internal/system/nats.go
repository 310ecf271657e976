package system

import (
	"crypto/rand"
	"strconv"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/rig"
)

const (
	natsStream   = "bench"
	natsConsumer = "workers"
	natsSubject  = "messages"
	natsTimers   = "timers." // a schedule needs a subject of its own
)

type natsQueue struct {
	server *rig.Process
}

// NATS is a JetStream stream in files, synced at every write, with one durable pull consumer.
func NATS(t *rig.Turn, timers bool) System {
	q := &natsQueue{server: t.Helper(serveNATS, t.TempDir())}
	t.Do(func(t *rig.Turn) {
		stream, err := q.connect(t).CreateStream(t.Ctx, jetstream.StreamConfig{
			Name:               natsStream,
			Subjects:           []string{natsSubject, natsTimers + "*"},
			Storage:            jetstream.FileStorage,
			AllowAtomicPublish: true,
			AllowMsgSchedules:  timers,
			AllowRollup:        timers,
		})
		t.Must(err)
		_, err = stream.CreateConsumer(t.Ctx, jetstream.ConsumerConfig{
			Durable:       natsConsumer,
			FilterSubject: natsSubject,
			AckPolicy:     jetstream.AckExplicitPolicy,
			MaxAckPending: -1,
		})
		t.Must(err)
	})
	return q
}

func (q *natsQueue) connect(t *rig.Turn) jetstream.JetStream {
	conn, err := nats.Connect(q.server.Addr, nats.NoReconnect())
	t.Must(err)
	t.Defer(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	t.Must(err)
	return js
}

// Publisher sends a batch as an atomic one, which NATS syncs once and not for each message.
func (q *natsQueue) Publisher(t *rig.Turn) Publish {
	js := q.connect(t)
	return func(bodies [][]byte, due time.Time) {
		var batch string
		if len(bodies) > 1 {
			batch = rand.Text()
		}
		for i, data := range bodies {
			message := &nats.Msg{Subject: natsSubject, Data: data, Header: nats.Header{}}
			if !due.IsZero() {
				message.Subject = natsTimers + strconv.Itoa(body.ID(data))
				message.Header.Set(jetstream.ScheduleHeader, "@at "+due.UTC().Format(time.RFC3339Nano))
				message.Header.Set(jetstream.ScheduleTargetHeader, natsSubject)
			}
			if batch != "" {
				message.Header.Set(natsserver.JSBatchId, batch)
				message.Header.Set(natsserver.JSBatchSeq, strconv.Itoa(i+1))
			}
			if i < len(bodies)-1 {
				t.Must(js.Conn().PublishMsg(message))
				continue
			}
			if batch != "" {
				message.Header.Set(natsserver.JSBatchCommit, "1")
			}
			_, err := js.PublishMsg(t.Ctx, message)
			t.Must(err)
		}
	}
}

// Consume does not wait for its acks to be confirmed, as is usual with NATS.
func (q *natsQueue) Consume(t *rig.Turn, consumers int, sink Sink) {
	t.Each(consumers, func(t *rig.Turn, _ int) {
		consumer, err := q.connect(t).Consumer(t.Ctx, natsStream, natsConsumer)
		t.Must(err)
		consuming, err := consumer.Consume(func(message jetstream.Msg) {
			sink(message.Data())
			_ = message.Ack() // Unsettled shows one that failed
		}, jetstream.PullMaxMessages(prefetch))
		t.Must(err)
		defer consuming.Stop()
		<-t.Ctx.Done()
	})
}

func (q *natsQueue) Unsettled(t *rig.Turn) (n int) {
	t.Do(func(t *rig.Turn) {
		consumer, err := q.connect(t).Consumer(t.Ctx, natsStream, natsConsumer)
		t.Must(err)
		n = int(consumer.CachedInfo().NumPending) + consumer.CachedInfo().NumAckPending
	})
	return n
}
