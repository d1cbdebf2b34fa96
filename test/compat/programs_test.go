//go:build unix

package compat

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/awssqs/sqstest"
	"github.com/oncemill/oncemill/internal/testkit"
	"github.com/oncemill/oncemill/test/internal/program"
	"github.com/oncemill/oncemill/test/internal/testdb"
)

const module = "github.com/oncemill/oncemill/"

// start runs one of a release's programs. env is added to an environment that has
// nothing of the user's, so that it can reach no cloud.
type start func(env []string, args ...string) *testkit.Process

var runs = map[string]func(*testing.T, start){
	"minimal":  runMinimal, // the README's program
	"sqs":      runSQS,
	"pubsub":   runPubSub,
	"outbox":   runOutbox,
	"checkout": runCheckout,
	"demo":     runDemo,
	"lambda":   runLambda,
	"cloudrun": runCloudRun,
}

func TestDocumentedProgramsRun(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for name, text := range files(t, checkout, "examples", ".go") {
			if !strings.HasSuffix(name, "_test.go") && !strings.Contains(name, "exampletest") {
				r.write(t, name, strings.ReplaceAll(strings.TrimSpace(text), module+"examples/", module+"test/compat/"+r.path("examples")+"/"))
			}
		}
	}, func(t *testing.T, r release) {
		bin := t.TempDir()
		program.Go(t, r.path("examples"), "build", "-buildvcs=false", "-ldflags=-s", "-o", bin, "./...")
		built, err := os.ReadDir(bin)
		require.NoError(t, err)
		require.NotEmpty(t, built)
		for _, file := range built {
			t.Run(file.Name(), func(t *testing.T) {
				t.Parallel()
				require.Contains(t, runs, file.Name(), "say how to run it")
				runs[file.Name()](t, func(env []string, args ...string) *testkit.Process {
					env = append(env, "HOME="+t.TempDir(), "TMPDIR="+t.TempDir(), "AWS_EC2_METADATA_DISABLED=true")
					return testkit.StartProcess(t, env, filepath.Join(bin, file.Name()), args...)
				})
			})
		}
	})
}

func runMinimal(t *testing.T, start start) {
	t.Helper()
	databaseURL, db := testdb.Whole(t)
	_, err := db.Exec(t.Context(), "CREATE TABLE credits (account text, cents bigint)")
	require.NoError(t, err)
	server, err := sqstest.NewServer(sqstest.Config{})
	require.NoError(t, err)
	defer server.Close()
	queueURL, err := server.CreateQueue("credits", nil)
	require.NoError(t, err)
	for _, id := range []string{"a", "a", "b"} {
		body := `{"deduplication_id": "` + id + `", "account": "savings", "cents": 500}`
		_, err := server.Client().SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: &queueURL, MessageBody: &body})
		require.NoError(t, err)
	}

	worker := start([]string{
		"DATABASE_URL=" + databaseURL, "QUEUE=credits",
		"AWS_ENDPOINT_URL=" + server.URL(), "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=sqstest", "AWS_SECRET_ACCESS_KEY=sqstest",
	})
	testkit.Until(t, "every message is acked", func() bool { return server.Depth("credits") == sqstest.Depth{} })
	worker.Stop()
	var cents int
	require.NoError(t, db.QueryRow(t.Context(), "SELECT sum(cents) FROM credits").Scan(&cents))
	require.Equal(t, 1000, cents)
}

func onSQLiteFile(t *testing.T, start start) (*testkit.Process, *testkit.DB) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "example.db")
	db := &testkit.DB{URL: "file:" + file}
	db.SQL = db.Connect(t)
	return start(nil, "-db", file), db
}

func onSchema(t *testing.T, start start) (*testkit.Process, *testdb.DB) {
	t.Helper()
	db := testdb.Empty(t, testdb.Pgx)
	return start(nil, "-postgres", testkit.PostgresURL(t), "-schema", db.Schema), db
}

func runSQS(t *testing.T, start start) {
	t.Helper()
	example, db := onSQLiteFile(t, start)
	example.AwaitOutcomes("credits", map[string]int{"processed": 2, "duplicate": 1, "parked": 1})
	example.AwaitPage("/readyz", "ok")
	example.Stop()
	require.Equal(t, 1000, db.Int(t, "SELECT sum(cents) FROM credits"))
	require.Equal(t, 1, db.Int(t, "SELECT count(*) FROM oncemill_dead_letters"))
}

func runPubSub(t *testing.T, start start) {
	t.Helper()
	example, db := onSQLiteFile(t, start)
	example.AwaitOutcomes("tracking", map[string]int{"processed": 4, "duplicate": 1, "failed": 1})
	example.Stop()
	var scans string
	require.NoError(t, db.SQL.QueryRow("SELECT group_concat(parcel || ' ' || status ORDER BY parcel, id) FROM scans").Scan(&scans))
	require.Equal(t, "A packed,A shipped,A delivered,B packed", scans)
}

func runOutbox(t *testing.T, start start) {
	t.Helper()
	example, db := onSchema(t, start)
	example.AwaitOutcomes("orders", map[string]int{"processed": 2, "duplicate": 1, "parked": 1})
	example.AwaitOutcomes("shipping", map[string]int{"processed": 2})
	example.Stop()
	require.Equal(t, 2, db.Int(t, "SELECT count(*) FROM "+db.Table("shipments")))
}

func runCheckout(t *testing.T, start start) {
	t.Helper()
	example, db := onSchema(t, start)
	example.URL() // its tables exist by now
	testkit.Until(t, "the orders are paid", func() bool { return db.Int(t, "SELECT count(charge) FROM "+db.Table("orders")) >= 4 })
	example.Stop()
	require.Equal(t, 4, db.Int(t, "SELECT count(*) FROM "+db.Table("orders")))
	require.Equal(t, 4, strings.Count(example.Output(), "ledger: "))
}

// deploy returns the environment of an example that leaves its tables to whoever deploys it.
func deploy(t *testing.T) (env []string, db *testdb.DB) {
	t.Helper()
	db = testdb.New(t, testdb.Pgx)
	db.Exec(t, "CREATE TABLE credits (account text, cents bigint)")
	return []string{"DATABASE_URL=" + db.URL, "ONCEMILL_SCHEMA=" + db.Schema}, db
}

const credit = `{"deduplication_id": "a", "account": "savings", "cents": 500}`

func runLambda(t *testing.T, start start) {
	t.Helper()
	invocations, endings := make(chan string, 2), make(chan string, 2)
	api := http.NewServeMux()
	api.HandleFunc("GET /2018-06-01/runtime/invocation/next", func(w http.ResponseWriter, r *http.Request) {
		select {
		case id := <-invocations:
			w.Header().Set("Lambda-Runtime-Aws-Request-Id", id)
			w.Header().Set("Lambda-Runtime-Deadline-Ms", fmt.Sprint(time.Now().Add(testkit.Patience).UnixMilli()))
			_, _ = fmt.Fprintf(w, `{"Records": [{"messageId": %q, "body": %q, "eventSource": "aws:sqs",
				"eventSourceARN": "arn:aws:sqs:us-east-1:000000000000:credits"}]}`, id, credit)
		case <-r.Context().Done():
		}
	})
	api.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/{ending}", func(w http.ResponseWriter, r *http.Request) {
		endings <- r.PathValue("ending")
		w.WriteHeader(http.StatusAccepted)
	})
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)

	env, db := deploy(t)
	function := start(append(env, "AWS_LAMBDA_RUNTIME_API="+server.Listener.Addr().String()))
	for _, id := range []string{"1", "2"} {
		invocations <- id
		require.Equal(t, "response", testkit.Receive(t, endings))
	}
	function.Kill()
	require.Equal(t, 500, db.Int(t, "SELECT sum(cents) FROM credits"))
}

func runCloudRun(t *testing.T, start start) {
	t.Helper()
	env, db := deploy(t)
	service := start(append(env, "PORT=0"), "-emulator")
	for _, id := range []string{"1", "2"} {
		push := fmt.Sprintf(`{"subscription": "projects/bank/subscriptions/credits", "message": {"messageId": %q, "data": %q}}`,
			id, base64.StdEncoding.EncodeToString([]byte(credit)))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, service.URL(), strings.NewReader(push))
		require.NoError(t, err)
		answer, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, answer.Body.Close())
		require.Equal(t, http.StatusNoContent, answer.StatusCode)
	}
	service.Stop()
	require.Equal(t, 500, db.Int(t, "SELECT sum(cents) FROM credits"))
}

// The demo audits its own ledgers.
func runDemo(t *testing.T, start start) {
	t.Helper()
	demo := start(nil, "-credits", "500")
	require.Zero(t, demo.Wait())
	require.Contains(t, demo.Output(), "each of the 500 credits was applied exactly once")
}
