package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/adapters/internal/sql/session"
)

// This file reaches the parts of pgx that database/sql does not pass on. It takes
// reflection, since a program on another driver must not have to link this one.

// pipelined is a database whose driver is pgx's.
type pipelined struct{ database }

// CommitAndClaim implements [session.Pipeliner].
func (pipelined) CommitAndClaim(ctx context.Context, conn *sql.Conn, claim *engine.Claim) (claimed bool, err error) {
	lost := conn.Raw(func(driverConn any) error {
		results := sendBatch(ctx, driverConn, engine.Statement{SQL: CommitAndBegin}, engine.Statement{SQL: claim.SQL(LockKeys)}, claim.Insert)
		tag, failure := results.exec()
		switch {
		case MayNotPrepare(failure, claim):
			err = engine.ErrCannotChain
		case failure != nil:
			err = commitFailed(failure)
		case tag != "COMMIT":
			err = session.ErrEnded
		case waitWasCanceled(driverConn): // before a notice from the claim can hide it
			err = ErrWaitCanceled
		default:
			_, _ = results.exec() // what follows fails if the lock has
			inserted := claim.Inserted(results.row())
			claimed = inserted == nil || errors.Is(inserted, sql.ErrNoRows)
		}
		claimed = results.close() == nil && claimed
		return nil
	})
	return claimed, cmp.Or(lost, err)
}

// batchResults is a pgx.BatchResults.
type batchResults struct{ reflect.Value }

func sendBatch(ctx context.Context, driverConn any, statements ...engine.Statement) batchResults {
	conn := get(reflect.ValueOf(driverConn), "Conn")
	send := method(conn, "SendBatch")
	batch := reflect.New(send.Type().In(2).Elem())
	for _, s := range statements {
		method(batch, "Queue").CallSlice([]reflect.Value{batch, reflect.ValueOf(s.SQL), reflect.ValueOf(s.Args)})
	}
	return batchResults{send.Call([]reflect.Value{conn, reflect.ValueOf(&ctx).Elem(), batch})[0].Elem()}
}

func (r batchResults) exec() (tag string, err error) {
	out := method(r.Value, "Exec").Call([]reflect.Value{r.Value})
	err, _ = out[1].Interface().(error)
	return out[0].Interface().(fmt.Stringer).String(), err
}

func (r batchResults) row() engine.Row {
	return method(r.Value, "QueryRow").Call([]reflect.Value{r.Value})[0].Interface().(engine.Row)
}

func (r batchResults) close() error { return r.Interface().(interface{ Close() error }).Close() }

// waitWasCanceled is [WaitWasCanceled] for any driver. With one that is not pgx's it finds nothing.
func waitWasCanceled(driverConn any) bool {
	return WaitWasCanceled(get(reflect.ValueOf(pgConnOf(driverConn)), "Frontend"))
}

type pgConn interface{ Close(context.Context) error }

// pgConnOf returns the *pgconn.PgConn under a driver's connection, or nil.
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
	call := method(receiver, name)
	if !call.IsValid() || call.Type().NumIn() != 1 || call.Type().NumOut() != 1 {
		return reflect.Value{}
	}
	if result := call.Call([]reflect.Value{receiver})[0]; result.Kind() == reflect.Pointer && !result.IsNil() {
		return result
	}
	return reflect.Value{}
}

// methods has each one that has been looked for, which takes longer than to call it.
var methods sync.Map

type methodKey struct {
	receiver reflect.Type
	name     string
}

// method returns a function whose first argument is the receiver, or the zero Value.
func method(receiver reflect.Value, name string) reflect.Value {
	key := methodKey{receiver.Type(), name}
	found, known := methods.Load(key)
	if !known {
		found, _ = receiver.Type().MethodByName(name)
		methods.Store(key, found)
	}
	return found.(reflect.Method).Func
}
