package pods

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/notice"
)

const maxDetail = 400

// Observe reduces a runner pod to what the planner needs.
func Observe(pod *corev1.Pod) ephemeral.Pod {
	number := func(annotation string) int64 {
		n, _ := strconv.ParseInt(pod.Annotations[annotation], 10, 64) // 0 means unknown
		return max(n, 0)
	}
	seen := ephemeral.Pod{
		Registration: ephemeral.Registration{
			Set:  ephemeral.Set{ConfigURL: pod.Annotations[AnnotationConfigURL], ID: number(AnnotationScaleSetID)},
			ID:   number(AnnotationRunnerID),
			Name: pod.Name,
		},
		UID:           string(pod.UID),
		Template:      int(number(AnnotationTemplate)),
		TemplateHash:  pod.Annotations[AnnotationTemplateHash],
		Created:       pod.CreationTimestamp.Time,
		Node:          pod.Spec.NodeName,
		Unheeded:      pod.Spec.NodeName != "" && pod.Status.StartTime == nil && len(allStatuses(pod)) == 0,
		Protected:     pod.Labels[LabelBusy] == "true",
		Job:           jobOn(pod),
		JobPodWaiting: notice.Plain(pod.Annotations[AnnotationWaiting], maxDetail),
	}
	if pod.DeletionTimestamp != nil {
		seen.Deadline = pod.DeletionTimestamp.Time
	}
	seen.Disruption, seen.Overused = disruption(pod)

	var state corev1.ContainerState
	if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == RunnerContainer }); i >= 0 {
		state = pod.Status.ContainerStatuses[i].State
	}
	over := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	switch {
	case state.Terminated != nil:
		seen.End = endOf(state.Terminated)
		if seen.End.Rejected {
			seen.End.Detail = cmp.Or(rejection(pod), seen.End.Detail)
		} else {
			seen.Started = state.Terminated.StartedAt.Time
		}
		if i := slices.IndexFunc(pod.Spec.Containers, named(RunnerContainer)); seen.End.Outdated && i >= 0 {
			seen.End.Detail = explained("GitHub refuses image "+pod.Spec.Containers[i].Image+" as outdated", seen.End.Detail)
		}
	case state.Running != nil:
		// Only a controller that has given up on the node fails a pod whose container runs.
		seen.Started, seen.NodeLost = cmp.Or(state.Running.StartedAt, pod.CreationTimestamp).Time, over || nodeLost(pod)
	case over:
		seen.End = &ephemeral.End{Rejected: true, Detail: cmp.Or(rejection(pod), "its pod ended before the runner started")}
	default:
		seen.Obstacle = obstacle(pod)
	}
	if seen.End != nil {
		seen.End.Quiet = over || !slices.ContainsFunc(allStatuses(pod), func(s corev1.ContainerStatus) bool { return s.State.Terminated == nil })
	}
	return seen
}

func allStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func explained(reason, message string) string {
	return notice.Plain(strings.Trim(reason+": "+message, ": "), maxDetail)
}

func endOf(ended *corev1.ContainerStateTerminated) *ephemeral.End {
	end := &ephemeral.End{ExitCode: int(ended.ExitCode), OutOfMemory: ended.Reason == "OOMKilled"}
	if ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun" || ended.Reason == "ContainerStatusUnknown" {
		end.Rejected, end.Detail = true, explained(ended.Reason, ended.Message)
		return end
	}
	report := ParseReport(ended.Message)
	end.Detail, end.JobName = report.Error, report.JobName
	end.Logged, end.Listened, end.RanJob = report.Logged, report.Listened, report.RanJob
	end.JobEnded, end.Aborted, end.Outdated = report.JobResult != "", report.Aborted, report.Outdated
	// The kernel may have killed just one step, whose job then reported its own failure.
	end.OutOfMemory = end.OutOfMemory && report.JobResult != "Succeeded"
	return end
}

// rejection says why a pod ended before its runner container began.
func rejection(pod *corev1.Pod) string {
	if pod.Status.Reason != "" {
		return explained(pod.Status.Reason, pod.Status.Message)
	}
	for _, s := range pod.Status.InitContainerStatuses {
		if ended := s.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return explained(fmt.Sprintf("init container %s exited with code %d", s.Name, ended.ExitCode), ended.Message)
		}
	}
	return ""
}

// disruption says why Kubernetes stops a pod, and whether that is for exceeding the pod's own limits.
func disruption(pod *corev1.Pod) (why string, overused bool) {
	// Other reasons announce a deletion, which may yet be called off.
	if c := condition(pod, corev1.DisruptionTarget); c.Status == corev1.ConditionTrue &&
		(pod.DeletionTimestamp != nil || c.Reason == corev1.PodReasonTerminationByKubelet || pod.Status.Phase == corev1.PodFailed) {
		return explained(c.Reason, c.Message), false
	}
	switch pod.Status.Reason {
	case "Evicted":
		return explained(pod.Status.Reason, pod.Status.Message), !strings.Contains(pod.Status.Message, "The node ")
	case "DeadlineExceeded":
		return explained(pod.Status.Reason, pod.Status.Message), true
	case "Terminated", "Preempting":
		return explained(pod.Status.Reason, pod.Status.Message), false
	}
	return "", false
}

// nodeLost knows the node controller's hand: it turns Ready off and leaves the containers' readiness alone.
func nodeLost(pod *corev1.Pod) bool {
	ready := condition(pod, corev1.PodReady)
	return ready.Status == corev1.ConditionFalse && ready.Reason != "ReadinessGatesNotReady" &&
		condition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue
}

var waitingReasons = map[string]ephemeral.Obstacle{
	"ErrImagePull":               {Reason: notice.ImagePullFailing},
	"ImagePullBackOff":           {Reason: notice.ImagePullFailing},
	"RegistryUnavailable":        {Reason: notice.ImagePullFailing},
	"ImageInspectError":          {Reason: notice.ImagePullFailing},
	"SignatureValidationFailed":  {Reason: notice.ImagePullFailing, Permanent: true},
	"InvalidImageName":           {Reason: notice.ImagePullFailing, Permanent: true},
	"ErrImageNeverPull":          {Reason: notice.ImagePullFailing, Permanent: true},
	"CreateContainerConfigError": {Reason: notice.ContainerBlocked, Permanent: true},
	"CreateContainerError":       {Reason: notice.ContainerBlocked, Permanent: true},
	"RunContainerError":          {Reason: notice.ContainerBlocked, Permanent: true},
	"CrashLoopBackOff":           {Reason: notice.ContainerBlocked, Permanent: true},
}

func obstacle(pod *corev1.Pod) ephemeral.Obstacle {
	if why := unschedulable(pod); why != "" {
		return ephemeral.Obstacle{Reason: notice.Unschedulable, Detail: why}
	}
	if why := crashingSidecar(pod); why != "" {
		return ephemeral.Obstacle{Reason: notice.ContainerBlocked, Permanent: true, Detail: why}
	}
	for _, s := range allStatuses(pod) {
		waiting := s.State.Waiting
		if waiting == nil {
			continue
		}
		if found, ok := waitingReasons[waiting.Reason]; ok {
			found.Detail = explained("container "+s.Name+": "+waiting.Reason, waiting.Message)
			found.ConfigMissing = strings.Contains(waiting.Message, fmt.Sprintf("secret %q not found", pod.Name))
			return found
		}
	}
	return ephemeral.Obstacle{}
}

// crashingSidecar goes by restarts, as the kubelet shows a sidecar that backs off as terminated, not as waiting.
func crashingSidecar(pod *corev1.Pod) string {
	for _, s := range pod.Status.InitContainerStatuses {
		ended := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated)
		if s.RestartCount > 0 && ended != nil && ended.ExitCode != 0 && !ptr.Deref(s.Started, false) {
			lastWords := ended.Message[max(0, len(ended.Message)-maxDetail/2):]
			return explained(fmt.Sprintf("container %s keeps exiting with code %d", s.Name, ended.ExitCode), lastWords)
		}
	}
	return ""
}

func unschedulable(pod *corev1.Pod) string {
	if c := condition(pod, corev1.PodScheduled); pod.Spec.NodeName == "" && c.Status == corev1.ConditionFalse {
		return explained(cmp.Or(c.Reason, corev1.PodReasonUnschedulable), c.Message)
	}
	return ""
}
