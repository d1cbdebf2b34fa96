package consumer

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/tidwall/gjson"
)

// stray is a member that no type asks for.
const stray = `"_oncemill_stray":0`

// probe finds out what a type with an UnmarshalJSON of its own reads, by decoding an
// object with and without some members. A nil probe finds nothing.
type probe struct {
	target reflect.Type

	// hasFields has values compared by their JSON, which leaves out a private copy of
	// the input.
	hasFields bool
}

// reads reports whether the chosen members of object make a difference to the type,
// where a stray one makes none.
func (p *probe) reads(object gjson.Result, chosen func(name string) bool) bool {
	if p == nil {
		return false
	}
	var rest []string
	for name, value := range object.ForEach {
		if !chosen(strings.ToLower(name.Str)) {
			rest = append(rest, name.Raw+":"+value.Raw)
		}
	}
	return p.changes(objectOf(rest), object.Raw) && !p.changes(objectOf(rest), objectOf(append(rest, stray)))
}

// keepsAll reports whether the type takes any member, as a map does.
func (p *probe) keepsAll() bool { return p != nil && p.changes("{}", "{"+stray+"}") }

// changes reports whether the type accepts after, and makes something else of it than
// of before.
func (p *probe) changes(before, after string) bool {
	changed := p.decode(after)
	if !changed.IsValid() {
		return false
	}
	original := p.decode(before)
	return !original.IsValid() || !reflect.DeepEqual(original.Interface(), changed.Interface())
}

// decode returns the zero Value if the type refuses object, with an error or a panic.
func (p *probe) decode(object string) reflect.Value {
	value := reflect.New(p.target)
	if guard(func() error { return json.Unmarshal([]byte(object), value.Interface()) }) != nil {
		return reflect.Value{}
	}
	if !p.hasFields {
		return value
	}
	if encoded, err := json.Marshal(value.Interface()); err == nil {
		return reflect.ValueOf(encoded)
	}
	return value
}

func objectOf(members []string) string { return "{" + strings.Join(members, ",") + "}" }
