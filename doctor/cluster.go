package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pods"
	"github.com/dayfly-ci/dayfly/status"
)

func (e *exam) checkCluster(ctx context.Context) Finding {
	const cure = "Check --kubeconfig and --context; kubectl must work with the same ones."
	if e.Cluster == nil {
		return failed(e.NoCluster.Error(), cure)
	}
	kube, err := kubernetes.NewForConfig(e.Cluster)
	if err != nil {
		return failed(err.Error(), cure)
	}
	// Other namespaces may hold a rival, but not everyone may see them.
	if err = e.survey(ctx, metav1.NamespaceAll); apierrors.IsForbidden(err) {
		err = e.survey(ctx, e.values.Namespace())
	}
	switch {
	case apierrors.IsForbidden(err):
		e.kube = kube
		return warned("you may not see what is installed: "+err.Error(), "Run this as someone who may list pods and ConfigMaps in the namespace.")
	case err != nil:
		return failed("cannot read the cluster: "+err.Error(), cure)
	}
	if e.kube = kube; e.own == nil {
		return passed("%s answers; release %s is not installed", e.Cluster.Host, e.Release.Name)
	}
	return passed("%s answers; release %s is installed", e.Cluster.Host, e.Release.Name)
}

func (e *exam) survey(ctx context.Context, namespace string) error {
	reader, err := status.NewReader(e.Cluster, namespace, "")
	if err != nil {
		return err
	}
	// helm --wait returns before the new leader has reported its session, which is no failure yet.
	const sessionWait, lookEvery = 15 * time.Second, 250 * time.Millisecond
	for began := time.Now(); ; time.Sleep(lookEvery) {
		if err := e.read(ctx, reader); err != nil || e.own == nil || e.own.Why.Reason != status.NoSession || time.Since(began) > sessionWait {
			return err
		}
	}
}

func (e *exam) read(ctx context.Context, reader *status.Reader) (err error) {
	if e.overview, err = reader.Read(ctx); err != nil {
		return err
	}
	e.own, e.clusterAhead = nil, time.Until(e.overview.At)
	for i, set := range e.overview.ScaleSets {
		if set.Namespace == e.values.Namespace() && set.Release == e.Release.Name {
			e.own = &e.overview.ScaleSets[i]
		}
	}
	return nil
}

func (e *exam) checkPod(ctx context.Context) Finding {
	outcome := passed("a dry run of the runner pod passes admission and quota")
	for template := range e.blueprint.Templates() {
		f := e.judgeDryRun(e.dryRun(ctx, template))
		if template > 0 {
			f.Detail = fmt.Sprintf("fallback template %d: %s", template, f.Detail)
		}
		if f.Verdict == Failed {
			return f
		}
		if f.Verdict != OK && outcome.Verdict == OK {
			outcome = f
		}
	}
	return outcome
}

func (e *exam) dryRun(ctx context.Context, template int) error {
	pod := e.blueprint.Pod(pods.Identity{Name: e.values.RunnerPrefix() + "-doctor", ConfigURL: e.values.Scope.URL, Template: template})
	create := func() error {
		_, err := e.kube.CoreV1().Pods(e.values.Namespace()).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	err := create()
	if err != nil && strings.Contains(err.Error(), "looking up service account") && e.listenerMakes(pod.Spec.ServiceAccountName) {
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "default", ""
		return create()
	}
	return err
}

func (e *exam) listenerMakes(account string) bool {
	return slices.ContainsFunc(e.blueprint.Support(), func(object runtime.Object) bool {
		made, ok := object.(*corev1.ServiceAccount)
		return ok && made.Name == account
	})
}

// judgeDryRun goes by the message where Kubernetes gives one status, Forbidden, to many causes.
func (e *exam) judgeDryRun(err error) Finding {
	if err == nil {
		return passed("")
	}
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case apierrors.IsNotFound(err) && says("namespaces"):
		return warned("namespace "+e.values.Namespace()+" does not exist, so the pod is untested", "Create it and run this again, or install with --create-namespace.")
	case says("cannot create resource"):
		return skipped("a dry run needs your own right to create pods")
	case says(`serviceaccount "default" not found`):
		return skipped("a dry run needs a service account, and the namespace has none yet")
	case says("looking up service account"):
		return failed(err.Error(), "Create that service account, or remove serviceAccountName from template.")
	case says("exceeded quota") && e.own != nil && len(e.own.Runners) > 0:
		return warned("the quota has no room for one more runner: "+err.Error(), notice.QuotaExceeded.Cure())
	case says("exceeded quota"):
		return failed("the quota has no room for any runner: "+err.Error(), notice.QuotaExceeded.Cure())
	case says("failed quota"):
		return failed(err.Error(), "Give every container the requests and limits that the quota names, or add a LimitRange with defaults.")
	case says("violates PodSecurity"):
		return failed(err.Error(), "Change template as the message says, or the namespace's label pod-security.kubernetes.io/enforce. Docker needs privileged.")
	}
	return failed("Kubernetes refuses the runner pod: "+err.Error(), notice.PodRefused.Cure())
}

func (e *exam) checkIsolation(ctx context.Context) Finding {
	const cure = "A job there can take over the node and read the GitHub credentials. Give the listener other nodes with listenerTemplate.spec.nodeSelector."
	if e.own != nil && len(e.own.Listeners) > 0 {
		list, err := e.visiblePods(ctx, pods.LabelPrivileged)
		if err != nil {
			return skipped("cannot list privileged runners: " + err.Error())
		}
		for _, pod := range list.Items {
			for _, listener := range e.own.Listeners {
				if listener.Node != "" && listener.Node == pod.Spec.NodeName {
					return failed(fmt.Sprintf("listener %s shares node %s with the privileged runner %s/%s", listener.Name, listener.Node, pod.Namespace, pod.Name), cure)
				}
			}
		}
	}
	placement := e.values.ListenerTemplate.Spec
	placed := len(placement.NodeSelector) > 0 || placement.Affinity != nil && placement.Affinity.NodeAffinity != nil
	if e.blueprint.Privileged() && !placed && len(e.values.Template.Spec.Tolerations) == 0 {
		return warned("the runners are privileged, and only a preference keeps the listener off their nodes", cure)
	}
	return passed("no listener shares a node with a privileged runner")
}

// visiblePods looks in all namespaces, or in the runners' if that is all the user may see.
func (e *exam) visiblePods(ctx context.Context, selector string) (*corev1.PodList, error) {
	options := metav1.ListOptions{LabelSelector: selector, ResourceVersion: "0"}
	list, err := e.kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
	if apierrors.IsForbidden(err) {
		return e.kube.CoreV1().Pods(e.values.Namespace()).List(ctx, options)
	}
	return list, err
}
