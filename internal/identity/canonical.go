package identity

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"unicode/utf8"
)

// CanonicalJSON returns a digest of a JSON value in which space, escapes and the
// order of members do not count, and the order of arrays and a number's digits do.
// The digest is stored, so it can never change.
//
// It reports false for what is not JSON, and for text that is not Unicode, in
// which decoding would make different strings equal.
func CanonicalJSON(payload []byte) (digest []byte, ok bool) {
	payload = bytes.TrimPrefix(payload, []byte("\ufeff"))
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil || len(bytes.Trim(payload[decoder.InputOffset():], " \t\r\n")) > 0 {
		return nil, false
	}
	canonical, err := json.Marshal(value)
	if err != nil || bytes.ContainsRune(canonical, utf8.RuneError) {
		return nil, false
	}
	sum := sha256.Sum256(canonical)
	return sum[:], true
}
