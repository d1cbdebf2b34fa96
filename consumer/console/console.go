// Package console serves web pages that chart consumers, look keys up, and show, edit,
// replay and discard letters. `oncemill ui` runs it, and a service can mount it behind
// its own sign-in. docs/console.md is its manual.
package console

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
)

// Config configures [New]. The zero value allows changes.
type Config struct {
	_ [0]func() // not comparable, so it can gain fields of any type

	// ReadOnly refuses every change.
	ReadOnly bool

	// Keys is where verdicts and the look-up find keys, as in [deadletter.Config].
	Keys dedup.Inspector

	// StoreTimeout is how long a page waits for any one answer from a store. After that it is
	// a 503, or says that keys in another store cannot be looked up. The default is 5 seconds.
	StoreTimeout time.Duration

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Handler serves the console under any path. Give it to an [http.ServeMux] with a
// pattern that ends in a slash. In another router, wrap it in [http.StripPrefix].
type Handler struct {
	config     Config
	user       func(*http.Request) string
	store      consumer.LetterStore
	router     *letters.Router
	reports    letters.Reports
	letters    letters.Reader
	mux        http.ServeMux
	operations operations
	maxShown   int // in bytes
}

// New makes no call to the store. user returns who has signed in, for letters' history,
// or "" to refuse the request. It is called once for each request, and calls overlap.
func New(store consumer.LetterStore, user func(*http.Request) string, config Config) (*Handler, error) {
	if store == nil || user == nil {
		return nil, errors.New("console: a store, and a function that names the user of a request, are required")
	}
	if config.StoreTimeout < 0 {
		return nil, fmt.Errorf("console: StoreTimeout is %v; it must not be negative", config.StoreTimeout)
	}
	config.StoreTimeout = cmp.Or(config.StoreTimeout, defaultStoreTimeout)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	router := letters.Routed(store, config.Keys) // one for all requests, so that it remembers what is out of reach
	if config.Keys = router; router.OnNoLookup == nil {
		router.OnNoLookup = func(err error) { config.Logger.Warn("the console cannot reach some keys", "error", err) }
	}
	held := letters.Of(store)
	c := &Handler{config: config, user: user, store: store, router: router, reports: held.Reports, letters: held.Letters, maxShown: maxShownSize}
	c.addRoutes()
	return c, nil
}

// routes holds what serves each pattern. Every change has the method POST, which
// ServeHTTP relies on.
type routes map[string]func(*visit) error

func (c *Handler) addRoutes() {
	c.mux.Handle("GET /static/{file}", http.FileServerFS(files))
	for _, section := range []routes{c.overviewRoutes(), c.letterRoutes(), {
		"GET /lookup": c.lookup,
		"GET /":       func(*visit) error { return refuse(http.StatusNotFound, noSuchPage) },
	}} {
		for pattern, handle := range section {
			c.mux.Handle(pattern, c.page(handle))
		}
	}
}

// visit is one request, with a client that acts in the name of its user.
type visit struct {
	*http.Request
	w      http.ResponseWriter
	actor  string
	client *deadletter.Client
}

func (c *Handler) page(handle func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, w: w}
		v.actor, _ = r.Context().Value(userKey{}).(string)
		var err error
		if v.client, err = deadletter.New(c.store, deadletter.Config{Actor: v.actor, Keys: c.config.Keys}); err == nil {
			err = v.parse(c.maxShown)
		}
		if err == nil {
			err = c.watched(v, handle)
		}
		if err != nil && v.Pattern == saveRoute && v.Context().Err() == nil {
			page, _, _ := v.submitted() // as much as could be read
			err = c.notSaved(v, page, err)
		}
		if err != nil {
			c.fail(v, err)
		}
	}
}

const (
	// policy lets a page load its style sheets and icon, and run no script at all.
	policy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	noSuchPage = "There is no such page. If no page of the console opens, its program must remove the path's prefix with http.StripPrefix."

	outcomeUnknown = "Your change may have been made, wholly or in part, or may yet be. Once the database answers, check before you repeat it."
)

type userKey struct{}

// ServeHTTP answers 403 to a request without a user, and to a change from another origin.
func (c *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin") // with no-referrer, a form's Origin would be "null"
	header.Set("Cache-Control", "no-store")

	user := strings.TrimSpace(c.user(r))
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	switch route := routeOf(r, asked); {
	case user == "":
		http.Error(w, "Sign in to use the console.", http.StatusForbidden)
	case http.NewCrossOriginProtection().Check(r) != nil:
		http.Error(w, "The console takes changes only from its own pages.", http.StatusForbidden)
	case c.config.ReadOnly && (r.Method != http.MethodGet && r.Method != http.MethodHead || path.Base(route) == "edit"):
		http.Error(w, "This console is read-only.", http.StatusForbidden)
	case route == "/" && !strings.HasSuffix(asked, "/"): // relative links would lead out of the prefix
		seeOther(w, "./"+path.Base(asked)+"/")
	case route != path.Clean(route): // and so would the mux's redirect
		http.Error(w, noSuchPage, http.StatusNotFound)
	default:
		r = r.Clone(context.WithValue(r.Context(), userKey{}, user))
		r.URL.Path, r.URL.RawPath = route, ""
		c.mux.ServeHTTP(w, r)
	}
}

// routeOf returns the path within the console. If nothing has stripped a prefix from the
// path that was asked for, the prefix is what a ServeMux's pattern has matched.
func routeOf(r *http.Request, asked string) string {
	route := r.URL.EscapedPath()
	if route == asked && (strings.HasSuffix(r.Pattern, "/") || strings.HasSuffix(r.Pattern, "...}")) {
		parts := strings.SplitN(route, "/", strings.Count(r.Pattern, "/")+1)
		route = parts[len(parts)-1]
	}
	return "/" + strings.TrimPrefix(route, "/")
}

// root leads from this page to the console's top. Every address is relative, since a
// proxy may have removed a prefix that the console never sees.
func (v *visit) root() string { return rootOf(v.URL.Path) }

func rootOf(path string) string {
	return "." + strings.Repeat("/..", max(strings.Count(path, "/")-1, 0))
}

func (v *visit) redirect(route string) error {
	seeOther(v.w, v.root()+route)
	return nil
}

// seeOther leaves location relative, which [http.Redirect] would not.
func seeOther(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}

//go:embed pages static
var files embed.FS

// frame is what the layout gets.
type frame struct {
	Name, Actor string
	ReadOnly    bool
	Page        any
}

// layouts holds each page that has been shown, by its root and name.
var layouts sync.Map

// layoutOf parses a page for one root, which all of its templates need.
func layoutOf(name, root string) (*template.Template, error) {
	key := root + "/" + name
	kept, _ := layouts.Load(key)
	if layout, ok := kept.(*template.Template); ok {
		return layout, nil
	}
	layout, err := template.New("layout.html").Funcs(functions).Funcs(template.FuncMap{"root": func() string { return root }}).
		ParseFS(files, "pages/layout.html", "pages/parts.html", "pages/"+name+".html")
	if err == nil && name != "message" { // which answers a path of any depth
		layouts.Store(key, layout)
	}
	return layout, err
}

func (c *Handler) render(v *visit, status int, name string, page any) error {
	layout, err := layoutOf(name, v.root())
	if err != nil {
		return err
	}
	var body bytes.Buffer
	if err := layout.Execute(&body, frame{name, v.actor, c.config.ReadOnly, page}); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = body.WriteTo(v.w) // it fails only if nobody is left to tell
	return nil
}

// refusalError is an error that the user can put right.
type refusalError struct {
	status int
	text   string
}

func (r refusalError) Error() string { return r.text }

func refuse(status int, format string, args ...any) error {
	return refusalError{status, fmt.Sprintf(format, args...)}
}

func badInput(format string, args ...any) error {
	return refuse(http.StatusBadRequest, format, args...)
}

// message is a page with one thing to say.
type message struct{ Title, Text string }

func (c *Handler) fail(v *visit, err error) {
	status := http.StatusInternalServerError
	refused, ok := errors.AsType[refusalError](err)
	switch {
	case ok:
		status = refused.status
	case errors.Is(err, deadletter.ErrNotFound):
		status, err = http.StatusNotFound, refusalError{text: "There is no such letter. A closed one is removed after 30 days."}
	case errors.Is(err, dedup.ErrUnavailable):
		status = http.StatusServiceUnavailable
	}
	if !ok && status >= http.StatusInternalServerError && v.Context().Err() == nil {
		c.config.Logger.ErrorContext(v.Context(), "a page of the console failed", "page", v.Pattern, "error", err)
	}
	said := message{http.StatusText(status), err.Error()}
	if !ok && status >= http.StatusInternalServerError && v.Method == http.MethodPost {
		said = message{"The outcome is unknown", outcomeUnknown + " The error was: " + said.Text}
	}
	if c.render(v, status, "message", said) != nil {
		http.Error(v.w, http.StatusText(status), status)
	}
}
