package compat

import (
	"encoding/json"
	"fmt"
	"go/build"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/oncemill/oncemill/test/internal/testdb"
)

// TestJSONOutput holds each field that --json prints, with its type.
func TestJSONOutput(t *testing.T) {
	db := testdb.Empty(t, testdb.SQLite)
	restore(t, db, v1.read(t, "sqlite.sql"))

	fields := map[string]bool{}
	run := func(commands ...string) {
		for _, command := range commands {
			output := oncemill(t, append(strings.Fields(command), "--json", "--store", db.URL, "--schema", db.Schema)...)
			require.NotEmpty(t, output, command)
			for line := range strings.Lines(output) {
				require.True(t, json.Valid([]byte(line)), line)
				collectFields(fields, command+": ", gjson.Parse(line))
			}
		}
	}
	run(
		"migrate", "migrate --print", "status", "prune",
		"dlq list --all", "dlq show 2", "dlq show 3", "dlq summary --all", "dlq export --all", "dlq replay 1 --dry-run",
		"dlq edit 1 -", "dlq discard 1 --yes", "dlq import testdata/v1/letters.jsonl",
		"keys explain --uuid u", "keys show paid --consumer calls", "keys show held --consumer calls",
		"keys settle held --consumer calls --done --yes", "keys forget held --consumer calls --keys leases --yes",
	)
	writeWork(t, db.Open(t, testdb.Options{}))
	// The retrying letter has an outcome only if the Worker got to a second try. The discarded one always has.
	run(
		"status", "dlq list --consumer orders --closed", "keys list --held --consumer payouts", "keys show payout --consumer payouts",
		"keys settle payout --consumer payouts --step pay --not-done --yes", "dlq done --consumer payouts --yes",
		"consumers list", "consumers resume orders", "consumers pause orders --reason test", "consumers retire orders --yes",
	)
	onlyGrows(t, "json.txt", slices.Sorted(maps.Keys(fields)))
}

func collectFields(fields map[string]bool, path string, value gjson.Result) {
	switch {
	case value.IsArray():
		for _, element := range value.Array() {
			collectFields(fields, path+"[]", element)
		}
	case value.IsObject() && !strings.HasSuffix(path, ".metadata"): // whose names are the user's
		for name, member := range value.ForEach {
			collectFields(fields, path+"."+name.Str, member)
		}
	case value.IsBool():
		fields[path+" Boolean"] = true
	default:
		fields[fmt.Sprint(path, " ", value.Type)] = true
	}
}

// TestJSONNames also holds the fields that only some letters and keys have, in the
// output and in exported files.
func TestJSONNames(t *testing.T) {
	tag, names := regexp.MustCompile(`json:"(\w+)`), map[string]bool{}
	for _, dir := range []string{"consumer/deadletter", "cmd/oncemill/internal/cli"} {
		for _, match := range tag.FindAllStringSubmatch(source(t, dir), -1) {
			names[filepath.Base(dir)+" "+match[1]] = true
		}
	}
	onlyGrows(t, "json-names.txt", slices.Sorted(maps.Keys(names)))
}

func TestConsoleRoutes(t *testing.T) {
	route, routes := regexp.MustCompile(`"((?:GET|POST) /[^"]*)":|Handle\("([^"]+)"`), map[string]bool{}
	for _, match := range route.FindAllStringSubmatch(source(t, "consumer/console"), -1) {
		routes[match[1]+match[2]] = true
	}
	require.NotEmpty(t, routes)
	onlyGrows(t, "routes.txt", slices.Sorted(maps.Keys(routes)))
}

// source returns the code of a package, without its tests.
func source(t *testing.T, dir string) string {
	t.Helper()
	pkg, err := build.ImportDir(filepath.Join(checkout, dir), 0)
	require.NoError(t, err)
	var code strings.Builder
	for _, file := range pkg.GoFiles {
		code.WriteString(readText(t, filepath.Join(pkg.Dir, file)))
	}
	return code.String()
}
