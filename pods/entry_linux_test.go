package pods

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/fakerunner"
)

// stockScriptsVariable names a folder with GitHub's own start scripts, to test in place of the stand-in's.
const stockScriptsVariable = "DAYFLY_STOCK_SCRIPTS"

// entryRun is a runner container: the entry as PID 1, over the stand-in runner.
type entryRun struct {
	t      *testing.T
	ctx    context.Context
	gh     *fakegithub.Server
	home   string
	config string
	cmd    *exec.Cmd
}

func newEntryRun(t *testing.T, built string) *entryRun {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	gh := fakegithub.New(fakegithub.Options{})
	server := httptest.NewServer(gh)
	t.Cleanup(func() { cancel(); gh.Close(); server.Close() })
	gh.AddScaleSet("acme", "entry")
	r := &entryRun{t: t, ctx: ctx, gh: gh, home: t.TempDir(), config: gh.AddJITRunner("entry", "runner", server.URL)}
	r.must(fakerunner.Install(built, r.home))
	if stock := os.Getenv(stockScriptsVariable); stock != "" {
		for _, name := range []string{"run.sh", "run-helper.sh"} {
			r.must(os.Remove(filepath.Join(r.home, name)))
		}
		r.must(exec.Command("install", stock+"/run.sh", stock+"/run-helper.sh.template", stock+"/safe_sleep.sh", r.home).Run())
		r.must(os.Chmod(filepath.Join(r.home, "run-helper.sh.template"), 0o755))
	}
	return r
}

func (r *entryRun) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func inNamespaces(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return cmd
}

const mountProc = `mount -t proc proc /proc && exec "$@"`

// start runs command, by default run.sh. Later variables override the entry's own.
func (r *entryRun) start(command []string, env ...string) {
	if command == nil {
		command = []string{"./run.sh", "--once"}
	}
	container := corev1.Container{Command: command, TerminationMessagePath: filepath.Join(r.home, "report")}
	prepareForExit(&container)
	supervise(&container, 3600)
	r.cmd = inNamespaces(exec.CommandContext(r.ctx, "sh", append([]string{"-c", mountProc, "sh"}, container.Command...)...))
	r.cmd.Dir = r.home
	r.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "RUNNER_ALLOW_RUNASROOT=1", "ACTIONS_RUNNER_INPUT_JITCONFIG=" + r.config}
	for _, v := range container.Env {
		r.cmd.Env = append(r.cmd.Env, v.Name+"="+v.Value)
	}
	r.cmd.Env = append(append(r.cmd.Env, "DAYFLY_IDLE_SECONDS=1"), env...)
	var output bytes.Buffer
	r.cmd.Stdout, r.cmd.Stderr = &output, &output
	r.must(r.cmd.Start())
	r.t.Cleanup(func() {
		_ = r.cmd.Process.Kill()
		_ = r.cmd.Wait()
		if r.t.Failed() {
			r.t.Logf("output:\n%s", &output)
		}
	})
}

func (r *entryRun) await(what string, done func() bool) {
	r.t.Helper()
	for !done() {
		if r.ctx.Err() != nil {
			r.t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (r *entryRun) read(pattern string) string {
	var text []byte
	paths, _ := filepath.Glob(filepath.Join(r.home, pattern))
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		text = append(text, content...)
	}
	return string(text)
}

func (r *entryRun) awaitText(pattern, text string) {
	r.t.Helper()
	r.await(text, func() bool { return strings.Contains(r.read(pattern), text) })
}

func (r *entryRun) awaitLog(text string) { r.t.Helper(); r.awaitText("_diag/Runner_*", text) }

func (r *entryRun) queue(name, script string) {
	r.gh.Assign("entry", fakegithub.JobSpec{Name: name, Script: script})
}

func (r *entryRun) sigterm() { r.must(r.cmd.Process.Signal(syscall.SIGTERM)) }

// end is endAs for a runner that was neither signalled nor stopped.
func (r *entryRun) end(want Report) { r.t.Helper(); r.endAs("sigterm= stop=", want) }

// endAs compares the report with want, and its header with how. An Error need only be contained in the report's.
func (r *entryRun) endAs(how string, want Report) {
	r.t.Helper()
	_ = r.cmd.Wait()
	if header, _, _ := strings.Cut(r.read("report"), "\n"); !strings.Contains(header, how+" ") {
		r.t.Errorf("the header %q lacks %q", header, how)
	}
	got := ParseReport(r.read("report"))
	if want.Error != "" && strings.Contains(got.Error, want.Error) {
		got.Error = want.Error
	}
	want.Supervised = true
	if code := r.cmd.ProcessState.ExitCode(); got != want || code != want.Exit {
		r.t.Errorf("exit code %d, and\n got %+v\nwant %+v", code, got, want)
	}
}

func (r *entryRun) wantOutcome(want fakegithub.Outcome) {
	r.t.Helper()
	if job := r.gh.Job(1); job.Outcome != want || job.State != fakegithub.Finished {
		r.t.Errorf("GitHub has the job as %s, %q; want finished, %q; output: %s", job.State, job.Outcome, want, job.Output)
	}
}

func (r *entryRun) wantOneStart() {
	r.t.Helper()
	if logs, _ := filepath.Glob(filepath.Join(r.home, "_diag/Runner_*")); len(logs) != 1 {
		r.t.Errorf("the runner started %d times", len(logs))
	}
}

func ranJob(name, result string) Report {
	return Report{Logged: true, Listened: true, RanJob: true, JobName: name, JobResult: result}
}

// scriptedRunner writes lines to a runner's log and then waits.
func scriptedRunner(lines ...string) []string {
	return append([]string{"bash", "-c",
		`mkdir _diag; printf '[2027-01-01 10:00:00Z INFO Runner] %s\n' "$@" >_diag/Runner_1.log; exec sleep 1000`, "runner"}, lines...)
}

const (
	untilReleased = "echo working >state; until [ -e ../release ]; do sleep 0.1; done"
	listening     = "WRITE LINE: 2027-01-01 10:00:00Z: Listening for Jobs"
)

// outlast lets the entry tick past its idle and relaunch delays, which leave no trace when they rightly do nothing.
const outlast = "; sleep 5"

var entryCases = map[string]func(*entryRun){
	"a failing job ends with 0": func(r *entryRun) {
		r.queue("build", "exit 3")
		r.start(nil)
		r.end(ranJob("build", "Failed"))
		r.wantOutcome(fakegithub.Failed)
	},
	"SIGTERM stops an idle runner": func(r *entryRun) {
		r.start(nil)
		r.awaitLog("Listening for Jobs")
		r.sigterm()
		r.endAs("sigterm=1 stop=idle", Report{Logged: true, Listened: true, Exit: 143})
		r.awaitLog("Exiting...")
	},
	"a job outlives any number of signals": func(r *entryRun) {
		r.queue("build", untilReleased+outlast)
		r.start(nil)
		r.awaitText("_work/state", "working")
		for range 50 {
			r.sigterm()
			r.must(r.cmd.Process.Signal(syscall.SIGINT))
		}
		r.must(os.WriteFile(filepath.Join(r.home, "release"), nil, 0o600))
		r.endAs("sigterm=1 stop=", ranJob("build", "Succeeded"))
		r.wantOutcome(fakegithub.Succeeded)
	},
	"a job that arrives just after SIGTERM is run": func(r *entryRun) {
		r.start(nil, "DAYFLY_IDLE_SECONDS=120")
		r.awaitLog("Listening for Jobs")
		r.sigterm()
		r.queue("late", "true")
		r.endAs("sigterm=1 stop=", ranJob("late", "Succeeded"))
	},
	"an acknowledged job counts before it runs": func(r *entryRun) {
		r.queue("build", "true")
		r.start(nil, "FAKERUNNER_GAP=3s")
		r.awaitLog("Acknowledging")
		r.sigterm()
		r.endAs("sigterm=1 stop=", ranJob("build", "Succeeded"))
	},
	"a job that could not be acquired does not count": func(r *entryRun) {
		r.start(scriptedRunner(listening, "Acknowledging runner request '7'.", "Skipping message Job. It is taken."))
		r.awaitLog("Skipping")
		r.sigterm()
		r.endAs("sigterm=1 stop=idle", Report{Logged: true, Listened: true, Exit: 143})
	},
	"at the deadline GitHub hears of the job's end":    func(r *entryRun) { deadlineCase(r, nil) },
	"the same beneath a wrapper that forwards nothing": func(r *entryRun) { deadlineCase(r, []string{"sh", "-c", "./run.sh; true"}) },
	"a job's name is not a log line": func(r *entryRun) {
		name := "] WRITE ERROR: An error occurred: $(touch x) return code 2"
		r.queue(name, "true"+outlast)
		r.start(nil)
		r.end(ranJob(name, "Succeeded"))
	},
	"a crash is not followed by a second start": func(r *entryRun) {
		r.start(nil, "FAKERUNNER_FAULT=exit:4")
		r.endAs("sigterm= stop=relaunch", Report{Logged: true, Exit: 143})
		r.wantOneStart()
	},
	"the relaunch loop ends": func(r *entryRun) {
		r.start(nil, "FAKERUNNER_FAULT=exit:2")
		r.endAs("sigterm= stop=relaunch", Report{Logged: true, Exit: 143, Error: "An error occurred"})
	},
	"also after a job": func(r *entryRun) {
		r.start(scriptedRunner("WRITE LINE: 2027-01-01 10:00:00Z: Running job: build", "WRITE ERROR: An error occurred: gone"))
		want := ranJob("build", "")
		want.Exit, want.Error = 143, "gone"
		r.endAs("sigterm= stop=relaunch", want)
	},
	"a failure that run.sh hides is reported": func(r *entryRun) {
		r.start(nil, "ACTIONS_RUNNER_INPUT_JITCONFIG=")
		r.end(Report{Logged: true, Error: "Not configured"})
	},
	"an outdated runner exits with 7": func(r *entryRun) {
		r.start(nil, "FAKERUNNER_FAULT=outdated")
		r.end(Report{Logged: true, Listened: true, Exit: 7, Outdated: true, Error: "is deprecated"})
	},
	"orphans are reaped": func(r *entryRun) {
		r.queue("build", `for i in 1 2 3; do (sleep 0.1 & echo $! >>orphans); done
			for pid in $(cat orphans); do while [ -e /proc/$pid ]; do sleep 0.1; done; done`)
		r.start(nil)
		r.end(ranJob("build", "Succeeded"))
	},
	"logs that came with the image are ignored": func(r *entryRun) {
		r.must(os.Mkdir(filepath.Join(r.home, "_diag"), 0o700))
		r.must(os.WriteFile(filepath.Join(r.home, "_diag/Runner_9.log"), []byte("[x] WRITE ERROR: An error occurred: old\n"), 0o600))
		r.queue("build", "true"+outlast)
		r.start(nil)
		r.end(ranJob("build", "Succeeded"))
	},
	"without a log, a worker process means a job": func(r *entryRun) {
		r.start([]string{"bash", "-c", "printf Runner.Worker >/proc/self/comm; echo working >state" + outlast + "; true"})
		r.awaitText("state", "working")
		r.sigterm()
		r.endAs("sigterm=1 stop=", Report{})
	},
	"a job that empties the log is still a job": func(r *entryRun) {
		r.queue("build", ": >$(echo ../_diag/Runner_*); echo working >state"+outlast)
		r.start(nil)
		r.awaitText("_work/state", "working")
		r.sigterm()
		r.endAs("sigterm=1 stop=", ranJob("build", "Succeeded"))
	},
	"arguments and variables reach the command unchanged": func(r *entryRun) {
		r.start([]string{"sh", "-c", `printf '%s|' "$@" "$state" "$pid" "$term" >seen`, "sh", "a b", "", "*"}, "state=x", "pid=y", "term=z")
		r.end(Report{})
		if got := r.read("seen"); got != "a b||*|x|y|z|" {
			r.t.Errorf("the command saw %q", got)
		}
	},
	"a command that never began leaves its output to speak": func(r *entryRun) {
		r.start([]string{"/no/such/run.sh"})
		_ = r.cmd.Wait()
		if code, report := r.cmd.ProcessState.ExitCode(), r.read("report"); code != 127 || report != "" {
			r.t.Errorf("exit code %d, report %q", code, report)
		}
	},
}

func deadlineCase(r *entryRun, command []string) {
	r.queue("build", "echo working >state; exec sleep 1000")
	r.start(command, "DAYFLY_DRAIN_SECONDS=2")
	r.awaitText("_work/state", "working")
	r.sigterm()
	want := ranJob("build", "Canceled")
	want.Exit, want.Aborted = 143, true
	r.endAs("sigterm=1 stop=deadline", want)
	r.wantOutcome(fakegithub.Killed)
}

func TestEntry(t *testing.T) {
	t.Parallel()
	if output, err := inNamespaces(exec.Command("sh", "-c", mountProc, "sh", "true")).CombinedOutput(); err != nil {
		t.Skipf("the entry runs as PID 1, which needs user namespaces: %s", cmp.Or(string(output), fmt.Sprint(err)))
	}
	built := t.TempDir()
	if err := fakerunner.Build(t.Context(), built); err != nil {
		t.Fatal(err)
	}
	// The cases mostly wait, so they all run at once, whatever -parallel says.
	var cases sync.WaitGroup
	for name, run := range entryCases {
		cases.Go(func() { t.Run(name, func(t *testing.T) { run(newEntryRun(t, built)) }) })
	}
	cases.Wait()
}
