package redisstore

import "github.com/oncemill/oncemill/dedup"

// LeaserOf returns the back end under a store.
func LeaserOf(s *Store) dedup.Leaser { return leaser{s} }

// AgeReview makes the latest review of the settings as old as it may get.
func AgeReview(s *Store) { s.acceptedAt.Store(new(s.acceptedAt.Load().Add(-reviewInterval))) }
