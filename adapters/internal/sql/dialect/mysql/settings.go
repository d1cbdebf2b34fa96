package mysql

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

// MySQL has no setting that ends with a transaction. So the store changes the session's
// when it takes a connection, and changes them back before the pool sees it again.

const (
	isolationLevel = `/*!80000 @@SESSION.transaction_isolation */ /*M!100600 @@SESSION.tx_isolation */`

	// isDemoted counts, although an administrator could write in spite of it.
	isDemoted = `CONCAT(@@read_only) NOT IN ('0', 'OFF')`

	isReadOnly = `(` + isDemoted + ` OR @@innodb_read_only
		OR /*!80000 @@transaction_read_only */ /*M! @@tx_read_only */)`
)

// setting is a session's variable, and an expression for its value.
type setting struct{ variable, value string }

// ownSettings make the store's own statements mean the same in any session.
var ownSettings = []setting{
	{"@@sql_mode", `'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'`},
	{"@@sql_auto_is_null", "0"},
	{"@@sql_big_selects", "1"},
	{"@@sql_safe_updates", "0"},
	{"@@sql_select_limit", "18446744073709551615"},
	{"@@max_sort_length", "4096"},
	{"@@foreign_key_checks", "1"},
	{"@@unique_checks", "1"},
	{"/*!80000 @@information_schema_stats_expiry */ /*M! @oncemill_unused */", "0"}, // or an estimate can be a day old
	{"@@innodb_lock_wait_timeout", seconds(2 * engine.Timeout)},
}

// settings is a statement that changes a session, and one that changes it back.
type settings struct{ change, restore string }

// newSettings has the server end the session if it says nothing for idle, unless the server
// is stricter already. A frozen process would otherwise hold its locks for ever.
func newSettings(isolation sql.IsolationLevel, idle time.Duration, more ...setting) settings {
	var save, change, restore []string
	for _, s := range append([]setting{
		{isolationLevel, `'` + strings.ReplaceAll(strings.ToUpper(isolation.String()), " ", "-") + `'`},
		{"@@wait_timeout", `CAST(LEAST(@@wait_timeout, ` + seconds(idle) + `) AS UNSIGNED)`},
	}, more...) {
		saved := savedAs(s.variable)
		save, change, restore = append(save, saved+" = "+s.variable), append(change, s.variable+" = "+s.value), append(restore, s.variable+" = "+saved)
	}
	return settings{
		change:  `SET ` + assert(`NOT `+isReadOnly, "read-only") + `, ` + strings.Join(append(save, change...), ", "),
		restore: `SET ` + strings.Join(restore, ", ") + `, @oncemill_locks = RELEASE_ALL_LOCKS()`,
	}
}

// savedAs returns the user variable that has a setting's own value while the store has the session.
func savedAs(variable string) string { return "@oncemill_" + variableName.FindString(variable) }

var variableName = regexp.MustCompile(`[a-z_]+`)

func seconds(d time.Duration) string { return fmt.Sprint(int64((d + time.Second - 1) / time.Second)) }

// assert returns a part of a SET that changes nothing, and fails with codeWrongValue unless
// condition is true. Outside a stored program, SQL has no conditional error.
func assert(condition, otherwise string) string {
	return `@@sql_notes = IF(` + condition + `, IF(@@sql_notes, 'ON', 'OFF'), '` + otherwise + `')`
}

// apply closes the connection if it fails.
func (d *database) apply(ctx context.Context, conn *sql.Conn, s settings) error {
	ctx, cancel := context.WithTimeout(ctx, engine.Timeout)
	defer cancel()
	atHome, err := d.home(ctx, conn)
	if err == nil {
		_, err = conn.ExecContext(ctx, s.change+atHome)
	}
	if err != nil {
		discard(conn)
	}
	switch code := codeOf(err); {
	case code == codeWrongValue && strings.Contains(err.Error(), "'read-only'"):
		return errReadOnly
	case code == codeWrongValue && strings.Contains(err.Error(), "'elsewhere'"):
		return errElsewhere
	case code == codeSyntax: // it has run neither comment in isolationLevel
		return fmt.Errorf("the server must be MySQL 8.0 or MariaDB 10.6, or later: %w", err)
	default:
		return err
	}
}

// home is the database where the store first found its tables. USE outlasts its sender's hold on
// a connection, and another database has other keys.
type home struct {
	name  []byte
	check string // the end of a SET that fails in any other
}

// home returns its check, or "" while there are no tables.
func (d *database) home(ctx context.Context, conn *sql.Conn) (string, error) {
	if d.atHome.Load() == nil {
		var name string
		err := conn.QueryRowContext(ctx, `SELECT HEX(DATABASE()) FROM information_schema.tables
			WHERE table_schema = DATABASE() AND table_name = '`+d.options.Schema+`_migrations'`).Scan(&name)
		if errors.Is(err, sql.ErrNoRows) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		decoded, _ := hex.DecodeString(name) // it is the server's own hex
		d.atHome.CompareAndSwap(nil, &home{decoded, ", " + assert(`HEX(DATABASE()) = '`+name+`'`, "elsewhere")})
	}
	return d.atHome.Load().check, nil
}

// undo also gives up the session's named locks. No transaction may be open: turning
// autocommit back on would commit it.
func (s settings) undo(ctx context.Context, conn *sql.Conn) {
	if _, err := conn.ExecContext(ctx, s.restore); err != nil {
		discard(conn)
	}
}

// discard closes a connection, so that the server rolls back and unlocks whatever it has.
func discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn }) // that error is the way to ask
}
