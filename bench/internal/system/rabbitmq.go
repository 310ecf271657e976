package system

import (
	"log"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/halfpast/halfpast/bench/internal/rig"
)

type rabbitQueue struct {
	url, name string
	admin     *amqp.Channel
}

// RabbitMQ makes a quorum queue of its own for the turn. It cannot delay a message.
func RabbitMQ(t *rig.Turn, url string) System {
	q := &rabbitQueue{url: url, name: uniqueName()}
	q.admin = q.connect(t)
	_, err := q.admin.QueueDeclare(q.name, true, false, false, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum})
	t.Must(err)
	t.Defer(func() {
		if _, err := q.admin.QueueDelete(q.name, false, false, false); err != nil {
			log.Printf("delete the RabbitMQ queue %s: %v", q.name, err)
		}
	})
	return q
}

func (q *rabbitQueue) connect(t *rig.Turn) *amqp.Channel {
	conn, err := amqp.Dial(q.url)
	t.Must(err)
	t.Defer(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	t.Must(err)
	return channel
}

// Publisher sends a whole batch before it waits for the confirms.
func (q *rabbitQueue) Publisher(t *rig.Turn) Publish {
	channel := q.connect(t)
	t.Must(channel.Confirm(false))
	var confirms []*amqp.DeferredConfirmation
	return func(bodies [][]byte, _ time.Time) {
		confirms = confirms[:0]
		for _, body := range bodies {
			message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}
			confirm, err := channel.PublishWithDeferredConfirm("", q.name, false, false, message)
			t.Must(err)
			confirms = append(confirms, confirm)
		}
		for _, confirm := range confirms {
			ok, err := confirm.WaitContext(t.Ctx)
			t.Must(err)
			if !ok {
				t.Failf("RabbitMQ refused a message")
			}
		}
	}
}

// Consume settles many messages with one ack, to which AMQP has no reply.
func (q *rabbitQueue) Consume(t *rig.Turn, consumers int, sink Sink) {
	t.Each(consumers, func(t *rig.Turn, _ int) {
		channel := q.connect(t)
		t.Must(channel.Qos(prefetch, 0, false))
		deliveries, err := channel.Consume(q.name, "", false, false, false, false, nil)
		t.Must(err)
		flush := time.Tick(5 * pollInterval)
		var last, acked uint64
		for {
			select {
			case <-t.Ctx.Done():
				return
			case <-flush:
			case delivery, ok := <-deliveries:
				if !ok {
					t.Failf("RabbitMQ closed a consumer")
				}
				sink(delivery.Body)
				if last = delivery.DeliveryTag; last-acked < receiveMax {
					continue
				}
			}
			if last > acked {
				t.Must(channel.Ack(last, true))
				acked = last
			}
		}
	})
}

// Unsettled leaves out what consumers hold, which AMQP does not tell.
func (q *rabbitQueue) Unsettled(t *rig.Turn) int {
	queue, err := q.admin.QueueDeclarePassive(q.name, true, false, false, false, nil)
	t.Must(err)
	return queue.Messages
}
