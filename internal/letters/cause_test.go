package letters

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACauseFoldsWhatVariesAndKeepsCodes(t *testing.T) {
	long := strings.Repeat("calling the bank: ", 40)
	for text, want := range map[string]string{
		"order ord_7 (9f1c-aaaa) is short by 503.50 at 10.0.0.7:5432\nstack 1": "order # (#) is short by # at #",
		"account 401 has 503 cents":                       "account # has # cents",
		"want 500, got 503":                               "want #, got #",
		"error: 12 is too few":                            "error: # is too few",
		"postal code 94107":                               "postal code #",
		"charging order 17: status 503":                   "charging order #: status 503",
		"status was 401 after 3 tries":                    "status was 401 after # tries",
		"StatusCode: 429, RequestID: 4f2":                 "StatusCode: 429, RequestID: #",
		`{"status_code":402,"amount":402}`:                `{"status_code":402,"amount":#}`,
		"POST /orders/404: 502 Bad Gateway":               "POST /orders/#: 502 Bad Gateway",
		"HTTP/1.1 503":                                    "HTTP/1.1 503",
		"GET http://10.0.0.1/404":                         "GET http://#/#",
		"the bank responded with 503":                     "the bank responded with 503",
		"Error 1062: Duplicate entry '17'":                "Error 1062: Duplicate entry '#'",
		"deadlock detected in process 9 (SQLSTATE 40P01)": "deadlock detected in process # (SQLSTATE 40P01)",
		" a\t b\x00\xff\r\nc":                             `a b\x00\xff`,
		" \n":                                             NoCause,
		long + "status 503":                               long[:150] + "…" + long[len(long)-140:] + "status 503",
	} {
		assert.Equal(t, want, Cause(text))
	}
}
