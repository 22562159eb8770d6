//go:build linux && node

package node_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dayfly-ci/dayfly/e2e/realnode"
	"github.com/dayfly-ci/dayfly/hook/protocol"
)

func TestHookRunsSteps(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		w := newWorker(hookSite(t), hookValues(mode, "", ""))
		const secret = "s3cret-of-the-job"
		job := jobContainer(hookImage)
		job.Env["OF_CONTAINER"] = secret + " $(HOME)"
		w.onRunner(`cd ../..; echo '{"event":1}' > _temp/_github_workflow/event.json; echo 'console.log(process.argv[2])' > _actions/main.js`)
		const response = `{"isAlpine":false,"context":{"container":{"id":"job","network":"%s-workflow","ports":null}}}`
		if got := w.prepare(job).Response; got != fmt.Sprintf(response, w.pod) {
			t.Errorf("response: %s", got)
		}

		t.Log("exit codes and streams")
		if got := w.expect(w.step("echo out; echo err >&2; exit 86"), 86); got.Stdout != "out\n" || got.Stderr != "err\n" {
			t.Errorf("stdout %q, stderr %q", got.Stdout, got.Stderr)
		}
		w.expect(w.step("kill -9 $$"), 137)
		w.expect(w.step("cat /github/workflow/event.json; echo $HOME $CI $GITHUB_ACTIONS; test ! -e /var/run/secrets"), 0, `{"event":1}`, "/github/home true true")

		t.Log("environment and arguments are data")
		hostile := secret + " a=b `id` $HOME $(id) 'x' \"y\"\nz\\"
		w.expect(w.step("mkdir -p '/opt/my bin' 'a dir'; ln -s /usr/bin/env '/opt/my bin/mine'"), 0)
		w.expect(w.send(w.order(protocol.RunScriptStep, protocol.Args{PrependPath: []string{"/opt/my bin"}, Container: protocol.Container{
			EntryPoint: "mine", WorkingDirectory: hookWorkspace + "/a dir", Env: map[string]string{"INPUT_FETCH-DEPTH": hostile},
		}})), 0, "INPUT_FETCH-DEPTH="+hostile+"\n", "OF_CONTAINER="+secret+" $(HOME)\n", "PATH=/opt/my bin:/usr/local/sbin:")
		w.expect(w.send(w.order(protocol.RunScriptStep, protocol.Args{Container: protocol.Container{
			EntryPoint: "/__e/node20/bin/node", WorkingDirectory: hookWorkspace,
			EntryPointArgs: strings.Split(`"/__w/_actions/main.js" "`+secret+` $HOME \"q\""`, " "),
		}})), 0, secret+` $HOME "q"`+"\n")
		spec, err := json.Marshal(w.jobPod())
		w.Must(err)
		audit, err := os.ReadFile(realnode.AuditLog)
		w.Must(err)
		if strings.Contains(string(spec)+string(audit), secret) {
			t.Error("the job's secret is in its pod's spec or in a URL")
		}

		t.Log("the runner finds what it reads, after a failed step too")
		w.expect(w.step("mkdir -p .github/local; echo runs > .github/local/action.yml; echo 1 > go.sum; echo 2 > gone; echo a=b >> $GITHUB_OUTPUT; false"), 1)
		if got := w.outputs() + " " + w.onRunner("cat .github/local/action.yml go.sum gone | xargs"); got != "a=b runs 1 2" {
			t.Errorf("the runner has %q", got)
		}
		stamp := w.onRunner("stat -c '%i %z' go.sum")
		w.expect(w.step("rm gone"), 0)
		if got := w.onRunner("test ! -e gone; stat -c '%i %z' go.sum"); got != stamp {
			t.Errorf("an unchanged file was copied again: %s, then %s", stamp, got)
		}
		w.cleanUp()
		w.awaitNoJobPods()
	})
}

func TestHookCopiesNothingOutOfTheWorkspace(t *testing.T) {
	t.Parallel()
	w := newWorker(hookSite(t), hookValues(copyMode, "", ""))
	w.prepare(jobContainer(hookImage))
	w.expect(w.step(`ln -s /home/runner out; ln -s ../../.. up; echo x > file; ln -s file near; echo x > /__w/_actions/planted
		ln -sf /var/run/secrets/kubernetes.io/serviceaccount/token $GITHUB_OUTPUT`), 0)
	if got := w.onRunner("ls . ../../_actions ../../_temp/_runner_file_commands | xargs"); got != ".: file near ../../_actions: ../../_temp/_runner_file_commands:" {
		t.Errorf("the runner has %s", got)
	}

	t.Log("a problem matcher is there while its step still runs")
	_, gate, result := w.holdStep("echo {} > /__w/_temp/m.json; echo ::add-matcher::/__w/_temp/m.json", "")
	w.Await("the matcher", func() bool { return w.send(order{Shell: "test -e ../../_temp/m.json"}).Code == 0 })
	gate.Open()
	w.expect(result(), 0)
}

func TestHookNeedsNothingOfTheImage(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		w := newWorker(hookSite(t), hookValues(mode, "", "securityContext: {runAsUser: 0}"))
		bare := realnode.Scratch.With(realnode.Files(realnode.File{Path: "/etc/os-release", Mode: 0o644, Content: "ID=alpine\n"}))
		image := "images.test/bare:" + w.Namespace
		w.Registry.Serve(bare.Configured(func(c *v1.Config) { c.User = "4711" }), image)
		if response := w.prepare(jobContainer(image)).Response; !strings.Contains(response, `"isAlpine":true`) {
			t.Errorf("response: %s", response)
		}
		w.expect(w.step("true"), 127, `"sh" is not on the container's PATH`)
		w.onRunner("cp /opt/dayfly-hook/dayfly-hook static")
		w.expect(w.send(w.order(protocol.RunScriptStep, protocol.Args{Container: protocol.Container{
			EntryPoint: "./static", WorkingDirectory: hookWorkspace,
		}})), 1, "usage: dayfly-hook")
	})
}

func TestHookCancelStopsTheStep(t *testing.T) {
	t.Parallel()
	w := newWorker(hookSite(t), hookValues(copyMode, "", ""))
	w.prepare(jobContainer(hookImage))
	w.expect(w.step("sleep 7001 > /dev/null 2>&1 &"), 0)
	proxy := w.withProxy()
	cancel := func(signal, script string, before func()) {
		t.Helper()
		id, _, result := w.holdStep(script, "echo survived")
		before()
		w.send(order{ID: id, Signal: signal})
		ended := result()
		t.Logf("after %s the call had lasted %s", signal, ended.Took)
		if ended.Code == 0 || strings.Contains(ended.Stdout, "survived") {
			t.Errorf("the cancelled step: %+v", ended)
		}
		if left := w.expect(w.step("ps -eo args | grep '^sleep'"), 0).Stdout; left != "sleep 7001\n" {
			t.Errorf("after %s these run: %s", signal, left)
		}
	}
	const stubborn = "trap '' INT TERM; sleep 7002 & (setsid sleep 7003 &)"
	cancel("SIGINT", "sleep 7002 &", func() {})
	cancel("SIGINT", stubborn, func() {})
	cancel("SIGKILL", "sleep 7002 &", func() {})
	cancel("SIGINT", "sleep 7002 &", w.fence)
	cancel("SIGINT", "sleep 7002 &", func() { proxy.each(streamFaults["black-holed"]) })
}

func TestHookNamesTheDeathOfItsPod(t *testing.T) {
	t.Parallel()
	t.Run("out of memory", func(t *testing.T) {
		t.Parallel()
		w := newWorker(hookSite(t), hookValues(copyMode, "", ""))
		job := jobContainer(hookImage)
		job.CreateOptions = "--memory 64m"
		w.prepare(job)
		// With cgroup v2 the kernel kills the whole container. With v1 it takes some persuading to choose the agent.
		const fill = "echo 1000 > /proc/1/oom_score_adj; echo 1000 > /proc/self/oom_score_adj; exec cat /dev/zero > /dev/shm/full"
		w.expect(w.step(fill), 1, "::error::dayfly: ", "OOMKilled")
		w.expect(w.step("true"), 1, "OOMKilled")
		w.cleanUp()
	})
	t.Run("deleted by force", func(t *testing.T) {
		t.Parallel()
		w := newWorker(hookSite(t), hookValues(sharedMode, "", ""))
		w.prepare(jobContainer(hookImage))
		_, _, result := w.holdStep("", "")
		w.Must(w.Client.CoreV1().Pods(w.Namespace).Delete(t.Context(), w.jobPod().Name, *metav1.NewDeleteOptions(0)))
		w.expect(result(), 1, "::error::dayfly: ", "was deleted")
	})
	t.Run("never started", func(t *testing.T) {
		t.Parallel()
		w := newWorker(hookSite(t), hookValues(sharedMode, "", ""))
		w.expect(w.send(w.prepareOrder(jobContainer("127.0.0.1:5000/absent:1"))), 1, "::error::dayfly: container job", "cannot start", "not found")
		w.awaitNoJobPods()
		w.expect(w.send(w.prepareOrder(jobContainer("No Such Name"))), 1, "InvalidImageName")
		w.awaitNoJobPods()
		w.env["ACTIONS_RUNNER_PREPARE_JOB_TIMEOUT_SECONDS"] = "8"
		huge := jobContainer("busybox")
		huge.CreateOptions = "--cpus 4000"
		w.expect(w.send(w.prepareOrder(huge)), 1, "gave up after 8s", "Insufficient cpu")
		w.cleanUp()
		w.awaitNoJobPods()
	})
}
