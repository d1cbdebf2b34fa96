// Bench measures oncemill against the textbook inbox on PostgreSQL and MySQL, and prints the
// tables of docs/performance.md. `make bench` runs it.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"time"

	"github.com/google/uuid"
)

type options struct {
	url      string // of PostgreSQL
	mySQLURL string
	only     *regexp.Regexp
	duration time.Duration
	pairs    int
	accounts int
	keys     int
	chart    string
	profile  string
}

func main() {
	uuid.EnableRandPool() // or making the IDs would cost a system call each
	o := options{url: os.Getenv("ONCEMILL_TEST_POSTGRES_URL"), mySQLURL: os.Getenv("ONCEMILL_TEST_MYSQL_URL"), only: regexp.MustCompile("")}
	flag.Func("only", "run the rows whose names match this regular expression", func(pattern string) (err error) {
		o.only, err = regexp.Compile(pattern)
		return err
	})
	flag.DurationVar(&o.duration, "duration", 2*time.Second, "length of each run")
	flag.IntVar(&o.pairs, "pairs", 5, "pairs of runs for each row")
	flag.IntVar(&o.accounts, "accounts", 100_000, "accounts in the bank")
	flag.IntVar(&o.keys, "keys", 10_000_000, "keys in the large table, or 0 to leave it out")
	flag.StringVar(&o.chart, "chart", "", "write an SVG chart to this file")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := o.main(ctx, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (o options) main(ctx context.Context, out io.Writer) error {
	switch {
	case o.url == "" || o.mySQLURL == "":
		return errors.New("ONCEMILL_TEST_POSTGRES_URL and ONCEMILL_TEST_MYSQL_URL must be set: run `make bench`")
	case o.pairs < 1 || o.duration <= 0 || o.accounts < 1 || o.accounts > 1_000_000:
		return errors.New("-pairs and -duration must be positive, and -accounts from 1 to 1,000,000")
	}
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	if err := o.describe(ctx, out); err != nil {
		return err
	}
	rows, err := o.throughput(ctx, out)
	if err == nil && o.chart != "" {
		err = os.WriteFile(o.chart, chart(rows), 0o644)
	}
	if err == nil && o.only.MatchString("latency") {
		err = o.latency(ctx, out)
	}
	if err == nil && o.only.MatchString("large table") && o.keys > 0 {
		err = o.largeTable(ctx, out)
	}
	return cmp.Or(err, ctx.Err())
}

func (o options) describe(ctx context.Context, out io.Writer) error {
	for _, delay := range []time.Duration{0, time.Millisecond} {
		pool, err := connect(ctx, o.url, "public", &link{delay: delay})
		if err != nil {
			return err
		}
		defer pool.Close()

		const pings = 200
		began := time.Now()
		for range pings {
			if err := pool.Ping(ctx); err != nil {
				return err
			}
		}
		fmt.Fprintf(out, "A round trip with %v added takes %v.\n", delay, (time.Since(began) / pings).Round(time.Microsecond))
		if delay == 0 {
			continue
		}

		var settings string
		err = pool.QueryRow(ctx, `SELECT string_agg(name || '=' || current_setting(name), ', ')
			FROM unnest(ARRAY['server_version', 'fsync', 'synchronous_commit', 'shared_buffers', 'max_wal_size']) name`).Scan(&settings)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, settings)
	}

	db, err := openMySQL(o.mySQLURL, "", mySQL, &link{})
	if err != nil {
		return err
	}
	defer db.Close()
	var settings string
	err = db.QueryRowContext(ctx, `SELECT CONCAT('MySQL: version=', @@version, ', innodb_flush_log_at_trx_commit=', @@innodb_flush_log_at_trx_commit,
		', log_bin=', @@log_bin, ', innodb_buffer_pool_size=', @@innodb_buffer_pool_size)`).Scan(&settings)
	fmt.Fprintln(out, settings)
	return err
}
