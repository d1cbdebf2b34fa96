package dedup

// growStack makes room for a whole delivery while the stack is shallow. A router gives
// each message a new goroutine, whose stack would otherwise be moved several times, deep
// in the driver, at a cost that shows beside a quick handler.
//
// The argument, which is zero, and the result keep the compiler from dropping the array.
//
//go:noinline
func growStack(zero int) byte {
	var room [8 << 10]byte
	return room[zero]
}
