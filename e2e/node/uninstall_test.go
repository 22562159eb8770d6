//go:build linux && node

package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/node"
	"github.com/dayfly-ci/dayfly/e2e/rig"
)

// awaitNothingLeft wants the namespace as Kubernetes made it, but for Events, and GitHub empty.
func awaitNothingLeft(site *node.Site, usersOwn ...string) {
	site.T.Helper()
	var left []string
	defer func() {
		if site.T.Failed() {
			site.T.Logf("left in the cluster: %v", left)
		}
	}()
	allowed := append(usersOwn, "serviceaccount/default", "configmap/kube-root-ca.crt")
	site.Await("an empty namespace", func() bool {
		names := site.Kubectl("get", "--output=name", "all,configmaps,secrets,serviceaccounts,roles,rolebindings,leases,pdb,networkpolicies,pvc")
		left = slices.DeleteFunc(strings.Fields(names), func(name string) bool { return slices.Contains(allowed, name) })
		return len(left) == 0
	})
	if sets, runners := site.GitHub.ScaleSets(), site.GitHub.Registrations(); len(sets)+len(runners) > 0 {
		site.T.Errorf("left on GitHub: %v %v", sets, runners)
	}
}

func cleanUp(release *node.Release, flags ...string) (string, error) {
	binary, err := rig.Binary()
	release.Site.Must(err)
	out, err := binaryCommand(release.Site.T.Context(), release, binary, "cleanup", append(flags, "-f", valuesFor(release.Site))...).CombinedOutput()
	return string(out), err
}

// outlivesTheRelease wants a held job to keep all it needs, to succeed, and clean-up to leave nothing.
func outlivesTheRelease(release *node.Release, job node.Job, gate *node.Gate) {
	site := release.Site
	site.T.Helper()
	site.Await("the listeners to end", func() bool { return len(site.Pods(release.Selector("listener"))) == 0 })
	if out, err := cleanUp(release, "--timeout=5s"); err == nil || !strings.Contains(out, job.Pod()) {
		site.T.Errorf("clean-up beside a running job gave %v:\n%s", err, out)
	}
	site.Kubectl("get", "pdb/ci-dayfly", "serviceaccount/ci-gha-rs-no-permission")
	if pod := site.Pod(job.Pod()); pod == nil || pod.DeletionTimestamp != nil {
		site.T.Fatalf("the job's pod was deleted: %v", pod)
	}
	gate.Open()
	job.Succeeds()
	if out, err := cleanUp(release); err != nil {
		site.T.Fatalf("clean-up: %v\n%s", err, out)
	}
	awaitNothingLeft(site)
}

func TestQuietUninstallLeavesNothing(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	release := site.Install("ci", chartReplicas, "minRunners: 2")
	release.Run("true")
	release.AwaitIdle(2)
	release.Uninstall()
	awaitNothingLeft(site)
}

func TestUninstallWithAJobThatOutlastsTheHook(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	release := site.Install("ci", "minRunners: 1", "uninstallWait: 10s")
	job, gate := release.Hold("", "")
	idle := release.AwaitIdle(1)[0]

	release.Uninstall()

	site.Await("the idle runner to go", func() bool { return site.Pod(idle) == nil })
	outlivesTheRelease(release, job, gate)
}

func TestUninstallWithoutHooks(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	release := site.Install("ci", "minRunners: 1")
	job, gate := release.Hold("", "")
	release.AwaitIdle(1)
	release.Uninstall("--no-hooks")
	outlivesTheRelease(release, job, gate)
}

func TestUninstallWithGitHubDown(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	release := site.Install("ci", "minRunners: 1", "uninstallWait: 10s")
	job, gate := release.Hold("", "")
	idle := release.AwaitIdle(1)[0]
	cure := site.GitHub.Inject(fakegithub.Fault{Kind: fakegithub.HTMLError, Status: 503})

	release.Uninstall()

	if pod := site.Pod(idle); pod == nil || pod.DeletionTimestamp != nil {
		t.Error("a runner was deleted without GitHub's word that it has no job")
	}
	cure()
	outlivesTheRelease(release, job, gate)
}

func TestUninstallWaitsForJobsUnderAFullQuota(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	release := site.Install("ci", chartReplicas)
	jobs, gate := fillQuota(release)

	uninstall := site.Command("helm", "uninstall", "ci", "--wait")
	site.Must(uninstall.Start())
	site.Await("the hook to run", func() bool { return strings.Contains(fmt.Sprint(site.Pods(release.Selector("uninstall"))), "Running") })
	gate.Open()
	site.Must(uninstall.Wait())

	for _, job := range jobs {
		if state := job.State(); !state.Started.IsZero() {
			job.Succeeds()
		}
	}
	awaitNothingLeft(site, "resourcequota/pods")
}

func TestCleanupOfAnInstalledReleaseAndItsReturn(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	release := site.Install("ci", "minRunners: 1")
	release.AwaitIdle(1)
	if out, err := cleanUp(release); err != nil || len(site.GitHub.ScaleSets()) > 0 {
		t.Fatalf("clean-up: %v, leaving %v\n%s", err, site.GitHub.ScaleSets(), out)
	}
	release.Upgrade()
	release.AwaitAccepting()
	release.Run("true")
}
