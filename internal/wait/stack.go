package wait

// GrowStack makes room for a whole delivery while the stack is shallow. Each message gets a new
// goroutine, whose stack would otherwise be moved several times, with many frames on it, at a
// cost that shows beside a quick handler.
func GrowStack() { grow(0) }

// The call is enough. The body only keeps the compiler from dropping the array.
//
//go:noinline
func grow(zero int) byte {
	if zero == 0 {
		return 0
	}
	var room [8 << 10]byte
	return room[zero]
}
