//go:build monitoring

package monitoring

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/dayfly-ci/dayfly/e2e/controlplane"
	"github.com/dayfly-ci/dayfly/e2e/rig"
	"github.com/dayfly-ci/dayfly/e2e/tools"
	"github.com/dayfly-ci/dayfly/pods"
)

func TestMain(m *testing.M) { os.Exit(controlplane.Main(m)) }

func run(t *testing.T, tool string, args ...string) []byte {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), tools.Require(t, tool), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", tool, args[0], err, output)
	}
	return output
}

// rendered gives the one object of a kind that the chart makes with everything switched on.
func rendered[T any](t *testing.T, release, namespace, kind string) (object T) {
	t.Helper()
	manifests := run(t, "helm", "template", release, "../../charts/dayfly", "--namespace", namespace, "--set",
		"githubConfigUrl=https://github.example/acme,githubConfigSecret=github,metrics.podMonitor.enabled=true,metrics.alerts.enabled=true,metrics.dashboard.enabled=true")
	for documents := kubeyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(manifests))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			t.Fatalf("the chart makes no %s", kind)
		}
		var meta metav1.TypeMeta
		tools.Check(t, errors.Join(err, yaml.Unmarshal(document, &meta)))
		if meta.Kind == kind {
			tools.Check(t, yaml.Unmarshal(document, &object))
			return object
		}
	}
}

type rule struct {
	Alert       string            `json:"alert"`
	Expr        string            `json:"expr"`
	For         string            `json:"for,omitempty"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

// writeAlerts puts the chart's rules in dir as alerts.yaml.
func writeAlerts(t *testing.T, dir, release, namespace string) []rule {
	spec := rendered[struct {
		Spec struct {
			Groups []struct {
				Name  string `json:"name"`
				Rules []rule `json:"rules"`
			} `json:"groups"`
		}
	}](t, release, namespace, "PrometheusRule").Spec
	text, err := yaml.Marshal(spec)
	tools.Check(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "alerts.yaml"), text, 0o600)))
	return spec.Groups[0].Rules
}

func TestEachAlertIsTestedAndHasARunbookEntry(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rules := writeAlerts(t, dir, "linux", "ci")
	cases, casesErr := os.ReadFile("testdata/alerts_test.yaml")
	runbook, runbookErr := os.ReadFile("../../docs/runbook.md")
	tools.Check(t, errors.Join(casesErr, runbookErr, os.WriteFile(filepath.Join(dir, "test.yaml"), cases, 0o600)))
	run(t, "promtool", "check", "rules", filepath.Join(dir, "alerts.yaml"))
	run(t, "promtool", "test", "rules", filepath.Join(dir, "test.yaml"))

	for _, rule := range rules {
		if !bytes.Contains(cases, []byte(`ALERTS{alertname="`+rule.Alert+`", alertstate="firing"`)) {
			t.Errorf("no test makes %s fire", rule.Alert)
		}
		if rule.Annotations["runbook"] != "docs/runbook.md#"+strings.ToLower(rule.Alert) || !bytes.Contains(runbook, []byte("\n## "+rule.Alert+"\n")) {
			t.Errorf("%s has no runbook entry", rule.Alert)
		}
	}
}

func TestSelectorsPickTheRightPods(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Values: "minRunners: 1"})
	runner := r.Pod(r.AwaitIdle(1)[0])
	listener := rendered[struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}](t, r.Release, r.Namespace, "Deployment").Spec.Template
	selects := func(selector *metav1.LabelSelector, podLabels labels.Set) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		tools.Check(t, err)
		return parsed.Matches(podLabels)
	}

	policy := rendered[networkingv1.NetworkPolicy](t, r.Release, r.Namespace, "NetworkPolicy")
	_, err := r.Kube.NetworkingV1().NetworkPolicies(r.Namespace).Create(t.Context(), &policy, metav1.CreateOptions{})
	tools.Check(t, err)
	if !selects(&policy.Spec.PodSelector, listener.Labels) || selects(&policy.Spec.PodSelector, runner.Labels) {
		t.Error("the policy must bind the listener, and no runner")
	}
	for name, c := range map[string]struct {
		labels   labels.Set
		admitted bool
	}{
		"a runner":                   {runner.Labels, false},
		"a job pod":                  {labels.Set{pods.LabelRole: pods.RoleJob}, false},
		"a job pod of GitHub's hook": {labels.Set{"runner-pod": runner.Name}, false},
		"a runner of ARC":            {labels.Set{"actions-ephemeral-runner": "True"}, false},
		"Prometheus":                 {labels.Set{"app.kubernetes.io/name": "prometheus"}, true},
	} {
		admitted := slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return slices.ContainsFunc(rule.From, func(peer networkingv1.NetworkPolicyPeer) bool { return selects(peer.PodSelector, c.labels) })
		})
		if admitted != c.admitted {
			t.Errorf("%s is admitted: %v", name, admitted)
		}
	}

	monitor := rendered[struct {
		Spec struct {
			Selector            metav1.LabelSelector
			PodTargetLabels     []string
			PodMetricsEndpoints []struct{ Port string }
		}
	}](t, r.Release, r.Namespace, "PodMonitor").Spec
	if !selects(&monitor.Selector, listener.Labels) || monitor.PodMetricsEndpoints[0].Port != listener.Spec.Containers[0].Ports[0].Name {
		t.Errorf("the PodMonitor misses the listener: %+v", monitor)
	}
	for _, label := range monitor.PodTargetLabels {
		if listener.Labels[label] == "" {
			t.Errorf("the listener has no label %s to copy", label)
		}
	}
}
