package docs

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Words are counted as by `wc -w README.md docs/*.md`.
func TestTheManualStaysShort(t *testing.T) {
	t.Parallel()
	words := 0
	for _, page := range pages(t) {
		if page == "README.md" || path.Dir(page) == "docs" {
			words += len(strings.Fields(read(t, page)))
		}
	}
	require.LessOrEqual(t, words, 30_700, "say fewer things, or move reference detail to godoc or the command's help")
}

func TestTheREADMELinksToEveryPage(t *testing.T) {
	t.Parallel()
	readme := read(t, "README.md")
	for _, page := range pages(t) {
		if path.Dir(page) == "docs" && !strings.Contains(readme, "]("+page+")") {
			t.Errorf("it does not link to %s", page)
		}
	}
}
