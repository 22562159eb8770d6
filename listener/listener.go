// Package listener puts the parts together: one process, which serves the
// scale set for as long as it leads.
package listener

import (
	"context"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/dayfly-ci/dayfly/access"
	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/hook/steward"
	"github.com/dayfly-ci/dayfly/installation"
	"github.com/dayfly-ci/dayfly/jitconfig"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pods"
	"github.com/dayfly-ci/dayfly/session"
	"github.com/dayfly-ci/dayfly/status"
)

// Options are what a listener is made from.
type Options struct {
	Values    *config.Values
	Kube      kubernetes.Interface
	Log       *zap.Logger
	Board     *notice.Board
	UserAgent string
	// OnFact and OnAttempt are optional, and must not block.
	OnFact    func(ephemeral.Fact)
	OnAttempt func(github.Attempt)
}

// Listener is one process of a release.
type Listener struct {
	Options
	installation *installation.Installation
	github       *github.Client
	blueprint    *pods.Blueprint
	pods         *pods.Store
	publisher    *status.Publisher

	ready atomic.Bool
	term  atomic.Pointer[Term]
}

// Open creates the owner ConfigMap if need be. What it starts ends with ctx.
func Open(ctx context.Context, o Options) (*Listener, error) {
	blueprint, err := pods.NewBlueprint(o.Values)
	if err != nil {
		return nil, err
	}
	l := &Listener{Options: o}
	if l.installation, err = installation.Open(ctx, o.Kube, o.Values, o.Board); err != nil {
		return nil, err
	}
	o.Board.Subscribe(l.installation.Events(ctx))
	keys := access.Open(ctx, o.Kube, o.Values, o.Board)
	l.github = github.NewClient(github.Options{
		Scope: o.Values.Scope, Credentials: keys, Transport: keys, UserAgent: o.UserAgent, Board: o.Board, OnAttempt: o.OnAttempt,
	})
	l.blueprint = blueprint.WithProxy(keys.Proxy)
	l.pods = pods.NewStore(o.Kube.CoreV1(), l.blueprint, l.installation.Owner, o.Board)
	l.publisher = l.newPublisher()
	return l, nil
}

// Ready reports that GitHub has accepted the credentials and the pods can be
// read. It says nothing of leading, or a rollout would wait for itself.
func (l *Listener) Ready() bool { return l.ready.Load() }

// Term is nil unless this process leads.
func (l *Listener) Term() *Term { return l.term.Load() }

// AwaitLoop returns once the loop, if there is one, has shown that it is not stuck.
func (l *Listener) AwaitLoop() {
	if term := l.Term(); term != nil {
		term.Loop.Apply(nil)
	}
}

// Run returns when ctx ends, and then touches no runner. Only a ready process
// campaigns, so a broken upgrade leaves the old listener serving.
func (l *Listener) Run(ctx context.Context) {
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { l.github.Keep(ctx) })
	background.Go(func() { l.publisher.Run(ctx) })

	// Both put their failures on the board.
	for _, check := range []func(context.Context) error{l.pods.Check, l.github.Authenticate} {
		passes := func(ctx context.Context) (bool, error) { return check(ctx) == nil, nil }
		if wait.PollUntilContextCancel(ctx, time.Second, true, passes) != nil {
			return
		}
	}
	l.ready.Store(true)
	l.Log.Info("ready", zap.String("scaleSet", l.Values.RunnerScaleSetName), zap.String("namespace", l.Values.Namespace()))
	l.installation.Lead(ctx, l.lead)
}

func (l *Listener) lead(ctx context.Context) {
	l.Log.Info("leading")
	defer l.Log.Info("no longer leading")
	term := NewTerm(l.withExtras(l.parts()))
	l.term.Store(term)
	defer l.term.Store(nil)

	// A pod is refused until its account exists.
	var chores sync.WaitGroup
	defer chores.Wait()
	supported := make(chan struct{})
	chores.Go(func() { l.installation.Keep(ctx, l.blueprint.Support(), func() { close(supported) }) })
	chores.Go(func() {
		l.installation.MakeRoom(ctx, func(needed bool) { term.Loop.Post(ephemeral.Yield{Needed: needed}) })
	})
	entitled := make(chan struct{})
	hook := steward.Steward{Kube: l.Kube, Values: l.Values, Blueprint: l.blueprint, Board: l.Board, Apply: l.installation.Apply}
	hook.Limit = func(ceiling ephemeral.Ceiling) { term.Loop.Post(ceiling) }
	chores.Go(func() { hook.Run(ctx, func() { close(entitled) }) })
	term.Run(ctx, supported, entitled)
}

func (l *Listener) parts() Parts {
	host, _ := os.Hostname() // it only labels the session
	settings := Settings(l.Values, l.installation.ID())
	settings.TemplateHash, settings.Templates, settings.Seed = l.blueprint.Hash(), l.blueprint.Templates(), rand.Uint64()
	return Parts{
		Loop: ephemeral.Options{
			Settings: settings, Registry: jitconfig.NewRegistry(l.github), Cluster: l.pods, Board: l.Board, OnFact: l.onFact,
		},
		Session: session.Options{
			Client: l.github, Name: l.Values.RunnerScaleSetName, Group: l.Values.RunnerGroup, Labels: l.Values.ScaleSetLabels,
			Owner: "dayfly-" + host, Store: l.installation, Board: l.Board, Log: l.Log,
		},
		Watch: l.pods.Watch,
	}
}

// Settings gives the planner's view of the values, but for the template and the seed.
func Settings(values *config.Values, installationID string) ephemeral.Settings {
	return ephemeral.Settings{
		ConfigURL:      values.Scope.URL,
		NamePrefix:     values.RunnerPrefix() + "-" + installationID,
		Bounds:         values.Bounds,
		FallbackAfter:  values.Fallback.After,
		StartTimeout:   values.RunnerStartTimeout,
		WarmPercent:    values.WarmPool.Percent,
		ScaleDownDelay: values.WarmPool.ScaleDownDelay,
		ProbeEvery:     values.ProbeRunnerEvery,
	}
}

func (l *Listener) onFact(fact ephemeral.Fact) {
	logFact(l.Log, fact)
	l.publisher.Fact(fact)
	if l.OnFact != nil {
		l.OnFact(fact)
	}
}
