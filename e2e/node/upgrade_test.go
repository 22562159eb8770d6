//go:build linux && node

package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dayfly-ci/dayfly/e2e/node"
)

// edition is a template whose jobs can tell which one they run on.
func edition(name string) string {
	return "template: {spec: {containers: [{name: runner, env: [{name: EDITION, value: " + name + "}]}]}}"
}

func editionOf(pod corev1.Pod) string {
	env := pod.Spec.Containers[0].Env
	return env[slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == "EDITION" })].Value
}

// amidArrivals makes a change while jobs keep arriving, and wants them all to succeed.
func amidArrivals(release *node.Release, change func()) {
	release.Site.T.Helper()
	changed, queued := make(chan struct{}), make(chan []node.Job, 1)
	go func() {
		var jobs []node.Job
		for {
			jobs = append(jobs, release.Queue("sleep 1"))
			select {
			case <-changed:
				queued <- jobs
				return
			case <-time.After(2 * time.Second):
			}
		}
	}()
	func() {
		defer close(changed)
		change()
	}()
	jobs := <-queued
	for _, job := range jobs {
		job.Succeeds()
	}
	release.Site.T.Logf("%d jobs arrived during the change", len(jobs))
}

// awaitRollout waits until only the newest listeners are left.
func awaitRollout(release *node.Release) {
	release.Site.T.Helper()
	release.Site.Await("the old listeners to end", func() bool {
		return !slices.ContainsFunc(release.Site.Pods(release.Selector("listener")), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	})
	release.AwaitAccepting()
}

func TestUpgradeAndRollbackLoseNoJob(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	const bounds = "minRunners: 1\nmaxRunners: 5"
	release := site.Install("ci", chartReplicas, bounds, edition("one"))

	for _, step := range []struct {
		from, to string
		change   func()
	}{
		{"one", "two", func() { release.Upgrade(chartReplicas, bounds, edition("two")) }},
		{"two", "one", func() { site.Helm("rollback", "ci", "1", "--wait") }},
	} {
		running, gate := release.Hold("", "echo $EDITION")
		amidArrivals(release, func() { step.change(); awaitRollout(release) })
		site.Await("only the busy runner to be of the old template", func() bool {
			return !slices.ContainsFunc(release.Runners(), func(pod corev1.Pod) bool { return editionOf(pod) == step.from && pod.Name != running.Pod() })
		})
		gate.Open()
		if before, after := running.Succeeds(), release.Run("echo $EDITION"); before != step.from || after != step.to {
			t.Errorf("from %s to %s: the running job had %s, a later one %s", step.from, step.to, before, after)
		}
	}
}

func TestUpgradeReplacesIdleRunnersGradually(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	const pool = "minRunners: 4"
	release := site.Install("ci", pool, edition("one"))
	release.AwaitIdle(4)

	upgrade := site.Command("helm", release.Args("upgrade", pool, edition("two"))...)
	site.Must(upgrade.Start())
	fewest := 4
	site.Await("a pool of the new template", func() bool {
		online := 0
		for _, registration := range site.GitHub.Registrations() {
			if registration.Online {
				online++
			}
		}
		fewest = min(fewest, online)
		return online == 4 && !slices.ContainsFunc(release.Runners(), func(pod corev1.Pod) bool { return editionOf(pod) == "one" })
	})
	site.Must(upgrade.Wait())
	if fewest < 2 {
		t.Errorf("the pool of 4 fell to %d connected runners", fewest)
	}
	t.Logf("fewest connected runners: %d of 4", fewest)
}

func TestBrokenUpgradeLeavesTheOldListenerServing(t *testing.T) {
	t.Parallel()
	for _, replicas := range []string{"replicas: 1", chartReplicas} {
		t.Run(replicas, func(t *testing.T) {
			t.Parallel()
			site := node.New(t)
			release := site.Install("ci", replicas, edition("one"))
			for _, broken := range []struct{ values, sign string }{
				{"githubConfigSecret: {github_token: ghp_wrong}", "CredentialsRejected"},
				{"image: {tag: absent}", "ErrImagePull"},
				{"minRunners: 3\nmaxRunners: 2", "is above maxRunners"},
			} {
				args := release.Args("upgrade", replicas, edition("two"), broken.values)
				if out, err := site.Command("helm", append(args, "--timeout=5s")...).CombinedOutput(); err == nil {
					t.Fatalf("the upgrade to %s succeeded: %s", broken.values, out)
				}
				site.Await("the new listener to fail with "+broken.sign, func() bool {
					return strings.Contains(fmt.Sprint(site.Events(), site.Pods(release.Selector("listener"))), broken.sign)
				})
				if got := release.Run("echo $EDITION"); got != "one" {
					t.Errorf("after %s, a job ran on template %s", broken.values, got)
				}
			}
			site.Helm("rollback", "ci", "1", "--wait")
			release.Run("true")
		})
	}
}

func limitPods(site *node.Site, n int) {
	site.Kubectl("create", "quota", "pods", fmt.Sprint("--hard=pods=", n))
	site.Kubectl("wait", "quota/pods", fmt.Sprint("--for=jsonpath={.status.hard.pods}=", n), "--timeout="+node.Patience.String())
}

// fillQuota has jobs take all that a quota leaves, while more jobs wait for room.
func fillQuota(release *node.Release) (jobs []node.Job, gate *node.Gate) {
	site := release.Site
	limitPods(site, 4)
	gate = site.Gate()
	for range 4 {
		jobs = append(jobs, release.Queue(gate.Wait))
	}
	site.Await("two jobs to run and the others to wait", func() bool {
		return gate.Arrived() == 2 && strings.Contains(fmt.Sprint(site.Events()), "QuotaExceeded")
	})
	return jobs, gate
}

func TestUpgradeWhenRunnersHaveFilledTheQuota(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	release := site.Install("ci", chartReplicas, edition("one"))
	jobs, gate := fillQuota(release)

	release.Upgrade(chartReplicas, edition("two"))

	gate.Open()
	for _, job := range jobs {
		job.Succeeds()
	}
	if got := release.Run("echo $EDITION"); got != "two" {
		t.Errorf("a later job ran on template %s", got)
	}
}

func TestIdleRunnersGiveWayToASingleListenersUpgrade(t *testing.T) {
	t.Parallel()
	site := node.New(t)
	const values = "replicas: 1\nminRunners: 3"
	limitPods(site, 3)
	release := site.Install("ci", values, edition("one"))
	release.AwaitIdle(2)
	release.Upgrade(values, edition("two"))
	release.Run("true")
}
