package pods

import (
	"cmp"
	_ "embed"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

const (
	// abortSeconds is what a runner needs to abort a job and tell GitHub.
	abortSeconds = 30
	// idleSeconds is how long an idle runner outlives SIGTERM, so that the listener can deregister it first.
	idleSeconds = 5
)

//go:embed entry.sh
var entrySource string

var entryScript = compactScript(entrySource)

// compactScript drops comments and indentation from a script that is stored with every pod.
func compactScript(source string) string {
	return regexp.MustCompile(`(?m)^ *(#.*)?\n|^ +`).ReplaceAllString(source, "")
}

// drainSeconds is how long a job may go on after its pod's deletion.
func drainSeconds(graceSeconds int64) int64 { return max(graceSeconds-abortSeconds, graceSeconds/2) }

// holdScript waits $1 seconds, and then up to $2 in all while a job's worker runs.
const holdScript = `n=0; while [ $n -lt $1 ] || { [ $n -lt $2 ] && grep -qsx Runner.Worker /proc/[0-9]*/comm; }; do sleep 1; n=$((n+1)); done`

// holdSigterm lets the job of an unsupervised runner finish, since SIGTERM would abort it. The user's own hook stays.
func holdSigterm(container *corev1.Container, graceSeconds int64) {
	if container.Lifecycle == nil {
		container.Lifecycle = &corev1.Lifecycle{}
	}
	if container.Lifecycle.PreStop != nil {
		return
	}
	// Each round takes a little over its second.
	drain := drainSeconds(graceSeconds) * 98 / 100
	container.Lifecycle.PreStop = &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{
		"/bin/sh", "-c", holdScript, "dayfly", strconv.FormatInt(min(idleSeconds, drain), 10), strconv.FormatInt(drain, 10),
	}}}
}

// prepareForExit has run.sh pass signals on and show an outdated version, and the kubelet keep its last words.
func prepareForExit(runner *corev1.Container) {
	runner.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	overrideEnv(runner,
		corev1.EnvVar{Name: "RUNNER_MANUALLY_TRAP_SIG", Value: "1"},
		corev1.EnvVar{Name: "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", Value: "1"})
}

// supervise runs the container's command under the entry.
func supervise(container *corev1.Container, graceSeconds int64) {
	container.Command = append([]string{"/bin/bash", "-c", entryScript, "dayfly"}, container.Command...)
	drain := drainSeconds(graceSeconds)
	overrideEnv(container,
		corev1.EnvVar{Name: "DAYFLY_DRAIN_SECONDS", Value: strconv.FormatInt(drain, 10)},
		corev1.EnvVar{Name: "DAYFLY_IDLE_SECONDS", Value: strconv.FormatInt(min(idleSeconds, drain), 10)},
		corev1.EnvVar{Name: "DAYFLY_REPORT", Value: cmp.Or(container.TerminationMessagePath, corev1.TerminationMessagePathDefault)})
}
