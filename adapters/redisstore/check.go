package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/oncemill/oncemill/dedup"
)

// reviewInterval is how long settings that have passed are relied on. They can be
// changed on a running server, and a failover brings in another server's.
const reviewInterval = time.Minute

// Check returns nil if every primary answers and has settings that keep keys, and
// Redis takes a write.
func (s *Store) Check(ctx context.Context) error {
	if err := s.reviewSettings(ctx); err != nil {
		return err
	}
	return unavailable(ctx, "checking Redis", s.client.Set(ctx, s.prefix+":check", "", time.Second).Err())
}

func (s *Store) reviewSettingsIfDue(ctx context.Context) error {
	if last := s.acceptedAt.Load(); last != nil && time.Since(*last) < reviewInterval {
		return nil
	}
	return s.reviewSettings(ctx)
}

// reviewSettings refuses a server as unavailable: no message is to blame, and each
// can run once the settings are mended.
func (s *Store) reviewSettings(ctx context.Context) error {
	servers, err := s.describeServers(ctx)
	if err != nil {
		return unavailable(ctx, "reading Redis's settings", err)
	}
	for _, server := range servers {
		if err := errors.Join(s.refuseEviction(server), s.refuseNoAppendOnlyFile(server)); err != nil {
			s.acceptedAt.Store(nil)
			return fmt.Errorf("%w: Redis can lose keys, whose events would be applied again: %w", dedup.ErrUnavailable, err)
		}
	}
	s.acceptedAt.Store(new(time.Now()))
	return nil
}

// refuseEviction passes no policy but noeviction on a server with a memory limit.
// The keys have an expiry, so the volatile policies evict them too.
func (s *Store) refuseEviction(info server) error {
	const accept = ", or set redisstore.Config.AllowEviction"
	switch policy := info["Memory"]["maxmemory_policy"]; {
	case s.allowEviction, policy == "noeviction", info["Memory"]["maxmemory"] == "0":
		return nil
	case policy == "":
		return errors.New("it does not report its maxmemory-policy: allow the INFO command" + accept)
	default:
		return errors.New("it has maxmemory-policy " + policy + ": change that to noeviction" + accept)
	}
}

func (s *Store) refuseNoAppendOnlyFile(info server) error {
	const accept = ", or set redisstore.Config.AllowNoAppendOnlyFile"
	switch enabled := info["Persistence"]["aof_enabled"]; {
	case s.allowNoAppendOnlyFile, enabled == "1":
		return nil
	case enabled == "":
		return errors.New("it does not report whether it keeps an append-only file: allow the INFO command" + accept)
	default:
		return errors.New("it has appendonly no: change that to yes" + accept)
	}
}

// server is the answer to INFO, by section and field, or nil if it was refused.
// Hosted services that forbid CONFIG still allow INFO.
type server map[string]map[string]string

// keptFor returns how long the server has surely kept every key that has not
// expired, and false if it shows no sign of a loss.
func (s server) keptFor() (time.Duration, bool) {
	if evicted := s["Stats"]["evicted_keys"]; evicted != "" && evicted != "0" {
		return 0, true
	}
	uptime, err := strconv.Atoi(s["Server"]["uptime_in_seconds"])
	// Redis subtracts two times in whole seconds, which can add most of one.
	return time.Duration(max(uptime-1, 0)) * time.Second, err == nil && s["Persistence"]["aof_enabled"] == "0"
}

func (s *Store) describeServers(ctx context.Context) ([]server, error) {
	var (
		mu      sync.Mutex
		servers []server
	)
	err := s.eachPrimary(ctx, func(ctx context.Context, primary redis.Cmdable) error {
		info, err := primary.InfoMap(ctx).Result()
		if redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "unknown command") {
			info, err = nil, nil
		}
		mu.Lock()
		defer mu.Unlock()
		servers = append(servers, info)
		return err
	})
	return servers, err
}

// eachPrimary calls fn concurrently.
func (s *Store) eachPrimary(ctx context.Context, fn func(context.Context, redis.Cmdable) error) error {
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, primary *redis.Client) error { return fn(ctx, primary) })
	}
	return fn(ctx, s.client)
}
