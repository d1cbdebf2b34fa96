package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/oncemill/oncemill/dedup/httpdedup"
	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/must"
)

// newClient returns a client that gives each POST one Idempotency-Key, and retries
// it under that key for long enough to outlast a server's restart.
func newClient() *http.Client {
	transport := must.Get(httpdedup.NewTransport(nil, httpdedup.TransportConfig{
		MaxAttempts: 100,
		Backoff:     50 * time.Millisecond,
		MaxBackoff:  2 * time.Second,
	}))
	return &http.Client{Transport: transport}
}

// post sends an order, and returns what the server created for it.
func post[T any](ctx context.Context, client *http.Client, url string, o order) (created T, err error) {
	body, err := json.Marshal(o)
	if err != nil {
		return created, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return created, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return created, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusCreated {
		return created, fmt.Errorf("POST %s: %s", url, resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&created)
	return created, err
}
