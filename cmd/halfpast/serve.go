package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	_ "net/http/pprof" // registers on the default mux, which only --pprof serves
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/handlers"
)

// stopTimeout is how long requests in progress get once the stop has begun. It is under the 10 s that Docker waits.
const stopTimeout = 8 * time.Second

func (c *serveCommand) Run(ctx context.Context) error {
	// By default SIGHUP kills a process, yet service managers and renewal hooks send it to ask for a reload.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)

	settings, err := c.settings()
	if err != nil {
		return err
	}
	server := &http.Server{ReadHeaderTimeout: 15 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 128 << 10}
	handlers.AllowHangUps(server)
	var certificate *certificate
	if c.TLSCert != "" {
		certificate, err = loadCertificate(c.TLSCert, c.TLSKey)
		if err != nil {
			return err
		}
		server.TLSConfig = &tls.Config{GetCertificate: certificate.get}
	}
	listener, err := net.Listen("tcp", c.Listen) // first, so that a port in use is found before anything starts
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()

	log := c.logger()
	uuid.EnableRandPool()
	if c.Pprof != "" {
		go func() { log.Error("the profiler stopped", "error", http.ListenAndServe(c.Pprof, nil)) }()
	}
	drain := &drain{period: c.DrainPeriod, log: log}
	ctx = drain.delay(ctx)
	err = c.withDatabase(ctx, log, func(ctx context.Context, where database) error {
		db, err := c.connect(ctx, where)
		if err != nil {
			return err
		}
		defer db.Close()
		n, err := c.newNode(ctx, db, settings, log, drain)
		if err != nil {
			return err
		}
		defer n.tracer.Close()
		defer n.namespaces.Close()
		if certificate != nil {
			n.background = append(n.background, func(ctx context.Context) { certificate.watch(ctx, hangUps, n.trouble) })
		}
		drain.serving.Store(true)
		return n.run(ctx, server, listener)
	})
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil // told to stop while starting
	}
	return err
}

// run serves until ctx ends. Then it ends waits and streams, lets requests finish, and stops the background work.
func (n *node) run(ctx context.Context, server *http.Server, listener net.Listener) (err error) {
	var background sync.WaitGroup
	defer background.Wait()
	working, stopWork := context.WithCancel(context.Background())
	defer stopWork()
	for _, run := range n.background {
		background.Go(func() { run(working) })
	}

	server.Handler = n.handler
	server.ErrorLog = handlers.ErrorLog(n.log, n.trouble)
	scheme, serve := "http", server.Serve
	if server.TLSConfig != nil {
		scheme, serve = "https", func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	failed := make(chan error, 1)
	go func() { failed <- serve(listener) }()
	n.log.Info("serving", "address", listener.Addr().String(), "version", currentVersion(), "pooler", n.repo.Pooled())
	fmt.Printf("Halfpast is ready at %s://%s\n", scheme, listener.Addr())

	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	n.log.Info("stopping")
	n.namespaces.Drain()
	stopping, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if server.Shutdown(stopping) != nil {
		n.log.Warn("closing connections that did not finish in time")
		_ = server.Close()
	}
	return err
}
