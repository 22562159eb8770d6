package listener

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dayfly-ci/dayfly/claims"
	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/pods"
	"github.com/dayfly-ci/dayfly/quota"
	"github.com/dayfly-ci/dayfly/rerun"
)

// Extras are where a term's optional features keep their state.
type Extras struct {
	Losses rerun.Store
	Claims claims.Cluster
}

// With adds the re-runs and the cache volumes that the values ask for. The result serves one term.
func (p Parts) With(values *config.Values, extras Extras) Parts {
	if values.Rerun.Enabled {
		p = p.withReruns(rerun.New(rerun.Options{
			Client: p.Session.Client, Store: extras.Losses, Board: p.Loop.Board, Log: p.Session.Log, MaxAttempts: values.Rerun.MaxAttempts,
		}))
	}
	if values.Cache.Enabled() {
		p = p.withClaims(claims.NewPool(extras.Claims, claims.SettingsOf(values), p.Loop.Board))
	}
	return p
}

func (p Parts) withReruns(rerunner *rerun.Rerunner) Parts {
	p.Loop.Cluster = rerunner.Guarding(p.Loop.Cluster)
	onFact := p.Loop.OnFact
	p.Loop.OnFact = func(fact ephemeral.Fact) { onFact(fact); rerunner.Observe(fact) }
	p.Chores = append(p.Chores, func(ctx context.Context, _ func(ephemeral.Event)) { rerunner.Run(ctx) })
	return p.tapping(func(event ephemeral.Event) {
		if seen, ok := event.(ephemeral.PodSeen); ok {
			rerunner.ObservePod(seen.Pod)
		}
	})
}

func (p Parts) withClaims(pool *claims.Pool) Parts {
	p.Loop.Cluster = pool.Serving(p.Loop.Cluster)
	p.Chores = append(p.Chores, pool.Run)
	return p.tapping(pool.Observe)
}

// tapping shows each event of the pod watch to observe, before the loop can act on it.
func (p Parts) tapping(observe func(ephemeral.Event)) Parts {
	watch := p.Watch
	p.Watch = func(ctx context.Context, post func(ephemeral.Event), synced func()) {
		watch(ctx, func(event ephemeral.Event) { observe(event); post(event) }, synced)
	}
	return p
}

// withExtras adds the quota watch and the optional features.
func (l *Listener) withExtras(p Parts) Parts {
	core, values := l.Kube.CoreV1(), l.Values
	p.Chores = append(p.Chores, l.watchQuota)
	return p.With(values, Extras{
		Claims: claims.NewKube(core, values, l.installation.Owner),
		Losses: rerun.ConfigMap{Client: core.ConfigMaps(values.Namespace()), Meta: func() metav1.ObjectMeta {
			meta := l.installation.Meta()
			meta.Name = rerun.ConfigMapName(values.Release.Name)
			return meta
		}},
	})
}

func (l *Listener) watchQuota(ctx context.Context, post func(ephemeral.Event)) {
	var templates []*corev1.Pod
	for template := range l.blueprint.Templates() {
		templates = append(templates, l.blueprint.Pod(pods.Identity{Template: template}))
	}
	quota.Watch(ctx, l.Kube.CoreV1().ResourceQuotas(l.Values.Namespace()), func(quotas []*corev1.ResourceQuota) {
		post(quota.RunnerRoom(quotas, templates))
	})
}
