package testkit

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/dedup/deduptest"
	"github.com/oncemill/oncemill/internal/letters"
)

// The suite's tests of [letters.Desk] and [letters.Runner].

func marks(s *letterSuite) {
	plain, both, failed, closed, held := s.park("plain"), s.park("both"), s.park("failed"), s.park("closed"), s.park("held")
	s.end(failed, letters.Failed)
	s.end(closed, letters.Discarded)
	s.hold("w", held)
	s.NoError(s.Unmark(s.ctx, []int64{held}, "ann", ""))

	h, all := letters.Handover{Replay: math.MaxInt64, Worker: "w", MaxFailures: 3}, letters.Request{Forced: true, NewKey: true}
	requests := map[int64]letters.Request{plain: {}, both: all, failed: {NewKey: true}, closed: all, held: all, -1: all}
	s.NoError(s.Mark(s.ctx, requests, h, "bob"+odd))
	s.NoError(s.Mark(s.ctx, map[int64]letters.Request{plain: all}, letters.Handover{Replay: 1}, "too late"))
	for _, id := range []int64{plain, both, failed} {
		s.Equal(requests[id], s.load(id).Request)
		s.Equal(h, s.load(id).Handover)
		s.wantProgress(id, letters.Progress{Marked: true})
	}
	s.wantState(plain, letters.Marked, "")
	s.wantState(failed, letters.Marked, letters.Failed)
	s.wantState(closed, letters.Discarded, "")
	s.wantState(held, letters.Parked, letters.NotRun)
	s.wantHistory(plain, "replay bob"+odd)
	s.wantHistory(both, "replay bob"+odd, "force bob"+odd, "new-key bob"+odd)
	s.wantHistory(closed, "discarded ann")

	s.end(both, letters.Failed)
	s.killAll()
	s.mark(both, held)
	s.Zero(s.load(both).Request, "a request is for one replay")
	s.Equal(1, s.load(held).Claims, "its worker died with it")
	s.Equal([]int64{plain, both, failed, held}, s.claim("w"))

	s.killAll()
	s.end(held, letters.Failed)
	s.mark(held)
	s.Zero(s.load(held).Claims)
}

func unmarks(s *letterSuite) {
	parked, marked, held, closed := s.park("parked"), s.park("marked"), s.park("held"), s.park("closed")
	s.hold("w", held)
	s.NoError(s.End(s.ctx, marked, letters.Ending{Outcome: letters.Unverifiable, Reason: letters.Pruned, Actor: "ann"}))
	s.markFor(letters.Handover{Replay: 1, Worker: "w", MaxFailures: 1}, marked, closed)
	s.end(closed, letters.Replayed)

	s.NoError(s.Unmark(s.ctx, []int64{parked, marked, held, closed, -1}, "bob", "why"))
	s.wantState(parked, letters.Parked, "")
	s.wantState(marked, letters.Parked, letters.NotRun)
	s.wantState(held, letters.Parked, letters.NotRun)
	s.wantState(closed, letters.Replayed, "")
	s.Empty(s.load(marked).Reason)
	s.wantProgress(marked, letters.Progress{})
	s.wantProgress(held, letters.Progress{HeldBy: "w"})
	s.wantHistory(parked)
	s.wantHistory(held, "replay ann", "stop bob why")
	s.Empty(s.claim("w"))

	s.NoError(s.End(s.ctx, held, letters.Ending{Outcome: letters.Failed, Worker: "w"}))
	s.wantState(held, letters.Parked, letters.Failed) // it had begun
	s.wantProgress(held, letters.Progress{})
}

func discards(s *letterSuite) {
	parked, marked, held, closed := s.park("parked"), s.park("marked"), s.park("held"), s.park("closed")
	s.hold("w", held)
	s.end(parked, letters.Failed)
	s.markFor(letters.Handover{Replay: 1}, marked)
	s.end(closed, letters.Replayed)
	discard := func() []int64 {
		discarded, err := s.Discard(s.ctx, []int64{parked, marked, held, closed, -1}, "bob", "why")
		s.NoError(err)
		return discarded
	}

	s.ElementsMatch([]int64{parked, marked}, discard())
	s.wantState(parked, letters.Discarded, "")
	s.wantState(marked, letters.Discarded, "")
	s.wantState(held, letters.Marked, "")
	s.wantState(closed, letters.Replayed, "")
	s.wantHistory(marked, "replay ann", "discarded bob why")
	s.wantHistory(held, "replay ann")
	s.killAll()
	s.Equal([]int64{held}, discard())
}

func edits(s *letterSuite) {
	edit := func(id int64, payload string) bool {
		buffer := []byte(payload)
		edited, err := s.Edit(s.ctx, id, buffer, "bob")
		s.NoError(err)
		clear(buffer)
		return edited
	}
	parked, marked, held, closed := s.park("parked"), s.park("marked"), s.park("held"), s.park("closed")
	s.hold("w", held)
	s.NoError(s.Unmark(s.ctx, []int64{held}, "ann", ""))
	s.mark(marked)
	s.end(closed, letters.Replayed)
	for _, id := range []int64{marked, held, closed} {
		s.False(edit(id, "refused"))
		s.Nil(s.load(id).EditedFingerprint)
	}
	s.False(edit(-1, "refused"))
	s.wantHistory(marked, "replay ann")

	want := s.load(parked)
	for _, payload := range []string{"longer" + odd, ""} {
		s.True(edit(parked, payload))
		got := s.load(parked)
		s.Equal(payload, string(got.EditedPayload))
		want.SetEdited([]byte(payload))
		want.EditedPayload, want.Size = got.EditedPayload, int64(len("parked"+payload))
		s.Equal(want, got)
	}
	s.wantHistory(parked, "edit bob", "edit bob")

	for reason, outcome := range map[string]string{letters.NoKey: "", letters.Pruned: letters.Unverifiable} {
		s.NoError(s.End(s.ctx, parked, letters.Ending{Outcome: letters.Unverifiable, Reason: reason}))
		s.True(edit(parked, "another"))
		s.Equal(outcome, s.load(parked).Outcome, reason)
	}
}

func closesRepublished(s *letterSuite) {
	// republish has meanwhile happen between the reading of a new letter and its closing.
	republish := func(event string, meanwhile func(id int64)) (id int64, outcome string) {
		l := s.load(s.park(event))
		l.NewKey = true
		s.NoError(s.RecordReplay(s.ctx, &l, "bob", "to orders"))
		s.wantState(l.ID, letters.Parked, "")
		meanwhile(l.ID)
		outcome, err := s.CloseRepublished(s.ctx, &l, "bob", "to orders")
		s.NoError(err)
		return l.ID, outcome
	}
	const replay, newKey, republished = "replay bob to orders", "new-key bob", "republished bob to orders"

	id, outcome := republish("plain", func(int64) {})
	s.Equal(letters.Republished, outcome)
	s.wantState(id, letters.Republished, "")
	s.wantHistory(id, replay, newKey, republished)

	id, outcome = republish("back", func(int64) { s.park("back") })
	s.Equal(letters.Failed, outcome)
	s.wantState(id, letters.Parked, letters.Failed)
	s.wantHistory(id, replay, newKey, "failed bob "+letters.ParkedAgain)

	for event, c := range map[string]struct {
		back          bool
		closed, state string
	}{
		"discarded too late": {false, letters.Discarded, letters.Republished},
		"back and discarded": {true, letters.Discarded, letters.Discarded},
		"run by a worker":    {false, letters.Replayed, letters.Replayed},
	} {
		id, outcome = republish(event, func(id int64) {
			if c.back {
				s.park(event)
			}
			s.end(id, c.closed)
		})
		s.Equal(letters.Republished, outcome, event)
		s.wantState(id, c.state, "")
		s.wantHistory(id, replay, newKey, c.closed+" ann", republished)
	}
}

func knowsLivingWorkers(s *letterSuite) {
	want := func(want map[string][]string) {
		workers, err := s.Workers(s.ctx)
		s.NoError(err)
		s.Equal(want, workers)
	}
	s.NoError(s.Heartbeat(s.ctx, "gone", []string{"billing"}))
	s.backend.Age(letters.HeartbeatLife)
	want(map[string][]string{})
	s.prune() // or the negative age below would revive it

	for _, worker := range []string{"b", "a", "c", "a"} {
		s.backend.Age(time.Millisecond)
		s.NoError(s.Heartbeat(s.ctx, worker, []string{"billing", "only " + worker}))
	}
	s.backend.Age(-time.Hour)
	s.NoError(s.Leave(s.ctx, "c"))
	want(map[string][]string{"billing": {"a", "b"}, "only a": {"a"}, "only b": {"b"}})
}

func claims(s *letterSuite) {
	ids := s.parkMany(letters.PageSize + 4)
	email := s.store(emailLetter("a"))
	s.live("w", "other")
	s.markFor(letters.Handover{Replay: 1, Worker: "other"}, ids[1])
	s.mark(append(slices.Clone(ids[2:]), email)...)

	claimed, err := s.Claim(s.ctx, "billing", "w", letters.Position{SentAt: noon, ID: ids[2]})
	s.NoError(err)
	s.Equal(ids[3:3+letters.PageSize], letters.IDs(claimed))
	read, err := s.Get(s.ctx, ids[3])
	s.NoError(err)
	s.Equal(read[0], claimed[0])
	s.Equal(1, claimed[0].Claims)
	s.wantProgress(ids[3], letters.Progress{Marked: true, HeldBy: "w"})

	s.Equal([]int64{ids[2], ids[len(ids)-1]}, s.claim("w"))
	s.Equal([]int64{ids[1]}, s.claim("other"))
	s.Empty(s.claim("other"))
	s.wantProgress(ids[0], letters.Progress{})
	s.wantProgress(email, letters.Progress{Marked: true})
}

func claimsWhatTheDeadHad(s *letterSuite) {
	held, handed := s.park("held"), s.park("handed")
	s.hold("w", held)
	s.markFor(letters.Handover{Replay: 1, Worker: "w"}, handed)
	s.killAll()
	s.wantProgress(held, letters.Progress{Marked: true})

	s.live("other")
	s.Equal([]int64{held, handed}, s.claim("other"))
	s.Equal([]int{2, 1}, []int{s.load(held).Claims, s.load(handed).Claims})

	s.killAll()
	s.Empty(s.claim("other"), "its heartbeat is only late, and it has them in hand")
	s.live("other")
	s.wantProgress(held, letters.Progress{Marked: true, HeldBy: "other"})
}

func releases(s *letterSuite) {
	others, kept, given, stopped := s.park("others"), s.park("kept"), s.park("given"), s.park("stopped")
	email := s.store(emailLetter("a"))
	s.hold("other", others)
	s.hold("w", kept, given, stopped)
	s.mark(email)
	_, err := s.Claim(s.ctx, "email", "w", start)
	s.NoError(err)
	s.NoError(s.Unmark(s.ctx, []int64{stopped}, "ann", ""))

	for range 2 {
		s.NoError(s.Release(s.ctx, "billing", "w", []int64{kept}))
	}
	s.wantProgress(given, letters.Progress{Marked: true})
	s.wantProgress(stopped, letters.Progress{})
	s.Zero(s.load(given).Claims)
	for _, id := range []int64{kept, email} {
		s.wantProgress(id, letters.Progress{Marked: true, HeldBy: "w"})
	}

	s.Equal([]int64{given}, s.claim("w"))
	s.NoError(s.Unmark(s.ctx, []int64{given}, "ann", ""))
	s.NoError(s.Leave(s.ctx, "w"))
	s.wantProgress(given, letters.Progress{})
	for _, id := range []int64{kept, email} {
		s.wantProgress(id, letters.Progress{Marked: true})
		s.Zero(s.load(id).Claims)
	}

	s.wantProgress(others, letters.Progress{Marked: true, HeldBy: "other"})
	s.NoError(s.Release(s.ctx, "billing", "other", nil))
	s.wantProgress(others, letters.Progress{Marked: true})
}

func ends(s *letterSuite) {
	id := s.park("a")
	s.live("w", "other")
	s.markFor(letters.Handover{Replay: 1, Worker: "w"}, id)
	s.Equal([]int64{id}, s.claim("w"))
	for _, worker := range []string{"", "other"} {
		s.NoError(s.End(s.ctx, id, letters.Ending{Outcome: letters.Failed, Detail: "passed over", Worker: worker}))
	}
	s.wantProgress(id, letters.Progress{Marked: true, HeldBy: "w"})

	s.NoError(s.End(s.ctx, id, letters.Ending{Outcome: letters.Failed, Actor: "w", Detail: "bug" + odd, Worker: "w"}))
	s.wantState(id, letters.Parked, letters.Failed)
	s.wantProgress(id, letters.Progress{})
	s.NoError(s.End(s.ctx, id, letters.Ending{Outcome: letters.Unverifiable, Reason: letters.Pruned, Actor: "ann", Detail: "no error"}))
	s.wantState(id, letters.Parked, letters.Unverifiable)
	l := s.load(id)
	s.Equal([]string{letters.Pruned, "bug" + odd}, []string{l.Reason, l.LastError})
	s.Equal(1, l.Attempts)

	s.hold("w", id)
	s.end(id, letters.AlreadyProcessed) // whoever holds it
	s.end(id, letters.Failed)
	s.end(id, letters.Discarded)
	s.end(-1, letters.Discarded)
	s.wantState(id, letters.AlreadyProcessed, "")
	s.wantProgress(id, letters.Progress{})
	s.Empty(s.load(id).Reason)
	s.wantHistory(id, "replay ann", "failed w bug"+odd, "unverifiable ann no error", "replay ann", "already-processed ann")
}

func endsWithEffects(s *letterSuite) {
	ending := letters.Ending{Outcome: letters.Replayed, Actor: "w", Detail: "done", Worker: "w"}
	run := func(store dedup.Store, id int64, key string, result dedup.Result, failure error) (joined bool) {
		_, err := store.Do(s.ctx, dedup.Request{Key: billing(key)}, func(ctx context.Context) (_ dedup.Result, err error) {
			joined, err = s.EndWithEffects(ctx, id, ending)
			return result, cmp.Or(err, failure)
		})
		s.ErrorIs(err, failure)
		return joined
	}
	held, discarded := s.park("held"), s.park("discarded")
	s.hold("w", held)
	s.end(discarded, letters.Discarded)

	joined, err := s.EndWithEffects(s.ctx, held, ending)
	s.NoError(err)
	s.False(joined)
	s.False(run(deduptest.NewMemoryStore(), held, "another store", dedup.Result{}, nil))
	s.True(run(s.backend.Store, held, "rolled back", dedup.Result{}, errFailed))
	s.True(run(s.backend.Store, held, "writes discarded", dedup.Result{DiscardWrites: true}, nil))
	s.wantProgress(held, letters.Progress{Marked: true, HeldBy: "w"})

	s.True(run(s.backend.Store, held, "held", dedup.Result{}, nil))
	s.wantState(held, letters.Replayed, "")
	s.wantProgress(held, letters.Progress{})
	s.wantHistory(held, "replay ann", "replayed w done")

	again := s.park("discarded")
	s.True(run(s.backend.Store, discarded, "discarded", dedup.Result{}, nil))
	s.wantState(discarded, letters.Replayed, "")
	s.wantHistory(discarded, "discarded ann", "replayed w done")
	s.Equal(again, s.park("discarded"), "the event's newer letter is still open")
}
