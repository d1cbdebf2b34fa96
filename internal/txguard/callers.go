package txguard

import (
	"reflect"
	"runtime"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
)

// site is what a place in the program means for a statement that it leads to.
type site struct {
	misuse error
	lease  bool // InLease, so all that it calls is a lease's function
	engine bool // the store, so all that calls it is outside the transaction
}

// sites holds a site for each program counter seen. Finding one's names costs
// many times more than the walk does.
var sites sync.Map

// Middleware returns an error if handler is Watermill's Retry or IgnoreErrors. It
// cannot see past the first middleware of a chain, as [Guard.Admit] can.
func Middleware(handler message.HandlerFunc) error {
	return siteAt(reflect.ValueOf(handler).Pointer() + 1).misuse
}

// callers looks at what stands between the store and a statement.
func callers() (leased bool, misuse error) {
	var stack [24]uintptr
	for skip, n := 3, len(stack); n == len(stack); skip += n {
		n = runtime.Callers(skip, stack[:])
		for _, pc := range stack[:n] {
			s := siteAt(pc)
			if s.engine || s.misuse != nil {
				return leased, s.misuse
			}
			leased = leased || s.lease
		}
	}
	return leased, nil
}

// siteAt takes the address after an instruction, as [runtime.Callers] gives. It
// knows Watermill's closures by their files, since inlining renames them.
func siteAt(pc uintptr) site {
	if known, ok := sites.Load(pc); ok {
		s, _ := known.(site)
		return s
	}
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	var s site
	switch {
	case strings.HasSuffix(frame.File, "/message/router/middleware/retry.go"):
		s.misuse = errRetry
	case strings.HasSuffix(frame.File, "/message/router/middleware/ignore_errors.go"):
		s.misuse = errIgnoreErrors
	case frame.Function == internal+"txguard.InLease":
		s.lease = true
	case strings.HasPrefix(frame.Function, internal+"txstore."):
		s.engine = true
	}
	sites.Store(pc, s)
	return s
}

var internal = strings.TrimSuffix(reflect.TypeFor[Guard]().PkgPath(), "txguard")
