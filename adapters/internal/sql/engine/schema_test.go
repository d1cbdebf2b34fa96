package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyMacrosAreFilledIn(t *testing.T) {
	schema := Schema{own: &SQL{Macros: map[string]string{"table": "s.@", "now": "now()", "now+": "{now} + @"}}}
	for template, want := range map[string]string{
		"SELECT {now} FROM {keys}, {table x1};": "SELECT now() FROM s.keys, s.x1;",
		"{now+ $1}{now+$2}":                     "now() + $1now() + $2",
		`'{}' '{1,2}' '{"a": {now}}'`:           `'{}' '{1,2}' '{"a": now()}'`,
		"now} {now":                             "now} {now",
		"":                                      "",
	} {
		assert.Equal(t, want, schema.SQL(template))
	}
}
