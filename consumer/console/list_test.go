package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

const (
	causeLinks = `class="cause" href="([^"]*)"`
	cancelLink = `id="cancel" href="([^"]*)"`
)

func TestEveryCauseOpensTheLettersThatItCounts(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		for i, text := range []string{"order 1: timeout", "order 2: timeout", "order 3: timeout again", "status 503", "status 401", "", "a\x00\xff & b=c"} {
			f.park(text, events(fmt.Sprint(i), 1)...)
		}
		f.parkWith(func(l *letters.Letter) { l.Key.Consumer = "billing " }, "order 4: timeout", events("other", 1)...)
		for i := range 45 {
			f.park("z"+strings.Repeat("z", i), events(fmt.Sprint("z", i), 1)...)
		}

		first := f.get("/causes")
		require.Contains(t, first.text(), "53 letters with 52 causes 2 order #: timeout billing · first parked 2000-01-01 00:00:00 UTC")
		second := f.get(f.links(first, `rel="next" href="([^"]*)"`)[0])
		causes := append(f.links(first, causeLinks), f.links(second, causeLinks)...)
		require.Len(t, causes, 52)
		require.Contains(t, f.get("/causes?error=timeout").text(), "4 letters with 3 causes 2 order #: timeout billing")
		require.Contains(t, f.get("/causes?consumer=billing+").text(), "1 letter with 1 cause")
		require.Equal(t, []string{"1", "2"}, f.get(causes[0]).all(listed))
		for _, cause := range append(causes[1:7], causes[51]) {
			require.Len(t, f.get(cause).all(listed), 1, cause)
		}
		discard := f.links(f.get(causes[0]), `id="discard-all" href="([^"]*)"`)[0]
		require.Contains(t, f.form(discard).confirm().text(), "Discarded 2 letters")
	})
}

func TestClosingAllSaysThatItLeavesWaitingLettersOut(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.parkWith(func(l *letters.Letter) { l.OrderingKey = "a" }, "boom", events("head", 1)...)
		behind := letters.New(event("behind", "behind"), dedup.Key{Consumer: "billing", ID: "behind"}, true)
		behind.OrderingKey = "a"
		_, err := letters.Of(f.store).Letters.Append(t.Context(), &behind)
		require.NoError(t, err)
		for _, page := range []string{"/discard", "/done"} {
			require.Regexp(t, ` 1 letter\b.* leaves out 1 waiting letter`, f.get(page+"?all=1").text())
			require.Contains(t, f.get(page+"?cause="+url.QueryEscape(letters.NoCause)).text(), "Nothing to close This leaves out 1 waiting letter")
			require.NotContains(t, f.get(page+"?state=waiting").text(), "leaves out")
		}
	})
}

func TestAListHasATotalAndAWayBack(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 53)...)
		f.park("other", events("other", 1)...)
		list := f.get("/letters?page=2&consumer=billing+&source=%09orders&error=+boom+")
		require.Contains(t, list.text(), "51 to 53 of 53")
		require.Contains(t, f.get("/letters?consumer=billing").text(), "1 to 50 of 54")
		require.Empty(t, list.all(`value="(\d+)"[^>]* checked`))
		ticked := f.get(f.links(list, `id="tick" href="([^"#]*)`)[0])
		require.Equal(t, []string{"51", "52", "53"}, ticked.all(`value="(\d+)"[^>]* checked`))

		const filtered = "/letters?consumer=billing&error=boom&source=orders"
		for _, all := range f.links(list, `id="\w+-all" href="([^"]*)"`) {
			require.Equal(t, []string{filtered}, f.links(f.get(all), cancelLink))
		}
		for _, page := range []string{"/preview", "/discard", "/done"} {
			chosen := f.get(page + "?id=51&from=" + url.QueryEscape(list.all(`name="from" value="([^"]*)"`)[0]))
			require.Equal(t, []string{strings.Replace(filtered, "&source", "&page=2&source", 1)}, f.links(chosen, cancelLink))
			require.Equal(t, []string{"/letters/51"}, f.links(f.get(page+"?id=51"), cancelLink))
		}
	})
}

func TestABadFilterKeepsTheForm(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", events("e", 1)...)
		for _, page := range []string{"/letters", "/causes"} {
			for bad, want := range map[string]string{"metadata=tenant": "name=value", "state=gone": "The state is", "page=x": "The page is"} {
				r := f.send(http.MethodGet, page+"?error=boom&"+bad, nil, nil)
				require.Equal(t, http.StatusBadRequest, r.status)
				require.Contains(t, r.text(), want)
				require.Equal(t, []string{"boom"}, r.all(`name="error" value="([^"]*)"`))
				require.NotContains(t, r.body, "/discard")
			}
		}
	})
}
