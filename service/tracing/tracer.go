// Package tracing exports a span for each MCP request, under OpenTelemetry's
// semantic conventions for MCP.
package tracing

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	name = "mcplimit"
	// flushTime is how long a collector may delay the shutdown.
	flushTime = 3 * time.Second
)

// Tracer makes spans and exports them in the background. Spans that find its
// queue full are dropped, so a collector can never delay a call.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// Open starts to export over OTLP/HTTP, as the OTEL_* variables say. collector,
// if not nil, replaces their endpoint. failed is told of each error.
func Open(ctx context.Context, collector *url.URL, failed func(error)) (*Tracer, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(failed))
	var options []otlptracehttp.Option
	if collector != nil {
		options = append(options, otlptracehttp.WithEndpointURL(collector.String()))
	}
	about, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", name)), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("exporting spans: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(about))
	return &Tracer{provider, provider.Tracer(name)}, nil
}

// Close exports the spans that are left.
func (t *Tracer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
