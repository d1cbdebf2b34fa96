package inside

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// ErrNested is for a write that the handler's next run would skip, since the inner
// store keeps its key when the transaction rolls back. No refusal is permanent, so
// that no store remembers a fault of the program as the answer for a key.
var ErrNested = errors.New("oncemill: a function under a lease, or under another store's key, wrote to the transaction " +
	"or the outbox around it, and that write would be lost if the handler ran again: return a result, and write after dedup.Do")

var errCommit = errors.New("oncemill: the handler sent COMMIT, which would keep its key with only a part of its work: " +
	"return nil to commit, and use Begin for a savepoint")

// Admit returns an error if its caller may not run sql in f's transaction. What is
// no plain query, the empty string included, counts as a write.
//
// It goes by both the context and the call stack. A closure can hand in a context
// from further out, and a new goroutine starts with an empty stack.
func (f *Frame) Admit(ctx context.Context, sql string) error {
	nested, err := f.vetCallers(sql)
	switch {
	case err != nil:
	case commits(sql):
		err = errCommit
	case (nested || f.surrounds(innermost(ctx))) && !onlyReads(sql):
		err = ErrNested
	default:
		return f.Share(sql)
	}
	f.refuse(err)
	return err
}

func (f *Frame) refuse(err error) { f.refusal.CompareAndSwap(nil, &err) }

// Expose is Admit for a caller that gets the raw transaction and no error.
func (f *Frame) Expose() { _ = f.Admit(context.Background(), "") }

func (f *Frame) surrounds(inner *Frame) bool {
	return inner != nil && (inner.outer == f || f.surrounds(inner.outer))
}

// Refusal returns an error if the function's work may not be kept, whatever it did
// with the error of Admit. That goes for a refusal further out too: with the inner
// key kept, the next run would skip the refused write, and commit.
func (f *Frame) Refusal() error {
	for ; f != nil; f = f.outer {
		if err := f.refusal.Load(); err != nil {
			return *err
		}
	}
	return nil
}

// RefusalAround returns the [Frame.Refusal] of the function that ctx belongs to.
func RefusalAround(ctx context.Context) error { return innermost(ctx).Refusal() }

// rawTransaction is one whose handler can run statements that Admit does not see.
type rawTransaction struct {
	mu      sync.Mutex // leases may run at once, and a connection does not
	changes func(context.Context) (int64, error)
}

// Watch is for a transaction that has handed out a way around [Frame.Admit]. From
// then on, a lease's function is refused if changes, the count of rows that the
// transaction has written, moves while it runs.
func (f *Frame) Watch(changes func(context.Context) (int64, error)) {
	f.raw.CompareAndSwap(nil, &rawTransaction{changes: changes})
}

// count fails if the transaction has, or is busy with open rows. It can take no
// write then.
func (r *rawTransaction) count(ctx context.Context) (n int64, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n, err := r.changes(ctx)
	return n, err == nil
}

// watchRaw returns a function that refuses f, and each frame around it, if its raw
// transaction has been written to since this call.
func (f *Frame) watchRaw(ctx context.Context) (look func()) {
	if f == nil {
		return func() {}
	}
	outer := f.outer.watchRaw(ctx)
	raw := f.raw.Load()
	if raw == nil {
		return outer
	}
	before, counted := raw.count(ctx)
	return func() {
		if after, ok := raw.count(ctx); counted && ok && after != before {
			f.refuse(ErrNested)
		}
		outer()
	}
}

var (
	// inert is a string or a comment. What could end either in another place, as a
	// backslash or a nested comment can, is left for unsure to find.
	inert  = regexp.MustCompile(`"[^"]*"|'[^'\\]*'|--[^\n\r]*|/\*[^*]*\*/`)
	unsure = regexp.MustCompile(`(?i)'|/\*|\*/|\$[\pL_]*\$|\b(into|insert|delete|merge|set)\b`)

	oneQuery = regexp.MustCompile(`(?is)^[\s(]*(select|with)\b[^;]*;?\s*$`)
	call     = regexp.MustCompile(`([\pL\d_$".]+)\s*\(`)

	// harmless are the keywords, types and functions that a plain query puts before a parenthesis.
	harmless = strings.Fields(`select from join lateral on using where having and or not in any all exists as materialized
		by over filter case when then else distinct between union intersect except values row array
		cast numeric decimal varchar char timestamp timestamptz
		coalesce nullif ifnull greatest least count sum min max avg bool_and bool_or array_agg string_agg row_number rank
		abs round ceil floor trunc lower upper length trim substr substring replace concat unnest
		now extract date_trunc date_part to_char date datetime strftime
		to_json to_jsonb row_to_json json_agg jsonb_agg json_build_object jsonb_build_object json_extract`)
)

// onlyReads reports whether sql is surely a query without effects: one SELECT that
// calls no function which could write.
func onlyReads(sql string) bool {
	sql = inert.ReplaceAllStringFunc(sql, func(text string) string {
		if text[0] == '"' {
			return `"name"`
		}
		return " "
	})
	if !oneQuery.MatchString(sql) || unsure.MatchString(sql) {
		return false
	}
	return !slices.ContainsFunc(call.FindAllStringSubmatch(sql, -1), func(match []string) bool {
		return !slices.Contains(harmless, strings.ToLower(match[1]))
	})
}

// commits reports whether sql has a plain COMMIT. END is one too, but after a
// semicolon it more likely closes the body of a function.
func commits(sql string) bool {
	first := true
	for statement := range strings.SplitSeq(sql, ";") {
		verb, noun, _ := strings.Cut(strings.TrimSpace(statement), " ")
		if (strings.EqualFold(verb, "commit") || first && strings.EqualFold(verb, "end")) &&
			(noun == "" || strings.EqualFold(noun, "work") || strings.EqualFold(noun, "transaction")) {
			return true
		}
		first = false
	}
	return false
}
