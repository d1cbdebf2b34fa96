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
	c := canonical{text: make([]byte, 0, len(value.Raw))}
	c.add(value, 0)
	return sha256.Sum256(c.text), !c.failed
}

// canonical writes a value as encoding/json would write it from a map. Decoding into one
// takes several times as long, for every message.
type canonical struct {
	text   []byte
	failed bool
}

type element struct{ name, value gjson.Result } // an array's have no name

func (c *canonical) add(value gjson.Result, depth int) {
	switch {
	case value.Type == gjson.String && strings.ContainsFunc(value.Raw, mayBeRewritten):
		c.failed = c.failed || strings.ContainsRune(value.Str, utf8.RuneError)
		quoted, _ := json.Marshal(value.Str) // a string cannot fail
		c.text = append(c.text, quoted...)
	case value.Type != gjson.JSON:
		c.text = append(c.text, value.Raw...)
	case depth == maxNesting:
		c.failed = true
	default:
		c.addContainer(value, depth)
	}
}

func mayBeRewritten(r rune) bool {
	return r == '\\' || r == '<' || r == '>' || r == '&' || r >= utf8.RuneSelf
}

func (c *canonical) addContainer(container gjson.Result, depth int) {
	members := make([]element, 0, 8)
	for name, value := range container.ForEach {
		members = append(members, element{name, value})
	}
	isObject := container.IsObject()
	if isObject {
		slices.SortStableFunc(members, func(a, b element) int { return strings.Compare(a.name.Str, b.name.Str) })
	}
	c.text = append(c.text, container.Raw[0])
	for i, m := range members {
		if i > 0 {
			c.text = append(c.text, ',')
		}
		if isObject {
			c.add(m.name, depth)
			c.text = append(c.text, ':')
		}
		c.add(m.value, depth+1)
	}
	c.text = append(c.text, container.Raw[len(container.Raw)-1])
}
