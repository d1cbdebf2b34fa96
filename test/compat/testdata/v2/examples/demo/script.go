package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/oncemill/oncemill/dedup"
)

const (
	accounts       = 50
	resentPercent  = 20
	failingPercent = 10
	plannedKills   = 20

	// With fewer credits, the queue could be empty before enough kills.
	minCredits, maxCredits = 500, 100_000
)

// A credit pays money into an account.
type credit struct {
	ID        string `json:"id"`
	Account   int    `json:"account"`
	Cents     int64  `json:"cents"`
	FailsOnce bool   `json:"fails_once,omitempty"`
}

// A script is all that happens in a round. Every mode gets the same one.
type script struct {
	credits []credit
	sends   []credit // the credits and their resends, in the producer's order
	fuses   []fuse
}

// A fuse says when a worker is killed. It counts deliveries, so that the kills
// are spread over the work however fast the machine is.
type fuse struct {
	deliveries int
	delay      time.Duration // after the last of them, to land anywhere in a transaction
}

func newScript(credits int, seed uint64) (script, error) {
	if credits < minCredits || credits > maxCredits {
		return script{}, fmt.Errorf("-credits is %d; it must be from %d to %d", credits, minCredits, maxCredits)
	}
	random := rand.New(rand.NewPCG(seed, 0))

	var s script
	failing, resent := random.Perm(credits), random.Perm(credits)
	resends := map[int][]credit{} // by the index of the credit that they follow
	for i := range credits {
		c := credit{
			ID:        fmt.Sprintf("credit-%d", i+1),
			Account:   1 + random.IntN(accounts),
			Cents:     100 + random.Int64N(10_000),
			FailsOnce: failing[i] < credits*failingPercent/100,
		}
		if resent[i] < credits*resentPercent/100 {
			// Soon enough that the two copies are often handled at once.
			after := min(i+random.IntN(40), credits-1)
			resends[after] = append(resends[after], c)
		}
		s.credits = append(s.credits, c)
		s.sends = append(append(s.sends, c), resends[i]...)
	}

	share := len(s.sends) / plannedKills
	for range plannedKills {
		s.fuses = append(s.fuses, fuse{
			deliveries: share/2 + random.IntN(share/2),
			delay:      time.Duration(random.Int64N(int64(time.Millisecond))),
		})
	}
	return s, nil
}

// messagesFor returns what the producer sends. A resend is a new message with a
// new UUID, and only its key says that it is the same credit.
func messagesFor(credits []credit) ([]*message.Message, error) {
	messages := make([]*message.Message, len(credits))
	for i, c := range credits {
		payload, err := json.Marshal(c)
		if err != nil {
			return nil, err
		}
		messages[i] = message.NewMessage(watermill.NewUUID(), payload)
		dedup.SetKey(messages[i], c.ID)
	}
	return messages, nil
}

var errScripted = errors.New("this credit fails once")

// failures is a directory with a file for each credit that has failed. Unlike
// memory or a table, it is shared by the workers and outlasts a rollback or a kill.
type failures string

// strike returns errScripted the first time that any worker calls it with a
// credit that fails once.
func (f failures) strike(c credit) error {
	if !c.FailsOnce {
		return nil
	}
	file, err := os.OpenFile(filepath.Join(string(f), c.ID), os.O_CREATE|os.O_EXCL, 0o600)
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	default:
		return errors.Join(errScripted, file.Close())
	}
}

func (f failures) count() (int, error) {
	files, err := os.ReadDir(string(f))
	return len(files), err
}
