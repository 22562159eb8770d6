package fakenode

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/dayfly-ci/dayfly/e2e/child"
	"github.com/dayfly-ci/dayfly/e2e/fakerunner"
)

const (
	imageHome = "/home/runner"
	// What a kubelet keeps of a termination message, and of the output that stands in for one.
	messageLimit, outputLimit = 4096, 2048
)

// Processes runs each container's real command, with the stand-in runner as its image. Nothing isolates
// it: a job's Script runs as the caller.
type Processes struct {
	// Runner is the folder that fakerunner.Build filled.
	Runner string
	// Dir gets a folder for each pod, with its output in the file "log".
	Dir string
}

func (r Processes) start(pod *corev1.Pod, env map[string]string) (container, error) {
	spec, dir := runnerOf(pod), filepath.Join(r.Dir, pod.Name)
	home, report, log := filepath.Join(dir, "runner"), filepath.Join(dir, "termination-log"), filepath.Join(dir, "log")
	if len(spec.Command) == 0 {
		return container{}, errors.New("no command specified")
	}
	if err := fakerunner.Install(r.Runner, home); err != nil {
		return container{}, err
	}
	onHost := func(word string) string {
		if word == spec.TerminationMessagePath {
			return report
		}
		if rest, ok := strings.CutPrefix(word, imageHome+"/"); ok {
			return filepath.Join(home, rest)
		}
		return word
	}
	words := slices.Concat(spec.Command, spec.Args)
	for i := range words {
		words[i] = onHost(words[i])
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = home
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "HOSTNAME=" + pod.Name,
		"RUNNER_ALLOW_RUNASROOT=1", "FAKERUNNER_NODE_PID=" + strconv.Itoa(os.Getpid())}
	delete(env, "RUNNER_WAIT_FOR_DOCKER_IN_SECONDS") // no sidecar runs here
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+onHost(value))
	}
	process, err := child.StartLogged(cmd, log)
	if err != nil {
		return container{}, err
	}
	exit := make(chan Exit, 1)
	go func() {
		code := process.ExitCode()
		message := tail(report, messageLimit)
		if message == "" && code != 0 && spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
			message = tail(log, outputLimit)
		}
		exit <- Exit{Code: code, Message: message}
	}()
	return container{exit, func() { process.Signal(syscall.SIGTERM) }, func() { process.Signal(syscall.SIGKILL) }}, nil
}

// tail is empty for a file that was never written.
func tail(path string, limit int) string {
	text, _ := os.ReadFile(path)
	return string(text[max(0, len(text)-limit):])
}
