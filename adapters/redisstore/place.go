package redisstore

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/oncemill/oncemill/internal/letters"
)

type (
	locator = letters.Locator
	marker  = letters.Marker
	watcher = letters.Watcher
)

// stampScript returns the stamp. If there is none, its argument becomes that, unless it is empty.
var stampScript = redis.NewScript(`
local stamp = redis.call('GET', KEYS[1])
if not stamp and ARGV[1] ~= '' then redis.call('SET', KEYS[1], ARGV[1]) end
return stamp or ARGV[1]`)

func (s *Store) locate(ctx context.Context, stamp bool) (place letters.Place, err error) {
	place = letters.Place{Kind: letters.Redis, Prefix: s.prefix}
	switch client := s.client.(type) {
	case interface{ Options() *redis.ClusterOptions }:
		o := client.Options()
		place.Address, place.TLS, place.Cluster = strings.Join(o.Addrs, ","), o.TLSConfig != nil, true
	case interface{ Options() *redis.Options }:
		o := client.Options()
		place.Database, place.TLS = strconv.Itoa(o.DB), o.TLSConfig != nil
		if o.Network != "unix" && strings.Contains(o.Addr, ":") { // a client of Sentinel has a word there
			place.Address = o.Addr
		}
	}

	if stamp {
		place.Stamp = rand.Text()
	}
	place.Stamp, err = stampScript.Run(ctx, s.client, []string{s.prefix + ":stamp"}, place.Stamp).Text()
	return place, unavailable(ctx, "identifying the server", err)
}
