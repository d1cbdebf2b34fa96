// Package web serves the examples' HTTP endpoints, on loopback only.
package web

import (
	"log"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/oncemill/oncemill/consumer"
)

// Observe serves Prometheus metrics and the worker's health checks.
func Observe(worker *consumer.Worker) error {
	exporter, err := prometheus.New()
	if err != nil {
		return err
	}
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(exporter)))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.Handle("GET /livez", worker.Liveness())
	mux.Handle("GET /readyz", worker.Readiness())
	url, err := Serve(mux)
	if err != nil {
		return err
	}
	log.Printf("serving %s/metrics, /livez and /readyz; Ctrl-C drains and stops", url)
	return nil
}

// Serve serves handler on a free port until the program ends.
func Serve(handler http.Handler) (url string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { log.Fatal(server.Serve(listener)) }()
	return "http://" + listener.Addr().String(), nil
}
