package identity_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oncemill/oncemill/internal/identity"
)

func TestCanonicalJSON(t *testing.T) {
	// Each row spells one value, and no two rows the same.
	rows := [][]string{
		{`{"a":1,"to":"a/é"}`, `{"to":"a\/\u00e9","a":1}`, "\ufeff{ \"\\u0061\": 1,\r\n\"to\": \"a/é\" }\r\n\r\n"},
		{`{"a":{"x":1,"y":[{"p":1,"q":2}]}}`, `{"a":{"y":[{"q":2,"p":1}],"x":1}}`},
		{`"<😀>"`, `"\u003c\ud83d\ude00\u003e"`},
		{`[1,2]`}, {`[2,1]`},
		{`1`}, {`1.0`}, {`1e0`}, {`"1"`},
		{`9007199254740992`}, {`9007199254740993`},
		{`{}`}, {`{"a":null}`}, {`{"A":null}`},
	}
	seen := map[string]string{}
	for _, row := range rows {
		first, _ := identity.CanonicalJSON([]byte(row[0]))
		assert.Empty(t, seen[string(first)], row[0])
		seen[string(first)] = row[0]
		for _, spelling := range row {
			digest, ok := identity.CanonicalJSON([]byte(spelling))
			assert.True(t, ok, spelling)
			assert.Equal(t, first, digest, spelling)
		}
	}

	for _, payload := range []string{``, `paid`, `{"a":1} {"a":2}`, `{"a":1}}`, "\"M\xfcller\"", `"\ud800"`} {
		_, ok := identity.CanonicalJSON([]byte(payload))
		assert.False(t, ok, payload)
	}
}
