// Package session keeps a scale set and its message session alive, and turns
// the queue into demand and job events. It tells the server's two generations
// apart only by what arrives.
package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pace"
)

const (
	closeTimeout = 2 * time.Second
	// So many sessions in a row that are so brief are a fault.
	briefSessions = 3
	briefSession  = 10 * time.Second
	// ownLapse is more than a dead listener's claim usually lasts.
	ownLapse = 90 * time.Second
	// quietWait is how long jobs may wait for that without being told why.
	quietWait = 10 * time.Second
)

// Consumer hears the queue's news, and says what to ask of GitHub.
type Consumer interface {
	// Apply returns once Appetite reflects the event.
	Apply(ephemeral.Event)
	Appetite() ephemeral.Appetite
	AppetiteChanged() <-chan struct{}
}

// Options configure a Keeper.
type Options struct {
	Client *github.Client
	// Name, Group and Labels describe the scale set. Labels need not include the name.
	Name, Group string
	Labels      []string
	// Owner is shown to whoever finds the session taken.
	Owner string
	// Retiring deletes the scale set once no job runs, and creates none.
	Retiring bool

	Store    Store
	Consumer Consumer
	Board    *notice.Board
	Log      *zap.Logger
}

// Health is how the session is doing.
type Health struct {
	// SessionID is empty while no session is held.
	SessionID string
	// LastPoll is when GitHub last answered a poll, or opened the session.
	LastPoll time.Time
}

// Keeper holds the session for one leadership term.
type Keeper struct {
	Options
	// saved belongs to Run, and to its chores while a session is served.
	saved Saved
	// pollsFail has been reported, and only an answered poll ends it: a new session proves nothing.
	pollsFail bool

	mu     sync.Mutex
	health Health
}

// NewKeeper makes no call.
func NewKeeper(o Options) *Keeper { return &Keeper{Options: o} }

// Health is safe for concurrent use.
func (k *Keeper) Health() Health {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.health
}

func (k *Keeper) polled() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.health.LastPoll = time.Now()
}

func (k *Keeper) holding(sessionID string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.health.SessionID = sessionID
}

// ErrHeldElsewhere ends a Retiring keeper whose scale set another listener serves.
var ErrHeldElsewhere = errors.New("another listener holds the scale set")

// Run returns when ctx ends: no remote error stops it. A Retiring keeper also
// returns nil once the scale set is gone, or ErrHeldElsewhere.
func (k *Keeper) Run(ctx context.Context) error {
	defer k.Board.Clear(notice.SessionHeld, notice.RunnerGroupMissing, notice.SettingsNotApplied)
	persist(ctx, 5*time.Second, func() bool {
		var err error
		k.saved, err = k.Store.Load(ctx)
		return err == nil
	})

	var heldSince time.Time
	for failures, brief := 0, 0; ctx.Err() == nil; failures++ {
		set, s, err := k.open(ctx)
		longest := 5 * time.Second
		switch {
		case ctx.Err() != nil && err != nil:
		case errors.Is(err, errNoScaleSet):
			k.dropFormerSets(ctx)
			return nil
		case errors.Is(err, errSessionHeld):
			if heldSince.IsZero() {
				heldSince = time.Now()
			}
			// The holder may be our own dead predecessor.
			foreign := k.saved.SessionID == "" || time.Since(heldSince) > ownLapse
			if foreign && k.Retiring {
				return ErrHeldElsewhere
			}
			if foreign || time.Since(heldSince) > quietWait {
				k.raise(err)
			}
			if time.Since(heldSince) < ownLapse {
				longest = 2 * time.Second
			}
		case err != nil:
			if failures > 0 || !errors.Is(err, github.ErrUnavailable) {
				k.raise(err)
			}
		default:
			opened := time.Now()
			// Sessions that open, only for their polls to be refused, bring no job either.
			if ended := k.hold(ctx, set, s); time.Since(opened) > briefSession {
				failures, brief = 0, 0
			} else if brief++; brief >= briefSessions && !errors.Is(ended, context.Canceled) {
				k.pollsFail = true
				k.Board.Raise(notice.Notice{Reason: notice.GitHubUnreachable, Cause: fmt.Sprintf("Each session of scale set %s ends at once: %v", k.Name, ended)})
			}
			heldSince = time.Time{}
		}
		pace.Sleep(ctx, max(github.RetryAfter(err), pace.Jittered(100*time.Millisecond, failures, longest)))
	}
	return ctx.Err()
}

var errSessionHeld = errors.New("another session holds it")

func (k *Keeper) open(ctx context.Context) (scaleSet, *session, error) {
	set, err := k.resolve(ctx)
	if err != nil {
		return set, nil, err
	}
	s, err := createSession(ctx, k.Client, set.ID, k.Owner)
	if errors.Is(err, github.ErrConflict) && k.serves(set.ID) && k.saved.SessionID != "" &&
		deleteSession(ctx, k.Client, set.ID, k.saved.SessionID) == nil {
		s, err = createSession(ctx, k.Client, set.ID, k.Owner)
	}
	if errors.Is(err, github.ErrConflict) {
		err = fmt.Errorf("%w: %w", errSessionHeld, err)
	}
	return set, s, err
}

// hold serves one session, and returns what ended it.
func (k *Keeper) hold(ctx context.Context, set scaleSet, s *session) error {
	k.Board.Clear(openingTroubles...)
	if !k.pollsFail {
		k.Board.Clear(pollTroubles...)
		k.polled()
	}
	k.Log.Info("session opened", zap.String("scaleSet", k.Name), zap.Int64("scaleSetId", set.ID), zap.String("url", k.Client.Scope().URL))
	k.remember(set.ID, s.id)
	k.holding(s.id)
	k.Consumer.Apply(ephemeral.SessionOpened{
		Set:        ephemeral.Set{ConfigURL: k.Client.Scope().URL, ID: set.ID},
		Statistics: s.queue.Load().statistics,
	})

	serving, end := context.WithCancel(ctx)
	var chores sync.WaitGroup
	chores.Go(func() { k.doChores(serving, set, end) })
	err := k.serve(serving, s)
	end()
	chores.Wait()

	k.holding("")
	k.Consumer.Apply(ephemeral.SessionClosed{})
	if !errors.Is(err, context.Canceled) {
		k.Log.Info("session lost", zap.Error(err))
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if s.close(closing) == nil && ctx.Err() != nil {
		k.Log.Info("session closed")
	}
	return err
}
