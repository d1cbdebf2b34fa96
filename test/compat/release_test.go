package compat

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const checkout = "../.."

var record = flag.String("record", "", "first take the snapshot of this `release`, such as v1")

// release is the directory of one snapshot.
type release string

// v1 has no list of names, no MySQL, no outbox on SQLite, and nothing that [writeWork] or [writeStamp] stores.
var v1 = release(filepath.Join("testdata", "v1"))

// eachRelease runs check on every snapshot. Under -record, take goes first.
func eachRelease(t *testing.T, take, check func(*testing.T, release)) {
	t.Helper()
	t.Parallel()
	if *record != "" && !t.Run("record", func(t *testing.T) { take(t, release(filepath.Join("testdata", *record))) }) {
		return
	}
	dirs, err := filepath.Glob(filepath.Join("testdata", "v*"))
	require.NoError(t, err)
	require.NotEmpty(t, dirs, "there is no snapshot")
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) { check(t, release(dir)) })
	}
}

func (r release) path(name string) string { return filepath.Join(string(r), name) }

func (r release) read(t *testing.T, name string) string {
	t.Helper()
	return readText(t, r.path(name))
}

func (r release) lines(t *testing.T, name string) []string {
	t.Helper()
	return strings.Split(strings.TrimSpace(r.read(t, name)), "\n")
}

func (r release) write(t *testing.T, name string, lines ...string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	require.NoError(t, os.WriteFile(r.path(name), []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

// readText returns a file, whichever line endings git gave it.
func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// onlyGrows fails for each line of a release's list that today's lacks.
func onlyGrows(t *testing.T, name string, today []string) {
	t.Helper()
	eachRelease(t, func(t *testing.T, r release) { r.write(t, name, today...) }, func(t *testing.T, r release) {
		if r == v1 && name == namesFile {
			return
		}
		for _, line := range r.lines(t, name) {
			if !slices.Contains(today, line) {
				t.Errorf("released, and now changed or gone: %s", line)
			}
		}
	})
}

// A database that has run a migration never sees a change to it.
func TestMigrations(t *testing.T) {
	migration := regexp.MustCompile(`(postgres|sqlite|mysql)(?:/migrations)?(/\d+_\w+\.sql)$`)
	var sums []string
	require.NoError(t, fs.WalkDir(os.DirFS(checkout), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if name := migration.FindStringSubmatch(path); name != nil {
			sums = append(sums, fmt.Sprintf("%x  %s%s", sha256.Sum256([]byte(readText(t, filepath.Join(checkout, path)))), name[1], name[2]))
		}
		return err
	}))
	onlyGrows(t, "migrations.sha256", sums)
}
