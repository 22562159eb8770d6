package follow_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/dayfly-ci/dayfly/follow"
)

// The clock is fake.
func TestWatchResumesSoonAfterAnOverload(t *testing.T) {
	for overload := time.Minute; overload < 2*time.Minute; overload += 5 * time.Second {
		synctest.Test(t, func(t *testing.T) {
			var healed atomic.Bool
			store := cache.NewStore(cache.MetaNamespaceKeyFunc)
			go follow.Changes(t.Context(), &cache.ListWatch{
				ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) { return &corev1.PodList{}, nil },
				WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
					if !healed.Load() {
						return nil, apierrors.NewTooManyRequests("overloaded", 1)
					}
					changes := watch.NewRaceFreeFake()
					changes.Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "runner"}})
					return changes, nil
				},
			}, store)
			time.Sleep(overload)
			healed.Store(true)
			time.Sleep(10 * time.Second)
			if len(store.List()) != 1 {
				t.Errorf("still blind after an overload of %v", overload)
			}
		})
	}
}
