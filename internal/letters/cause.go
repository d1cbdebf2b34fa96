package letters

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// NoCause is the cause of a letter without an error.
	NoCause = "(no error recorded)"
	// OtherCauses stands for those that a summary has no room for.
	OtherCauses = "(other causes)"

	// causeEnds is how many characters a long cause keeps of each end. A wrapped error
	// says at its end what went wrong.
	causeEnds = 150
)

// Cause returns what the errors of one fault have in common: their first line, with "#" for
// each ID, amount, time or address. Status and error codes stay. It is never empty, and is
// visible text with single spaces, so it can be copied from a page or a terminal into a filter.
func Cause(lastError string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(lastError[:min(len(lastError), MaxErrorSize)]), "\n")
	cause := Visible(fold(strings.Join(strings.Fields(line), " ")))
	if cause == "" {
		return NoCause
	}
	if utf8.RuneCountInString(cause) > 2*causeEnds {
		all := []rune(cause)
		return string(all[:causeEnds]) + "…" + string(all[len(all)-causeEnds:])
	}
	return cause
}

// fold replaces each word that has a digit, and is no code.
func fold(line string) string {
	var (
		folded   strings.Builder
		label    string // the last word that says something
		labelEnd int
	)
	folded.Grow(len(line))
	for at := 0; at < len(line); {
		end, hasDigit := wordAt(line, at)
		switch word := line[at:end]; {
		case word == "":
			folded.WriteByte(line[at])
			end++
		case !hasDigit:
			if folded.WriteString(word); word != "with" && word != "is" && word != "was" {
				label, labelEnd = word, end
			}
		case strings.EqualFold(label, "http") && line[labelEnd:at] == "/": // its version
			folded.WriteString(word)
		case isCode(strings.ToLower(label), line[labelEnd:at], word, line[end:]):
			folded.WriteString(word)
			label = ""
		default:
			folded.WriteByte('#')
			label = ""
		}
		at = end
	}
	return folded.String()
}

// wordAt takes in any further digits that punctuation joins to a number, as in 10.0.0.1:5432.
func wordAt(line string, at int) (end int, hasDigit bool) {
	for end = at; end < len(line); end++ {
		switch c := line[end]; {
		case isDigit(c):
			hasDigit = true
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', c == '_', c == '-':
		case hasDigit && strings.IndexByte(".,:+", c) >= 0 && end+1 < len(line) && isDigit(line[end+1]):
		default:
			return end, hasDigit
		}
	}
	return end, hasDigit
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// isCode goes by the word before a number and the gap between them, or by the text after it.
// In doubt it says yes: a fault that is split in two does less harm than two that are taken for one.
func isCode(label, gap, word, after string) bool {
	n, err := strconv.Atoi(word)
	status := http.StatusText(n)
	switch {
	case label == "sqlstate":
		return len(word) == 5
	case err != nil || len(word) > 4:
		return false
	case strings.HasSuffix(label, "status"), strings.HasSuffix(label, "code"), label == "errno", label == "error" && gap == " ":
		return true
	case status == "":
		return false
	default:
		return n >= http.StatusMultipleChoices && slices.Contains(beforeStatus, label) ||
			len(after) > len(status) && strings.EqualFold(after[1:1+len(status)], status)
	}
}

var beforeStatus = []string{"http", "error", "failed", "response", "responded", "returned", "replied", "answered"}
