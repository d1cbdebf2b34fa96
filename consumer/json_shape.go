package consumer

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// shape is what a Go type can take from JSON.
type shape struct {
	takesAnything bool // a map, an interface or raw JSON
	isStruct      bool
	list          bool

	// These describe the type or, for a list, its elements.
	fields map[string]bool // JSON names, in lower case
	probe  *probe          // nil unless it decodes itself
}

func shapeOf(t reflect.Type) shape {
	t = pointee(t)
	s := shape{
		takesAnything: t.Kind() == reflect.Map || t.Kind() == reflect.Interface || t == reflect.TypeFor[json.RawMessage](),
		isStruct:      t.Kind() == reflect.Struct,
		list:          (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && !decodesItself(t),
		fields:        map[string]bool{},
	}
	if s.list {
		t = pointee(t.Elem())
	}
	s.addFields(t, nil)
	if decodesItself(t) {
		s.probe = &probe{target: t, hasFields: len(s.fields) > 0}
	}
	return s
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func decodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// addFields follows the naming rules of encoding/json. within are the structs
// that embed t.
func (s shape) addFields(t reflect.Type, within []reflect.Type) {
	if t = pointee(t); t.Kind() != reflect.Struct || slices.Contains(within, t) {
		return
	}
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		embedded := field.Anonymous && pointee(field.Type).Kind() == reflect.Struct
		switch {
		case tag == "-":
		case embedded && name == "":
			s.addFields(field.Type, append(within, t))
		case embedded || field.IsExported():
			s.fields[strings.ToLower(cmp.Or(name, field.Name))] = true
		}
	}
}

func (s shape) has(name string) bool { return s.fields[name] }

// count returns how many members of an object are fields.
func (s shape) count(object gjson.Result) (fitting int) {
	for name := range members(object) {
		if s.has(name) {
			fitting++
		}
	}
	return fitting
}
