package engine

// Driver returns the one that the store was made with.
func (s *Store) Driver() Driver { return s.driver }
