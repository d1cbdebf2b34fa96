package session

import (
	"database/sql"
	"reflect"
)

// ConnectorOf returns the struct that makes db's connections, and the path of its package. For a
// wrapper that is the wrapper's, whatever [sql.DB.Driver] says. The path is "" if it cannot tell.
func ConnectorOf(db *sql.DB) (connector reflect.Value, path string) {
	if db == nil {
		return connector, ""
	}
	if connector = reflect.ValueOf(db).Elem().FieldByName("connector"); connector.Kind() != reflect.Interface {
		return connector, ""
	}
	if connector = reflect.Indirect(connector.Elem()); connector.Kind() == reflect.Struct && connector.Type().PkgPath() == "database/sql" {
		connector = reflect.Indirect(reflect.ValueOf(db.Driver())) // which has no connector of its own
	}
	if connector.Kind() != reflect.Struct {
		return connector, ""
	}
	return connector, connector.Type().PkgPath()
}
