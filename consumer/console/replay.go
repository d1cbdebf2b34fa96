package console

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/letters"
)

func (c *Handler) start(v *visit) error {
	client, config := v.client, query(v.URL.Query()).request()
	var err error
	if config.Confirmed, err = v.confirmed(); err != nil {
		return err
	}
	if err := v.readPace(&config); err != nil {
		return err
	}
	replay := func(ctx context.Context, o *operation) error {
		waitFor := func(consumer string, pushed bool) {
			o.update(func(r *report) { r.WaitingFor, r.Pushed = consumer, pushed })
		}
		config.OnNoWorker = func(consumer string) { waitFor(consumer, false) }
		config.OnPushed = func(consumer string, _ time.Time, _ time.Duration) { waitFor(consumer, true) }
		config.OnResult = o.add
		_, err := client.Replay(ctx, deadletter.Selection{}, config)
		return err
	}
	asked := report{Kind: kindReplay, Limit: config.Limit, Rate: config.Rate}
	return c.launch(v, &operation{id: v.PathValue("id"), report: asked, work: replay}, config.Confirmed, 0)
}

// readPace refuses a 0, which the library takes for no limit.
func (v *visit) readPace(config *deadletter.ReplayConfig) error {
	limit, err := positive("limit", v.PostForm.Get("limit"))
	if err != nil {
		return err
	}
	config.Limit = int(min(limit, math.MaxInt32))
	if text := strings.TrimSpace(v.PostForm.Get("rate")); text != "" {
		if config.Rate, err = strconv.ParseFloat(text, 64); err != nil || !(config.Rate > 0) || math.IsInf(config.Rate, 0) {
			return badInput("The rate is %q; it must be a number above 0, such as 20 or 0.5.", letters.Clip(text, 40))
		}
	}
	return nil
}
