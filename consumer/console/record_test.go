package console_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/internal/testkit"
)

func TestKeysOutOfReachAreNeitherSafeToRunNorUnprocessed(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		testkit.StartWorker(t, testkit.NewMemory(), consumer.Config{Letters: f.store}, consumer.Handler{}).Stop(t)
		require.Contains(t, f.get("/lookup?key=a").text(), "billing unknown This consumer's keys cannot be looked up from here: they are in")

		f.park("boom", events("e", 1)...)
		require.Contains(t, f.get("/preview?all=1").text(), "1 unverifiable · no-lookup")
	})
}

func TestAConsumerThatIsPushedToIsNotShownAsMissingItsWorker(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		worker, err := consumer.New(f.store, consumer.Config{})
		require.NoError(t, err)
		require.NoError(t, worker.Add(consumer.Handler{Name: "billing", Handle: f.apply}))
		endpoint, err := worker.Endpoint("billing")
		require.NoError(t, err)
		require.NoError(t, endpoint.Upkeep(t.Context()))
		f.park("boom", events("e", 1)...)
		time.Sleep(3 * time.Minute)

		require.Regexp(t, `billing pushed · last called 3 min ago`, f.get("/").text())
		require.Contains(t, f.get("/preview?all=1").text(), "A replay waits up to 15 minutes")
		watching := f.form("/preview?all=1").confirm()
		f.until(watching.path, "billing is pushed to")
		require.NoError(t, endpoint.Upkeep(t.Context()))
		f.until(watching.path, "1 replayed")
	})
}
