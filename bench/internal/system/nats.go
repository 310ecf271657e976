package system

import (
	"strconv"
	"time"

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
	dir    string
	server *rig.Process
}

// NATS is a JetStream stream in files, synced at every write, with one durable pull consumer.
func NATS(t *rig.Turn, timers bool) System {
	q := &natsQueue{dir: t.TempDir()}
	q.server = t.Helper(serveNATS, q.dir)
	t.Do(func(t *rig.Turn) {
		stream, err := q.connect(t).CreateStream(t.Ctx, jetstream.StreamConfig{
			Name:              natsStream,
			Subjects:          []string{natsSubject, natsTimers + "*"},
			Storage:           jetstream.FileStorage,
			AllowMsgSchedules: timers,
			AllowRollup:       timers,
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

// Load turns syncing off meanwhile: at a sync for each message, a backlog takes minutes to build.
func (q *natsQueue) Load(t *rig.Turn, fill func()) {
	q.server.Stop()
	q.server = t.Helper(serveNATSUnsynced, q.dir)
	fill()
	q.server.Stop()
	t.Must(syncFiles(q.dir))
	q.server = t.Helper(serveNATS, q.dir)
}

// Publisher sends a whole batch before it waits for the replies.
func (q *natsQueue) Publisher(t *rig.Turn) Publish {
	js := q.connect(t)
	var replies []jetstream.PubAckFuture
	return func(bodies [][]byte, due time.Time) {
		replies = replies[:0]
		for _, data := range bodies {
			message := &nats.Msg{Subject: natsSubject, Data: data}
			if !due.IsZero() {
				message.Subject = natsTimers + strconv.Itoa(body.ID(data))
				message.Header = nats.Header{
					jetstream.ScheduleHeader:       {"@at " + due.UTC().Format(time.RFC3339Nano)},
					jetstream.ScheduleTargetHeader: {natsSubject},
				}
			}
			reply, err := js.PublishMsgAsync(message)
			t.Must(err)
			replies = append(replies, reply)
		}
		for _, reply := range replies {
			select {
			case <-reply.Ok():
			case err := <-reply.Err():
				t.Must(err)
			case <-t.Ctx.Done():
				t.Must(t.Ctx.Err())
			}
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
