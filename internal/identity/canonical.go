package identity

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxNesting bounds the work, since each level reads all that it holds.
const maxNesting = 64

// CanonicalJSON returns a digest of a JSON value in which space, escapes and the
// order of members do not count, and the order of arrays and a number's digits do.
// The digest is stored, so it can never change.
//
// It reports false for what is not JSON or nests deeper than maxNesting, and for text
// that is not Unicode, in which decoding would make different strings equal.
func CanonicalJSON(payload []byte) (digest []byte, ok bool) {
	payload = bytes.TrimPrefix(payload, []byte("\ufeff"))
	if !json.Valid(payload) {
		return nil, false
	}
	sum, ok := digestOf(gjson.ParseBytes(bytes.TrimSpace(payload)))
	if !ok {
		return nil, false
	}
	return sum[:], true
}

// digestOf is [CanonicalJSON] for what is known to be JSON, with nothing around it.
func digestOf(value gjson.Result) (digest [sha256.Size]byte, ok bool) {
	text, ok := appendCanonical(slices.Grow(make([]byte, 0, 512), len(value.Raw)), value, 0)
	return sha256.Sum256(text), ok
}

// appendCanonical writes a value as encoding/json would write it from a map. Decoding into one
// takes several times as long, for every message.
func appendCanonical(text []byte, value gjson.Result, depth int) (_ []byte, ok bool) {
	switch {
	case value.Type == gjson.String && mayBeRewritten(value.Raw):
		quoted, _ := json.Marshal(value.Str) // a string cannot fail
		return append(text, quoted...), !strings.ContainsRune(value.Str, utf8.RuneError)
	case value.Type != gjson.JSON:
		return append(text, value.Raw...), true
	case depth == maxNesting:
		return text, false
	}

	members := make([]element, 0, 8)
	for name, value := range value.ForEach {
		members = append(members, element{name, value})
	}
	isObject := value.IsObject()
	if isObject {
		slices.SortStableFunc(members, func(a, b element) int { return strings.Compare(a.name.Str, b.name.Str) })
	}
	text = append(text, value.Raw[0])
	for i, m := range members {
		if i > 0 {
			text = append(text, ',')
		}
		if isObject {
			if text, ok = appendCanonical(text, m.name, depth); !ok {
				return text, false
			}
			text = append(text, ':')
		}
		if text, ok = appendCanonical(text, m.value, depth+1); !ok {
			return text, false
		}
	}
	return append(text, value.Raw[len(value.Raw)-1]), true
}

type element struct{ name, value gjson.Result } // an array's have no name

func mayBeRewritten(raw string) bool {
	for _, c := range []byte(raw) {
		if c == '\\' || c == '<' || c == '>' || c == '&' || c >= utf8.RuneSelf {
			return true
		}
	}
	return false
}
