package installation

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/dayfly-ci/dayfly/follow"
	"github.com/dayfly-ci/dayfly/notice"
)

// Keep makes the owner ConfigMap and the support objects exist until ctx ends.
// It calls settled once, after its first try at each; failures go on the board.
// Only the leader may call it, since two releases' wishes would fight.
func (i *Installation) Keep(ctx context.Context, support []runtime.Object, settled func()) {
	k := &keeper{Installation: i, changed: make(chan struct{}, 1), kept: map[follow.Target]*kept{}}
	defer k.watches.Wait()
	owner := k.watch(ctx, follow.Target{API: i.kube.CoreV1().RESTClient(), Resource: "configmaps", Namespace: i.namespace, Name: i.name})
	settled = sync.OnceFunc(settled)
	for {
		err := k.keepOwner(ctx, owner)
		if err == nil {
			for _, wanted := range support {
				err = cmp.Or(err, k.keepObject(ctx, wanted))
			}
			settled() // no new runner needs the adoption, which reads every pod
			err = cmp.Or(err, k.adoptPods(ctx))
		}
		switch {
		case ctx.Err() != nil:
		case err != nil:
			i.board.Raise(notice.Notice{Reason: notice.SupportFailing, Cause: "Cannot " + err.Error()})
		default:
			i.board.Clear(notice.SupportFailing)
		}
		settled()
		select {
		case <-ctx.Done():
			return
		case <-k.changed:
			time.Sleep(50 * time.Millisecond) // bounds a fight with another writer
		case <-time.After(retryEvery):
		}
	}
}

type keeper struct {
	*Installation
	watches   sync.WaitGroup
	changed   chan struct{}
	kept      map[follow.Target]*kept
	adoptedBy types.UID
}

// kept remembers whether an object needs another look.
type kept struct {
	applied string // the manifest that the last look was for

	mu      sync.Mutex
	version string
	stale   bool
}

func (k *kept) takeStale() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	stale := k.stale
	k.stale = false
	return stale
}

func (k *keeper) watch(ctx context.Context, target follow.Target) *kept {
	if k.kept[target] != nil {
		return k.kept[target]
	}
	state := &kept{}
	k.kept[target] = state
	k.watches.Go(func() {
		follow.Object(ctx, target, func(live object, _ error) {
			state.mu.Lock()
			defer state.mu.Unlock()
			version := versionOf(live)
			if version != "" && version == state.version {
				return
			}
			state.version, state.stale = version, true
			select {
			case k.changed <- struct{}{}:
			default:
			}
		})
	})
	return state
}

// versionOf ignores changes of status, which a disruption budget has with every job.
func versionOf(live object) string {
	switch {
	case live == nil:
		return ""
	case live.GetGeneration() > 0:
		return fmt.Sprint(live.GetUID(), live.GetGeneration(), live.GetOwnerReferences())
	}
	return live.GetResourceVersion()
}

func (k *keeper) keepOwner(ctx context.Context, state *kept) error {
	if stale := state.takeStale(); !stale && state.applied != "" {
		return nil
	}
	state.applied = ""
	before := k.Owner().UID
	owner, err := k.ensureOwner(ctx)
	if err != nil {
		return err
	}
	if owner.UID != before {
		k.board.Report(notice.Notice{Reason: notice.OwnerDeleted, Cause: fmt.Sprintf("ConfigMap %s, which owns the runner pods, was deleted and is made again", k.name)})
	}
	state.applied = owner.Name
	return nil
}

func (k *keeper) keepObject(ctx context.Context, wanted runtime.Object) error {
	m, err := k.manifestOf(wanted)
	if err != nil {
		return err
	}
	state := k.watch(ctx, m.target)
	if stale := state.takeStale(); !stale && state.applied == string(m.json) {
		return nil
	}
	state.applied = ""
	if err := k.apply(ctx, m); err != nil {
		return fmt.Errorf("keep %s %s: %w", m.target.Resource, m.target.Name, err)
	}
	state.applied = string(m.json)
	return nil
}
