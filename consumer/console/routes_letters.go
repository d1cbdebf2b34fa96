package console

func (c *Handler) letterRoutes() routes {
	return routes{
		"GET /letters":              c.list,
		"GET /letters/{id}":         c.letter,
		"GET /letters/{id}/payload": c.download,
		"GET /letters/{id}/edit":    c.editor,
		"POST /letters/{id}/edit":   c.edit,
		"GET /discard":              c.askToClose(kindDiscard),
		"GET /done":                 c.askToClose(kindDone),
		"POST /done":                c.done,
		"GET /causes":               c.listCauses,
		"POST /discard":             c.discard,
		"GET /preview":              c.preview,
		"GET /replays":              c.listOperations,
		"GET /replays/{id}":         c.watch,
		"POST /replays/{id}":        c.start,
		"POST /replays/{id}/stop":   c.stop,
	}
}
