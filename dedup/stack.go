package dedup

// growStack makes room for a whole delivery while the stack is shallow. A router gives
// each message a new goroutine, whose stack would otherwise be moved several times, deep
// in the driver, at a cost that shows beside a quick handler.
//
// The call is enough. The body only keeps the compiler from dropping the array.
//
//go:noinline
func growStack(zero int) byte {
	if zero == 0 {
		return 0
	}
	var room [8 << 10]byte
	return room[zero]
}
