package console_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/internal/letters"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page in this `directory`")

// addSampleDay makes up a day of traffic, with an incident in it.
func (f fixture) addSampleDay() {
	random, now := rand.New(rand.NewPCG(1, 1)), time.Now()
	for hour := range 24 {
		busy := 1.3 + math.Sin(float64(hour-8)/3.8) + random.Float64()/4
		for name, size := range map[string]float64{"billing": 90, "receipts": 55} {
			start := now.Truncate(time.Hour).Add(time.Duration(hour-23) * time.Hour)
			failed := map[string]map[int]int{"billing": {12: 9, 17: 40, 18: 85, 19: 30, 20: 20}, "receipts": {14: 6}}[name][hour]
			f.db.Exec(f.t, `INSERT INTO `+f.db.Table("counts")+` (id, consumer, starts_at, width_us, echo, processed, failed, expires_at)
				VALUES ($1, $2, $3, $4, false, $5, $6, $7)`,
				random.Int64(), name, f.db.Time(start), time.Hour.Microseconds(), int(size*busy), failed, f.db.Time(now.Add(time.Hour)))
		}
	}

	var batch []letters.Letter
	for _, c := range []struct {
		consumer, cause string
		n               int
		hoursAgo, over  float64
	}{
		{"billing", "no exchange rate for CHF (order %d)", 31, 5, 1.2},
		{"billing", "ledger: account %d is closed", 9, 11, 5},
		{"billing", "charging order %d: context deadline exceeded", 4, 3, 1},
		{"receipts", "rendering receipt %d: no billing address", 6, 9, 4},
	} {
		for range c.n {
			order := 48100 + 7*len(batch)
			msg := event(fmt.Sprintf("order-%d-paid", order), fmt.Sprintf(`{"order":%d,"amount":{"cents":12950,"currency":"CHF"},"lines":["A-17","B-4"]}`, order))
			msg.Metadata.Set("tenant", "acme")
			l := newLetter(c.consumer, fmt.Sprintf(c.cause, order), msg)
			l.ParkedAt = now.Add(-time.Duration(max(c.hoursAgo+c.over*random.NormFloat64(), 0) * float64(time.Hour)))
			l.SentAt, l.FirstFailedAt, l.SentKnown = l.ParkedAt.Add(-time.Minute), l.ParkedAt.Add(-time.Minute), true
			batch = append(batch, l)
		}
	}
	_, err := letters.Of(f.store).Letters.Add(f.t.Context(), batch)
	require.NoError(f.t, err)
	f.deliver(consumer.Handler{}, batch[1].Original(), event(batch[2].UUID, "another payload"))
	f.worker(consumer.Handler{})
	f.worker(consumer.Handler{Name: "receipts"})
}

// faults lists what would trouble someone with a small screen or a screen reader.
const faults = `[
	...(document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : []),
	...[...document.querySelectorAll("input:not([type=hidden]), textarea")].filter(e => !e.labels.length && !e.ariaLabel).map(e => e.name + " has no label"),
	...performance.getEntriesByType("resource").filter(r => !r.name.startsWith(location.origin) || r.responseStatus != 200).map(r => r.name + " is not served here"),
]`

func pagesFitInLightAndDark(f fixture, b tab) {
	t := f.t
	f.addSampleDay()
	b.open(f.url + "/preview?id=2&id=3&id=4&id=5")
	b.follow("#confirm")
	b.await("Replay finished")
	replay := strings.TrimPrefix(evaluate[string](b, "location.href"), f.url)

	for name, path := range map[string]string{
		"overview": "/", "letters": "/letters", "letter": "/letters/1", "edit": "/letters/1/edit", "discard": "/discard?id=1",
		"preview": "/preview?consumer=billing", "replay": replay, "replays": "/replays", "lookup": "/lookup?key=order-48114-paid",
		"empty": "/letters?consumer=audit", "causes": "/causes", "done": "/done?id=1",
	} {
		b.open(f.url + path)
		for _, look := range []struct {
			scheme, background string
			width              int64
		}{{"light", "rgb(245, 246, 249)", 1280}, {"dark", "rgb(15, 17, 23)", 1280}, {"dark", "rgb(15, 17, 23)", 400}} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
			})
			require.NoError(t, err)
			b.do(chromedp.EmulateViewport(look.width, 860))
			require.Equal(t, look.background, evaluate[string](b, `getComputedStyle(document.body).backgroundColor`), name)
			require.Empty(t, evaluate[[]string](b, faults), name)

			if *screenshots != "" {
				picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%d.png", name, look.scheme, look.width)), picture, 0o600))
			}
		}
	}
}
