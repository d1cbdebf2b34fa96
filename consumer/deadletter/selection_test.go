package deadletter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
)

func TestSelection(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		f.park(events("a", "b", "c")...)
		f.deliver(consumer.Handler{Name: "email", Topic: "mail", Handle: buggy}, events("a")...)
		discarded, err := f.Discard(t.Context(), deadletter.Selection{IDs: []int64{2}}, "a test order")
		require.NoError(t, err)
		assert.Equal(t, 1, discarded)
		assert.Equal(t, []string{"discarded by operator"}, f.actions(2))
		third := f.get(3).ParkedAt

		for _, c := range []struct {
			selection deadletter.Selection
			want      []int64
		}{
			{all, []int64{1, 3, 4}},
			{deadletter.Selection{All: true, Closed: true}, []int64{1, 3, 4, 2}},
			{deadletter.Selection{IDs: []int64{4, 2, 1, 1, 99}}, []int64{1, 4}},
			{deadletter.Selection{Consumer: "email"}, []int64{4}},
			{deadletter.Selection{Source: "orders"}, []int64{1, 3}},
			{deadletter.Selection{Error: "no RATE for uuid-a"}, []int64{1, 4}},
			{deadletter.Selection{Error: "%"}, nil},
			{deadletter.Selection{Metadata: map[string]string{"Deduplication-ID": "a"}, Consumer: "billing"}, []int64{1}},
			{deadletter.Selection{Since: third}, []int64{3, 4}},
			{deadletter.Selection{Until: third}, []int64{1}},
		} {
			var got []int64
			for _, l := range f.list(c.selection) {
				got = append(got, l.ID)
			}
			assert.Equal(t, c.want, got, "%+v", c.selection)
		}

		_, err = f.Discard(t.Context(), deadletter.Selection{}, "")
		require.ErrorIs(t, err, deadletter.ErrNoSelection)
	})
}

func TestSummaryFoldsWhatVaries(t *testing.T) {
	inBubble(t, func(t *testing.T, f fixture) {
		var file strings.Builder
		add := func(consumer, cause string) {
			fmt.Fprintf(&file, `{"consumer":%q,"payload":"","last_error":%q,"sent_at":"2026-01-01T00:00:00Z"}`+"\n", consumer, cause)
		}
		for i := range 300 {
			add("billing", fmt.Sprintf("order ord_%d (9f1c%04x-aaaa-4bbb-8ccc-ddddeeeeffff) is short by %d.50 at 10.0.0.%d:5432\nstack %d", i, i, i, i, i))
		}
		add("email", "timeout after 5s")
		add("email", "timeout after 250ms")
		add("email", "timeout after 5s, with status 503")
		add("email", "timeout after 5s, with status 401")
		add("email", "")
		f.importFile(file.String())

		groups, err := f.Summary(t.Context(), all)
		require.NoError(t, err)
		var top []string
		for _, g := range groups {
			top = append(top, fmt.Sprint(g.Consumer, ": ", g.Letters, " ", g.Cause))
			assert.WithinDuration(t, g.Oldest, g.Newest, time.Hour)
			assert.Equal(t, g.Consumer, f.get(g.Example).Key.Consumer)
			assert.Len(t, f.list(deadletter.Selection{Cause: g.Cause}), g.Letters, g.Cause)
		}
		assert.Equal(t, []string{
			"billing: 300 order # (#) is short by # at #", "email: 2 timeout after #", "email: 1 (no error recorded)",
			"email: 1 timeout after #, with status 401", "email: 1 timeout after #, with status 503",
		}, top)

		groups, err = deadletter.Summarize(f.List(t.Context(), all), 2)
		require.NoError(t, err)
		require.Len(t, groups, 3)
		assert.Equal(t, "3 (other causes)", fmt.Sprint(groups[1].Letters, " ", groups[1].Cause))
	})
}
