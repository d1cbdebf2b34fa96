package txguard

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
)

// mustBeOutside has Watermill's middleware that runs a handler twice or hides its
// failure, and leaves no mark on the message.
var mustBeOutside = map[string]error{
	"retry.go":         inside("Retry", "a failed run's writes would commit with the next run's"),
	"ignore_errors.go": inside("IgnoreErrors", "half-done work would commit"),
	"duplicator.go":    inside("Duplicator", "the writes of both runs would commit"),
}

func inside(name, damage string) error {
	return fmt.Errorf("oncemill: Watermill's %s is inside the deduplication middleware, where %s: "+
		"add it before dedup.Middleware, or under a Worker leave it out", name, damage)
}

// site is what a place in the program means for a statement that it leads to.
type site struct {
	misuse   error
	lease    bool // InLease, so all that it calls is a lease's function
	engine   bool // a SQL store, so all that calls it is outside its transaction
	leasedTx bool // the same for InLeasedTransaction
}

// sites holds a site for each program counter seen. Finding one's names costs
// many times more than the walk does.
var sites = struct {
	sync.RWMutex
	at map[uintptr]site
}{at: map[uintptr]site{}}

// Middleware returns an error if handler is middleware that must be outside. It
// cannot see past the first middleware of a chain, as [Guard.Admit] can.
func Middleware(handler message.HandlerFunc) error {
	return siteAt(reflect.ValueOf(handler).Pointer() + 1).misuse
}

// callers sums up what stands between g's store and a statement. The result has engine
// if that store was reached, and lease if any other key lies between.
func (g *Guard) callers() (found site) {
	var stack [24]uintptr
	for skip, n := 4, len(stack); n == len(stack); skip += n {
		n = runtime.Callers(skip, stack[:])
		for _, pc := range stack[:n] {
			s := siteAt(pc)
			if s.misuse != nil || s.engine && !g.leased || s.leasedTx && g.leased {
				found.misuse, found.engine = s.misuse, s.engine
				return found
			}
			found.lease = found.lease || s.lease || s.engine
		}
	}
	return found
}

// siteAt takes the address after an instruction, as [runtime.Callers] gives. It
// knows Watermill's closures by their files, since inlining renames them.
func siteAt(pc uintptr) site {
	sites.RLock()
	s, known := sites.at[pc]
	sites.RUnlock()
	if known {
		return s
	}
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	_, file, _ := strings.Cut(frame.File, "/message/router/middleware/")
	s = site{
		misuse:   mustBeOutside[file],
		lease:    frame.Function == internal+"txguard.InLease",
		engine:   strings.HasPrefix(frame.Function, internal+"txstore."),
		leasedTx: frame.Function == internal+"txguard.InLeasedTransaction",
	}
	sites.Lock()
	defer sites.Unlock()
	sites.at[pc] = s
	return s
}

var internal = strings.TrimSuffix(reflect.TypeFor[Guard]().PkgPath(), "txguard")
