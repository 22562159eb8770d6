package steward

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/hook/jobpod"
	"github.com/dayfly-ci/dayfly/pace"
	"github.com/dayfly-ci/dayfly/pods"
	"github.com/dayfly-ci/dayfly/quota"
)

// recountAfter spaces the counts, as a quota changes with every pod.
const recountAfter = 2 * time.Second

func (s *Steward) keepRoom(ctx context.Context, counted func()) {
	changed := make(chan struct{}, 1)
	again := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	var watch sync.WaitGroup
	defer watch.Wait()
	watch.Go(func() {
		quota.Watch(ctx, s.Kube.CoreV1().ResourceQuotas(s.Values.Namespace()), func([]*corev1.ResourceQuota) { again() })
	})
	var last ephemeral.Ceiling
	for {
		if ceiling, err := s.count(ctx); err == nil || apierrors.IsForbidden(err) {
			// A quota's status can lag its pods, and one runner too many can block all jobs: a rise must be seen twice.
			sure := ceiling
			if ceiling.Limited && last.Limited && ceiling.Runners > last.Runners {
				sure = last
				again()
			}
			last = ceiling
			s.update(func() { s.seats = sure })
			counted()
		} else {
			again() // The pod watch tells of an API server that fails.
		}
		if !pace.Sleep(ctx, recountAfter) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(reviewEvery): // A pod that was no longer counted goes without a change.
		}
	}
}

func (s *Steward) count(ctx context.Context) (none ephemeral.Ceiling, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	core, namespace := s.Kube.CoreV1(), s.Values.Namespace()
	list, err := core.ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})
	if err != nil || len(list.Items) == 0 {
		return none, err
	}
	own, err := s.ownPods(ctx)
	if err != nil {
		return none, err
	}
	// A quota stops counting a pod when its grace period ends. One that is about to go frees nothing here.
	own = slices.DeleteFunc(own, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil && time.Until(pod.DeletionTimestamp.Time) < 2*recountAfter
	})
	ranges, err := core.LimitRanges(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return none, err
	}
	// Once more, so that the quotas count every pod that we know of.
	if list, err = core.ResourceQuotas(namespace).List(ctx, metav1.ListOptions{}); err != nil {
		return none, err
	}
	quotas := make([]*corev1.ResourceQuota, len(list.Items))
	for i := range list.Items {
		quotas[i] = &list.Items[i]
	}
	sites, _ := s.sites(ctx)
	job, err := sites[0].Sample()
	if err != nil {
		return none, err
	}
	return seats(quotas, own, withDefaults(sites[0].Runner, ranges.Items), withDefaults(job, ranges.Items)), nil
}

// seats is how many runners the quotas hold, each with a job pod, and with one pod to spare:
// container actions can take turns in that, so no job waits for one that waits for it.
func seats(quotas []*corev1.ResourceQuota, own []corev1.Pod, runner, job *corev1.Pod) ephemeral.Ceiling {
	jobPods := map[string]bool{}
	for _, pod := range own {
		jobPods[pod.Name] = pod.Labels[pods.LabelRole] == pods.RoleJob
	}
	// Runners with a job pod count as they are, since a workflow can make that larger than the template's.
	seated := map[string]bool{}
	for _, pod := range own {
		if name := jobpod.JobPodName(pod.Name); pod.Labels[pods.LabelRole] == pods.RoleRunner && jobPods[name] {
			seated[pod.Name], seated[name] = true, true
		}
	}
	var others []*corev1.Pod
	for i, pod := range own {
		if slices.Contains([]string{pods.RoleRunner, pods.RoleJob}, pod.Labels[pods.LabelRole]) && !seated[pod.Name] {
			others = append(others, &own[i])
		}
	}
	room, limited := quota.Room(quota.Supposing(quotas, others, job), runner, job)
	if !limited {
		return ephemeral.Ceiling{}
	}
	return ephemeral.Ceiling{Limited: true, Runners: max(1, len(seated)/2+room)}
}

// withDefaults fills in requests and limits as the API server will.
func withDefaults(pod *corev1.Pod, ranges []corev1.LimitRange) *corev1.Pod {
	fill := func(list *corev1.ResourceList, defaults corev1.ResourceList) {
		for name, amount := range defaults {
			if _, given := (*list)[name]; !given {
				if *list == nil {
					*list = corev1.ResourceList{}
				}
				(*list)[name] = amount
			}
		}
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			resources := &containers[i].Resources
			fill(&resources.Requests, resources.Limits)
			for _, limits := range ranges {
				for _, item := range limits.Spec.Limits {
					if item.Type == corev1.LimitTypeContainer {
						fill(&resources.Limits, item.Default)
						fill(&resources.Requests, item.DefaultRequest)
					}
				}
			}
		}
	}
	return pod
}
