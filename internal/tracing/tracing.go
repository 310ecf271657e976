// Package tracing makes OpenTelemetry spans of what happens to a message, and sends them over OTLP. A nil Tracer is
// tracing turned off: its methods return at once, and allocate nothing.
//
// The package is the server's own and is not meant for import by users.
package tracing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// flushTimeout is how long a stopping node waits for its collector. It fits in what the node's own stop leaves of the
// 10 s that Docker waits.
const flushTimeout = time.Second

// Tracer makes spans. It is safe for concurrent use.
type Tracer struct {
	provider  *sdktrace.TracerProvider
	tracer    trace.Tracer
	namespace string
}

// FromEnvironment returns the tracer that the OTEL_* variables ask for, or nil if they ask for none. Tracing never
// stops a node, as a platform may set those variables for all that it runs: report is told of variables that cannot be
// used, and of spans that could not be sent.
func FromEnvironment(ctx context.Context, version string, report func(error)) *Tracer {
	on, err := wanted()
	var tracer *Tracer
	if on {
		otel.SetErrorHandler(otel.ErrorHandlerFunc(report))
		tracer, err = newTracer(ctx, version)
	}
	if err != nil {
		report(fmt.Errorf("tracing is off: %w", err))
	}
	return tracer
}

func newTracer(ctx context.Context, version string) (*Tracer, error) {
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "halfpast"), attribute.String("service.version", version)),
		resource.WithTelemetrySDK(), resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_*: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter))
	return &Tracer{provider: provider, tracer: provider.Tracer("halfpast")}, nil
}

// wanted reads the variables that the SDK leaves to its caller. It refuses those that would lose every span.
func wanted() (bool, error) {
	setting := func(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }
	exporter := setting("OTEL_TRACES_EXPORTER")
	endpoint := cmp.Or(setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), setting("OTEL_EXPORTER_OTLP_ENDPOINT"))
	protocol := cmp.Or(setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), setting("OTEL_EXPORTER_OTLP_PROTOCOL"))
	switch {
	case setting("OTEL_SDK_DISABLED") == "true" || exporter == "none" || exporter == "" && endpoint == "":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; use otlp or none", exporter)
	case protocol != "" && protocol != "http/protobuf":
		return false, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; use http/protobuf, which a collector takes on port 4318", protocol)
	case endpoint != "" && !isHTTP(endpoint):
		return false, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT is not a URL; write one such as http://collector:4318")
	}
	return true, nil
}

func isHTTP(endpoint string) bool {
	u, err := url.Parse(endpoint)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// In returns a tracer whose spans name a namespace.
func (t *Tracer) In(namespace string) *Tracer {
	if t == nil {
		return nil
	}
	return &Tracer{provider: t.provider, tracer: t.tracer, namespace: namespace}
}

// Close sends the spans that are left.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
