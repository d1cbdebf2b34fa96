# shellcheck shell=bash disable=SC2034,SC2154 # with-servers shares its variables

# A Redis whose settings the tests of redisstore change, which would fail the others on a shared one.

# shellcheck source=/dev/null
. "$scripts/servers/redis.sh"

variable=ONCEMILL_TEST_REDIS_SPARE_URL
