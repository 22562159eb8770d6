// Package steward is the listener's part in the container hook. It grants the
// hook's rights for as long as they are restrained, and keeps room for job pods.
package steward

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pace"
	"github.com/dayfly-ci/dayfly/pods"
)

const (
	reviewEvery = 20 * time.Second
	callTimeout = 30 * time.Second
	// policyLag is how long the API server may take to load a new policy.
	policyLag = 5 * time.Second
)

// Steward serves one leadership term.
type Steward struct {
	Kube      kubernetes.Interface
	Values    *config.Values
	Blueprint *pods.Blueprint
	Board     *notice.Board
	// Apply creates or corrects an object that lasts as long as the installation.
	Apply func(context.Context, runtime.Object) error
	// Limit is told the most runners that may live.
	Limit func(ephemeral.Ceiling)

	mu           sync.Mutex
	seats        ephemeral.Ceiling
	unrestrained bool
}

// Run acts until ctx ends. It calls ready once, when runners may start.
func (s *Steward) Run(ctx context.Context, ready func()) {
	if !s.Values.UsesOwnHook() {
		ready()
		return
	}
	var both sync.WaitGroup
	both.Add(2)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	counted, granted := sync.OnceFunc(both.Done), sync.OnceFunc(both.Done)
	tasks.Go(func() { defer counted(); s.keepRoom(ctx, counted) })
	tasks.Go(func() { defer granted(); s.keepRights(ctx, granted) })
	if both.Wait(); ctx.Err() == nil {
		ready()
	}
}

func (s *Steward) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	if s.unrestrained {
		s.Limit(ephemeral.Ceiling{Limited: true})
	} else {
		s.Limit(s.seats)
	}
}

func (s *Steward) keepRights(ctx context.Context, granted func()) {
	defer s.Board.Clear(notice.HookUnrestrained)
	var failing time.Time
	for {
		if failing.IsZero() {
			failing = time.Now()
		}
		overdue := time.Since(failing) > policyLag
		err := s.review(ctx, overdue)
		pause := min(max(time.Since(failing)/4, 50*time.Millisecond), reviewEvery)
		switch {
		case err == nil:
			s.Board.Clear(notice.HookUnrestrained)
			s.update(func() { s.unrestrained = false })
			granted()
			failing, pause = time.Time{}, reviewEvery
		case overdue && ctx.Err() == nil:
			s.Board.Raise(notice.Notice{Reason: notice.HookUnrestrained, Cause: "The container hook's rights cannot be granted: " + err.Error()})
			if errors.Is(err, errNoPolicy) {
				s.update(func() { s.unrestrained = true })
			}
		}
		if !pace.Sleep(ctx, pause) {
			return
		}
	}
}
