package stored

import (
	"errors"
	"slices"
	"strconv"
)

// kindResponse starts a stored result that holds an HTTP response.
// docs/http.md describes the layout, which can never change.
const kindResponse = 'H'

var errNoResponse = errors.New("the stored result does not hold an HTTP response")

// Response is what an HTTP handler answered.
type Response struct {
	Status int
	Body   []byte

	// Edits turn the header that the handler was given into the one it left, so
	// that a replay can apply them to its own request's.
	Edits []Edit
}

// Edit is one change to a response's header or trailer.
type Edit struct {
	Op          Op
	Name, Value string
}

// Op is the kind of an Edit.
type Op string

// The kinds. Only Add and AddTrailer use their value, so httpdedup can keep a
// request's digest in that of a Delete.
const (
	Add        Op = "+"
	Delete     Op = "-"
	Suppress   Op = "!" // a name without values, which net/http does not fill in
	AddTrailer Op = "T"
)

// EncodeResponse never returns an empty result.
func EncodeResponse(r Response) []byte {
	data := appendField(appendField([]byte{kindResponse}, strconv.Itoa(r.Status)), r.Body)
	for _, edit := range r.Edits {
		data = appendField(appendField(appendField(data, edit.Op), edit.Name), edit.Value)
	}
	return data
}

// DecodeResponse undoes EncodeResponse.
func DecodeResponse(data []byte) (Response, error) {
	if len(data) == 0 || data[0] != kindResponse {
		return Response{}, errNoResponse
	}
	fields, err := split(data[1:], 1)
	if err != nil || len(fields)%3 != 2 {
		return Response{}, errCorrupt
	}
	status, err := strconv.Atoi(string(fields[0]))
	if err != nil || status < 200 || status > 999 {
		return Response{}, errCorrupt
	}

	r := Response{Status: status, Body: fields[1]}
	for field := range slices.Chunk(fields[2:], 3) {
		op := Op(field[0])
		if op != Add && op != Delete && op != Suppress && op != AddTrailer {
			return Response{}, errCorrupt
		}
		r.Edits = append(r.Edits, Edit{Op: op, Name: string(field[1]), Value: string(field[2])})
	}
	return r, nil
}
