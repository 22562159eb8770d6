package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/fakerunner"
	"github.com/dayfly-ci/dayfly/pace"
)

const (
	exitTerminal = 1
	exitRetry    = 2
	exitConflict = 5
	exitOutdated = 7
	exitKilled   = 137

	configVariable = "ACTIONS_RUNNER_INPUT_JITCONFIG"
	reconnectEvery = 30 * time.Second
	maxOutput      = 64 << 10
)

type listener struct {
	home  string
	log   diagLog
	fault string
	gap   time.Duration
}

func (l *listener) run(ctx context.Context, args []string) int {
	config := os.Getenv(configVariable)
	_ = os.Unsetenv(configVariable) // cannot fail on a valid name
	if i := slices.Index(args, "--jitconfig"); i >= 0 && i+1 < len(args) {
		config = args[i+1]
	}
	if slices.Contains(args, "--once") {
		l.log.say("Warning: '--once' is going to be deprecated in the future, please consider using '--ephemeral' during runner registration.")
	}
	files, settings, err := fakegithub.JITFiles(config)
	if config == "" {
		err = errors.New("Not configured. Run config.(sh/cmd) to configure the runner.") //nolint:revive,staticcheck // the runner's words
	}
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(l.home, filepath.Base(name)), content, 0o600))
	}
	if err != nil {
		return l.exit(err)
	}
	workDir := filepath.Join(l.home, settings.WorkFolder)
	if err := errors.Join(os.MkdirAll(workDir, 0o750), syscall.Access(workDir, 2)); err != nil {
		l.log.complain("Fail to create and validate runner's work directory '" + workDir + "'.")
		return l.finished(exitTerminal)
	}
	if err := l.serve(ctx, config, workDir); err != nil {
		return l.exit(err)
	}
	for name := range files {
		_ = os.Remove(filepath.Join(l.home, filepath.Base(name))) // the job may have done so
	}
	return l.finished(0)
}

func (l *listener) finished(code int) int {
	l.log.trace("INFO Listener", "Runner execution has finished with return code "+strconv.Itoa(code))
	return code
}

func (l *listener) exit(err error) int {
	exit, asked := errors.AsType[*fakegithub.ExitError](err)
	switch {
	case errors.Is(err, context.Canceled):
		l.log.say("Exiting...")
		return 0
	case asked && exit.Code == exitKilled:
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		return exitKilled
	case asked && exit.Code != exitTerminal && exit.Code != exitRetry:
		return l.finished(exit.Code)
	}
	l.log.complain(fakerunner.Complaint(err))
	reportOutdated, _ := strconv.ParseBool(os.Getenv("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE"))
	switch {
	case asked:
		return exit.Code
	case errors.Is(err, fakegithub.ErrOutdated) && reportOutdated:
		return exitOutdated
	case errors.Is(err, fakegithub.ErrSessionConflict):
		return l.finished(exitConflict)
	default:
		return exitTerminal
	}
}

func (l *listener) connect(ctx context.Context, config string) (*fakegithub.RemoteRunner, error) {
	for attempt := 0; ctx.Err() == nil; attempt++ {
		var runner *fakegithub.RemoteRunner
		err := fakegithub.ErrUnreachable
		if l.fault != "unreachable" {
			runner, err = fakegithub.Dial(context.WithoutCancel(ctx), http.DefaultClient, config)
		}
		if !errors.Is(err, fakegithub.ErrUnreachable) {
			return runner, err
		}
		if attempt == 0 {
			l.log.complain(fakerunner.Complaint(err))
		}
		pace.Sleep(ctx, scaled(reconnectEvery))
	}
	return nil, ctx.Err()
}

func (l *listener) announce() {
	l.log.say("Current runner version: '2.336.0'")
	l.log.say(fakerunner.Stamped("Listening for Jobs"))
}

func (l *listener) serve(ctx context.Context, config, workDir string) error {
	if text, ok := strings.CutPrefix(l.fault, "exit:"); ok {
		code, _ := strconv.Atoi(text)
		return &fakegithub.ExitError{Code: code}
	}
	l.log.say("Connected to GitHub")
	switch l.fault {
	case "outdated":
		l.announce()
		return fakegithub.ErrOutdated
	case "orphans":
		if err := exec.CommandContext(ctx, "sh", "-c", "sleep 0.1 & sleep 0.1 &").Run(); err != nil {
			return err
		}
	}
	runner, err := l.connect(ctx, config)
	if err != nil {
		return err
	}
	l.announce()
	reporting := context.WithoutCancel(ctx)
	job, err := runner.Wait(ctx)
	switch {
	case errors.Is(err, fakegithub.ErrNotRegistered) && l.fault == "deaf":
		<-ctx.Done()
		return ctx.Err()
	case errors.Is(err, fakegithub.ErrNotRegistered):
		l.log.complain("The runner no longer exists on the server. Cleaning up local configuration.")
		return nil
	case err != nil:
		_ = runner.Abort(reporting) // the first error says more
		return err
	}

	pace.Sleep(ctx, l.gap)
	l.log.trace("INFO BrokerMessageListener", fmt.Sprintf("Acknowledging runner request '%d'.", job.ID))
	pace.Sleep(ctx, l.gap)
	l.log.say(fakerunner.Stamped("Running job: " + job.Spec.Name))
	pace.Sleep(ctx, l.gap)
	result, interrupted := l.runWorker(ctx, runner.Cancelled(), job, workDir)
	word := "Succeeded"
	if interrupted {
		word = "Canceled"
	} else if result.ExitCode != 0 {
		word = "Failed"
	}
	if interrupted && ctx.Err() != nil {
		err = runner.Abort(reporting)
	} else {
		err = runner.Finish(reporting, result)
	}
	pace.Sleep(ctx, l.gap)
	l.log.say(fakerunner.Stamped("Job " + job.Spec.Name + " completed with result: " + word))
	return err
}

func (l *listener) runWorker(ctx context.Context, cancelled <-chan struct{}, job fakegithub.Job, workDir string) (result fakegithub.Result, interrupted bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		<-cancelled
		cancel()
	}()
	spec, err := json.Marshal(job.Spec)
	program, pathErr := filepath.Abs(filepath.Join(l.home, "bin", "Runner.Worker"))
	if err := errors.Join(err, pathErr); err != nil {
		return fakegithub.Result{ExitCode: exitTerminal, Output: err.Error()}, false
	}
	var output bytes.Buffer
	worker := exec.CommandContext(ctx, program)
	worker.Dir, worker.Stdin, worker.Stdout = workDir, bytes.NewReader(spec), io.MultiWriter(&output, os.Stdout)
	worker.Env = append(os.Environ(), "RUNNER_NAME="+job.RunnerName)
	worker.Cancel = func() error { return worker.Process.Signal(syscall.SIGTERM) }
	err = worker.Run()
	result = fakegithub.Result{ExitCode: worker.ProcessState.ExitCode(), Output: string(output.Bytes()[max(0, output.Len()-maxOutput):])}
	return result, err != nil && ctx.Err() != nil
}
