package sqlstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"reflect"

	"github.com/oncemill/oncemill/internal/txstore"
)

// release gives conn back to its pool, or closes it if cause has spoiled it.
func release(conn *sql.Conn, cause error) {
	if txstore.Spoils(cause) {
		_ = conn.Raw(func(driverConn any) error {
			// Under stdlib.OpenDBFromPool, a bad connection only goes back to pgx's pool.
			if pgConn := pgConnOf(driverConn); pgConn != nil {
				ctx, cancel := txstore.Detach(context.Background())
				defer cancel()
				_ = pgConn.Close(ctx)
			}
			return sqldriver.ErrBadConn
		})
	}
	_ = conn.Close() // it fails only if database/sql has dropped the connection already
}

// confirmed fails if conn has just committed without its standby. database/sql
// passes on no warnings, so with any driver but pgx's it finds nothing.
func confirmed(conn *sql.Conn) error {
	var canceled bool
	err := conn.Raw(func(driverConn any) error {
		if pgConn := pgConnOf(driverConn); pgConn != nil {
			canceled = txstore.WaitWasCanceled(get(reflect.ValueOf(pgConn), "Frontend"))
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

type pgConn interface{ Close(context.Context) error }

// pgConnOf returns the *pgconn.PgConn under a driver's connection, or nil. It takes
// reflection, since this package must not import a driver.
func pgConnOf(driverConn any) pgConn {
	value := get(get(reflect.ValueOf(driverConn), "Conn"), "PgConn")
	if !value.IsValid() {
		return nil
	}
	conn, _ := reflect.TypeAssert[pgConn](value)
	return conn
}

// get calls a method that takes nothing and returns a pointer. For any other, or for
// nil, it returns the zero Value.
func get(receiver reflect.Value, name string) reflect.Value {
	if !receiver.IsValid() {
		return reflect.Value{}
	}
	method := receiver.MethodByName(name)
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
