package cli

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// With no store to open, none of these would listen even if its check let it by.
func TestUIRefusesBeforeListening(t *testing.T) {
	refused := func(want, stdin string, args ...string) {
		t.Helper()
		code, _, stderr := run(t, stdin, append([]string{"ui"}, args...)...)
		require.Equal(t, exitUsage, code, args)
		require.Contains(t, stderr, want, args)
		require.NotContains(t, stderr, "hunter2")
	}
	refused("needs a credential: give user:password", "", "--listen", ":8484")
	refused("must be more than 0", "", "--store-timeout", "0")
	refused("is not HOST:PORT", "", "--listen", "8484")
	refused("shorter than 12", "on-call:hunter2", "--credentials-file", "-")
	refused("--credentials-file: ", "", "--credentials-file", "on-call:hunter2")
	refused("--actor does not go with credentials", "on-call:hunter2hunter2", "--credentials-file", "-", "--actor", "another")

	t.Setenv(credentialsVariable, "")
	refused("$ONCEMILL_UI_CREDENTIALS: there is no user:password", "")
}

func TestUIServesUntilInterrupted(t *testing.T) {
	store, users := filepath.Join(t.TempDir(), "bank.db"), filepath.Join(t.TempDir(), "users")
	require.NoError(t, os.WriteFile(users, []byte("\ufeffon-call:hunter2hunter2\r\n\r\n"), 0o600))
	code, _, stderr := run(t, "", "migrate", "--store", store)
	require.Zero(t, code, stderr)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	output, stdout := io.Pipe()
	exited := make(chan int, 1)
	go func() {
		defer stdout.Close()
		args := []string{"ui", "--store", store, "--listen", "localhost:0", "--credentials-file", users, "--read-only", "--json", "--store-timeout", "1m"}
		exited <- Run(ctx, args, strings.NewReader(""), stdout, t.Output())
	}()
	var announced struct{ URL string }
	require.NoError(t, json.NewDecoder(output).Decode(&announced))
	require.Regexp(t, `^http://127\.0\.0\.1:\d+/$`, announced.URL)

	status := func(method, path, password string) int {
		request, err := http.NewRequestWithContext(ctx, method, announced.URL+path, nil)
		require.NoError(t, err)
		request.SetBasicAuth("on-call", password)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		if response.StatusCode == http.StatusOK {
			page, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			require.Contains(t, string(page), "on-call</p>", "the console does not know who has signed in")
		}
		return response.StatusCode
	}
	require.Equal(t, http.StatusUnauthorized, status(http.MethodGet, "", "another"))
	require.Equal(t, http.StatusOK, status(http.MethodGet, "", "hunter2hunter2"))
	require.Equal(t, http.StatusForbidden, status(http.MethodPost, "discard", "hunter2hunter2"))

	interrupt()
	require.Zero(t, <-exited)
}
