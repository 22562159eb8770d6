package steward

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"pgregory.net/rapid"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/e2e/controlplane"
	"github.com/dayfly-ci/dayfly/e2e/tools"
	"github.com/dayfly-ci/dayfly/hook/jobpod"
	"github.com/dayfly-ci/dayfly/installation"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pods"
)

func TestMain(m *testing.M) { os.Exit(controlplane.Main(m)) }

func await(t *testing.T, try func() error) {
	t.Helper()
	var last error
	if wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	}) != nil {
		t.Fatal(last)
	}
}

// entitled returns a steward that has granted the rights, for values with these keys of containerMode.hook.
func entitled(t *testing.T, namespace, hook string) *Steward {
	t.Helper()
	values, _, err := config.Parse([]byte("githubConfigUrl: https://github.test/acme\ngithubConfigSecret: unused\n"+
		"containerMode: {type: kubernetes-novolume, hook: {"+hook+"}}"), config.Release{Name: "ci", Namespace: namespace})
	tools.Check(t, err)
	s := &Steward{Kube: controlplane.Shared(t).Client, Values: values, Board: notice.NewBoard(zap.NewNop())}
	s.Blueprint, err = pods.NewBlueprint(values)
	tools.Check(t, err)
	installed, err := installation.Open(t.Context(), s.Kube, values, s.Board)
	tools.Check(t, err)
	s.Apply = installed.Apply
	for _, object := range s.Blueprint.Support() {
		tools.Check(t, s.Apply(t.Context(), object))
	}
	await(t, func() error { return s.review(t.Context(), false) })
	return s
}

func TestRightsGoWithTheirRestraint(t *testing.T) {
	t.Parallel()
	namespace := controlplane.Shared(t).Namespace(t)
	s := entitled(t, namespace, "")
	bound := func() error {
		_, err := s.Kube.RbacV1().RoleBindings(namespace).Get(t.Context(), "ci-dayfly-hook", metav1.GetOptions{})
		return err
	}
	tools.Check(t, bound())
	tools.Check(t, s.Kube.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(t.Context(), "dayfly-hook."+namespace+".ci", metav1.DeleteOptions{}))
	await(t, func() error {
		if err := s.review(t.Context(), true); !errors.Is(err, errNoPolicy) {
			return fmt.Errorf("the policy's absence went unnoticed: %w", err)
		}
		return nil
	})
	if err := bound(); !apierrors.IsNotFound(err) {
		t.Errorf("the binding stays: %v", err)
	}
}

func TestRetireNamesAPolicyThatItMayNotDelete(t *testing.T) {
	t.Parallel()
	cluster := controlplane.Shared(t)
	namespace := cluster.Namespace(t)
	s := entitled(t, namespace, "")
	nobody := rest.CopyConfig(cluster.Config)
	nobody.Impersonate.UserName = "nobody"
	policy := "dayfly-hook." + namespace + ".ci"
	if err := Retire(t.Context(), kubernetes.NewForConfigOrDie(nobody), s.Values); !errors.Is(err, ErrPolicyStays) || !strings.Contains(err.Error(), policy) {
		t.Errorf("without rights: %v", err)
	}
	tools.Check(t, Retire(t.Context(), s.Kube, s.Values))
	if _, err := s.Kube.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(t.Context(), policy, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the policy stays: %v", err)
	}
}

func TestRunningJobsKeepWhatTheirTemplateAllowed(t *testing.T) {
	t.Parallel()
	namespace := controlplane.Shared(t).Namespace(t)
	before := entitled(t, namespace, "template: {spec: {hostIPC: true}}")
	podAPI := before.Kube.CoreV1().Pods(namespace)
	_, err := podAPI.Create(t.Context(), before.Blueprint.Pod(pods.Identity{Name: "earlier"}), metav1.CreateOptions{})
	tools.Check(t, err)
	await(t, func() error {
		if own, err := before.ownPods(t.Context()); len(own) == 0 {
			return fmt.Errorf("no runner is listed: %w", err)
		}
		return nil
	})
	after := entitled(t, namespace, "allow: [hostPID]")
	allows := func(hostIPC bool) error {
		tools.Check(t, after.review(t.Context(), false))
		role, err := after.Kube.RbacV1().Roles(namespace).Get(t.Context(), "ci-dayfly-hook", metav1.GetOptions{})
		tools.Check(t, err)
		if allowed := role.Annotations[annotationAllowed]; strings.Contains(allowed, "hostIPC") != hostIPC || !strings.Contains(allowed, "hostPID") {
			return fmt.Errorf("allowed: %q", allowed)
		}
		return nil
	}
	tools.Check(t, allows(true))
	tools.Check(t, podAPI.Delete(t.Context(), "earlier", *metav1.NewDeleteOptions(0)))
	await(t, func() error { return allows(false) })
}

func TestSeatsLeaveRoomForEveryJobAndOneAction(t *testing.T) {
	pod := func(name, role string, cpu int) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{pods.LabelRole: role}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(cpu), resource.DecimalSI)},
			}}}},
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		runner, job := rapid.IntRange(1, 4).Draw(t, "runner"), rapid.IntRange(1, 8).Draw(t, "job")
		foreign, hard := rapid.IntRange(0, 9).Draw(t, "foreign"), rapid.IntRange(0, 99).Draw(t, "hard")
		want, used := max(1, (hard-foreign-job)/(runner+job)), foreign
		var own []corev1.Pod
		for i, hasJob := range rapid.SliceOfN(rapid.Bool(), 0, want).Draw(t, "live runners") {
			name := fmt.Sprint("r", i)
			own, used = append(own, pod(name, pods.RoleRunner, runner)), used+runner
			if hasJob {
				own, used = append(own, pod(jobpod.JobPodName(name), pods.RoleJob, job)), used+job
			}
		}
		cpu := func(n int) corev1.ResourceList { return pod("", "", n).Spec.Containers[0].Resources.Requests }
		quotas := []*corev1.ResourceQuota{{Status: corev1.ResourceQuotaStatus{Hard: cpu(hard), Used: cpu(used)}}}
		if got := seats(quotas, own, new(pod("", "", runner)), new(pod("", "", job))); !got.Limited || got.Runners != want {
			t.Fatalf("got %+v, want %d", got, want)
		}
	})
}
