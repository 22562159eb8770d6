// Package charts_test renders the chart with real Helm. e2e/node installs it.
package charts_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/component-helpers/auth/rbac/validation"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/e2e/controlplane"
	"github.com/dayfly-ci/dayfly/e2e/samples"
	"github.com/dayfly-ci/dayfly/e2e/tools"
	"github.com/dayfly-ci/dayfly/pods"
)

func TestMain(m *testing.M) { os.Exit(controlplane.Main(m)) }

const minimal = "githubConfigUrl: https://github.com/acme\ngithubConfigSecret: app\n"

var release = config.Release{Name: "ci", Namespace: "runners"}

func helmTemplate(t *testing.T, values string, flags ...string) (string, error) {
	args := append([]string{"template", release.Name, "dayfly", "--namespace", release.Namespace, "--values", "-"}, flags...)
	helm := exec.Command(tools.Require(t, "helm"), args...)
	var complaints bytes.Buffer
	helm.Stdin, helm.Stderr = strings.NewReader(values), &complaints
	out, err := helm.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &complaints)
	}
	return string(out), nil
}

type rendered []runtime.Object

func render(t *testing.T, values string, flags ...string) (objects rendered) {
	t.Helper()
	text, err := helmTemplate(t, values, flags...)
	tools.Check(t, err)
	strict := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	for _, document := range strings.Split("\n"+text, "\n---\n")[1:] {
		object, _, err := strict.Decode([]byte(document), nil, nil)
		if err != nil {
			t.Fatalf("%v in\n%s", err, document)
		}
		objects = append(objects, object)
	}
	return objects
}

func all[T runtime.Object](objects rendered) (found []T) {
	for _, object := range objects {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// values is what the listener makes of the file that the chart hands it.
func (r rendered) values(t *testing.T) *config.Values {
	t.Helper()
	values, _, err := config.Parse(all[*corev1.Secret](r)[0].Data["values.yaml"], release)
	tools.Check(t, err)
	return values
}

func (r rendered) listener() corev1.PodTemplateSpec {
	return all[*appsv1.Deployment](r)[0].Spec.Template
}

func (r rendered) allows(namespace string, rule rbacv1.PolicyRule) bool {
	var held []rbacv1.PolicyRule
	for _, role := range all[*rbacv1.Role](r) {
		if role.Namespace == namespace {
			held = append(held, role.Rules...)
		}
	}
	covered, _ := validation.Covers(held, []rbacv1.PolicyRule{rule})
	return covered
}

func core(verb, resource string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Verbs: []string{verb}, Resources: []string{resource}, ResourceNames: names}
}

func TestARCsFilesReachTheListenerUnchanged(t *testing.T) {
	for _, path := range samples.Files(t, "*.yaml") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			file, err := os.ReadFile(path)
			tools.Check(t, err)
			direct, _, err := config.Parse(file, release)
			tools.Check(t, err)
			objects := render(t, string(file))
			viaChart := objects.values(t)
			direct.Image = viaChart.Image

			want, err := pods.NewBlueprint(direct)
			tools.Check(t, err)
			got, err := pods.NewBlueprint(viaChart)
			tools.Check(t, err)
			if diff := cmp.Diff(want.Pod(pods.Identity{Name: "r"}), got.Pod(pods.Identity{Name: "r"})); diff != "" {
				t.Error(diff)
			}
			if direct.MaxRunners != viaChart.MaxRunners || direct.MinRunners != viaChart.MinRunners {
				t.Errorf("bounds are %d to %d", viaChart.MinRunners, viaChart.MaxRunners)
			}
			checkSupportRights(t, objects)
		})
	}
}

func checkSupportRights(t *testing.T, objects rendered) {
	t.Helper()
	values := objects.values(t)
	blueprint, err := pods.NewBlueprint(values)
	tools.Check(t, err)
	for _, object := range blueprint.Support() {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		tools.Check(t, err)
		needed := []rbacv1.PolicyRule{{
			APIGroups: []string{kinds[0].Group}, Resources: []string{strings.ToLower(kinds[0].Kind) + "s"},
			ResourceNames: []string{object.(metav1.Object).GetName()}, Verbs: []string{"get", "list", "watch", "create", "patch", "delete"},
		}}
		if role, ok := object.(*rbacv1.Role); ok {
			needed = append(needed, role.Rules...)
		}
		for _, rule := range needed {
			if !objects.allows(values.Namespace(), rule) {
				t.Errorf("the listener lacks %v", rule.String())
			}
		}
	}
}

func TestChartNamesThingsAsTheListenerDoes(t *testing.T) {
	t.Parallel()
	names := []string{"8-GPU_x86.64", "under_score", "a.b", "Ünïcode 名前", "___", "it's \"quoted\": #1", strings.Repeat("long-", 13) + "x", "İK"}
	generator := rapid.StringMatching(`[a-zA-Z0-9][a-zA-Z0-9_. -]{0,70}`)
	for seed := range 6 {
		names = append(names, generator.Example(seed))
	}
	for _, name := range names {
		objects := render(t, fmt.Sprintf("%srunnerScaleSetName: %q", minimal, name))
		checkSupportRights(t, objects)
		if got, want := objects.listener().Labels["actions.github.com/scale-set-name"], objects.values(t).ScaleSetLabelValue(); got != want {
			t.Errorf("%q is labelled %q, and its runners %q", name, got, want)
		}
	}
}

func TestValuesAsTyped(t *testing.T) {
	t.Parallel()
	objects := render(t, "\ufeff"+strings.ReplaceAll(minimal+`runnerScaleSetName: 12345678
maxRunners: "5"
replicas: "1"
containerMode: {type: " Kubernetes-NoVolume"}
labels: {cost: 12345678, spot: true}
metrics: {port: "9090"}
listenerTemplate: null
resourceMeta: null
`, "\n", "\r\n"), "--set", "minRunners=2")
	checkSupportRights(t, objects)
	if values := objects.values(t); values.MinRunners != 2 || values.MaxRunners != 5 || values.RunnerScaleSetName != "12345678" {
		t.Errorf("%s has %d to %d runners", values.RunnerScaleSetName, values.MinRunners, values.MaxRunners)
	}
	deployment := all[*appsv1.Deployment](objects)[0]
	if pod := objects.listener(); *deployment.Spec.Replicas != 1 || deployment.Spec.Strategy.RollingUpdate.MaxUnavailable.IntVal != 0 ||
		pod.Labels["cost"] != "12345678" || pod.Spec.Containers[0].Ports[0].ContainerPort != 9090 {
		t.Errorf("deployment: %v", deployment)
	}
}

func TestBlankOrNullKeyIsUnset(t *testing.T) {
	t.Parallel()
	for _, blank := range []string{`""`, "null"} {
		for _, values := range []string{
			"containerMode: _\nproxy: _\ntemplate: _\nlabels: _\nlistenerTemplate: _\nresourceMeta: _\ngithubServerTLS: _\ncache: _\nfallback: _",
			"containerMode: {hook: _}\nproxy: {http: _}\ntemplate: {spec: _}\nlistenerTemplate: {metadata: _}\nresourceMeta: {managerRole: {labels: _}}\nmetrics: {alerts: _}",
		} {
			checkSupportRights(t, render(t, minimal+strings.ReplaceAll(values, "_", blank)))
		}
	}
	if numbered := render(t, "githubConfigUrl: https://github.com/acme\ngithubConfigSecret: 12345678"); !numbered.allows(release.Namespace, core("watch", "secrets", "12345678")) {
		t.Error("cannot follow a Secret whose name is a number")
	}
}

func TestChartsDefaultsAreTheListeners(t *testing.T) {
	t.Parallel()
	_, warnings, err := config.Parse(all[*corev1.Secret](render(t, minimal))[0].Data["values.yaml"], release)
	tools.Check(t, err)
	got, want := render(t, minimal).values(t).Listener, config.Defaults().Listener
	if len(warnings) > 0 || got.Replicas != want.Replicas || !cmp.Equal(got.Metrics, want.Metrics) || !cmp.Equal(got.NetworkPolicy, want.NetworkPolicy) {
		t.Errorf("the chart gives %+v with warnings %v, want %+v", got, warnings, want)
	}
}

func TestOnlyASecretHoldsCredentials(t *testing.T) {
	t.Parallel()
	const values = `githubConfigUrl: https://github.com/acme
githubConfigSecret: {github_token: ghp_hunter2hunter2}
proxy: {https: {url: "http://me:hunter2@proxy.test"}}`
	first, err := helmTemplate(t, values)
	tools.Check(t, err)
	second, err := helmTemplate(t, values)
	tools.Check(t, err)
	if first != second {
		t.Error("two renderings differ")
	}
	for _, object := range render(t, values) {
		text, err := yaml.Marshal(object)
		tools.Check(t, err)
		if meta := object.(metav1.Object); bytes.Contains(text, []byte("hunter2")) || meta.GetNamespace() != release.Namespace || len(meta.GetFinalizers()) > 0 {
			t.Errorf("has a credential or a finalizer, or is outside the namespace:\n%s", text)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"githubConfigSecret: app":                  "githubConfigUrl",
		"githubConfigUrl: https://github.com/acme": "githubConfigSecret",
		"githubConfigUrl: https://github.com/acme\ngithubConfigSecret: ghp_hunter2hunter2": "github_token",
		minimal + "image: null":                               "image.repository",
		minimal + "image: {repository: images.test/dayfly:1}": "image.tag",
		minimal + `image: {repository: ""}`:                   "image.repository",
	} {
		if _, err := helmTemplate(t, values); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want a word on %s", values, err, want)
		}
	}
	if _, err := helmTemplate(t, minimal, "--kube-version=1.29.9"); err == nil {
		t.Error("accepts Kubernetes 1.29")
	}
	render(t, minimal, "--kube-version=1.30.4-eks-1")
}

func TestListenerReadsOnlyTheSecretsThatTheValuesName(t *testing.T) {
	t.Parallel()
	objects := render(t, minimal+`namespaceOverride: jobs
credentialsNamespace: vault
proxy: {https: {url: "http://proxy.test", credentialSecretRef: login}}`)
	if !objects.allows("vault", core("watch", "secrets", "app")) || !objects.allows("jobs", core("watch", "secrets", "login")) {
		t.Error("cannot follow its Secrets")
	}
	for _, namespace := range []string{release.Namespace, "jobs", "vault"} {
		for _, verb := range []string{"get", "list", "watch", "patch", "delete", "deletecollection"} {
			if objects.allows(namespace, core(verb, "secrets", "other")) {
				t.Errorf("may %s any Secret in %s", verb, namespace)
			}
		}
		if objects.allows(namespace, core("create", "pods")) != (namespace == "jobs") {
			t.Errorf("wrong right to create pods in %s", namespace)
		}
	}
}

func TestListenerTemplateMerges(t *testing.T) {
	t.Parallel()
	objects := render(t, minimal+`imagePullSecrets: [{name: ours}]
priorityClassName: high
listenerTemplate:
  metadata: {labels: {team: ci, dayfly.dev/role: mine}, annotations: {scrape: true}}
  spec:
    restartPolicy: Never
    serviceAccountName: theirs
    nodeSelector: {pool: system}
    tolerations: [{operator: Exists}]
    imagePullSecrets: [{name: more}]
    volumes: [{name: extra, emptyDir: {}}]
    containers:
      - {name: helper, image: busybox}
      - name: listener
        image: arc
        command: [/ghalistener]
        env: [{name: GOMAXPROCS, value: 2}, {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
        ports: [{name: metrics, containerPort: 8080}]
        resources: {limits: {memory: 256Mi}}
        securityContext: {runAsUser: 1000, readOnlyRootFilesystem: false}
        volumeMounts: [{name: extra, mountPath: /extra}]`)
	pod, hook := objects.listener(), all[*batchv1.Job](objects)[0].Spec.Template
	spec, listener := pod.Spec, pod.Spec.Containers[0]
	for what, holds := range map[string]bool{
		"metadata":              pod.Labels["team"] == "ci" && pod.Labels[pods.LabelRole] == "listener" && pod.Annotations["scrape"] == "true",
		"ARC's fields left out": spec.RestartPolicy == corev1.RestartPolicyAlways && spec.ServiceAccountName == "ci-listener" && listener.Image != "arc" && listener.Command == nil,
		"placement":             len(spec.NodeSelector) == 1 && spec.NodeSelector["pool"] == "system" && len(spec.Tolerations) == 1 && spec.PriorityClassName == "high",
		"lists":                 len(spec.ImagePullSecrets) == 2 && len(spec.Volumes) == 2 && len(listener.VolumeMounts) == 2 && len(listener.Ports) == 1,
		"env":                   listener.Env[0].Value == "2" && listener.Env[1].ValueFrom != nil,
		"resources":             listener.Resources.Limits.Memory().String() == "256Mi" && listener.Resources.Requests == nil,
		"security":              *listener.SecurityContext.RunAsUser == 1000 && !*listener.SecurityContext.ReadOnlyRootFilesystem && *listener.SecurityContext.RunAsNonRoot,
		"sidecar":               len(spec.Containers) == 2 && len(hook.Spec.Containers) == 1,
		"the hook placed alike": hook.Spec.NodeSelector["pool"] == "system" && slices.Contains(hook.Spec.Containers[0].Args, "cleanup"),
	} {
		if !holds {
			t.Errorf("%s: not in %v", what, pod)
		}
	}
}

func TestPodsPassRestrictedPodSecurity(t *testing.T) {
	t.Parallel()
	cluster := controlplane.Shared(t)
	namespace := cluster.Namespace(t)
	_, err := cluster.Client.CoreV1().Namespaces().Patch(t.Context(), namespace, "application/merge-patch+json",
		[]byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`), metav1.PatchOptions{})
	tools.Check(t, err)
	objects := render(t, minimal)
	for _, template := range []corev1.PodTemplateSpec{objects.listener(), all[*batchv1.Job](objects)[0].Spec.Template} {
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name, pod.Spec.ServiceAccountName = "trial", "default"
		_, err := cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		tools.Check(t, err)
		if pod.Spec.SecurityContext.RunAsUser != nil || pod.Spec.Containers[0].SecurityContext.RunAsUser != nil {
			t.Error("names a user, which OpenShift would refuse")
		}
	}
}

func TestTheListenerPrefersNodesWithoutPrivilegedRunners(t *testing.T) {
	t.Parallel()
	objects := render(t, minimal+"containerMode: {type: dind}")
	blueprint, err := pods.NewBlueprint(objects.values(t))
	tools.Check(t, err)
	runner := labels.Set(blueprint.Pod(pods.Identity{Name: "r"}).Labels)
	avoided := objects.listener().Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	if !slices.ContainsFunc(avoided, func(weighted corev1.WeightedPodAffinityTerm) bool {
		term := weighted.PodAffinityTerm
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && selector.Matches(runner) && term.TopologyKey == corev1.LabelHostname && term.NamespaceSelector != nil
	}) {
		t.Errorf("no term keeps the listener from a pod of any namespace with the labels %v: %v", runner, avoided)
	}
}
