package testkit

import "github.com/oncemill/oncemill/internal/letters"

func keepsOperations(s *letterSuite) {
	begin := func(id, report string) bool {
		isNew, err := s.Begin(s.ctx, letters.Operation{ID: id, Report: []byte(report), Subjects: []byte(odd)})
		s.NoError(err)
		return isNew
	}
	report := func(id string, ended bool) string {
		stopBy, err := s.Report(s.ctx, id, []byte("later"), ended)
		s.NoError(err)
		return stopBy
	}
	read := func(id string) letters.Operation {
		o, err := s.Operation(s.ctx, id)
		s.NoError(err)
		return o
	}
	s.Zero(read("A"))
	s.True(begin("A", odd))
	s.False(begin("A", "a second confirmation"))
	s.Equal(odd, string(read("A").Report))

	s.Empty(report("A", false))
	s.NoError(s.AskToStop(s.ctx, "A", odd))
	s.NoError(s.AskToStop(s.ctx, "A", "bob"))
	s.Equal(odd, report("A", false))
	s.False(read("A").Ended)

	s.True(begin("B", ""))
	report("B", true)
	s.NoError(s.AskToStop(s.ctx, "B", "bob"))
	all, err := s.Operations(s.ctx)
	s.NoError(err)
	s.Len(all, 2)
	s.False(all[0].StartedAt.Before(all[1].StartedAt))

	s.backend.Age(letters.HeartbeatLife)
	a, b := read("A"), read("B")
	s.Equal(letters.Operation{ID: "A", Report: []byte("later"), Subjects: []byte(odd), StartedAt: a.StartedAt, ReportedAt: a.ReportedAt, StopBy: odd, Lapsed: true}, a)
	s.Equal(letters.Operation{ID: "B", Report: []byte("later"), StartedAt: b.StartedAt, ReportedAt: b.ReportedAt, Ended: true}, b)

	s.backend.Age(letters.Retention)
	s.True(begin("C", ""))
	s.Zero(read("A"))
	s.Zero(read("B"))
}
