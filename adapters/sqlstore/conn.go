package sqlstore

import (
	"database/sql"
	sqldriver "database/sql/driver"
	"reflect"

	"github.com/oncemill/oncemill/internal/txstore"
)

// release gives conn back to its pool, or closes it if cause has spoiled it.
func release(conn *sql.Conn, cause error) {
	if txstore.Spoils(cause) {
		_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
	}
	_ = conn.Close() // it fails only if database/sql has dropped the connection already
}

// confirmed fails if conn has just committed without its standby.
//
// database/sql passes on no warnings, and this package must not import a driver, so
// it reaches pgx's by reflection. With any other driver it finds nothing.
func confirmed(conn *sql.Conn) error {
	var canceled bool
	err := conn.Raw(func(driverConn any) error {
		pgxConn := get(reflect.ValueOf(driverConn).MethodByName("Conn"))
		if !pgxConn.IsValid() {
			return nil
		}
		if pgConn := get(pgxConn.MethodByName("PgConn")); pgConn.IsValid() {
			canceled = txstore.WaitWasCanceled(get(pgConn.MethodByName("Frontend")))
		}
		return nil
	})
	switch {
	case err != nil:
		return txstore.OutcomeUnknown(err)
	case canceled:
		return txstore.ErrWaitCanceled
	default:
		return nil
	}
}

// get calls a method that takes nothing and returns a pointer. For any other, or for
// nil, it returns the zero Value.
func get(method reflect.Value) reflect.Value {
	if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 1 {
		return reflect.Value{}
	}
	if result := method.Call(nil)[0]; result.Kind() == reflect.Pointer && !result.IsNil() {
		return result
	}
	return reflect.Value{}
}

// sqliteConn is a querier that implements [txstore.OpenMode].
type sqliteConn struct {
	querier
	conn *sql.Conn
}

// ReadOnly reports false with a driver that cannot tell.
func (c sqliteConn) ReadOnly() (readOnly bool) {
	_ = c.conn.Raw(func(driverConn any) (err error) {
		if file, ok := driverConn.(interface{ IsReadOnly(string) (bool, error) }); ok {
			readOnly, err = file.IsReadOnly("main")
		}
		return err
	})
	return readOnly
}
