package console

func (c *Handler) overviewRoutes() routes {
	return routes{"GET /{$}": c.overview}
}
