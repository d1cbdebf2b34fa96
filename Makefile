PKG ?= ./...
TESTFLAGS ?=
ARGS ?=
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64

.PHONY: help test conformance lint demo bench chaos dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

test: ## Test with the race detector, on real servers (PKG=./test/stores TESTFLAGS='-run Lease')
	@exec scripts/test "$(PKG)" $(TESTFLAGS)

# An installed server would be of any version, so these are the pinned ones.
conformance: export ONCEMILL_SERVERS = postgres pgbouncer mariadb mariadb-spare moto redis redis-cluster
conformance: export ONCEMILL_SOURCES = micromamba apt compose
conformance: ## Test the stores, letters and outbox on MariaDB and PostgreSQL 18
	@ONCEMILL_TEST_POSTGRES_URL= ONCEMILL_TEST_PGBOUNCER_URL= ONCEMILL_TEST_MYSQL_URL= ONCEMILL_TEST_MYSQL_SPARE_URL= \
		exec scripts/test './test/stores ./test/outbox' $(TESTFLAGS)

# golangci-lint's cache is keyed by content and holds absolute paths. One shared with another
# checkout reports findings in that one's files, and misses their exclusions once it is gone.
# nice leaves the cores to the campaign, which .ci/run runs at the same time.
lint: export GOLANGCI_LINT_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/oncemill-lint$(CURDIR)
lint: ## Run go vet and golangci-lint (PKG=./dedup)
	nice scripts/each-module "$(PKG)" go vet {}
	nice scripts/each-module "$(PKG)" golangci-lint run {}

demo: ## Kill workers at random and count lost and doubled credits; needs only Go (ARGS=-h)
	go run ./examples/demo $(ARGS)

bench: ## Measure against the textbook inbox on PostgreSQL and MySQL (ARGS=-h)
	@ONCEMILL_SERVERS='postgres mysql' exec scripts/with-servers "$$(go tool -C test -n bench)" $(ARGS)

# The campaign crashes a server of its own, and needs only the programs.
chaos: ## Run the campaign of faults and its controls (STORE=sqlstore-mysql SEED=7 EVENTS=50000 FAULTS=100 FREEZE=130s)
	@ONCEMILL_TEST_POSTGRES_URL= ONCEMILL_TEST_MYSQL_URL= ONCEMILL_SERVERS=$(if $(findstring mysql,$(STORE)),mysql,postgres) \
		ONCEMILL_SOURCES='installed micromamba' exec scripts/with-servers \
		go run -C test ./chaos $(STORE:%=-store %) $(SEED:%=-seed %) $(EVENTS:%=-events %) $(FAULTS:%=-faults %) $(FREEZE:%=-freeze %)

dist: ## Build the command for each platform into dist/, with checksums (TARGETS=linux/amd64)
	@scripts/dist $(TARGETS)
