package console_test

import (
	"errors"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/test/internal/testdb"
	"github.com/oncemill/oncemill/test/internal/testworker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a console on loopback, and a client of its database.
type fixture struct {
	*deadletter.Client
	t     *testing.T
	db    *testdb.DB
	store testdb.Store
	url   string
}

// serve mounts the console under prefix, which may be empty.
func serve(t *testing.T, db *testdb.DB, prefix string) fixture {
	t.Helper()
	return serveWith(t, db, prefix, console.Config{StoreTimeout: testworker.Patience})
}

func serveWith(t *testing.T, db *testdb.DB, prefix string, config console.Config) fixture {
	t.Helper()
	f := fixture{t: t, db: db, store: db.Open(t, testdb.Options{})}
	var err error
	f.Client, err = deadletter.New(f.store, deadletter.Config{Actor: "another"})
	require.NoError(t, err)
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	pages, err := console.New(f.store, func(*http.Request) string { return "operator" }, config)
	require.NoError(t, err)
	t.Cleanup(pages.Close)

	mux := http.NewServeMux()
	mux.Handle(prefix+"/", pages)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	f.url = server.URL + prefix
	return f
}

func each(t *testing.T, test func(*testing.T, fixture)) {
	t.Helper()
	testdb.Each(t, testdb.AndMySQL(testdb.All), func(t *testing.T, db *testdb.DB) { test(t, serve(t, db, "")) })
}

func (f fixture) worker(h consumer.Handler) *testworker.Running {
	return testworker.Start(f.t, f.db.Open(f.t, testdb.Options{}), consumer.Config{}, h)
}

// deliver has a short-lived worker ack each message in turn.
func (f fixture) deliver(h consumer.Handler, messages ...*message.Message) {
	line := testworker.NewLine()
	h.Subscriber = line
	worker := f.worker(h)
	for _, msg := range messages {
		require.True(f.t, line.Deliver(f.t, msg))
	}
	worker.Stop(f.t)
}

func failing(text string) consumer.Handler {
	return consumer.Handler{Handle: func(*message.Message) error { return dedup.Permanent(errors.New(text)) }}
}

// park stores letters of the consumer "billing" without the cost of a worker.
func (f fixture) park(cause string, messages ...*message.Message) {
	var batch []letters.Letter
	for _, msg := range messages {
		batch = append(batch, newLetter("billing", cause, msg))
	}
	_, err := letters.Of(f.store).Letters.Add(f.t.Context(), batch)
	require.NoError(f.t, err)
}

func newLetter(consumer, cause string, msg *message.Message) letters.Letter {
	l := letters.New(msg, dedup.Key{Consumer: consumer, ID: msg.UUID}, true)
	l.Source, l.Attempts, l.FirstError, l.LastError = "orders", 5, cause, cause
	return l
}

func event(id, payload string) *message.Message { return message.NewMessage(id, []byte(payload)) }

// events have their key for a payload.
func events(prefix string, n int) (messages []*message.Message) {
	for i := range n {
		id := fmt.Sprintf("%s-%d", prefix, i+1)
		messages = append(messages, event(id, id))
	}
	return messages
}

func (f fixture) letter(id int64) deadletter.Letter {
	l, err := f.Get(f.t.Context(), id)
	require.NoError(f.t, err)
	return l
}

// history returns who has done what to a letter.
func (f fixture) history(id int64) (actions []string) {
	entries, err := f.History(f.t.Context(), id)
	require.NoError(f.t, err)
	for _, entry := range entries {
		actions = append(actions, fmt.Sprint(entry.Action, " by ", entry.Actor))
	}
	return actions
}

// reply is a page.
type reply struct{ body string }

var tags = regexp.MustCompile(`<[^>]*>`)

// text is what the page says, on one line.
func (r reply) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(r.body, " "))), " ")
}

// all returns the first group of each match.
func (r reply) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.body, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func (f fixture) get(path string) reply {
	f.t.Helper()
	response, err := http.Get(f.url + path)
	require.NoError(f.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(f.t, err)
	r := reply{string(body)}
	require.Equal(f.t, http.StatusOK, response.StatusCode, r.text())
	return r
}

// until reloads the overview until it says something.
func (f fixture) until(want string) {
	f.t.Helper()
	testworker.Until(f.t, "the page says "+want, func() bool { return strings.Contains(f.get("/").text(), want) })
}
