package compat

import (
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const namesFile = "names.txt"

// TestExportedNames holds each name that `go doc` shows, with its type. An interface is
// one line, since a further method would break those who implement it.
func TestExportedNames(t *testing.T) {
	fset, packages := token.NewFileSet(), map[string][]*ast.File{}
	for _, root := range []string{"adapters", "consumer", "dedup"} {
		for name, text := range files(t, checkout, root, ".go") {
			if !strings.Contains(name, "/internal/") && !strings.Contains(name, "/testdata/") && !strings.HasSuffix(name, "_test.go") {
				file, err := parser.ParseFile(fset, name, text, parser.SkipObjectResolution)
				require.NoError(t, err)
				packages[path.Dir(name)] = append(packages[path.Dir(name)], file)
			}
		}
	}
	var lines []string
	for dir, files := range packages {
		pkg, err := doc.NewFromFiles(fset, files, dir)
		require.NoError(t, err)
		for _, name := range exported(pkg) {
			lines = append(lines, dir+" "+name)
		}
	}
	require.Subset(t, lines, []string{
		"dedup SetKey func(*message.Message, string)", "dedup ErrHeld", "dedup Checker interface{Check(context.Context) error}",
		"consumer Handler.Timeout time.Duration", "adapters/pgxstore Store.Migrate func(context.Context) error",
	})
	slices.Sort(lines)
	onlyGrows(t, namesFile, lines)
}

func exported(pkg *doc.Package) (names []string) {
	add := func(prefix string, funcs []*doc.Func, values []*doc.Value) {
		for _, f := range funcs {
			names = append(names, prefix+f.Name+" "+spell(f.Decl.Type))
		}
		for _, value := range values {
			names = append(names, value.Names...)
		}
	}
	add("", pkg.Funcs, slices.Concat(pkg.Consts, pkg.Vars))
	for _, named := range pkg.Types {
		add("", named.Funcs, slices.Concat(named.Consts, named.Vars))
		add(named.Name+".", named.Methods, nil)
		spec, _ := named.Decl.Specs[0].(*ast.TypeSpec)
		fields, isStruct := spec.Type.(*ast.StructType)
		if !isStruct {
			names = append(names, named.Name+" "+spell(spec.Type))
			continue
		}
		names = append(names, named.Name+" struct")
		for _, field := range fields.Fields.List {
			for _, name := range field.Names {
				names = append(names, fmt.Sprintf("%s.%s %s", named.Name, name, spell(field.Type)))
			}
		}
	}
	return names
}

// spell returns a type without the names of its parameters and results, which may change.
func spell(expr ast.Expr) string {
	for node := range ast.Preorder(expr) {
		if f, ok := node.(*ast.FuncType); ok {
			f.Params, f.Results = unnamed(f.Params), unnamed(f.Results)
		}
	}
	return types.ExprString(expr)
}

func unnamed(fields *ast.FieldList) *ast.FieldList {
	var all ast.FieldList
	if fields != nil {
		for _, field := range fields.List {
			all.List = append(all.List, slices.Repeat([]*ast.Field{{Type: field.Type}}, max(len(field.Names), 1))...)
		}
	}
	return &all
}
