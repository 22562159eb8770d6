package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/dayfly-ci/dayfly/hook/steward"
	"github.com/dayfly-ci/dayfly/installation"
	"github.com/dayfly-ci/dayfly/notice"
)

// ErrNotInstalled means that the namespace holds nothing of the release.
var ErrNotInstalled = errors.New("nothing to clean up")

// CleanUp stops a release's listeners and removes all that they made, in the
// cluster and on GitHub. It kills no job: what is still needed after patience
// stays, with the record that lets a later call finish, and the error names it.
func CleanUp(ctx context.Context, o Options, patience time.Duration) error {
	if err := installation.StopListeners(ctx, o.Kube, o.Values.Release); err != nil {
		return err
	}
	waiting, stopWaiting := context.WithTimeout(ctx, patience)
	defer stopWaiting()
	if _, err := installation.Peek(waiting, o.Kube, o.Values); apierrors.IsNotFound(err) {
		return cmp.Or(retireHook(ctx, o), ErrNotInstalled)
	} else if err != nil {
		return err
	}
	l, err := Open(waiting, o)
	if err != nil {
		return err
	}

	o.Log.Info("waiting for the listeners to stop")
	err = errors.New("a listener of this release is still running, or its Lease has yet to lapse; stop it, or allow more time")
	leading, resign := context.WithCancel(waiting)
	defer resign()
	l.installation.Lead(leading, func(term context.Context) {
		if err = l.retire(term); err == nil {
			resign()
		}
	})
	if err != nil {
		return l.whatIsLeft(ctx, err)
	}
	return errors.Join(retireHook(ctx, o), l.installation.Remove(ctx))
}

func retireHook(ctx context.Context, o Options) error {
	err := steward.Retire(ctx, o.Kube, o.Values)
	if errors.Is(err, steward.ErrPolicyStays) {
		o.Log.Warn(err.Error())
		return nil
	}
	return err
}

// retire returns nil once neither a runner nor a scale set of ours is left.
func (l *Listener) retire(ctx context.Context) error {
	saved, err := l.installation.Load(ctx)
	if err != nil {
		return err
	}
	runners, err := l.installation.Runners(ctx)
	if err != nil {
		return err
	}
	// An installation that never held the session has no claim on a set of its name.
	if saved.ScaleSetID == 0 && len(saved.Former)+len(runners) == 0 {
		return nil
	}
	if err := l.Drain(ctx); err != nil {
		return err
	}
	// Removing the owner would delete any pod that the watch has yet to show.
	return wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		runners, err := l.installation.Runners(ctx)
		return err == nil && len(runners) == 0, nil
	})
}

func (l *Listener) whatIsLeft(ctx context.Context, cause error) error {
	if runners, err := l.installation.Runners(ctx); err == nil && len(runners) > 0 {
		cause = fmt.Errorf("%w (runners: %s)", cause, notice.Plain(strings.Join(runners, ", "), 300))
	}
	for _, trouble := range l.Board.Active() {
		cause = fmt.Errorf("%w. %s", cause, trouble.Cause)
	}
	return fmt.Errorf("%w. Running jobs go on; run dayfly cleanup later to finish", cause)
}
