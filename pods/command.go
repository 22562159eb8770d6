package pods

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	// stockImage also matches copies in other registries, which keep the path.
	stockImage     = regexp.MustCompile(`(^|/)actions/actions-runner([:@][^/]*)?$`)
	windowsProgram = regexp.MustCompile(`(?i)^(cmd|powershell)$|\.(cmd|bat|exe)$|^[a-z]:[\\/]`)
)

// setEntry puts the runner's command under the entry, wherever that is known to work.
func setEntry(spec *corev1.PodSpec) {
	runner := runnerOf(spec)
	if len(runner.Command) == 0 && stockImage.MatchString(runner.Image) {
		// The stock image has no entry point, so arguments that name a program are the command.
		runner.Command = []string{runnerHome + "/run.sh"}
		if len(runner.Args) > 0 && !strings.HasPrefix(runner.Args[0], "-") {
			runner.Command, runner.Args = runner.Args, nil
		}
	}
	prepareForExit(runner)
	switch command, grace := runner.Command, *spec.TerminationGracePeriodSeconds; {
	case isWindows(spec):
	// An image's entry point cannot be known here, and without run.sh nothing says that the image has bash.
	case len(command) == 0, path.Base(command[0]) == "Runner.Listener":
		holdSigterm(runner, grace)
	default:
		if path.Base(command[0]) == "run.sh" && !slices.Contains(slices.Concat(command, runner.Args), "--once") {
			runner.Command = append(command, "--once")
		}
		supervise(runner, grace)
	}
}

func isWindows(spec *corev1.PodSpec) bool {
	runner := runnerOf(spec)
	return spec.OS != nil && spec.OS.Name == corev1.Windows ||
		spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows) ||
		len(runner.Command) > 0 && windowsProgram.MatchString(runner.Command[0]) ||
		slices.ContainsFunc(slices.Concat(runner.Command, runner.Args), func(word string) bool { return strings.Contains(word, "run.cmd") })
}
