package stored

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/ThreeDotsLabs/watermill/message"
)

// kindMessages starts a stored result that holds follow-up messages.
const kindMessages = 'M'

var (
	errCorrupt = errors.New("the stored value is cut short or corrupt")
	errKind    = errors.New("the stored result does not hold messages: is the consumer's name also used by something else?")
)

// EncodeMessages returns nil for no messages, so that most keys store nothing.
func EncodeMessages(messages []*message.Message) []byte {
	if len(messages) == 0 {
		return nil
	}
	data := []byte{kindMessages}
	for _, msg := range messages {
		data = appendField(data, msg.UUID)
		data = appendField(data, EncodeMetadata(msg.Metadata))
		data = appendField(data, msg.Payload)
	}
	return data
}

// DecodeMessages undoes EncodeMessages.
func DecodeMessages(data []byte) ([]*message.Message, error) {
	if len(data) == 0 {
		return nil, nil
	}
	if data[0] != kindMessages {
		return nil, errKind
	}
	fields, err := split(data[1:], 3)
	if err != nil {
		return nil, err
	}
	var messages []*message.Message
	for field := range slices.Chunk(fields, 3) {
		msg := message.NewMessage(string(field[0]), field[2])
		if msg.Metadata, err = DecodeMetadata(field[1]); err != nil {
			return nil, err
		}
		messages = append(messages, msg)
	}
	return messages, nil
}

// EncodeMetadata gives equal metadata equal bytes, and never returns nil.
func EncodeMetadata(metadata message.Metadata) []byte {
	data := []byte{}
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		data = appendField(appendField(data, name), metadata[name])
	}
	return data
}

// DecodeMetadata undoes EncodeMetadata.
func DecodeMetadata(data []byte) (message.Metadata, error) {
	fields, err := split(data, 2)
	if err != nil {
		return nil, err
	}
	metadata := make(message.Metadata, len(fields)/2)
	for field := range slices.Chunk(fields, 2) {
		metadata[string(field[0])] = string(field[1])
	}
	return metadata, nil
}

func appendField[T ~string | ~[]byte](data []byte, field T) []byte {
	return append(binary.AppendUvarint(data, uint64(len(field))), field...)
}

// split returns the fields in data, which must come in whole groups.
func split(data []byte, group int) ([][]byte, error) {
	var fields [][]byte
	for len(data) > 0 {
		size, n := binary.Uvarint(data)
		if n <= 0 || size > uint64(len(data)-n) {
			return nil, errCorrupt
		}
		data = data[n:]
		fields, data = append(fields, data[:size:size]), data[size:]
	}
	if len(fields)%group != 0 {
		return nil, errCorrupt
	}
	return fields, nil
}

// These start the stored result of a plain function.
const (
	kindValue   = 'V'
	kindFailure = 'E'
)

var errNotOutcome = errors.New("the stored result is not a function's: is the consumer's name also used by something else?")

// Outcome is how a function ended for good.
type Outcome struct {
	Failed bool

	// Data is the function's value as JSON or, if it failed, the text of its error.
	Data []byte
}

// EncodeOutcome never returns an empty result.
func EncodeOutcome(o Outcome) []byte {
	if o.Failed {
		return append([]byte{kindFailure}, o.Data...)
	}
	return append([]byte{kindValue}, o.Data...)
}

// DecodeOutcome undoes EncodeOutcome.
func DecodeOutcome(data []byte) (Outcome, error) {
	if len(data) == 0 || data[0] != kindValue && data[0] != kindFailure {
		return Outcome{}, errNotOutcome
	}
	return Outcome{Failed: data[0] == kindFailure, Data: data[1:]}, nil
}

// kindResponse starts a stored result that holds an HTTP response.
// The package comment has the layout, which can never change.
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

// defaultLimit is that of a store which states none.
const defaultLimit = 16 << 20

// CheckSize fails if the store would refuse a result. Asking first lets the caller
// keep a failure in its place: a refusal frees the key, and a leased store would
// then repeat the effect.
func CheckSize(store any, result []byte) error {
	limit := defaultLimit
	if limited, ok := store.(interface{ MaxResultSize() int }); ok {
		limit = limited.MaxResultSize()
	}
	if len(result) > limit {
		return fmt.Errorf("it is %d bytes; the store's limit is %d", len(result), limit)
	}
	return nil
}
