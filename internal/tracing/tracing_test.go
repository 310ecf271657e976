package tracing_test

import (
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/tracing"
)

func TestTracingThatIsOffAllocatesNothing(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318")
	t.Setenv("OTEL_SDK_DISABLED", "TRUE")
	tracer := tracing.FromEnvironment(t.Context(), "test", func(err error) { t.Error(err) })
	if tracer != nil {
		t.Fatal("tracing is on")
	}
	group := &mq.Group{}
	message := &mq.Message{}
	check := &api.CheckRequest{}
	allocations := testing.AllocsPerRun(10, func() {
		span, _ := tracer.In("default").Publish("publish", "orders", mq.Trace{}, nil)
		span.EndWith(nil)
		tracer.Deliver(group, message, 1).End("")
		tracer.Push(group, message, 1).Inject(nil)
		tracer.Check(check).End("")
	})
	if allocations != 0 {
		t.Errorf("got %v allocations", allocations)
	}
}

func TestVariablesThatWouldLoseEverySpanAreReported(t *testing.T) {
	for name, value := range map[string]string{
		"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_TRACES_EXPORTER": "zipkin", "OTEL_EXPORTER_OTLP_ENDPOINT": "localhost:4318",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("OTEL_TRACES_EXPORTER", "otlp")
			t.Setenv(name, value)
			var reported string
			tracer := tracing.FromEnvironment(t.Context(), "test", func(err error) { reported = err.Error() })
			if tracer != nil || !strings.Contains(reported, name) {
				t.Errorf("got the tracer %v and the report %q", tracer, reported)
			}
		})
	}
}
