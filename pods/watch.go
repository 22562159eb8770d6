package pods

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/follow"
	"github.com/dayfly-ci/dayfly/notice"
)

// A page of whole pods is the largest thing that a listener ever holds.
const pageSize = 100

// Selector picks a release's runner and job pods.
func Selector(release string) string {
	return fmt.Sprintf("%s=%s,%s in (%s,%s)", LabelRelease, release, LabelRole, RoleRunner, RoleJob)
}

// Check reports whether the pods can be read.
func (s *Store) Check(ctx context.Context) error {
	_, err := s.list(ctx, metav1.ListOptions{Limit: 1})
	return err
}

func (s *Store) list(ctx context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	options.LabelSelector = Selector(s.blueprint.values.Release.Name)
	list, err := s.core.Pods(s.namespace).List(call, options)
	return list, s.readable(ctx, err)
}

func (s *Store) readable(ctx context.Context, err error) error {
	if err == nil {
		s.board.Clear(notice.PodsUnreadable)
	} else if ctx.Err() == nil {
		s.board.Raise(notice.Notice{Reason: notice.PodsUnreadable, Cause: fmt.Sprintf("Cannot read the pods in namespace %s: %v", s.namespace, err)})
	}
	return err
}

// Watch posts each pod's changes until ctx ends. It calls synced once all that exist have been posted.
func (s *Store) Watch(ctx context.Context, post func(ephemeral.Event), synced func()) {
	relay := &relay{post: post, synced: sync.OnceFunc(synced), gone: map[string]ephemeral.Event{}}
	follow.Changes(ctx, &cache.ListWatch{
		ListWithContextFunc: s.listNews,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = Selector(s.blueprint.values.Release.Name)
			changes, err := s.core.Pods(s.namespace).Watch(ctx, options)
			return changes, s.readable(ctx, err)
		},
	}, relay)
}

// listNews asks for no resource version, since a stale list would hide the predecessor's last pods.
func (s *Store) listNews(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := &metainternal.List{}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := s.list(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			all.Items = append(all.Items, newsOf(&page.Items[i]))
		}
		if all.ResourceVersion, options.Continue = page.ResourceVersion, page.Continue; page.Continue == "" {
			return all, nil
		}
	}
}

// news is a pod as the events that tell of it.
type news struct {
	metav1.TypeMeta
	name       string
	seen, gone ephemeral.Event
}

func (n *news) DeepCopyObject() runtime.Object { return new(*n) }

func newsOf(pod *corev1.Pod) *news {
	if pod.Labels[LabelRole] == RoleRunner {
		return &news{name: pod.Name, seen: ephemeral.PodSeen{Pod: Observe(pod)}, gone: ephemeral.PodGone{Name: pod.Name}}
	}
	seen := ephemeral.JobPodSeen{Name: pod.Name, Waiting: unschedulable(pod)}
	return &news{name: pod.Name, seen: seen, gone: ephemeral.JobPodSeen{Name: pod.Name}}
}

// relay is the reflector's store. The planner is the cache, so this keeps only
// what it takes to notice pods that went while the watch was down.
type relay struct {
	post   func(ephemeral.Event)
	synced func()
	gone   map[string]ephemeral.Event
}

func (r *relay) tell(n *news) {
	r.gone[n.name] = n.gone
	r.post(n.seen)
}

func (r *relay) Add(pod any) error { return r.Update(pod) }

func (r *relay) Update(pod any) error {
	r.tell(newsOf(pod.(*corev1.Pod)))
	return nil
}

func (r *relay) Delete(pod any) error {
	n := newsOf(pod.(*corev1.Pod))
	r.tell(n) // its last state may be the only one that shows how it ended
	delete(r.gone, n.name)
	r.post(n.gone)
	return nil
}

func (r *relay) Replace(items []any, _ string) error {
	before := r.gone
	r.gone = make(map[string]ephemeral.Event, len(items))
	for _, item := range items {
		r.tell(item.(*news))
	}
	for name, gone := range before {
		if r.gone[name] == nil {
			r.post(gone)
		}
	}
	r.synced()
	return nil
}

func (r *relay) Resync() error { return nil }
