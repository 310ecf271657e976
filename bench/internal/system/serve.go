package system

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/halfpast/halfpast/bench/internal/rig"
)

// The servers that this program runs in a process of their own.
const (
	serveCeiling  = "ceiling"
	serveNATS     = "nats"
	serveBareLoop = "bare-loop"
)

// Serve is the other side of [rig.Turn.Helper]. It runs until ctx ends.
func Serve(ctx context.Context, args []string) error {
	switch {
	case len(args) == 1 && args[0] == serveCeiling:
		return runCeiling(ctx)
	case len(args) == 2 && args[0] == serveNATS:
		return runNATS(ctx, args[1])
	case len(args) == 3 && args[0] == serveBareLoop:
		return runBareLoop(ctx, args[1], args[2])
	}
	return fmt.Errorf("cannot serve %q", args)
}

// Ceiling is Halfpast's HTTP server and router with a handler that does nothing. It can only be published to.
func Ceiling(t *rig.Turn) System {
	return &Topic{Nodes: []*rig.Process{t.Helper(serveCeiling)}, Name: "bench"}
}

func runCeiling(ctx context.Context) error {
	discard := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusCreated)
	}
	router := chi.NewRouter()
	router.Post("/v1/topics/{topic}/messages", discard)
	router.Post("/v1/publish", discard)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	fmt.Printf("The ceiling%shttp://%s\n", rig.ReadyPrefix, listener.Addr())
	if err := http.Serve(listener, router); ctx.Err() == nil {
		return err
	}
	return nil
}

func runNATS(ctx context.Context, dir string) error {
	server, err := natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, NoSigs: true,
		JetStream: true, StoreDir: dir, SyncAlways: true,
	})
	if err != nil {
		return err
	}
	server.Start()
	defer server.Shutdown()
	if !server.ReadyForConnections(time.Minute) {
		return errors.New("NATS did not start")
	}
	fmt.Printf("NATS%s%s\n", rig.ReadyPrefix, server.ClientURL())
	<-ctx.Done()
	return nil
}
