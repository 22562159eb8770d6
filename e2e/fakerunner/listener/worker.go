package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/pace"
)

const (
	interruptGrace = 7500 * time.Millisecond
	terminateGrace = 2500 * time.Millisecond
	signalledExit  = 128
)

// work runs the job on standard input, and returns its exit code.
func work(ctx context.Context) int {
	var spec fakegithub.JobSpec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		fmt.Println(err)
		return exitTerminal
	}
	if log, err := openLog(filepath.Dir(filepath.Dir(os.Args[0])), "Worker"); err == nil {
		_ = log.file.Close() // only its presence is imitated
	}
	if spec.Script != "" {
		if code := runStep(ctx, spec.Script); code != 0 {
			return code
		}
	}
	pace.Sleep(ctx, spec.Duration)
	if spec.Fail || ctx.Err() != nil {
		return exitTerminal
	}
	return 0
}

// runStep aborts as the runner does: SIGINT, SIGTERM, then SIGKILL, to the step's own process only.
func runStep(ctx context.Context, script string) int {
	step := exec.CommandContext(ctx, "sh", "-ec", script)
	// Through a pipe of its own, so that a child left in the background cannot hold the listener's open.
	step.Stdout = struct{ io.Writer }{os.Stdout}
	step.Stderr = step.Stdout
	step.WaitDelay = scaled(interruptGrace + terminateGrace)
	step.Cancel = func() error {
		time.AfterFunc(scaled(interruptGrace), func() { _ = step.Process.Signal(syscall.SIGTERM) })
		return step.Process.Signal(syscall.SIGINT)
	}
	if err := step.Run(); step.ProcessState == nil {
		fmt.Println(err)
		return exitTerminal
	}
	if status, ok := step.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return signalledExit + int(status.Signal())
	}
	return step.ProcessState.ExitCode()
}
