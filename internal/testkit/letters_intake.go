package testkit

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/internal/letters"
	"github.com/oncemill/oncemill/internal/wire"
)

// The suite's tests of [letters.Intake] and [letters.Reader].

func fullLetter() letters.Letter {
	msg := message.NewMessage("uuid"+odd, []byte("payload"+odd))
	msg.Metadata = message.Metadata{odd: "", "name": odd}
	l := letters.New(msg, dedup.Key{Consumer: "billing", Scope: "scope" + odd, ID: "id" + odd}, true)
	l.SetEdited([]byte("edited" + odd))
	l.Arrival = letters.Arrived("orders", &wire.Delivery{Attempt: 3, BrokerID: "id\x00", OrderingKey: "é", SentAt: noon.Add(time.Nanosecond)})
	l.Source, l.OrderingKey, l.UUIDChanged = "source"+odd, "group"+odd, true
	l.Attempts, l.FirstError, l.LastError = 5, "first"+odd, "last"+odd
	l.SentKnown, l.SentSlack = true, time.Hour+time.Microsecond
	l.SentAt, l.FirstFailedAt = noon.Add(time.Microsecond), time.Date(1, 1, 2, 0, 0, 0, 0, time.UTC)
	l.ParkedAt = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)
	return l
}

// asStored returns what Load must give for a [fullLetter].
func asStored(got letters.Letter) letters.Letter {
	want := fullLetter()
	want.ID, want.Copies, want.State = got.ID, 1, letters.Parked
	want.Size, want.MetadataSize = int64(len(want.Payload)+len(want.EditedPayload)), got.MetadataSize
	return want
}

func keepsEveryField(s *letterSuite) {
	l := fullLetter()
	l.KeyToday, l.State, l.Outcome, l.Forced, l.Claims = billing("today"), letters.Marked, letters.Failed, true, 2 // none is stored
	got := s.load(s.store(l))
	want := asStored(got)
	s.Equal(want, got)
	s.Greater(got.MetadataSize, int64(2*len(odd)))

	want.Payload, want.EditedPayload = nil, nil
	for _, read := range []func() ([]letters.Letter, error){
		func() ([]letters.Letter, error) { return s.Page(s.ctx, false, start) },
		func() ([]letters.Letter, error) { return s.Get(s.ctx, got.ID) },
		func() ([]letters.Letter, error) { return s.Load(s.ctx, false, got.ID) },
	} {
		found, err := read()
		s.NoError(err)
		s.Equal([]letters.Letter{want}, found)
	}
}

func fillsInAndCutsShort(s *letterSuite) {
	long := strings.Repeat("x", letters.MaxErrorSize+1)
	l := letters.New(&message.Message{}, dedup.Key{Consumer: "billing"}, false)
	l.OrderingKey, l.FirstError, l.LastError = long, long, long
	got := s.load(s.store(l))

	for _, at := range []time.Time{got.SentAt, got.FirstFailedAt, got.ParkedAt} {
		s.WithinDuration(time.Now(), at, 10*time.Minute)
	}
	s.Equal([]byte{}, got.Payload, "nil would mean that it is not loaded")
	s.Equal(message.Metadata{}, got.Metadata)
	s.Nil(got.Arrival)
	s.False(got.Edited())
	s.Equal([]int{letters.MaxOrderingKeySize, letters.MaxErrorSize, letters.MaxErrorSize},
		[]int{len(got.OrderingKey), len(got.FirstError), len(got.LastError)})

	head, _, err := s.Head(s.ctx, l.Group(), 1)
	s.NoError(err)
	id := head.ID
	s.Equal(got.ID, id, "the whole key finds its group")
	s.NoError(s.End(s.ctx, id, letters.Ending{Outcome: letters.Failed, Actor: "ann", Detail: long}))
	s.wantHistory(id, "failed ann "+long[1:])
	s.Len(s.load(id).LastError, letters.MaxErrorSize)
	ahead, _, err := s.Ahead(s.ctx, l.Group(), start, letters.Position{SentAt: got.SentAt, ID: id + 1})
	s.NoError(err)
	s.Equal(id, ahead)

	failures, err := s.CountFailure(s.ctx, letters.NewCount(billing("a")), errors.New(long))
	s.NoError(err)
	s.Len(failures.FirstError, letters.MaxErrorSize)
}

func sharesNoMemory(s *letterSuite) {
	l := fullLetter()
	id := s.store(l)
	for range 2 {
		for _, data := range [][]byte{l.Digest, l.Payload, l.EditedPayload, l.Fingerprint, l.EditedFingerprint} {
			clear(data)
		}
		clear(l.Metadata)
		l.Arrival.Topic, l.Arrival.Delivery.Attempt = "", 0
		l = s.load(id)
		s.Equal(asStored(l), l)
	}
}

func mergesCopies(s *letterSuite) {
	copyOf := func(attempts int, cause string) letters.Letter {
		l := letter("a")
		l.UUID, l.Attempts, l.FirstError, l.LastError = cause, attempts, cause, cause
		return l
	}
	id := s.store(copyOf(2, "first"))
	s.Equal(id, s.store(copyOf(5, "second")))
	s.mark(id)
	added, err := s.Add(s.ctx, []letters.Letter{copyOf(1, "third"), letter("b"), letter("b")})
	s.NoError(err)
	s.Equal(1, added)

	l := s.load(id)
	s.Equal([]string{"first", "first", "third", letters.Marked}, []string{l.UUID, l.FirstError, l.LastError, l.State})
	s.Equal([]int{3, 5}, []int{int(l.Copies), l.Attempts})

	s.end(id, letters.Replayed)
	s.NotEqual(id, s.park("a"), "a closed letter takes no copies")
	s.EqualValues(3, s.load(id).Copies)

	again := letter("c")
	for _, merged := range []bool{false, true} {
		_, err = s.Park(s.ctx, &again, dedup.Key{})
		s.NoError(err)
		s.Equal(merged, again.Merged)
	}
}

func pagesInOrder(s *letterSuite) {
	ids := s.parkMany(letters.PageSize + 2)
	early := letter("early")
	early.SentAt = noon.Add(-time.Microsecond)
	ids = slices.Insert(ids, 0, s.store(early))
	s.True(slices.IsSorted(ids[1:]))
	s.Equal(ids[:letters.PageSize], s.page(false, start))
	s.Equal(ids[letters.PageSize:], s.page(false, letters.Position{SentAt: noon, ID: ids[letters.PageSize-1]}))
	s.Empty(s.page(true, start))

	s.end(ids[2], letters.Replayed)
	s.end(ids[0], letters.Discarded)
	s.mark(ids[1])
	s.Equal([]int64{ids[0], ids[2]}, s.page(true, start))
	s.Equal([]int64{ids[2]}, s.page(true, letters.Position{SentAt: early.SentAt, ID: ids[0]}))
	s.Equal([]int64{ids[1], ids[3]}, s.page(false, start)[:2])

	asked := []int64{ids[2], -1, ids[1], ids[0], ids[1]}
	found, err := s.Get(s.ctx, asked...)
	s.NoError(err)
	s.Equal(ids[:3], letters.IDs(found))
	found, err = s.Load(s.ctx, true, asked...)
	s.NoError(err)
	s.Equal(ids[:3], letters.IDs(found))
	found, err = s.Get(s.ctx)
	s.NoError(err)
	s.Empty(found)
}

func loadsLargeMetadata(s *letterSuite) {
	l := letter("a")
	l.Metadata.Set("trace", strings.Repeat("x", 1<<20))
	id := s.store(l)

	page, err := s.Page(s.ctx, false, start)
	s.NoError(err)
	s.Nil(page[0].Metadata, "a page of such letters would fill the memory")
	s.Greater(page[0].MetadataSize, int64(1<<20))
	loaded, err := s.Load(s.ctx, false, id)
	s.NoError(err)
	s.True(maps.Equal(l.Metadata, loaded[0].Metadata))
}

func findsOpenLetters(s *letterSuite) {
	inGroup := func(orderingKey string) int64 {
		head, _, err := s.Head(s.ctx, line(orderingKey), 1)
		s.NoError(err)
		return head.ID
	}
	id := s.park("b/1")
	s.park("unordered")
	s.store(emailLetter("c/1"))
	s.Equal([]int64{0, 0, id, 0}, []int64{inGroup(""), inGroup("a"), inGroup("b"), inGroup("c")})

	s.mark(id)
	l := s.load(id)
	l.Key.Scope, l.Key.ID, l.KeyConfirmed = odd, "other"+odd, false
	s.NoError(s.SaveKeys(s.ctx, []letters.Letter{l, {ID: -1}}))
	s.Equal(l, s.load(id))
	s.Equal(id, inGroup("b"))

	s.end(id, letters.Replayed)
	s.Zero(inGroup("b"))
}

func findsWhatIsOwedAndAhead(s *letterSuite) {
	at := func(id int64) letters.Position { return letters.Position{SentAt: noon, ID: id} }
	ended := func(l letters.Letter, outcome string) int64 {
		id := s.store(l)
		s.end(id, outcome)
		return id
	}
	s.park("b/untouched")
	ended(letter("unordered"), letters.Failed)
	others := []int64{ended(letter("c/1"), letters.Failed), ended(emailLetter("b/1"), letters.Failed)}
	for _, outcome := range []string{letters.Conflict, letters.Unverifiable} {
		ended(letter("b/"+outcome), outcome)
	}
	s.end(ended(letter("b/closed"), letters.Failed), letters.Discarded)
	failed, marked := ended(letter("b/failed"), letters.Failed), s.park("b/marked")
	heldBack, again, notRun := ended(letter("b/held"), letters.HeldBack), ended(letter("b/again"), letters.Failed), ended(letter("b/not"), letters.NotRun)
	s.mark(marked, again)

	group := letters.Group{Consumer: "billing", OrderingKey: "b"}
	owed, err := s.Owed(s.ctx)
	s.NoError(err)
	s.Equal(map[letters.Group][]letters.Position{
		group:                                   {at(failed), at(heldBack), at(notRun)},
		{Consumer: "billing", OrderingKey: "c"}: {at(others[0])},
		{Consumer: "email", OrderingKey: "b"}:   {at(others[1])},
	}, owed)

	after, end := start, letters.Position{SentAt: noon.Add(time.Second)}
	for _, want := range []int64{failed, marked, heldBack, again, notRun, 0} {
		id, isMarked, err := s.Ahead(s.ctx, group, after, end)
		s.NoError(err)
		s.Equal(want, id)
		s.Equal(want == marked || want == again, isMarked)

		id, _, err = s.Ahead(s.ctx, group, after, at(want))
		s.NoError(err)
		s.Zero(id, "a letter is not ahead of itself")
		after = at(want)
	}
}

func countsFailures(s *letterSuite) {
	count := func(c letters.Count, cause string) letters.Failures {
		failures, err := s.CountFailure(s.ctx, c, errors.New(cause))
		s.NoError(err)
		return failures
	}
	key := dedup.Key{Consumer: "billing", Scope: odd, ID: odd}
	one, two := letters.NewCount(key), letters.NewCount(key)

	want := count(one, "first"+odd)
	s.Equal(letters.Failures{Attempts: 1, FirstError: "first" + odd, FirstFailedAt: want.FirstFailedAt}, want)
	s.Less(time.Since(want.FirstFailedAt).Abs(), 10*time.Minute)
	s.Equal(want, count(one, "made again"))
	s.backend.Age(time.Hour)
	want.Attempts++
	s.Equal(want, count(two, "second"))
	s.Equal(want, count(two, "made again"))
	s.Equal(1, count(letters.NewCount(billing(odd)), "another event").Attempts)

	_, err := s.Park(s.ctx, new(letter("a")), key)
	s.NoError(err)
	afresh := count(letters.NewCount(key), "later")
	s.Equal(letters.Failures{Attempts: 1, FirstError: "later", FirstFailedAt: afresh.FirstFailedAt}, afresh)
	s.Equal(2, count(letters.NewCount(billing(odd)), "another event").Attempts)
}

func countsCrashes(s *letterSuite) {
	crashed := func(c letters.Count) bool {
		crashed, err := s.ExpectCrash(s.ctx, c)
		s.NoError(err)
		return crashed
	}
	key := billing("a")
	first := letters.NewCount(key)
	s.NoError(s.Survived(s.ctx, key))
	s.False(crashed(first))
	s.False(crashed(first), "it was made again")
	s.NoError(s.Survived(s.ctx, key))
	s.False(crashed(letters.NewCount(key)))
	s.False(crashed(letters.NewCount(billing("b"))))
	s.NoError(s.Survived(s.ctx, billing("b")))
	s.True(crashed(letters.NewCount(key)))

	failures, err := s.CountFailure(s.ctx, letters.NewCount(key), errFailed)
	s.NoError(err)
	s.Equal(1, failures.Attempts, "a crash is no attempt")
	s.Equal(errFailed.Error(), failures.FirstError)

	_, err = s.Park(s.ctx, new(letter("a")), key)
	s.NoError(err)
	s.False(crashed(letters.NewCount(key)))
}

func prunesClosedLetters(s *letterSuite) {
	open, closed := s.park("open"), s.park("closed")
	s.end(closed, letters.Replayed)
	s.backend.Age(letters.Retention - time.Hour)
	s.prune()
	s.Equal([]int64{closed}, s.page(true, start))

	s.backend.Age(time.Hour)
	s.prune()
	s.Empty(s.page(true, start))
	s.Equal([]int64{open}, s.page(false, start))
	s.wantHistory(closed)
	s.Greater(s.park("new"), closed, "an ID that someone has noted must not come to mean another letter")
}
