package console

func (c *Handler) letterRoutes() routes {
	return routes{
		"GET /letters":              c.list,
		"GET /letters/{id}":         c.letter,
		"GET /letters/{id}/payload": c.download,
		"GET /letters/{id}/edit":    c.editor,
		"POST /letters/{id}/edit":   c.edit,
		"GET /discard":              c.askDiscard,
		"POST /discard":             c.discard,
		"GET /preview":              c.preview,
		"GET /replays":              c.listReplays,
		"GET /replays/{id}":         c.watch,
		"POST /replays/{id}":        c.start,
		"POST /replays/{id}/stop":   c.stop,
	}
}

// Close stops the replays, which outlive their requests, and refuses new ones. It takes
// back the letters that have not begun, and waits up to five minutes for the rest. Call
// it before closing the store.
func (c *Handler) Close() {
	c.replays.locked(func() { c.replays.closed = true })
	c.replays.stop("", "the console's shutdown")
	c.replays.running.Wait()
}
