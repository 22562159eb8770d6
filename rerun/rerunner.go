// Package rerun asks GitHub to repeat the jobs that the infrastructure killed.
//
// A loss is stored until it is settled, so a restart forgets none. Whether it
// still stands is read from GitHub before each request, so none is doubled.
package rerun

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pace"
)

const (
	// A run is looked at again after a tenth of the time since its loss, within these bounds.
	soonestLook = 2 * time.Second
	latestLook  = 5 * time.Minute
	// callEvery and callBurst leave most of the hourly REST limit to others, and
	// at three calls for a re-run keep under GitHub's 500 creations an hour.
	callEvery = 3 * time.Second
	callBurst = 150
	// writeGap is what GitHub asks for between writes.
	writeGap = time.Second
	// A refusal that waiting may cure is borne this long. It gives an operator time to grant a permission.
	refusalPatience = 24 * time.Hour
	refusalWait     = 30 * time.Second

	storeRetry   = 2 * time.Second
	storeTimeout = 5 * time.Second
)

// Options configure a Rerunner.
type Options struct {
	Client *github.Client
	Store  Store
	Board  *notice.Board
	Log    *zap.Logger
	// MaxAttempts is how often one job may run, the first time included.
	MaxAttempts int
}

// Rerunner serves one leadership term.
type Rerunner struct {
	options Options
	since   time.Time
	heard   chan struct{}
	stored  chan struct{}

	mu    sync.Mutex
	inbox []news

	// storing orders the changes to the store, and guards the copy of their result.
	storing chan struct{}
	losses  []Loss
}

// New makes no call.
func New(options Options) *Rerunner {
	return &Rerunner{
		options: options, since: time.Now(),
		heard: make(chan struct{}, 1), stored: make(chan struct{}, 1), storing: make(chan struct{}, 1),
	}
}

// Observe takes note of a fact. It does not block.
func (r *Rerunner) Observe(fact ephemeral.Fact) {
	r.hear(newsOf(fact, r.since))
}

// ObservePod takes note of a runner pod's state. It does not block.
func (r *Rerunner) ObservePod(pod ephemeral.Pod) { r.hear(newsOfPod(pod, time.Now())) }

func (r *Rerunner) hear(n news, matters bool) {
	if matters {
		r.mu.Lock()
		r.inbox = append(r.inbox, n)
		r.mu.Unlock()
		wake(r.heard)
	}
}

// Run works until ctx ends, and then stores what it has not yet.
func (r *Rerunner) Run(ctx context.Context) {
	var chasing sync.WaitGroup
	chasing.Go(func() { r.chase(ctx) })
	// A deposed leader may store its last losses after our first reading.
	reread := time.After(time.Minute)
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if err := r.storeNews(ctx); err != nil && ctx.Err() == nil {
			r.options.Board.Raise(notice.Notice{Reason: notice.RerunsNotStored, Cause: "Lost jobs cannot be recorded for re-running: " + err.Error()})
			retry = time.After(storeRetry)
		} else {
			r.options.Board.Clear(notice.RerunsNotStored)
		}
		select {
		case <-ctx.Done():
		case <-r.heard:
		case <-retry:
		case <-reread:
		}
	}
	chasing.Wait()
	r.options.Board.Clear(notice.RerunsNotStored, notice.RerunForbidden)
	if len(r.unstored()) == 0 {
		return
	}
	if err := r.storeNews(context.WithoutCancel(ctx)); err != nil {
		r.options.Log.Warn("lost jobs were not recorded for re-running", zap.Error(err))
	}
}

func (r *Rerunner) unstored() []news {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.inbox
}

func (r *Rerunner) storeNews(ctx context.Context) error {
	all, turnedAway := r.unstored(), 0
	err := r.change(ctx, func(losses []Loss) []Loss {
		losses, turnedAway = record(losses, all, time.Now())
		return losses
	})
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.inbox = r.inbox[len(all):]
	r.mu.Unlock()
	wake(r.stored)
	if turnedAway > 0 {
		r.abandon("", fmt.Sprintf("%d lost jobs are not re-run, as %d others are waiting for that", turnedAway, maxLosses))
	}
	return nil
}

func (r *Rerunner) change(ctx context.Context, edit func([]Loss) []Loss) error {
	r.storing <- struct{}{}
	defer func() { <-r.storing }()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	losses, err := r.options.Store.Change(ctx, edit)
	if err == nil {
		r.losses = losses
	}
	return err
}

func (r *Rerunner) byRun() map[Run][]Loss {
	r.storing <- struct{}{}
	defer func() { <-r.storing }()
	runs := map[Run][]Loss{}
	for _, loss := range r.losses {
		if loss.actionable() && !loss.expired(time.Now()) {
			runs[loss.Run] = append(runs[loss.Run], loss)
		}
	}
	return runs
}

// pursuit is what one term remembers of a run.
type pursuit struct {
	due       time.Time
	forbidden bool
}

// chase looks at one run at a time, the most overdue first.
func (r *Rerunner) chase(ctx context.Context) {
	calls := rate.NewLimiter(rate.Every(callEvery), callBurst)
	pursuits := map[Run]pursuit{}
	for ctx.Err() == nil {
		runs := r.byRun()
		next, anyForbidden := Run{}, false
		for run, p := range pursuits {
			if runs[run] == nil {
				delete(pursuits, run)
			} else if p.forbidden {
				anyForbidden = true
			}
		}
		if !anyForbidden {
			r.options.Board.Clear(notice.RerunForbidden)
		}
		for run := range runs {
			if next == (Run{}) || pursuits[run].due.Before(pursuits[next].due) {
				next = run
			}
		}
		var due <-chan time.Time
		if next != (Run{}) {
			due = time.After(time.Until(pursuits[next].due))
		}
		select {
		case <-ctx.Done():
		case <-r.stored:
		case <-due:
			if calls.Wait(ctx) != nil {
				return
			}
			err := r.look(ctx, actions{r.options.Client, next, calls})
			pursuits[next] = r.followUp(ctx, next, runs[next], err)
			pace.Sleep(ctx, github.RetryAfter(err))
		}
	}
}

// look settles or repeats a run's lost jobs, if the run has completed.
func (r *Rerunner) look(ctx context.Context, api actions) error {
	run := api.run
	state, err := api.state(ctx)
	if err != nil || state.Status != "completed" {
		return err
	}
	jobs, err := api.jobs(ctx)
	if err != nil {
		return err
	}
	// The two replies must describe the same attempt.
	latest := slices.MaxFunc(jobs, func(a, b listedJob) int { return a.Attempt - b.Attempt })
	if latest.Attempt != state.Attempt {
		return nil
	}
	var d decision
	err = r.change(ctx, func(losses []Loss) []Loss {
		own := slices.DeleteFunc(slices.Clone(losses), func(l Loss) bool { return l.Run != run || !l.ripe(time.Now()) })
		d = decide(state, jobs, own, r.options.MaxAttempts)
		for i, loss := range losses {
			if d.repeats(loss) {
				losses[i].AskedIn = state.Attempt
			}
		}
		return slices.DeleteFunc(losses, func(l Loss) bool { return slices.Contains(d.settled, l.Runner) })
	})
	if err != nil {
		return err
	}
	for _, job := range d.exhausted {
		r.abandon(job.Runner, fmt.Sprintf("Job %q in %s is not re-run: it has had the %d attempts that rerun.maxAttempts allows", job.Name, run, r.options.MaxAttempts))
	}
	if len(d.repeat) == 0 {
		return nil
	}
	defer pace.Sleep(ctx, writeGap)
	if err := api.repeat(ctx, d); err != nil {
		return err
	}
	for _, job := range d.repeat {
		r.options.Log.Info("job re-run", zap.String("job", notice.Plain(job.Name, 200)), zap.Stringer("run", run), zap.String("runner", job.Runner))
	}
	return r.change(ctx, func(losses []Loss) []Loss { return slices.DeleteFunc(losses, d.repeats) })
}

func (d decision) repeats(loss Loss) bool {
	return slices.ContainsFunc(d.repeat, func(j listedJob) bool { return j.Runner == loss.Runner })
}

// followUp tells of a failed look, and says when to look again.
func (r *Rerunner) followUp(ctx context.Context, run Run, losses []Loss, err error) pursuit {
	age := time.Since(losses[len(losses)-1].At)
	wait := min(max(age/10, soonestLook), latestLook)
	says := func(text string) bool { return strings.Contains(strings.ToLower(err.Error()), text) }
	switch {
	case err == nil, ctx.Err() != nil:
	case !github.Is(err, github.ErrForbidden, github.ErrNotFound, github.ErrRefused), says("already running"), says("current attempt"):
		r.options.Log.Info("re-run postponed", zap.Stringer("run", run), zap.Error(err))
	case errors.Is(err, github.ErrRefused), says("cannot be retried"), says("unable to retry"), age > refusalPatience:
		if r.change(ctx, func(all []Loss) []Loss { return slices.DeleteFunc(all, func(l Loss) bool { return l.Run == run }) }) == nil {
			r.abandon(losses[0].Runner, fmt.Sprintf("GitHub refuses to repeat %s: %v", run, err))
		}
	default:
		// GitHub answers 404 for a repository that the credentials cannot see.
		r.options.Board.Raise(notice.Notice{Reason: notice.RerunForbidden, Cause: fmt.Sprintf("A lost job in %s cannot be re-run: %v", run, err)})
		return pursuit{due: time.Now().Add(max(wait, refusalWait)), forbidden: true}
	}
	return pursuit{due: time.Now().Add(wait)}
}

func (r *Rerunner) abandon(runner, cause string) {
	r.options.Board.Report(notice.Notice{Reason: notice.RerunAbandoned, Runner: runner, Cause: cause})
}

func wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
