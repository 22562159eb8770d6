package installation

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"github.com/dayfly-ci/dayfly/pods"
)

func (i *Installation) runnerSelector() string {
	return labels.Set{pods.LabelRelease: i.values.Release.Name, pods.LabelRole: pods.RoleRunner}.String()
}

// Runners names the release's runner pods, by an uncached read. Those that are
// being deleted count, since their jobs may be running out the grace period.
func (i *Installation) Runners(ctx context.Context) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := i.kube.CoreV1().Pods(i.namespace).List(ctx, metav1.ListOptions{LabelSelector: i.runnerSelector()})
	if err != nil {
		return nil, fmt.Errorf("list runner pods: %w", err)
	}
	for _, pod := range list.Items {
		names = append(names, pod.Name)
	}
	return names, nil
}

// adoptPods gives the present owner to runner pods that lost theirs, before the
// garbage collector or a drain finds them.
func (k *keeper) adoptPods(ctx context.Context) error {
	owner := k.Owner()
	if k.adoptedBy == owner.UID {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client := k.kube.CoreV1().Pods(k.namespace)
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	})
	pages.PageBufferSize = 0
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: k.runnerSelector()}, func(item runtime.Object) error {
		pod := item.(metav1.Object)
		if pod.GetDeletionTimestamp() != nil || ownedBy(pod, owner.UID) {
			return nil
		}
		patch, err := ownersPatch(pod, []metav1.OwnerReference{owner})
		if err == nil {
			_, err = client.Patch(ctx, pod.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("adopt the runner pods: %w", err)
	}
	k.adoptedBy = owner.UID
	return nil
}
