//go:build linux && node

package node_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/dayfly-ci/dayfly/e2e/child"
	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/node"
	"github.com/dayfly-ci/dayfly/e2e/realnode"
	"github.com/dayfly-ci/dayfly/e2e/tools"
	"github.com/dayfly-ci/dayfly/hook/jobpod"
)

// chartReplicas is the chart's default, whatever the base values say.
const chartReplicas = "replicas: 2"

func shell(site *node.Site, dir, script string) string {
	site.T.Helper()
	cmd := exec.CommandContext(site.T.Context(), "bash", "-euc", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		site.T.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func checkout(site *node.Site) string {
	root, err := tools.Root()
	site.Must(err)
	return root
}

// valuesFor writes the file that an operator would hand to the binary.
func valuesFor(site *node.Site) string {
	path := filepath.Join(site.T.TempDir(), "values.yaml")
	site.Must(os.WriteFile(path, []byte("githubConfigUrl: "+site.ConfigURL+"\ngithubConfigSecret: {github_token: "+fakegithub.Token+"}\n"), 0o600))
	return path
}

// binaryCommand runs a dayfly binary far from the checkout.
func binaryCommand(ctx context.Context, release *node.Release, binary, verb string, flags ...string) *exec.Cmd {
	site := release.Site
	cmd := exec.CommandContext(ctx, binary, append([]string{verb, "--name", release.Name, "--namespace", site.Namespace, "--kubeconfig", site.Kubeconfig}, flags...)...)
	cmd.Dir, cmd.Env = site.T.TempDir(), []string{}
	return cmd
}

func runsAJob(site *node.Site, binary string) {
	release := site.Release("outside")
	log := filepath.Join(site.T.TempDir(), "log")
	listener, err := child.StartLogged(binaryCommand(context.Background(), release, binary, "run", "-f", valuesFor(site)), log)
	site.Must(err)
	defer func() {
		listener.Kill()
		text, _ := os.ReadFile(log)
		site.T.Logf("%s", text)
	}()
	release.AwaitAccepting()
	if got := release.Run("echo $((6 * 7))"); got != "42" {
		site.T.Errorf("the job printed %q", got)
	}
}

func TestFilesOfMakeDist(t *testing.T) {
	t.Parallel()
	site, dist := node.New(t), t.TempDir()
	shell(site, checkout(site), "make dist VERSION=9.8.7 DIST="+dist+" ARCHITECTURES="+runtime.GOARCH+" PLATFORMS=linux-"+runtime.GOARCH)
	if out := shell(site, dist, "sha256sum --check checksums.txt"); strings.Count(out, ": OK") != 3 {
		t.Errorf("checksums: %s", out)
	}

	if files := shell(site, dist, "tar -xOf *-image-*.tar --wildcards '*.tar.gz' | tar -tz"); files != "dayfly\n"+jobpod.Program+"\n" {
		t.Errorf("the image holds %q", files)
	}

	t.Run("chart and image", func(t *testing.T) {
		t.Parallel()
		site := node.New(t)
		site.Registry.ServePrivate(realnode.Login{Username: "me", Password: "open"}, func() (v1.Image, error) {
			return tarball.ImageFromPath(filepath.Join(dist, "dayfly-9.8.7-image-"+runtime.GOARCH+".tar"), nil)
		}, "images.test/packaged:9.8.7")
		site.Kubectl("create", "secret", "docker-registry", "pull", "--docker-server=images.test", "--docker-username=me", "--docker-password=open")
		app := site.GitHub.AddApp(fakegithub.App{ClientID: "Iv1.client"})
		site.Kubectl("create", "secret", "generic", "app", "--from-literal=github_app_id="+app.ClientID, "--from-literal=github_app_private_key="+app.PrivateKeyPEM())
		release := site.Release("ci")
		release.Chart = filepath.Join(dist, "dayfly-9.8.7.tgz")

		release.Install(chartReplicas, `
githubConfigSecret: app
image: {repository: images.test/packaged, tag: ""}
imagePullSecrets: [{name: pull}]
listenerTemplate: {spec: {securityContext: {runAsUser: 1000730000}}}`)

		job := release.Queue("cat /etc/hostname")
		if got := job.Succeeds(); got != job.Pod() {
			t.Errorf("the job ran on %q, not in pod %s", got, job.Pod())
		}
		if version := site.Kubectl("exec", "deployment/ci-listener", "--", "/dayfly", "--version"); !strings.Contains(version, "9.8.7") {
			t.Errorf("version: %s", version)
		}
	})

	t.Run("binary", func(t *testing.T) {
		t.Parallel()
		site, bin := node.New(t), t.TempDir()
		shell(site, bin, "tar -xzf "+filepath.Join(dist, "dayfly-9.8.7-linux-"+runtime.GOARCH+".tar.gz"))
		runsAJob(site, filepath.Join(bin, "dayfly"))
	})
}

func TestBinaryOfAClone(t *testing.T) {
	t.Parallel()
	site, dir := node.New(t), t.TempDir()
	root := checkout(site)
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		t.Skip("the checkout is not a git repository")
	}
	shell(site, dir, "git config --file gitconfig safe.directory '*'\n"+
		"GIT_CONFIG_GLOBAL=$PWD/gitconfig git clone --quiet --depth 1 'file://"+root+"' clone\n"+
		"make -C clone build; mv clone/bin/dayfly .; rm -rf clone")
	runsAJob(site, filepath.Join(dir, "dayfly"))
}

func TestInstallWithWrongCredentialsFailsAndSaysWhy(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	release := site.Release("ci")
	args := release.Args("install", chartReplicas, "githubConfigSecret: {github_token: ghp_wrong}")

	if out, err := site.Command("helm", append(args, "--timeout=20s")...).CombinedOutput(); err == nil {
		t.Fatalf("the install succeeded: %s", out)
	}

	for _, command := range [][]string{{"events", "--types=Warning"}, {"logs", "deployment/ci-listener"}} {
		site.Await("kubectl "+command[0]+" to give the reason and the cure", func() bool {
			out, _ := site.Command("kubectl", command...).CombinedOutput()
			return strings.Contains(string(out), "GitHub refuses the credentials") && strings.Contains(string(out), "Self-hosted runners")
		})
	}
	release.Uninstall()
	awaitNothingLeft(site)
}

func TestTwoReleasesShareANamespace(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	// One name starts with the other, as their runners' names then do.
	first, second := site.Install("ci", "minRunners: 1"), site.Install("ci-big", "minRunners: 1")
	job, gate := second.Hold("", "")
	theirs := second.AwaitIdle(1)[0]
	session := site.GitHub.ScaleSet("ci-big").SessionID

	if pod := first.Queue("true").Pod(); strings.HasPrefix(pod, "ci-big") {
		t.Errorf("the first release's job ran in %s", pod)
	}
	first.Upgrade("maxRunners: 0")
	site.Await("the first release's runners to go", func() bool { return len(first.Runners()) == 0 })
	first.Uninstall()

	if pod := site.Pod(theirs); pod == nil || pod.DeletionTimestamp != nil || site.GitHub.ScaleSet("ci-big").SessionID != session {
		t.Errorf("the second release lost its session or its idle runner: %v", pod)
	}
	gate.Open()
	job.Succeeds()
	second.Run("true")
	second.Uninstall()
	awaitNothingLeft(site)
}

func TestListenerRunnersAndCredentialsInThreeNamespaces(t *testing.T) {
	t.Parallel()
	site, runners, vault := node.New(t), node.New(t), node.New(t)
	vault.Kubectl("create", "secret", "generic", "token", "--from-literal=github_token="+fakegithub.Token)
	release := site.Install("ci", "githubConfigSecret: token\nnamespaceOverride: "+runners.Namespace+"\ncredentialsNamespace: "+vault.Namespace)

	job, gate := release.Hold("", "")
	if runners.Pod(job.Pod()) == nil || len(runners.Pods(release.Selector("listener"))) > 0 {
		t.Errorf("the runners' namespace holds %v", runners.Pods(""))
	}
	gate.Open()
	job.Succeeds()

	release.Uninstall()
	awaitNothingLeft(site)
	awaitNothingLeft(runners)
	awaitNothingLeft(vault, "secret/token")
}

func TestChartAppliedWithoutHelmDoesNotUninstallItself(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	release := site.Release("ci")
	site.Apply(site.Helm(release.Args("template")...))
	site.Kubectl("wait", "job/ci-uninstall", "--for=condition=Complete", "--timeout="+node.Patience.String())
	release.AwaitAccepting()
	release.Run("true")
}
