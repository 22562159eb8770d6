package simulation

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/jitconfig"
	"github.com/dayfly-ci/dayfly/listener"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/schedule"
	"github.com/dayfly-ci/dayfly/session"
)

const (
	namePrefix = SetName + "-ours1"
	// namesake is a runner of another scale set.
	namesake = namePrefix + "-elsewhere"
	// twin is another cluster's runner in our scale set.
	twin = SetName + "-other-cluster"
)

// Config stands for a listener's values. The zero value has no limit and no idle runners.
type Config struct {
	// Scope is the config URL's path: acme by default.
	Scope, Group string
	Labels       []string
	Min, Max     int
	// Settings may leave out the URL, prefix, seed, start timeout and, with Min and Max, the bounds.
	Settings ephemeral.Settings
	// Windows replace Min and Max while they are open.
	Windows []schedule.Rule
	Rerun   config.Rerun
	Cache   config.Cache
}

func (c Config) bounds(now time.Time) (minRunners, maxRunners int, next time.Time) {
	if c.Settings.Bounds != nil {
		return c.Settings.Bounds(now)
	}
	return schedule.Schedule{Base: schedule.Bounds{Min: c.Min, Max: cmp.Or(c.Max, math.MaxInt32)}, Rules: c.Windows}.At(now)
}

var errCrashed = errors.New("the process has crashed")

// Listener is one process with one leadership term.
type Listener struct {
	*listener.Term
	Board  *notice.Board
	Client *github.Client
	Config Config

	world   *World
	stop    context.CancelFunc
	done    chan struct{}
	crashed atomic.Bool
	// fuse counts down the steps to a crash.
	fuse atomic.Int64
}

// Start starts a listener. Any other that still runs has not yet noticed that it is deposed.
func (w *World) Start() *Listener {
	l, parts := w.newListener()
	l.Term = listener.NewTerm(apiClient{w.Cluster, l}.withFeatures(parts))
	l.run(func(ctx context.Context) { l.Run(ctx) })
	return l
}

// Uninstall drains for at most limit.
func (w *World) Uninstall(limit time.Duration) (err error) {
	w.referee.allowSetDeletion()
	l, parts := w.newListener()
	l.run(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		err = listener.Drain(ctx, apiClient{w.Cluster, l}.withFeatures(parts))
	})
	<-l.done
	w.Tell("the uninstall ends: %v", err)
	return err
}

func (l *Listener) run(body func(context.Context)) {
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.world.listeners.Go(func() {
		defer close(l.done)
		body(ctx)
	})
}

func (w *World) newListener() (*Listener, listener.Parts) {
	w.starts++
	config := w.Config
	w.Tell("listener %d starts for %s, min %d, max %d", w.starts, cmp.Or(config.Scope, "acme"), config.Min, config.Max)
	l := &Listener{Board: notice.NewBoard(w.log), Config: config, world: w, done: make(chan struct{})}
	w.Listener = l
	l.Board.Subscribe(func(n notice.Notice) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.notices[n.Reason]++
	})
	scope, err := github.ParseScope("https://github.example/" + cmp.Or(config.Scope, "acme"))
	if err != nil {
		panic(err)
	}
	l.Client = github.NewClient(github.Options{Scope: scope, Credentials: l, Transport: l, UserAgent: "dayfly/simulation", Board: l.Board})

	settings := config.Settings
	settings.ConfigURL, settings.NamePrefix, settings.Bounds = scope.URL, namePrefix, config.bounds
	settings.StartTimeout, settings.Seed = cmp.Or(settings.StartTimeout, 30*time.Minute), w.Rand.Uint64()
	api := apiClient{w.Cluster, l}
	parts := listener.Parts{
		Loop: ephemeral.Options{Settings: settings, Registry: jitconfig.NewRegistry(l.Client), Cluster: api, Board: l.Board, OnFact: w.onFact},
		Session: session.Options{
			Client: l.Client, Name: SetName, Group: config.Group, Labels: config.Labels, Owner: "simulation",
			Store: api, Board: l.Board, Log: w.log,
		},
		Watch: api.watch,
	}
	if w.options.Tamper != nil {
		w.options.Tamper(&parts)
	}
	return l, parts
}

func (w *World) onFact(f ephemeral.Fact) {
	w.mu.Lock()
	w.facts[f.Kind]++
	w.mu.Unlock()
	if f.Kind != ephemeral.RunnerScheduled {
		w.log.Info(string(f.Kind), zap.String("runner", f.Runner), zap.String("job", f.Job.Key), zap.String("how", f.Result+f.Detail))
	}
}

// Stop is SIGTERM. It returns when the process has ended.
func (l *Listener) Stop() {
	l.stop()
	<-l.done
}

// Crash is SIGKILL: nothing that the process does from now on has any effect.
func (l *Listener) Crash() {
	if !l.crashed.Swap(true) {
		l.world.Tell("the listener crashes")
	}
	l.stop()
}

// CrashAfter crashes the process just before or after one of its next calls.
func (l *Listener) CrashAfter(steps int) { l.fuse.Store(int64(steps)) }

// Crashed reports whether the process has.
func (l *Listener) Crashed() bool { return l.crashed.Load() }

// step marks a moment at which the process can crash, and fails if it has.
func (l *Listener) step() error {
	if l.fuse.Add(-1) == 0 {
		l.Crash()
	}
	if l.Crashed() {
		return errCrashed
	}
	return nil
}

// Credentials implements github.CredentialSource.
func (l *Listener) Credentials() (github.Credentials, error) {
	return github.ParseCredentials(map[string][]byte{github.KeyToken: []byte(fakegithub.Token)})
}

// RoundTrip is the process's way to GitHub.
func (l *Listener) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := l.step(); err != nil {
		return nil, err
	}
	l.world.referee.requestSent(request)
	response, err := l.world.GitHub.RoundTrip(request)
	if crash := l.step(); crash != nil {
		return nil, crash
	}
	return response, err
}

// store is the owner ConfigMap.
type store struct {
	mu    sync.Mutex
	saved session.Saved
}

// Load implements session.Store.
func (c apiClient) Load(ctx context.Context) (saved session.Saved, err error) {
	err = c.call(ctx, func() error {
		s := &c.world.store
		s.mu.Lock()
		defer s.mu.Unlock()
		saved = s.saved
		saved.Former = slices.Clone(saved.Former)
		return nil
	})
	return saved, err
}

// Save implements session.Store.
func (c apiClient) Save(ctx context.Context, saved session.Saved) error {
	saved.Former = slices.Clone(saved.Former)
	return c.call(ctx, func() error {
		s := &c.world.store
		s.mu.Lock()
		defer s.mu.Unlock()
		s.saved = saved
		return nil
	})
}
