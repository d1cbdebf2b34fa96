// Package compat tests today's code against a snapshot of each release, kept in
// testdata: the Go blocks of its docs, its examples, its exported names, its command
// line and JSON output, the console's routes, its migrations, and the data that it stored.
// Additions pass, and anything that breaks a release fails.
//
// To take the snapshot of a release:
//
//	make test PKG=./test/compat TESTFLAGS=-record=v2
//
// Once that release is out, its snapshot never changes.
package compat
