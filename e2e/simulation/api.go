package simulation

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pace"
)

var errAPI = errors.New("the API server does not answer")

// apiClient is one listener's way to the cluster. It implements ephemeral.Cluster.
type apiClient struct {
	*Cluster
	listener *Listener
}

// call runs effect under the cluster's lock, unless a fault comes first. Its reply may be lost.
func (c apiClient) call(ctx context.Context, effect func() error) error {
	crashed := c.listener.step()
	pace.Sleep(ctx, c.Conditions().Latency)
	if err := cmp.Or(crashed, ctx.Err()); err != nil {
		return err
	}
	c.mu.Lock()
	err := errAPI
	if !c.conditions.Down && c.rand.Float64() >= c.conditions.FailureRate {
		err = effect()
		if c.rand.Float64() < c.conditions.FailureRate {
			err = errAPI
		}
	}
	c.mu.Unlock()
	return cmp.Or(c.listener.step(), err)
}

func (c *Cluster) admit() error {
	switch {
	case c.conditions.Refusing:
		return &ephemeral.RefusalError{Reason: notice.PodRefused, Err: errors.New("an admission rule refuses the pod")}
	case c.conditions.Quota > 0 && len(c.pods) >= c.conditions.Quota:
		return &ephemeral.RefusalError{Reason: notice.QuotaExceeded, Err: errors.New("exceeded quota")}
	}
	return nil
}

func (c apiClient) Rehearse(ctx context.Context, _ ephemeral.Order) error {
	return c.call(ctx, c.admit)
}

func (c apiClient) Create(ctx context.Context, order ephemeral.Order, config ephemeral.JITConfig) (string, error) {
	var created *pod
	err := c.call(ctx, func() error {
		if err := c.admit(); err != nil {
			return err
		}
		c.world.referee.podCreated(order.Name, config.Reveal(), c.listener)
		c.world.referee.claimMounted(order.Name, order.Claim)
		c.serial++
		created = &pod{avoid: order.Avoid, claim: order.Claim, sigterm: make(chan struct{}), Pod: ephemeral.Pod{
			Registration: order.Registration, UID: strconv.Itoa(c.serial), Created: time.Now(),
			Template: order.Template, TemplateHash: c.listener.Config.Settings.TemplateHash,
		}}
		c.pods[order.Name] = created
		c.announce(created)
		c.announceQuota()
		c.after(c.conditions.StartDelay, created, c.advance)
		return nil
	})
	if err != nil {
		return "", err
	}
	return created.UID, c.call(ctx, func() error {
		created.jitConfig = config.Reveal()
		return nil
	})
}

// edit changes a pod, if that very pod exists.
func (c apiClient) edit(ctx context.Context, name, uid string, change func(*pod)) error {
	return c.call(ctx, func() error {
		if p := c.pods[name]; p != nil && p.UID == uid {
			change(p)
		}
		return nil
	})
}

func (c apiClient) Protect(ctx context.Context, name, uid string, job *ephemeral.Job) error {
	return c.edit(ctx, name, uid, func(p *pod) {
		p.Protected, p.Job = true, cmp.Or(job, p.Job)
		c.announce(p)
	})
}

func (c apiClient) Nudge(ctx context.Context, name, uid string) error {
	return c.edit(ctx, name, uid, c.advance)
}

func (c apiClient) Delete(ctx context.Context, name, uid string, grace ephemeral.Grace) error {
	return c.edit(ctx, name, uid, func(p *pod) {
		c.world.referee.podDeleted(p)
		c.delete(p, [...]time.Duration{ephemeral.FullGrace: fullGrace, ephemeral.ShortGrace: 2 * time.Second, ephemeral.NoGrace: 0}[grace])
	})
}

func (c apiClient) Exists(ctx context.Context, name string) (exists bool, err error) {
	err = c.call(ctx, func() error {
		exists = c.pods[name] != nil
		return nil
	})
	return exists, err
}

// watcher is the changes that a listener's cache has yet to show.
type watcher struct {
	changes []change
	more    chan struct{}
}

type change struct {
	due   time.Time
	event ephemeral.Event
}

func (c *Cluster) broadcast(event ephemeral.Event) {
	for w := range c.watchers {
		w.changes = append(w.changes, change{time.Now().Add(c.conditions.CacheLag), event})
		select {
		case w.more <- struct{}{}:
		default:
		}
	}
}

func (c *Cluster) announce(p *pod) { c.broadcast(ephemeral.PodSeen{Pod: p.Pod}) }

func (c apiClient) watch(ctx context.Context, post func(ephemeral.Event), synced func()) {
	w := &watcher{more: make(chan struct{}, 1)}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watchers, w)
	}()
	for c.Conditions().Down {
		if !pace.Sleep(ctx, time.Second) {
			return
		}
	}
	c.mu.Lock()
	c.watchers[w] = true
	listed, room := c.list(), c.quotaRoom()
	c.mu.Unlock()
	for _, p := range listed {
		post(ephemeral.PodSeen{Pod: p})
	}
	post(room)
	synced()

	for {
		select {
		case <-ctx.Done():
			return
		case <-w.more:
		}
		c.mu.Lock()
		changes := w.changes
		w.changes = nil
		c.mu.Unlock()
		for _, change := range changes {
			for wait := time.Until(change.due); wait > 0 || c.Conditions().Down; wait = 0 {
				if !pace.Sleep(ctx, cmp.Or(max(wait, 0), time.Second)) {
					return
				}
			}
			post(change.event)
		}
	}
}
