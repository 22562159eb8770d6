package quota

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/follow"
)

// Watch tells of a namespace's quotas as they are now and after each change, until ctx ends.
// Without the right to read them it tells of none, and keeps trying in silence.
func Watch(ctx context.Context, client typedcorev1.ResourceQuotaInterface, tell func([]*corev1.ResourceQuota)) {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			list, err := client.List(ctx, o)
			if apierrors.IsForbidden(err) {
				// What was read before the right went must not bound the runners for ever.
				return &corev1.ResourceQuotaList{}, nil
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) { return client.Watch(ctx, o) },
	}
	follow.Changes(ctx, source, cache.NewUndeltaStore(func(objects []any) {
		quotas := make([]*corev1.ResourceQuota, len(objects))
		for i, object := range objects {
			quotas[i] = object.(*corev1.ResourceQuota)
		}
		tell(quotas)
	}, cache.MetaNamespaceKeyFunc))
}

// RunnerRoom is the room for the one of the templates that has most.
func RunnerRoom(quotas []*corev1.ResourceQuota, templates []*corev1.Pod) ephemeral.QuotaRoom {
	most := 0
	for _, template := range templates {
		room, limited := Room(quotas, template)
		if !limited {
			return ephemeral.QuotaRoom{}
		}
		most = max(most, room)
	}
	return ephemeral.QuotaRoom{Limited: true, Pods: most}
}
