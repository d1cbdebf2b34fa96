package letters

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxEditSize is above the limit of every broker.
const MaxEditSize = 16 << 20

// CheckEdit catches what a broken pipeline or an editor does to a payload. If either payload is
// [MeantAsJSON], the new one must be valid, and it obeys and removes a byte order mark.
func CheckEdit(original, edited []byte) ([]byte, error) {
	if len(edited) == 0 {
		return nil, errors.New("the new payload is empty")
	}
	wasValid, text := json.Valid(original), withoutMark(edited)
	if !wasValid && !MeantAsJSON(original) && !MeantAsJSON(edited) {
		return edited, nil
	}
	err := CheckJSON(text)
	if err == nil && utf8.Valid(original) {
		err = checkUTF8(text)
	}
	switch {
	case err == nil:
		return text, nil
	case wasValid:
		return nil, fmt.Errorf("the original payload is JSON and the new one is not: %w", err)
	default:
		return nil, fmt.Errorf("the new payload is not valid JSON: %w", err)
	}
}

// jsonStart matches an object, though its first name may be misquoted, or an array.
var jsonStart = regexp.MustCompile(`^\x{feff}?\s*(\{\s*(["'“}]|\w+"?\s*:|$)|\[\s*(["'{[\]]|-?\d+(\.\d+)?\s*(,|\]\s*$|$)|$))`)

// MeantAsJSON reports whether a payload starts as JSON does, however it goes on.
func MeantAsJSON(payload []byte) bool { return jsonStart.Match(payload[:min(len(payload), 1024)]) }

func withoutMark(payload []byte) []byte {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(payload)%2 == 0 && order.Uint16(payload) == 0xfeff {
			units := make([]uint16, len(payload)/2-1)
			_, _ = binary.Decode(payload[2:], order, units) // the sizes agree
			return []byte(string(utf16.Decode(units)))
		}
	}
	return bytes.TrimPrefix(payload, []byte("\ufeff"))
}

// CheckJSON names the place of a payload's first mistake.
func CheckJSON(payload []byte) error {
	// With a line end after it, a mistake in the last byte differs from an early end.
	err := json.Unmarshal(append(slices.Clip(payload), '\n'), new(json.RawMessage))
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	switch {
	case !ok:
		return err
	case syntax.Offset > int64(len(payload)):
		return fmt.Errorf("it ends too early, at %s", placeOf(payload, len(bytes.TrimRight(payload, " \t\r\n"))))
	}
	at := int(max(syntax.Offset-1, 0))
	if r, _ := utf8.DecodeRune(payload[at:]); r >= utf8.RuneSelf { // of which the error shows one byte
		return fmt.Errorf("at %s, invalid character %q", placeOf(payload, at), r)
	}
	return fmt.Errorf("at %s, %w", placeOf(payload, at), err)
}

// checkUTF8 catches a file saved in a code page, whose letters a handler would read as U+FFFD.
func checkUTF8(payload []byte) error {
	for at := 0; at < len(payload); {
		r, size := utf8.DecodeRune(payload[at:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("at %s, a byte is not UTF-8", placeOf(payload, at))
		}
		at += size
	}
	return nil
}

func placeOf(payload []byte, at int) string {
	before := payload[:at]
	return fmt.Sprintf("line %d, column %d", 1+bytes.Count(before, []byte("\n")), 1+utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]))
}
