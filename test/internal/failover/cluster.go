//go:build unix

package failover

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/internal/testkit"
)

// ProgramsVariable names the directory of PostgreSQL's programs.
const ProgramsVariable = "ONCEMILL_TEST_POSTGRES_BIN"

// standbyName is how a primary knows the standby that its commits wait for.
const standbyName = "standby"

var baseSettings = []string{
	"listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200", "log_min_error_statement=panic",
	"max_wal_size=128MB", "wal_keep_size=128MB", "wal_retrieve_retry_interval=100ms", "synchronous_standby_names=" + standbyName,
}

// A Cluster is a primary, and a streaming standby for which each commit waits. A
// standby that is promoted gets a new one, so a cluster can fail over many times.
// It has one database, and cannot create another.
//
// Addr and URL may be called at any time. Other calls must not overlap.
type Cluster struct {
	bin, logs string
	settings  []string
	servers   []*server // all that there have been
	endpoint  *endpoint

	primary, standby *server
	demoted          *server        // nil unless the latest change was a switchover
	replication      *testkit.Proxy // from the standby to the primary
	resume           func()
}

// Start is [New] for a cluster that goes when the test ends. It skips the test if
// PostgreSQL's programs are not at hand.
func Start(tb testing.TB, settings ...string) *Cluster {
	tb.Helper()
	testkit.PostgresURL(tb) // to skip or fail as other tests do without servers
	bin := os.Getenv(ProgramsVariable)
	if bin == "" {
		tb.Skipf("needs PostgreSQL's programs: set %s to the directory of initdb", ProgramsVariable)
	}
	c, err := New(tb.Context(), bin, tb.TempDir(), settings...)
	require.NoError(tb, err)
	tb.Cleanup(c.Close)
	return c
}

// New starts a cluster from the programs in the directory bin. Each server writes
// a file in the directory logs, and has the settings, such as "fsync=off". The
// caller must close the cluster.
func New(ctx context.Context, bin, logs string, settings ...string) (*Cluster, error) {
	// A directory on the PATH may have links to only some of the programs.
	initdb, err := filepath.EvalSymlinks(filepath.Join(bin, "initdb"))
	if err != nil {
		return nil, err
	}
	c := &Cluster{bin: filepath.Dir(initdb), logs: logs, settings: slices.Concat(baseSettings, settings), resume: func() {}}
	c.primary = c.newServer()
	err = c.primary.create(ctx, "initdb", "--username", "postgres", "--auth", "trust", "--encoding", "UTF8", "--locale", "C",
		"--no-sync", "--wal-segsize", "2")
	if err == nil {
		// The templates are two thirds of what each standby would copy and sync.
		err = c.primary.exec(ctx, `SET synchronous_commit = local`, `UPDATE pg_database SET datistemplate = false`,
			`DROP DATABASE template0`, `DROP DATABASE template1`)
	}
	if err == nil {
		err = c.addStandby(ctx)
	}
	if err == nil {
		c.endpoint, err = listen(c.primary.addr())
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the servers and removes their data.
func (c *Cluster) Close() {
	if c.endpoint != nil {
		c.endpoint.close()
	}
	if c.replication != nil {
		c.replication.Close()
	}
	for _, s := range c.servers {
		s.close()
	}
}

// Addr returns the host and port at which new connections reach the writer.
func (c *Cluster) Addr() string { return c.endpoint.listener.Addr().String() }

// URL returns the superuser's URL for Addr. It has a query, to add to with "&".
func (c *Cluster) URL() string { return url(c.Addr()) }

// Stall keeps all further WAL from the standby, which stays connected. Commits
// then wait, until Resume or Promote.
func (c *Cluster) Stall() { _, c.resume = c.replication.Stall() }

// Resume ends a stall.
func (c *Cluster) Resume() { c.resume() }

// AwaitCommits returns once at least n commits are waiting for the standby.
func (c *Cluster) AwaitCommits(ctx context.Context, n int) error {
	return c.primary.await(ctx, fmt.Sprintf("%d commits to wait for the standby", n),
		`SELECT count(*) >= $1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'`, n)
}

// Restart crashes the primary and has it recover. A stall goes on, and the commits
// that were waiting become visible, though the standby lacks them.
func (c *Cluster) Restart(ctx context.Context) error {
	c.primary.crash()
	return c.primary.start(ctx)
}

// Promote kills the primary and makes the standby the writer. What the standby had
// not received is lost.
func (c *Cluster) Promote(ctx context.Context) error {
	c.primary.crash()
	defer c.primary.close() // removing its data can take long, and must not prolong the outage
	return c.replacePrimary(ctx, nil)
}

// Switchover makes the standby the writer, and loses nothing. The old primary
// keeps its idle connections and refuses their writes with SQLSTATE 25006, until
// the next Promote or Switchover. The standby must not be stalled.
func (c *Cluster) Switchover(ctx context.Context) error {
	if err := c.fence(ctx); err != nil {
		return err
	}
	if err := c.awaitStandby(ctx); err != nil {
		return err
	}
	return c.replacePrimary(ctx, c.primary)
}

// Misdirect sends new connections to the standby, as stale DNS would, until
// restore is called. Unlike a demoted primary, that server is in recovery. It has
// replayed all that was committed before.
func (c *Cluster) Misdirect(ctx context.Context) (restore func(), err error) {
	if err := c.awaitStandby(ctx); err != nil {
		return nil, err
	}
	c.endpoint.point(c.standby.addr())
	return func() { c.endpoint.point(c.primary.addr()) }, nil
}

// fence makes the primary read-only, and ends the transactions that began before.
func (c *Cluster) fence(ctx context.Context) error {
	if err := c.primary.exec(ctx, `ALTER SYSTEM SET default_transaction_read_only = on`, `SELECT pg_reload_conf()`); err != nil {
		return err
	}

	// A new session has the setting only once the old ones have been told of it.
	err := until(ctx, "the primary to turn read-only", func() (bool, error) {
		setting, err := c.primary.text(ctx, `SHOW default_transaction_read_only`)
		return setting == "on", err
	})
	if err != nil {
		return err
	}
	fenced, err := c.primary.text(ctx, `SELECT now()::text`)
	if err != nil {
		return err
	}
	return c.primary.await(ctx, "the last writers to end", `SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity
		WHERE backend_type = 'client backend' AND xact_start < $1::text::timestamptz`, fenced)
}

func (c *Cluster) replacePrimary(ctx context.Context, demoted *server) error {
	c.replication.Close() // with the WAL that a stall holds
	if c.demoted != nil {
		c.demoted.crash()
		defer c.demoted.close()
	}
	c.primary, c.demoted = c.standby, demoted
	if err := c.primary.exec(ctx, `SELECT pg_promote(wait => false)`); err != nil {
		return err
	}
	if err := c.primary.await(ctx, "the promotion", `SELECT NOT pg_is_in_recovery()`); err != nil {
		return err
	}
	if err := c.addStandby(ctx); err != nil {
		return err
	}
	c.endpoint.point(c.primary.addr())
	return nil
}

func (c *Cluster) addStandby(ctx context.Context) (err error) {
	if c.replication, err = testkit.NewTCPProxy(c.primary.addr()); err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(c.replication.Addr())
	if err != nil {
		return err
	}
	c.standby = c.newServer(fmt.Sprintf("primary_conninfo=host=%s port=%s user=postgres application_name=%s", host, port, standbyName))
	err = c.standby.create(ctx, "pg_basebackup", "--dbname", url(c.primary.addr()), "--write-recovery-conf",
		"--checkpoint", "fast", "--wal-method", "fetch", "--no-sync", "--no-manifest")
	if err != nil {
		return err
	}
	return c.primary.await(ctx, "the standby to connect", `SELECT count(*) > 0 FROM pg_stat_replication WHERE sync_state = 'sync'`)
}

// awaitStandby returns once the standby has replayed what the primary has flushed,
// which it learns from a commit that waits for as much.
func (c *Cluster) awaitStandby(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.primary.exec(ctx, `BEGIN READ WRITE; SET LOCAL synchronous_commit = remote_apply;
		SELECT pg_logical_emit_message(true, 'failover', ''); COMMIT`)
}

func (c *Cluster) newServer(settings ...string) *server {
	log := filepath.Join(c.logs, fmt.Sprintf("postgres-%d.log", len(c.servers)))
	s := &server{bin: c.bin, log: log, settings: slices.Concat(c.settings, settings)}
	c.servers = append(c.servers, s)
	return s
}
