package identity_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
		{`{"a":1,"a":2}`}, {`{"a":2,"a":1}`}, {`{"a":2}`},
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

	for _, payload := range []string{``, `paid`, `{"a":1} {"a":2}`, `{"a":1}}`, "\"M\xfcller\"", `"\ud800"`, `"\ud800\u0041"`, "\"<\xfc\""} {
		_, ok := identity.CanonicalJSON([]byte(payload))
		assert.False(t, ok, payload)
	}
}

func TestCanonicalJSONIsWhatEncodingJSONWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	space := func() string { return pick("", "", " ", "\r\n\t") }
	text := func() string {
		return pick("", "a", "Z", "é", `\u00e9`, `\"`, `\\`, `\/`, "<", "&", `\n`, `\u0000`, "\x7f", "\u2028", "😀", `\ud83d\ude00`, "}", "],")
	}
	var value func(depth int) string
	value = func(depth int) string {
		var parts []string
		switch kind := random.IntN(4); {
		case kind == 0 || depth == 0:
			return pick("0", "-0", "1.50", "1E+3", "9007199254740993", "true", "false", "null", `"`+text()+text()+`"`)
		case kind == 1:
			for range random.IntN(4) {
				parts = append(parts, space()+value(depth-1)+space())
			}
			return "[" + strings.Join(parts, ",") + space() + "]"
		default:
			for _, n := range random.Perm(random.IntN(11)) {
				parts = append(parts, fmt.Sprintf(`%s"%s%d"%s:%s%s`, space(), text(), n, space(), space(), value(depth-1)))
			}
			return "{" + strings.Join(parts, ",") + space() + "}"
		}
	}
	for range 500 {
		payload := space() + value(3) + space()
		decoder := json.NewDecoder(strings.NewReader(payload))
		decoder.UseNumber()
		var decoded any
		require.NoError(t, decoder.Decode(&decoded))
		written, err := json.Marshal(decoded)
		require.NoError(t, err)

		digest, _ := identity.CanonicalJSON([]byte(payload))
		want := sha256.Sum256(written)
		require.Equal(t, want[:], digest, payload)
	}
}

func TestCanonicalJSONStopsAtItsDepth(t *testing.T) {
	for depth, want := range map[int]bool{64: true, 65: false, 100_000: false} {
		_, ok := identity.CanonicalJSON([]byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)))
		assert.Equal(t, want, ok, depth)
	}
}

func BenchmarkCanonicalJSON(b *testing.B) {
	payload := []byte(`{"memo":"` + strings.Repeat("x", 160) + `","account":12345,"cents":500}`)
	for b.Loop() {
		identity.CanonicalJSON(payload)
	}
}
