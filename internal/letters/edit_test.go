package letters

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnEditOfJSONObeysAByteOrderMark(t *testing.T) {
	for _, edited := range []string{`"😀"`, "\ufeff\"😀\"", "\xff\xfe\"\x00\x3d\xd8\x00\xde\"\x00", "\xfe\xff\x00\"\xd8\x3d\xde\x00\x00\""} {
		text, err := CheckEdit([]byte("{}"), []byte(edited))
		require.NoError(t, err)
		require.Equal(t, `"😀"`, string(text))

		kept, err := CheckEdit([]byte("not JSON"), []byte(edited))
		require.NoError(t, err)
		require.Equal(t, edited, string(kept))
	}
	for _, broken := range []string{"\xff", "\xff\xfe", "\xff\xfe1\x002", "{"} {
		_, err := CheckEdit([]byte("{}"), []byte(broken))
		require.ErrorContains(t, err, "the new one is not")
	}
}

func TestACheckNamesThePlaceOfAMistake(t *testing.T) {
	for _, c := range []struct{ original, edited, want string }{
		{`{"a": 1,}`, "{\r\n\"é\": 1,}", "line 2, column 8, invalid character '}'"},
		{`{a: 1}`, `a`, "line 1, column 1"},
		{"\ufeff[1, 2", "[1,\n2\n\n", "ends too early, at line 2, column 2"},
		{"cents=1", `{"cents": “1”}`, "line 1, column 11, invalid character '“'"},
		{`{}`, `{"a": "b`, "ends too early, at line 1, column 9"},
		{`{}`, "{\"name\": \"Zo\xeb\"}", "line 1, column 13, a byte is not UTF-8"},
	} {
		_, err := CheckEdit([]byte(c.original), []byte(c.edited))
		require.ErrorContains(t, err, c.want)
	}
	for _, text := range []string{"[INFO] paid", "[2026-03-01] paid", "[17] paid", "{name} has paid", "\n{\x08\x01"} {
		_, err := CheckEdit([]byte(text), []byte(text+"."))
		require.NoError(t, err, "%q is not meant as JSON", text)
	}
}
