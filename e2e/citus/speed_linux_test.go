package citus

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// These benchmarks measure once, whatever b.N is, and report medians of rounds that take turns.
const (
	rounds    = 11
	warmUp    = 200 * time.Millisecond
	batchSize = 100
	loadTopic = "/v1/topics/load"
)

var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// workload is what each of some clients does over and over. A step returns how many messages it has handled.
type workload struct {
	name    string
	clients int
	newStep func(base string) func() (int, error)
}

func post(url string, body []byte, reply any) error {
	resp, err := web.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	switch {
	case err == nil && resp.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s: %d %s", url, resp.StatusCode, text)
	case err == nil && reply != nil:
		return json.Unmarshal(text, reply)
	}
	return err
}

// randomBody is about 1 KiB that does not compress.
func randomBody() string {
	var text strings.Builder
	for text.Len() < 1000 {
		text.WriteString(rand.Text())
	}
	return `"body": "` + text.String() + `"`
}

var single = workload{"single", 32, func(base string) func() (int, error) {
	body := []byte(`{` + randomBody() + `}`)
	return func() (int, error) { return 1, post(base+loadTopic+"/messages", body, nil) }
}}

var serial = workload{"serial", 1, single.newStep}

var batch = workload{"batch", 4, func(base string) func() (int, error) {
	var all []string
	for range batchSize {
		all = append(all, `{"topic": "load", `+randomBody()+`}`)
	}
	body := []byte(`{"messages": [` + strings.Join(all, ",") + `]}`)
	return func() (int, error) { return batchSize, post(base+"/v1/publish", body, nil) }
}}

// drain consumes what the others have published, from the start.
var drain = workload{"drain", 4, func(base string) func() (int, error) {
	receipts := []string{}
	return func() (int, error) {
		body, _ := json.Marshal(apitest.JSON{"max": batchSize, "ack": receipts}) // it is only strings
		var got struct{ Messages []struct{ Receipt string } }
		err := post(base+loadTopic+"/groups/g/receive", body, &got)
		receipts = receipts[:0]
		for _, m := range got.Messages {
			receipts = append(receipts, m.Receipt)
		}
		if err == nil && len(receipts) == 0 {
			err = io.ErrUnexpectedEOF
		}
		return len(receipts), err
	}
}}

// measure runs a workload in each of some namespaces at once. It returns the messages a second, and the share of a
// processor that each meter counted.
func (w workload) measure(b *testing.B, length time.Duration, namespaces []*apitest.Client, meters ...*meter) (rate float64, shares []float64) {
	var count atomic.Int64
	var stopped atomic.Bool
	var clients sync.WaitGroup
	for _, c := range slices.Repeat(namespaces, w.clients) {
		step := w.newStep(c.URL)
		clients.Go(func() {
			for !stopped.Load() {
				n, err := step()
				if err != nil {
					b.Errorf("%s: %v", w.name, err)
					return
				}
				count.Add(int64(n))
			}
		})
	}
	time.Sleep(warmUp)
	var before []time.Duration
	for _, m := range meters {
		before = append(before, m.read())
	}
	began, first := time.Now(), count.Load()
	time.Sleep(length)
	took := time.Since(began).Seconds()
	rate = float64(count.Load()-first) / took
	for i, m := range meters {
		shares = append(shares, (m.read()-before[i]).Seconds()/took)
	}
	stopped.Store(true)
	clients.Wait()
	return rate, shares
}

// sqlRate returns how many transactions a second call publish from a few connections.
func sqlRate(b *testing.B, databaseURL string) float64 {
	pool, err := pgxpool.New(b.Context(), databaseURL)
	if err != nil {
		b.Fatal(err)
	}
	defer pool.Close()
	publish := func() (int, error) {
		_, err := pool.Exec(b.Context(), `SELECT halfpast_shop.publish('t', 1)`)
		return 1, err
	}
	w := workload{"sql", 4, func(string) func() (int, error) { return publish }}
	rate, _ := w.measure(b, time.Second/2, []*apitest.Client{{}})
	return rate
}

// samples are figures by their unit.
type samples map[string][]float64

func (s samples) add(unit string, value float64) { s[unit] = append(s[unit], value) }

func (s samples) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit, values := range s {
		b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], unit)
	}
}

var roomy = map[string]string{"shared_buffers": "256MB"}

// BenchmarkOneNamespace compares a namespace on a worker with one on the same PostgreSQL without Citus.
func BenchmarkOneNamespace(b *testing.B) {
	r := newRig(b, 1, roomy)
	b.Setenv("HALFPAST_TEST_PG_BIN", pgtest.CitusBinaries())
	plainNode := apitest.StartOn(b, pgtest.Own(b, pgtest.DirOnDisk(b), roomy), apitest.InDefault) // where the cluster is
	plain := []*apitest.Client{(&rig{t: b, node: plainNode}).namespace("shop")}
	onCitus := []*apitest.Client{r.namespace("shop")}
	coordinator, worker := newMeter(r.Coordinator.PID(b)), newMeter(r.Workers[0].PID(b))
	for _, c := range slices.Concat(plain, onCitus) {
		c.Put(loadTopic+"/groups/g", `{"mode": "shared", "lease": "1h"}`).Want(201)
	}

	b.Run("idle", func(b *testing.B) {
		_, shares := workload{}.measure(b, 2*time.Second, nil, coordinator)
		samples{"coordinator-%cpu": {100 * shares[0]}}.report(b)
	})
	for _, w := range []workload{serial, single, batch, drain} {
		b.Run(w.name, func(b *testing.B) {
			length := time.Second / 2
			if w.name == drain.name { // so that the backlog lasts
				length /= 2
			}
			figures := samples{}
			for range rounds {
				without, _ := w.measure(b, length, plain)
				with, shares := w.measure(b, length, onCitus, coordinator, worker)
				figures.add("plain-msg/s", without)
				figures.add("citus-msg/s", with)
				figures.add("ratio", with/without)
				figures.add("coordinator-%cpu", 100*shares[0])
				figures.add("worker-%cpu", 100*shares[1])
			}
			figures.report(b)
		})
	}

	b.Run("sql", func(b *testing.B) {
		figures := samples{}
		for range rounds {
			without, with := sqlRate(b, plainNode.DatabaseURL), sqlRate(b, r.Coordinator.URL())
			figures.add("plain-msg/s", without)
			figures.add("citus-msg/s", with)
			figures.add("ratio", with/without)
		}
		figures.report(b)
	})

	// Hints between nodes go through the coordinator.
	b.Run("two-nodes", func(b *testing.B) {
		_, shares := single.measure(b, 2*time.Second, append(onCitus, in(r.addNode(), "shop")), coordinator)
		samples{"coordinator-%cpu": {100 * shares[0]}}.report(b)
	})
}

// BenchmarkSimulatedScaling stands in for more machines by making each worker a small one: it is held to a share of a
// processor. Each worker in use has one namespace, with the same load.
func BenchmarkSimulatedScaling(b *testing.B) {
	const workers, share, length, rounds = 3, 0.08, 1500 * time.Millisecond, 9
	r := newRig(b, workers, roomy)
	var namespaces []*apitest.Client
	meters := []*meter{newMeter(r.Coordinator.PID(b))}
	for i := range workers {
		name := fmt.Sprint("team", i)
		namespaces = append(namespaces, r.namespace(name))
		own, _ := r.workerOf(name)
		meters = append(meters, newMeter(own.PID(b)))
	}
	for _, w := range []workload{single, batch} {
		w.measure(b, 0, namespaces) // to connect and prepare at full speed
	}
	ctx, release := context.WithCancel(b.Context())
	var holds sync.WaitGroup
	defer holds.Wait()
	defer release()
	for _, m := range meters[1:] {
		holds.Go(func() { m.holdTo(ctx, share) })
	}

	for _, w := range []workload{single, batch} {
		b.Run(w.name, func(b *testing.B) {
			figures := samples{}
			for round := range rounds {
				lone := round % workers // in turn, so that none has more upkeep to do than the others
				one, alone := w.measure(b, length, namespaces[lone:lone+1], meters...)
				three, shares := w.measure(b, length, namespaces, meters...)
				figures.add("one-msg/s", one)
				figures.add("three-msg/s", three)
				figures.add("ratio", three/one)
				figures.add("one-worker-%cpu", 100*alone[1+lone])
				figures.add("three-workers-%cpu", 100*(shares[1]+shares[2]+shares[3]))
				figures.add("coordinator-%cpu", 100*shares[0])
			}
			figures.report(b)
		})
	}
}
