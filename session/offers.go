package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/pace"
)

const (
	acquireBatch = 200
	listSpacing  = time.Second
	// An offer can be lost, and with it the statistics that would tell.
	listEvery      = time.Minute
	listEveryQuiet = 5 * time.Minute
)

// acquirer takes offered jobs, as far as there is room. Servers that assign
// jobs directly offer none, and leave it idle.
type acquirer struct {
	session     *session
	consumer    Consumer
	acknowledge func(id int64)
	poked       chan struct{}

	mu sync.Mutex
	// hand has the open offers by job key, and order their keys, oldest first, among stale ones.
	hand  map[string]offer
	order []string
	// unacked are the messages whose offers have not been considered yet.
	unacked []int64
	// missing says that GitHub counts offers that are not in hand.
	missing, everOffered bool
}

func newAcquirer(s *session, consumer Consumer, acknowledge func(int64)) *acquirer {
	return &acquirer{session: s, consumer: consumer, acknowledge: acknowledge, poked: make(chan struct{}, 1), hand: map[string]offer{}}
}

func (a *acquirer) poke() {
	select {
	case a.poked <- struct{}{}:
	default:
	}
}

// learn reports whether it has taken the message's acknowledgement upon itself.
func (a *acquirer) learn(n news, id int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.poke()
	// A withdrawn job may be offered again in the same message, and a stale offer costs nothing.
	for _, e := range n.Jobs {
		delete(a.hand, e.Job.Key)
	}
	for _, o := range n.offers {
		if _, held := a.hand[o.job.Key]; !held && o.requestID != 0 {
			a.order = append(a.order, o.job.Key)
			a.hand[o.job.Key], a.everOffered = o, true
		}
	}
	if len(a.order) > 2*len(a.hand)+acquireBatch {
		a.order = slices.DeleteFunc(a.order, func(key string) bool { _, held := a.hand[key]; return !held })
	}
	if n.Statistics != nil {
		a.missing = n.Statistics.Available > len(a.hand)
	}
	if len(n.offers) == 0 || id == 0 {
		return false
	}
	a.unacked = append(a.unacked, id)
	return true
}

// take removes up to room offers from the hand, with the messages that can be acknowledged after them.
func (a *acquirer) take(room int) (offers []offer, messages []int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for len(a.order) > 0 && len(offers) < min(room, acquireBatch) {
		if o, held := a.hand[a.order[0]]; held {
			offers = append(offers, o)
			delete(a.hand, a.order[0])
		}
		a.order = a.order[1:]
	}
	messages, a.unacked = a.unacked, nil
	return offers, messages
}

func (a *acquirer) listWait() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.missing && len(a.hand) == 0:
		return listSpacing
	case a.everOffered:
		return listEvery
	}
	return listEveryQuiet
}

func (a *acquirer) run(ctx context.Context) {
	var listedAt time.Time
	for failures := 0; ctx.Err() == nil; {
		offers, messages := a.take(a.consumer.Appetite().Room)
		err := a.acquire(ctx, offers)
		for _, id := range messages {
			a.acknowledge(id)
		}
		wait := time.Until(listedAt.Add(a.listWait()))
		switch {
		case len(offers) > 0:
		case wait <= 0:
			err, listedAt = a.list(ctx), time.Now()
		default:
			select {
			case <-ctx.Done():
			case <-a.poked:
			case <-time.After(wait):
			}
		}
		if err == nil || over(err) {
			failures = 0
			continue
		}
		listedAt = time.Time{} // the list has whatever was not acquired
		pace.Sleep(ctx, pace.Jittered(250*time.Millisecond, failures, 15*time.Second))
		failures++
	}
}

func (a *acquirer) list(ctx context.Context) error {
	offers, err := a.session.listOffers(ctx)
	a.learn(news{Message: ephemeral.Message{Statistics: &ephemeral.Statistics{}}, offers: offers}, 0)
	return err
}

// acquire cannot be undone, so what it wins counts as demand at once.
func (a *acquirer) acquire(ctx context.Context, offers []offer) error {
	if len(offers) == 0 {
		return nil
	}
	ids := make([]int64, len(offers))
	for i, o := range offers {
		ids[i] = o.requestID
	}
	won, err := a.session.acquire(ctx, ids)
	var acquired ephemeral.Message
	for _, o := range offers {
		if slices.Contains(won, o.requestID) {
			acquired.Jobs = append(acquired.Jobs, ephemeral.JobEvent{Stage: ephemeral.Acquired, Job: o.job})
		}
	}
	a.consumer.Apply(acquired)
	return err
}
