package txguard

import (
	"regexp"
	"slices"
	"strings"
)

var (
	oneSelect = regexp.MustCompile(`(?is)^(\s|--[^\n]*\n)*select\b[^;]*;?\s*$`)
	into      = regexp.MustCompile(`(?i)\binto\b`)
	call      = regexp.MustCompile(`([\pL\d_$".]+|\*/)\s*\(`)

	// harmless are the keywords and functions that a plain query puts before a parenthesis.
	harmless = strings.Fields(`select from join on using where and or not in any all exists as by over filter when then else
		cast coalesce nullif greatest least count sum min max avg lower upper now`)
)

// onlyReads reports whether sql is surely a query without effects: one SELECT that
// calls no function which could write.
func onlyReads(sql string) bool {
	if !oneSelect.MatchString(sql) || into.MatchString(sql) {
		return false
	}
	return !slices.ContainsFunc(call.FindAllStringSubmatch(sql, -1), func(match []string) bool {
		return !slices.Contains(harmless, strings.ToLower(match[1]))
	})
}
