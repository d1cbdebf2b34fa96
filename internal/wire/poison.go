package wire

// PoisonReason is where Watermill's PoisonQueue puts the error. Its package is not
// imported for the names, since that would bring in its dependencies.
const PoisonReason = "reason_poisoned"

var poisonMarks = [...]string{PoisonReason, "topic_poisoned", "handler_poisoned", "subscriber_poisoned"}

// Poisoned reports whether metadata has all the entries that PoisonQueue adds.
func Poisoned(metadata map[string]string) bool {
	for _, mark := range poisonMarks {
		if _, ok := metadata[mark]; !ok {
			return false
		}
	}
	return true
}

// RemovePoisonMarks deletes those entries.
func RemovePoisonMarks(metadata map[string]string) {
	for _, mark := range poisonMarks {
		delete(metadata, mark)
	}
}
