package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncemill/oncemill/consumer/console"
)

const (
	credentialsVariable = "ONCEMILL_UI_CREDENTIALS"
	maxCredentialsSize  = 1 << 20
)

type uiFlags struct {
	listen, credentialsFile string
	readOnly                bool
	storeTimeout            time.Duration
}

func (a *app) uiCommand() *cobra.Command {
	var f uiFlags
	cmd := &cobra.Command{
		Use:     "ui",
		Aliases: []string{"console"},
		Short:   "Serve a web console for dead letters",
		Long: `Serve a web console that charts each consumer, looks keys up, and shows, edits,
replays and discards letters. It runs until it is interrupted.

It prints a link with a random token, and lets in only browsers that have opened it.
With credentials it asks for a password instead, and letters' history names the user.
Any address but loopback needs them. They are lines of user:password, up to 1 MiB, from
--credentials-file or $` + credentialsVariable + `. A line that begins with # is skipped.`,
		Example: `  oncemill ui
  oncemill ui --listen 127.0.0.1:9000 --read-only
  oncemill ui --listen :8484 --credentials-file /run/secrets/console`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.action(func(ctx context.Context, _ []string) error { return a.ui(ctx, f) }),
	}
	flags := cmd.Flags()
	flags.Var(textFlag{&f.listen}, "listen", "the `ADDRESS` to listen on, as HOST:PORT (default 127.0.0.1:8484)")
	flags.Var(textFlag{&f.credentialsFile}, "credentials-file", "the `FILE` of those who may sign in (default $"+credentialsVariable+")")
	flags.Var(textFlag{&a.actor}, "actor", "the `NAME` that letters' history records, without credentials (default user@host)")
	flags.DurationVar(&f.storeTimeout, "store-timeout", 5*time.Second, "how long a page waits for any one answer from a store")
	flags.BoolVar(&f.readOnly, "read-only", false, "refuse every change")
	return cmd
}

func (a *app) ui(ctx context.Context, f uiFlags) error {
	if f.storeTimeout <= 0 {
		return usagef("--store-timeout is %v; it must be more than 0", f.storeTimeout)
	}
	users, err := a.credentials(ctx, f.credentialsFile)
	if err != nil {
		return err
	}
	address, err := listenAddress(cmp.Or(f.listen, "127.0.0.1:8484"), users)
	if err != nil {
		return err
	}
	if a.actor != "" && users != nil {
		return usagef("--actor does not go with credentials: letters' history names the user who signed in")
	}
	actor := cmp.Or(a.actor, userAtHost())
	userOf := func(r *http.Request) string {
		if users == nil {
			return actor
		}
		return offeredBy(r).user // which signIn has checked
	}

	db, keys, err := a.storeAndKeys(ctx)
	if err != nil {
		return err
	}
	pages, err := console.New(db, userOf, console.Config{ReadOnly: f.readOnly, Keys: keys, StoreTimeout: f.storeTimeout, Logger: a.logger})
	if err != nil {
		return err
	}
	defer pages.Close()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	a.closeLast(listener)

	if !isLoopback(listener.Addr().String()) {
		a.notef("Warning: passwords and payloads travel unencrypted. Put a proxy with TLS in front.")
	}
	var guarded http.Handler
	url := "http://" + listener.Addr().String() + "/"
	if users == nil {
		var token string
		guarded, token = console.RequireToken(pages)
		url += "?token=" + token
	} else {
		guarded = newSignIn(users, pages, listener.Addr(), func(query string) {
			fmt.Fprintf(a.stderr, "Warning: too many wrong passwords. To sign in without waiting, open %s%s\n", url, query)
		})
	}
	if err := cmp.Or(a.conclude(map[string]string{"url": url}, "The console is at %s", url), a.out.Flush()); err != nil {
		return err
	}

	server := &http.Server{
		Handler:           checkHost(guarded, listener.Addr()),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          slog.NewLogLogger(a.logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
	defer server.Close()
	// The requests' contexts end with ctx, so there is nothing to drain.
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// credentials returns nil if none are given. A variable that is set and empty is
// an error, since whoever set it meant the console to ask for a password.
func (a *app) credentials(ctx context.Context, file string) (credentials, error) {
	source := "$" + credentialsVariable
	text, given := os.LookupEnv(credentialsVariable)
	if file != "" {
		r, err := a.open(ctx, file)
		if err != nil {
			return nil, usagef("--credentials-file: %w", errors.Unwrap(err)) // the name may be a misplaced password
		}
		contents, err := io.ReadAll(io.LimitReader(asText(r), maxCredentialsSize+1))
		if err != nil {
			return nil, err
		}
		if len(contents) > maxCredentialsSize {
			return nil, usagef("--credentials-file is over the limit of %d MiB", maxCredentialsSize>>20)
		}
		source, text, given = "--credentials-file", string(contents), true
	}
	if !given {
		return nil, nil
	}
	users, err := parseCredentials(text)
	if err != nil {
		return nil, usagef("%s: %w", source, err)
	}
	return users, nil
}
