package listener

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dayfly-ci/dayfly/session"
)

// errScaleSetLeft means that no runner is left, but the scale set could not be deleted.
var errScaleSetLeft = errors.New("the scale set is still on GitHub")

// Drain stops intake, removes idle runners, waits for the busy ones, and
// deletes the scale set unless another listener serves it. The caller holds
// the Lease. At the end of ctx it says what is left.
func (l *Listener) Drain(ctx context.Context) error { return Drain(ctx, l.withExtras(l.parts())) }

// Drain is Listener.Drain on any parts.
func Drain(ctx context.Context, parts Parts) error {
	parts.Loop.Settings.Bounds = func(time.Time) (int, int, time.Time) { return 0, 0, time.Time{} }
	parts.Loop.Settings.Retiring, parts.Session.Retiring = true, true
	term := NewTerm(parts)

	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { term.Run(ctx) })

	runners, setDone := 0, false
	for {
		select {
		case err := <-term.sessionEnded:
			setDone = err == nil || errors.Is(err, session.ErrHeldElsewhere)
		case <-time.After(200 * time.Millisecond):
		}
		if snapshot, ok := term.Loop.Snapshot(); ok && len(snapshot.Runners) != runners {
			runners = len(snapshot.Runners)
			parts.Session.Log.Info("waiting for runners to end", zap.Int("left", runners))
		}
		switch {
		case setDone && runners == 0:
			return nil
		case ctx.Err() != nil && runners > 0:
			return fmt.Errorf("runners left: %d", runners)
		case ctx.Err() != nil:
			return errScaleSetLeft
		}
	}
}
