package reports

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
	"github.com/oncemill/oncemill/internal/letters"
)

const (
	// firstUnfiled ends a query for $1 of the open letters whose cause is [letters.Unfiled].
	firstUnfiled = ` FROM {dead_letters} {by causes} WHERE {open} AND cause = 0 ORDER BY cause, consumer {limit $1}`

	// maxUnfiled is how many of those an overview reads.
	maxUnfiled = 5000
)

type causeName struct {
	consumer string
	id       int64
}

// surveyLetters reads one index from end to end, and of the letters themselves only an
// example of each cause that it keeps.
func surveyLetters(x *engine.Exchange, o *letters.Overview, limit int) {
	const query = `SELECT cause, consumer, count(*), min(parked_at), max(parked_at), min(letter),
			count(CASE WHEN ` + isMarked + ` THEN 1 END), count(CASE WHEN ` + isRetrying + ` THEN 1 END), count(CASE WHEN ` + isWaiting + ` THEN 1 END),
			min(CASE WHEN ` + isParked + ` THEN parked_at END), min(CASE WHEN ` + isRetrying + ` THEN parked_at END)
		FROM {dead_letters} {by causes} WHERE {open} GROUP BY cause, consumer`

	unfiled, whole := foldUnfiled(x)
	o.Unfiled = !whole
	x.Query(func(row engine.Row) error {
		var (
			id                         int64
			consumer                   string
			c                          letters.CauseCount
			marked, retrying, waiting  int64
			parkedSince, retryingSince time.Time
		)
		err := row.Scan(&id, &consumer, &c.Letters, (*engine.Time)(&c.Oldest), (*engine.Time)(&c.Newest), &c.Example,
			&marked, &retrying, &waiting, (*engine.Time)(&parkedSince), (*engine.Time)(&retryingSince))
		s := o.Of(consumer)
		s.Parked, s.Marked, s.Retrying, s.Waiting = s.Parked+c.Letters-marked-retrying-waiting, s.Marked+marked, s.Retrying+retrying, s.Waiting+waiting
		s.ParkedSince, s.RetryingSince = letters.Earlier(s.ParkedSince, parkedSince), letters.Earlier(s.RetryingSince, retryingSince)
		if name := (causeName{consumer, id}); whole && id != letters.Unfiled {
			s.AddCause(unfiled[name].With(c), limit)
			delete(unfiled, name)
		}
		return err
	}, query)
	for name, c := range unfiled {
		o.Of(name.consumer).AddCause(c, limit)
	}
	spellCauses(x, o)
}

// foldUnfiled returns all of them or none, since a cause with only some would open more letters than it counts.
func foldUnfiled(x *engine.Exchange) (_ map[causeName]letters.CauseCount, whole bool) {
	found, read := map[causeName]letters.CauseCount{}, 0
	x.Query(func(row engine.Row) error {
		var consumer, text string
		c := letters.CauseCount{Letters: 1}
		err := row.Scan(&consumer, (*engine.Text)(&text), &c.Example, (*engine.Time)(&c.Oldest))
		name := causeName{consumer, letters.CauseID(letters.Cause(text))}
		c.Newest = c.Oldest
		found[name], read = found[name].With(c), read+1
		return err
	}, `SELECT consumer, last_error, letter, parked_at`+firstUnfiled, maxUnfiled+1)
	if read > maxUnfiled {
		return nil, false
	}
	return found, true
}

func spellCauses(x *engine.Exchange, o *letters.Overview) {
	examples := map[int64]*letters.CauseCount{}
	for _, s := range o.Consumers {
		for i := range s.Causes {
			examples[s.Causes[i].Example] = &s.Causes[i]
		}
	}
	x.Query(func(row engine.Row) error {
		var (
			id   int64
			text string
		)
		if err := row.Scan(&id, (*engine.Text)(&text)); err != nil {
			return err
		}
		examples[id].Cause = letters.Cause(text)
		return nil
	}, `SELECT letter, last_error FROM {dead_letters} WHERE letter {in $1}`, engine.IDs(slices.Collect(maps.Keys(examples))))
}

// FileCauses gives each letter a statement of its own, which passes over one whose error has changed meanwhile.
func (s reports) FileCauses(ctx context.Context) (int, error) {
	texts := map[int64]string{}
	err := s.Read(ctx, "looking for letters without a cause", func(x *engine.Exchange) {
		x.Query(func(row engine.Row) error {
			var (
				id   int64
				text string
			)
			err := row.Scan(&id, (*engine.Text)(&text))
			texts[id] = text
			return err
		}, `SELECT letter, last_error`+firstUnfiled, letters.PageSize)
	})
	if err != nil || len(texts) == 0 {
		return 0, err
	}
	return len(texts), s.WriteThroughConflicts(ctx, "filing the causes of letters", func(x *engine.Exchange) {
		for _, id := range slices.Sorted(maps.Keys(texts)) { // the order in which all lock letters
			x.Exec(`UPDATE {dead_letters} {by PRIMARY} SET cause = $2 WHERE letter = $1 AND last_error = $3`,
				id, letters.CauseID(letters.Cause(texts[id])), []byte(texts[id]))
		}
	})
}
