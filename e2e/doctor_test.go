package e2e

import (
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/dayfly-ci/dayfly/doctor"
	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/rig"
	"github.com/dayfly-ci/dayfly/e2e/tools"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pods"
	"github.com/dayfly-ci/dayfly/status"
)

// patient is a rig with the flags that doctor is run with.
type patient struct {
	*rig.Rig
	t     *testing.T
	flags []string
	// installed leaves out the values file and the release name.
	installed bool
}

func (p *patient) edit(format string, args ...any) {
	p.Must(p.EditValues(fmt.Sprintf(format, args...)))
}

func (p *patient) examine() (findings []doctor.Finding, code int) {
	args := []string{"doctor", "-o", "json"}
	if !p.installed {
		file, err := p.ValuesFile()
		p.Must(err)
		args = append(args, "-f", file, "--name", p.Release)
	}
	output, code := p.Run(append(args, p.flags...)...)
	if leaky := rig.Leaks(map[string]string{"doctor": output}, append(p.GitHub.Secrets(), proxyPassword)); len(leaky) > 0 {
		p.t.Errorf("a secret is in %v", leaky)
	}
	var report struct{ Findings []doctor.Finding }
	if err := json.NewDecoder(strings.NewReader(output)).Decode(&report); err != nil {
		p.t.Fatalf("%v:\n%s", err, output)
	}
	return report.Findings, code
}

func (p *patient) token(rights fakegithub.Rights) {
	p.GitHub.AddToken("ghp_limited0000000000000000000000", rights)
	p.edit("githubConfigSecret: {github_token: ghp_limited0000000000000000000000}")
}

func (p *patient) image(tag string) {
	p.edit("template: {spec: {containers: [{name: runner, image: 'runner.test:5000/runner:%s', command: [/home/runner/run.sh]}]}}", tag)
}

const proxyPassword = "proxy-password-0123456789"

// proxy stands before a GitHub whose name only it knows, and wants a login.
func (p *patient) proxy() *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		login := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
		if _, password, _ := login.BasicAuth(); password != proxyPassword {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		p.GitHub.ServeHTTP(w, r)
	}))
	p.t.Cleanup(server.Close)
	p.edit("githubConfigUrl: http://github.test/acme\nproxy: {http: {url: %s}}", server.URL)
	return server
}

// privateCA serves GitHub with a certificate that nobody trusts, and returns it.
func (p *patient) privateCA() string {
	server := httptest.NewUnstartedServer(p.GitHub)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	p.t.Cleanup(func() {
		p.GitHub.Close() // ends held polls
		server.Close()
	})
	p.edit("githubConfigUrl: %s/acme", server.URL)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func (p *patient) trust(bundle string) {
	_, err := p.Kube.CoreV1().ConfigMaps(p.Namespace).Create(p.t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "ca"}, Data: map[string]string{"ca.crt": bundle}}, metav1.CreateOptions{})
	p.Must(err)
	p.edit("githubServerTLS: {certificateFrom: {configMapKeyRef: {name: ca, key: ca.crt}}}")
}

// install installs the chart, whose pods nothing runs here, and starts a listener in their place.
func (p *patient) install() {
	root, err := tools.Root()
	p.Must(err)
	file, err := p.ValuesFile()
	p.Must(err)
	if output, err := exec.CommandContext(p.t.Context(), tools.Require(p.t, "helm"), "install", p.Release, filepath.Join(root, "charts", "dayfly"),
		"--kubeconfig", p.Cluster.Kubeconfig, "--namespace", p.Namespace, "--values", file).CombinedOutput(); err != nil {
		p.t.Fatalf("%v\n%s", err, output)
	}
	_, err = p.StartListener()
	p.Must(err)
	p.AwaitWhy(status.NothingWaits)
	p.installed = true
}

func addPod(r *rig.Rig, t *testing.T, namespace, name, node string, labels map[string]string) {
	_, err := r.Kube.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "listener", Image: "listener"}}},
	}, metav1.CreateOptions{})
	r.Must(err)
}

func addListenerPod(r *rig.Rig, t *testing.T, namespace, node string) {
	addPod(r, t, namespace, "listener", node,
		map[string]string{pods.LabelRelease: r.Release, pods.LabelRole: "listener", "actions.github.com/scale-set-namespace": r.Namespace})
}

func TestDoctorNamesEachMisconfiguration(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	releases := []fakegithub.RunnerRelease{
		{Version: "2.330.0", Published: time.Now().Add(-90 * day)},
		{Version: "2.331.0", Published: time.Now().Add(-45 * day)},
		{Version: "2.332.0", Published: time.Now().Add(-3 * day)},
	}
	for name, c := range map[string]struct {
		app     bool
		arrange func(*patient)
		// No check but this one, and the installed listener's own, may fail.
		check   string
		verdict doctor.Verdict
		says    string
	}{
		"all well":        {false, func(*patient) {}, "session", doctor.OK, "no scale set"},
		"all well, App":   {true, func(*patient) {}, "credentials", doctor.OK, "GitHub App"},
		"wrong value":     {false, func(p *patient) { p.edit("{minRunners: 3, maxRunners: 1}") }, "values", doctor.Failed, "minRunners"},
		"unknown key":     {false, func(p *patient) { p.edit("colour: blue") }, "values", doctor.Warning, "colour"},
		"no Secret":       {false, func(p *patient) { p.edit("githubConfigSecret: absent") }, "credentials", doctor.Failed, "absent"},
		"revoked token":   {false, func(p *patient) { p.GitHub.RevokeToken(fakegithub.Token) }, "credentials", doctor.Failed, "expired or revoked"},
		"no permission":   {false, func(p *patient) { p.token(fakegithub.Rights{NoRunners: true}) }, "credentials", doctor.Failed, "Self-hosted runners (write)"},
		"another's token": {false, func(p *patient) { p.token(fakegithub.Rights{Scopes: []string{"other"}}) }, "credentials", doctor.Failed, "Check githubConfigUrl"},
		"wrong App":       {true, func(p *patient) { p.edit("githubConfigSecret: {github_app_id: '999999'}") }, "credentials", doctor.Failed, "github_app_id"},
		"rerun without Actions": {false, func(p *patient) {
			p.token(fakegithub.Rights{Actions: fakegithub.ActionsNone})
			p.edit("{githubConfigUrl: %s/acme/shop, rerun: {enabled: true}}", p.GitHubURL)
		}, "credentials", doctor.Failed, "Actions (write)"},
		"clock skew": {true, func(p *patient) { p.GitHub.SetClockSkew(-20 * time.Minute) }, "clock", doctor.Failed, "time synchronization"},

		"proxy down":          {false, func(p *patient) { p.proxy().Close() }, "network", doctor.Failed, "URLs under proxy"},
		"proxy without login": {false, func(p *patient) { p.proxy() }, "network", doctor.Failed, "credentialSecretRef"},
		"proxy with login": {false, func(p *patient) {
			p.edit("proxy: {http: {url: 'http://me:%s@%s'}}", proxyPassword, p.proxy().Listener.Addr())
		}, "network", doctor.OK, "proxy"},
		"unknown CA": {false, func(p *patient) { p.privateCA() }, "network", doctor.Failed, "githubServerTLS"},
		"damaged CA": {false, func(p *patient) { p.trust(p.privateCA()[40:]) }, "network", doctor.Failed, "PEM"},
		"trusted CA": {false, func(p *patient) { p.trust(p.privateCA()) }, "network", doctor.OK, "CA"},
		"no group":   {false, func(p *patient) { p.edit("runnerGroup: nowhere") }, "runner group", doctor.Failed, "nowhere"},

		"a set from elsewhere": {false, func(p *patient) { p.GitHub.AddScaleSet(rig.Scope, p.ScaleSetName()) }, "session", doctor.Warning, "may hold its session"},
		"ARC's listener": {false, func(p *patient) {
			p.edit("runnerScaleSetName: %s", p.Namespace) // the cluster is shared
			addPod(p.Rig, p.t, p.Cluster.Namespace(p.t), "arc-listener", "", map[string]string{
				"app.kubernetes.io/component": "runner-scale-set-listener", "actions.github.com/scale-set-name": p.Namespace, "actions.github.com/organization": rig.Scope,
			})
		}, "session", doctor.Failed, "arc-listener"},
		"another release": {false, func(p *patient) {
			p.edit("runnerScaleSetName: %s", p.Release)
			p.Start()
			p.AwaitWhy(status.NothingWaits)
			p.flags = []string{"--name", "second"}
		}, "session", doctor.Failed, "release runners"},
		"a rival that the listener met": {false, func(p *patient) {
			rig.New(p.t, rig.Options{Beside: p.Stage})
			p.Start()
			p.AwaitWhy(notice.SessionHeld)
		}, "session", doctor.Failed, "Stop the other listener"},

		"user without rights": {false, func(p *patient) {
			kubeconfig, err := p.Cluster.KubeconfigFor("guest")
			p.Must(err)
			p.flags = []string{"--kubeconfig", kubeconfig}
		}, "rights", doctor.Failed, "create, patch, delete pods"},
		"installed": {false, (*patient).install, "rights", doctor.OK, "account runners-listener"},
		"installed with all that needs rights": {false, func(p *patient) {
			p.trust(p.privateCA())
			p.edit("containerMode: {type: kubernetes-novolume}")
			p.install()
		}, "rights", doctor.OK, "account runners-listener"},
		"listener without rights": {false, func(p *patient) {
			p.install()
			_, err := p.Kube.RbacV1().Roles(p.Namespace).Patch(p.t.Context(), p.Release+"-manager", types.JSONPatchType,
				[]byte(`[{"op":"replace","path":"/rules/0/verbs","value":["get","list","watch","create","delete"]}]`), metav1.PatchOptions{})
			p.Must(err)
		}, "rights", doctor.Failed, "may not patch pods"},

		"quota":      {false, func(p *patient) { p.LimitPods(0) }, "pod", doctor.Failed, "exceeded quota"},
		"LimitRange": {false, func(p *patient) { p.RefusePods() }, "pod", doctor.Failed, "Change template"},
		"no account": {false, func(p *patient) { p.edit("template: {spec: {serviceAccountName: absent}}") }, "pod", doctor.Failed, "Create that service account"},
		"Pod Security": {false, func(p *patient) {
			p.edit("containerMode: {type: dind}")
			_, err := p.Kube.CoreV1().Namespaces().Patch(p.t.Context(), p.Namespace, types.MergePatchType,
				[]byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"baseline"}}}`), metav1.PatchOptions{})
			p.Must(err)
		}, "pod", doctor.Failed, "pod-security.kubernetes.io/enforce"},

		"current runner":  {false, func(p *patient) { p.image("2.332.0") }, "runner version", doctor.OK, "current"},
		"ageing runner":   {false, func(p *patient) { p.image("v2.331.0-ubuntu") }, "runner version", doctor.Warning, "behind 2.332.0"},
		"outdated runner": {false, func(p *patient) { p.image("2.330.0") }, "runner version", doctor.Failed, "is outdated"},
		"a runner that GitHub refused": {false, func(p *patient) {
			p.GitHub.SetRunnerFault(fakegithub.RunnerFault{Outdated: true})
			p.edit("minRunners: 1")
			p.Start()
			p.AwaitWhy(notice.RunnerOutdated)
		}, "runner version", doctor.Failed, "newer runner image"},

		"privileged runners": {false, func(p *patient) { p.edit("containerMode: {type: dind}") }, "isolation", doctor.Warning, "nodeSelector"},
		"listener beside a privileged runner": {false, func(p *patient) {
			p.edit("{minRunners: 1, containerMode: {type: dind}}")
			p.Start()
			addListenerPod(p.Rig, p.t, p.Namespace, p.Pod(p.AwaitIdle(1)[0]).Spec.NodeName)
		}, "isolation", doctor.Failed, "shares node node-1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// An ended test's release may have had this GitHub's port, and must not pass for a rival.
			release := "r" + strings.ToLower(rand.Text()[:8])
			if c.check == "session" || c.check == "rights" {
				release = "" // these cases go by the default name
			}
			p := &patient{t: t, Rig: rig.Prepare(t, rig.Options{Release: release, App: c.app, GitHub: fakegithub.Options{RunnerReleases: releases}})}
			c.arrange(p)
			var (
				findings []doctor.Finding
				code     int
			)
			defer func() {
				if t.Failed() {
					t.Logf("doctor found %+v", findings)
				}
			}()
			// The API server takes a moment to act on a changed Role or namespace.
			p.Await(fmt.Sprintf("%s %s with %q", c.check, c.verdict, c.says), func() bool {
				findings, code = p.examine()
				return slices.ContainsFunc(findings, func(f doctor.Finding) bool {
					return f.Check == c.check && f.Verdict == c.verdict && strings.Contains(f.Detail+f.Cure, c.says)
				})
			})
			for _, f := range findings {
				if f.Verdict == doctor.Failed && (f.Cure == "" || f.Check != c.check && f.Check != "listener") {
					t.Errorf("a failure without a cure, or of another check: %+v", f)
				}
			}
			if (code == 1) != (c.verdict == doctor.Failed) {
				t.Errorf("exit code %d", code)
			}
		})
	}
}

func TestDoctorWaitsForANewLeadersSession(t *testing.T) {
	t.Parallel()
	p := &patient{t: t, Rig: rig.Prepare(t, rig.Options{})}
	p.GitHub.Inject(fakegithub.Fault{Call: fakegithub.CallCreateSession, Kind: fakegithub.Slow, Wait: 3 * time.Second})
	p.Start()
	p.AwaitStatus("a leader", func(set status.ScaleSet) bool { return set.Leader != "" })
	if findings, code := p.examine(); code != 0 {
		t.Errorf("%+v", findings)
	}
}

func TestDoctorAsksWhichReleaseIsMeant(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, rig.Options{})
	expect := func(want string) {
		t.Helper()
		if out, code := r.Run("doctor"); code != 1 || !strings.Contains(out, want) {
			t.Errorf("exit code %d, want 1 and %q:\n%s", code, want, out)
		}
	}
	expect("has no Helm release")
	for _, release := range []string{"large", "small"} {
		labels := map[string]string{pods.LabelRelease: release}
		_, err := r.Kube.AppsV1().Deployments(r.Namespace).Create(t.Context(), &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: doctor.ListenerName(release), Labels: labels},
			Spec: appsv1.DeploymentSpec{Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "listener", Image: "listener"}}},
			}},
		}, metav1.CreateOptions{})
		r.Must(err)
	}
	expect("large, small; choose one with --name")
}

func TestDoctorChangesNothing(t *testing.T) {
	t.Parallel()
	p := &patient{t: t, Rig: rig.Prepare(t, rig.Options{})}
	p.GitHub.AddScaleSet(rig.Scope, p.ScaleSetName())
	objects := func() string {
		output, err := exec.CommandContext(t.Context(), tools.Require(t, "kubectl"), "--kubeconfig", p.Cluster.Kubeconfig, "--namespace", p.Namespace,
			"get", "pods,secrets,leases,events,serviceaccounts,poddisruptionbudgets,roles,configmaps", "--field-selector=metadata.name!=kube-root-ca.crt", "-o", "yaml").Output()
		p.Must(err)
		return string(output)
	}
	before := objects()
	if findings, code := p.examine(); code != 0 {
		t.Fatalf("%+v", findings)
	}
	if after := objects(); after != before {
		t.Errorf("the namespace has changed to:\n%s", after)
	}
	reads := []fakegithub.Call{fakegithub.CallRegistrationToken, fakegithub.CallAdminToken, fakegithub.CallListScaleSets}
	for call := range p.GitHub.Calls() {
		if !slices.Contains(reads, call) {
			t.Errorf("doctor called %q", call)
		}
	}
}
