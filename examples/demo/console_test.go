package main

import (
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/internal/testkit"
)

func TestTheConsoleIsLeftWithLettersAndAWorker(t *testing.T) {
	t.Parallel()
	in, err := newIncident(t.Context(), newTestService(t))
	require.NoError(t, err)
	listener, err := listenForConsole("127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := make(chan error, 1)
	links := make(chan string, 1)
	go func() { ended <- in.handOver(ctx, listener, func(link string) { links <- link }) }()

	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	client := http.Client{Timeout: testkit.Patience, Jar: jar}
	refused, err := client.Get("http://" + listener.Addr().String() + "/preview?all=1")
	require.NoError(t, err)
	defer refused.Body.Close()
	require.Equal(t, http.StatusUnauthorized, refused.StatusCode)
	home, err := client.Get(testkit.Receive(t, links))
	require.NoError(t, err)
	defer home.Body.Close()
	response, err := client.Get(home.Request.URL.String() + "preview?all=1")
	require.NoError(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Contains(t, string(page), "sends 15, closes 5 and leaves 0 open")
	_, err = in.letters.Replay(ctx, all, deadletter.ReplayConfig{})
	require.NoError(t, err)

	interrupt()
	require.NoError(t, testkit.Receive(t, ended))
	require.NoError(t, in.expectMissing(t.Context(), 0))
}

func TestTheConsoleIsOnlyForLoopback(t *testing.T) {
	for _, address := range []string{":8484", "0.0.0.0:8484", "localhost.example:8484"} {
		require.False(t, isLoopback(address), address)
	}
}
