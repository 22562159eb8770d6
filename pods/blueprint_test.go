package pods_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/pods"
)

func blueprintOf(t testing.TB, more string) *pods.Blueprint {
	t.Helper()
	values, _, err := config.Parse([]byte("githubConfigUrl: https://github.com/acme/.site\ngithubConfigSecret: s\n"+more), config.Release{Name: "linux", Namespace: "ci"})
	if err != nil {
		t.Fatal(err)
	}
	blueprint, err := pods.NewBlueprint(values)
	if err != nil {
		t.Fatal(err)
	}
	return blueprint
}

func podOf(t testing.TB, more string) *corev1.Pod {
	t.Helper()
	return blueprintOf(t, more).Pod(pods.Identity{Name: "linux-1"})
}

func containerOf(t *testing.T, pod *corev1.Pod, name string) corev1.Container {
	t.Helper()
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Name == name {
			return c
		}
	}
	t.Fatalf("no container %s", name)
	return corev1.Container{}
}

// envOf gives the values of some variables, with "secret/key" for one that comes from a Secret.
func envOf(c corev1.Container, names ...string) []string {
	found := map[string]string{}
	for _, env := range c.Env {
		if found[env.Name] = env.Value; env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
			found[env.Name] = env.ValueFrom.SecretKeyRef.Name + "/" + env.ValueFrom.SecretKeyRef.Key
		}
	}
	var values []string
	for _, name := range names {
		values = append(values, found[name])
	}
	return values
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestPodsHaveARCsLabelsInARCsOrderOfPrecedence(t *testing.T) {
	pod := podOf(t, `
runnerScaleSetName: big_one
labels: {team: a, cost: a, tier: a, actions.github.com/enterprise: a, app.kubernetes.io/name: a}
annotations: {only-on-objects: a}
resourceMeta: {ephemeralRunner: {labels: {cost: b, tier: b}, annotations: {note: b}}}
template:
  metadata:
    name: ignored
    finalizers: [ignored]
    labels: {tier: c, app.kubernetes.io/component: c, actions-ephemeral-runner: c, dayfly.dev/release: c, dayfly.dev/busy: "true"}
`)
	expect(t, "labels", pod.Labels, map[string]string{
		"team": "a", "cost": "b", "tier": "c", "actions-ephemeral-runner": "True",
		"actions.github.com/organization": "acme", "actions.github.com/repository": "site",
		"actions.github.com/scale-set-name": "big-one", "actions.github.com/scale-set-namespace": "ci",
		"app.kubernetes.io/component": "c", "app.kubernetes.io/name": "big_one", "app.kubernetes.io/instance": "big_one",
		"app.kubernetes.io/part-of": "gha-runner-scale-set", "app.kubernetes.io/managed-by": "dayfly",
		pods.LabelRelease: "linux", pods.LabelRole: pods.RoleRunner,
	})
	expect(t, "name, account and annotations",
		[]string{pod.Name, pod.Spec.ServiceAccountName, pod.Annotations["note"], pod.Annotations["only-on-objects"]},
		[]string{"linux-1", "big-one-gha-rs-no-permission", "b", ""})
	expect(t, "finalizers", pod.Finalizers, nil)
}

func TestWhichCommandsAreSupervised(t *testing.T) {
	for keys, want := range map[string]string{
		"": "supervised /home/runner/run.sh --once",
		"image: 'mirror.example:5000/actions/actions-runner:2@sha256:0'": "supervised /home/runner/run.sh --once",
		"args: [./run.sh]":                       "supervised ./run.sh --once",
		"image: own, command: [/runner/run.sh]":  "supervised /runner/run.sh --once",
		"command: [run.sh], args: [--once]":      "supervised run.sh --once",
		"command: [sh, -c], args: [a && run.sh]": "supervised sh -c a && run.sh",
		"image: summerwind/actions-runner":       "",
		"image: own, args: [start]":              "start",
		"command: [bin/Runner.Listener, run]":    "bin/Runner.Listener run",
		"image: own, command: [run.cmd]":         "run.cmd",
		"image: own, command: [pwsh, ./run.cmd]": "pwsh ./run.cmd",
		`image: own, command: ['C:\start', now]`: `C:\start now`,
	} {
		runner := containerOf(t, podOf(t, "template: {spec: {containers: [{name: runner, "+keys+"}]}}"), "runner")
		words := slices.Concat(runner.Command, runner.Args)
		if len(words) > 4 && words[0] == "/bin/bash" && words[3] == "dayfly" {
			words = append([]string{"supervised"}, words[4:]...)
		}
		expect(t, keys, strings.Join(words, " "), want)
	}
	windows := podOf(t, "template: {spec: {nodeSelector: {kubernetes.io/os: windows}, containers: [{name: runner, image: own, command: [start]}]}}")
	expect(t, "on a Windows node", containerOf(t, windows, "runner").Command, []string{"start"})
}

const proxyAndCA = `
proxy: {https: {url: "http://me:s3cret@proxy:3128"}, noProxy: [.corp]}
githubServerTLS: {certificateFrom: {configMapKeyRef: {name: ca, key: ca.crt}}, runnerMountPath: /certs/}
`

func TestProxyAndCAReachRunnerAndDaemonWithNoPasswordInThePod(t *testing.T) {
	blueprint := blueprintOf(t, proxyAndCA+"containerMode: {type: dind}")
	pod := blueprint.Pod(pods.Identity{Name: "linux-1"})
	const url, direct = "linux-1/https_proxy", ".corp,$(KUBERNETES_SERVICE_HOST),kubernetes.default.svc"
	expect(t, "runner", envOf(containerOf(t, pod, "runner"), "http_proxy", "https_proxy", "no_proxy", "NODE_EXTRA_CA_CERTS", "RUNNER_UPDATE_CA_CERTS"),
		[]string{"", url, direct, "/certs/ca.crt", "1"})
	expect(t, "daemon", envOf(containerOf(t, pod, "dind"), "https_proxy", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_DIR"),
		[]string{url, url, direct, "/etc/ssl/certs:/dayfly/ca"})
	if text, _ := json.Marshal(pod); strings.Contains(string(text), "s3cret") {
		t.Errorf("the password is in %s", text)
	}
	expect(t, "URL of the values", string(blueprint.Secret(pod, "jit").Data["https_proxy"]), "http://me:s3cret@proxy:3128")
	rotated := blueprint.WithProxy(func() (config.Proxy, error) {
		return config.Proxy{HTTPS: config.ProxyServer{URL: "http://me:new@proxy:3128"}}, nil
	})
	expect(t, "rotated URL", string(rotated.Secret(pod, "jit").Data["https_proxy"]), "http://me:new@proxy:3128")
}

func TestEachPodReadsItsOwnSecret(t *testing.T) {
	blueprint := blueprintOf(t, "")
	first, second := blueprint.Pod(pods.Identity{Name: "a"}), blueprint.Pod(pods.Identity{Name: "b"})
	expect(t, "first", envOf(first.Spec.Containers[0], "ACTIONS_RUNNER_INPUT_JITCONFIG"), []string{"a/jitToken"})
	expect(t, "second", envOf(second.Spec.Containers[0], "ACTIONS_RUNNER_INPUT_JITCONFIG"), []string{"b/jitToken"})
	second.UID = "uid"
	secret := blueprint.Secret(second, "jit")
	expect(t, "secret", []string{secret.Namespace, secret.Name, string(secret.Data["jitToken"])}, []string{"ci", "b", "jit"})
	expect(t, "owner", secret.OwnerReferences, []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "b", UID: "uid"}})
}

func TestEachFallbackPatchesTheMainTemplate(t *testing.T) {
	blueprint := blueprintOf(t, `
template: {spec: {nodeSelector: {pool: spot, arch: arm}, containers: [{name: runner, image: own, env: [{name: A, value: a}]}]}}
fallback:
  templates:
    - spec: {nodeSelector: {pool: on-demand}, containers: [{name: runner, env: [{name: B, value: b}]}]}
    - spec: {nodeSelector: {arch: null}}
`)
	var got []string
	for template := range blueprint.Templates() {
		pod := blueprint.Pod(pods.Identity{Template: template})
		got = append(got, fmt.Sprint(pod.Spec.NodeSelector, envOf(pod.Spec.Containers[0], "A", "B")))
	}
	expect(t, "pods", got, []string{"map[arch:arm pool:spot] [a ]", "map[arch:arm pool:on-demand] [a b]", "map[pool:spot] [a ]"})
}

func TestTheHashChangesWithThePodAlone(t *testing.T) {
	base := blueprintOf(t, "").Hash()
	expect(t, "hash with other bounds", blueprintOf(t, "maxRunners: 3").Hash(), base)
	if blueprintOf(t, "template: {spec: {priorityClassName: high}}").Hash() == base {
		t.Error("another template has the same hash")
	}
}

func TestTheAccountIsMadeUnlessTheTemplateNamesOne(t *testing.T) {
	const budget = "PodDisruptionBudget linux-dayfly"
	for values, want := range map[string][]string{
		"": {budget, "ServiceAccount linux-gha-rs-no-permission"},
		"template: {spec: {serviceAccountName: own}}": {budget},
	} {
		var got []string
		for _, object := range blueprintOf(t, values).Support() {
			got = append(got, reflect.TypeOf(object).Elem().Name()+" "+object.(metav1.Object).GetName())
		}
		expect(t, values, got, want)
	}
}

func BenchmarkPod(b *testing.B) {
	blueprint := blueprintOf(b, proxyAndCA+"containerMode: {type: dind}")
	for b.Loop() {
		blueprint.Pod(pods.Identity{Name: "linux-1"})
	}
}

func TestAUsersHookPathIsLeftAlone(t *testing.T) {
	const mode = "containerMode: {type: kubernetes-novolume}\nimage: {repository: dayfly, tag: test}\n"
	expect(t, "init containers for our hook", len(podOf(t, mode).Spec.InitContainers), 1)
	pod := podOf(t, mode+"template: {spec: {containers: [{name: runner, env: [{name: "+config.HookPathVariable+", value: /mine/index.js}]}]}}")
	expect(t, "hook", envOf(containerOf(t, pod, "runner"), config.HookPathVariable), []string{"/mine/index.js"})
	expect(t, "init containers", pod.Spec.InitContainers, nil)
}
