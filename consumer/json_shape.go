package consumer

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/oncemill/oncemill/internal/envelope"
)

// shape is what a Go type can take from JSON.
type shape struct {
	takesAnything bool // a map or an interface
	decodesItself bool

	// fields has the JSON names, in lower case, of a struct or of a list's structs.
	fields map[string]bool
	list   bool
}

func shapeOf(t reflect.Type) shape {
	t = pointee(t)
	s := shape{decodesItself: decodesItself(t), fields: map[string]bool{}}
	switch t.Kind() {
	case reflect.Map, reflect.Interface:
		s.takesAnything = true
	case reflect.Slice, reflect.Array:
		if s.list = true; !decodesItself(pointee(t.Elem())) {
			s.addFields(t.Elem(), nil)
		}
	default:
		s.addFields(t, nil)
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

func (s shape) has(name string) bool { return s.fields[strings.ToLower(name)] }

// count returns how many members an object has, and how many of them are fields.
func (s shape) count(object gjson.Result) (members, fitting int) {
	if !object.IsObject() {
		return 0, 0
	}
	for name := range object.ForEach {
		if members++; s.has(name.Str) {
			fitting++
		}
	}
	return members, fitting
}

// layerIn returns the outermost envelope that the type asks for, or else the
// innermost payload. An event may have a field called Message or Data of its own,
// so a type that fits the event better than the envelope does not ask for it.
func (s shape) layerIn(contents envelope.Contents) []byte {
	for _, e := range contents.Envelopes {
		if s.list || !slices.ContainsFunc(e.Members, s.has) {
			continue
		}
		_, outside := s.count(e.Document)
		if _, inside := s.count(gjson.ParseBytes(contents.Payload)); outside >= inside {
			return []byte(e.Document.Raw)
		}
	}
	return contents.Payload
}

// fits reports false if decoding value would ignore all that the message says. An
// empty object says nothing, unless the type wants something of an envelope around it.
func (s shape) fits(value gjson.Result, contents envelope.Contents) bool {
	if len(s.fields) == 0 {
		return true
	}
	objects := []gjson.Result{value}
	if s.list {
		objects = value.Array()
	}
	return !slices.ContainsFunc(objects, func(object gjson.Result) bool {
		members, fitting := s.count(object)
		return object.IsObject() && fitting == 0 && (members > 0 || slices.ContainsFunc(contents.Envelopes, s.readsFrom))
	})
}

func (s shape) readsFrom(e envelope.Envelope) bool {
	_, fitting := s.count(e.Document)
	return fitting > 0
}
