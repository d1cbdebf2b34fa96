package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
)

type charge struct {
	ID    string `json:"id"`
	Order order  `json:"order"`
}

// paymentAPI stands in for a payment provider, and so uses nothing of oncemill.
// It knows a repeated request by its Idempotency-Key alone, and charges any other.
type paymentAPI struct {
	mu      sync.Mutex
	charges []charge
	byKey   map[string]charge
}

func newPaymentAPI() *paymentAPI { return &paymentAPI{byKey: map[string]charge{}} }

func (p *paymentAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var o order
	if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
		http.Error(w, "the body must be an order", http.StatusBadRequest)
		return
	}
	c := p.charge(r.Header.Get("Idempotency-Key"), o)
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(c) // a client that misses it asks again
}

func (p *paymentAPI) charge(key string, o order) charge {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first, repeated := p.byKey[key]; repeated && key != "" {
		return first
	}
	c := charge{ID: fmt.Sprintf("charge-%d", len(p.charges)+1), Order: o}
	p.charges = append(p.charges, c)
	p.byKey[key] = c
	return c
}

// ledger returns every charge that was made.
func (p *paymentAPI) ledger() []charge {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.charges)
}
