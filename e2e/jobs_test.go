package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/fakenode"
	"github.com/dayfly-ci/dayfly/e2e/rig"
	"github.com/dayfly-ci/dayfly/notice"
)

// The two bursts are not parallel. Together with the other tests they could starve the API server
// of a small machine until listeners lose their Leases.

func TestFiftyJobsGetFiftyPodsAndLeaveNothing(t *testing.T) {
	r := rig.New(t, rig.Options{Processes: true})
	r.AwaitSuccess(r.QueueSpec(50, fakegithub.JobSpec{Script: "test -z \"$ACTIONS_RUNNER_INPUT_JITCONFIG\"", Duration: 2 * time.Second}))
	r.AwaitEmpty()
	if pods, registrations := r.Node.Totals().Pods, r.GitHub.Totals().Registrations; pods != 50 || registrations != 50 {
		t.Errorf("got %d pods and %d registrations, want 50 of each", pods, registrations)
	}
}

func TestThreeHundredJobsPassThroughFiftySeatsAsTokensExpire(t *testing.T) {
	// Six rounds of jobs outlast every token.
	const jobLength, tokenLife = time.Second, 5 * time.Second
	lifetimes := fakegithub.Durations{InstallationToken: tokenLife, RegistrationToken: tokenLife, AdminToken: tokenLife, QueueToken: tokenLife}
	for name, c := range map[string]struct {
		generation fakegithub.Generation
		app        bool
	}{
		"direct token":  {fakegithub.Direct, false},
		"direct app":    {fakegithub.Direct, true},
		"acquire token": {fakegithub.Acquire, false},
		"acquire app":   {fakegithub.Acquire, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, rig.Options{
				Values: "maxRunners: 50",
				App:    c.app,
				GitHub: fakegithub.Options{Switches: fakegithub.Switches{Generation: c.generation}, Durations: lifetimes},
			})
			before := r.GitHub.Calls()
			jobs := r.Queue(300, jobLength)
			r.Await("half of the jobs to start", func() bool { return r.GitHub.Totals().Started >= 150 })
			r.GitHub.ExpireTokens() // and once without warning
			r.AwaitSuccess(jobs)
			r.AwaitEmpty()

			if running, registered := r.Node.Totals().PeakRunning, r.GitHub.Totals().PeakRegistered; running > 50 || registered > 50 {
				t.Errorf("%d runners ran and %d were registered at once", running, registered)
			}
			renewals := []fakegithub.Call{fakegithub.CallRegistrationToken, fakegithub.CallAdminToken, fakegithub.CallRefreshSession}
			if c.app {
				renewals = append(renewals, fakegithub.CallInstallationToken)
			}
			after := r.GitHub.Calls()
			for _, call := range renewals {
				if after[call] == before[call] {
					t.Errorf("no call of %q while the jobs ran", call)
				}
			}
			if sessions := after[fakegithub.CallCreateSession]; sessions != 1 {
				t.Errorf("opened %d sessions, want 1", sessions)
			}
		})
	}
}

func TestCancellingHalfAsTheRestStartKillsNoJob(t *testing.T) {
	t.Parallel()
	var messages atomic.Int32
	r := rig.New(t, rig.Options{GitHub: fakegithub.Options{OnCall: func(e fakegithub.Exchange) {
		if e.Call == fakegithub.CallPoll && e.Status == http.StatusOK {
			messages.Add(1)
		}
	}}})
	r.GitHub.SetEventFaults(fakegithub.EventFaults{Kinds: []fakegithub.EventKind{fakegithub.JobStarted}, Delay: time.Hour})
	letStart := r.Node.Inject(fakenode.Fault{Kind: fakenode.Stalled})
	jobs := r.Hold(40)
	r.Await("40 assigned jobs with pods", func() bool { return r.Count(jobs, fakegithub.Assigned) == 40 && r.Node.Totals().Present == 40 })

	cancelled, kept := jobs[:20], jobs[20:]
	r.GitHub.Cancel(cancelled...)
	letStart()
	r.AwaitRunning(kept)
	r.Await("the cancellations to be read", func() bool { return r.ScaleSet().Unacked == 0 })
	heard := messages.Load()

	r.Await("the surplus to go", func() bool { return r.Node.Totals().Present == 20 && r.GitHub.Totals().Registered == 20 })
	if further := messages.Load() - heard; further > 0 {
		t.Errorf("%d further messages came before the surplus went", further)
	}
	for _, job := range kept {
		if pod := r.Pod(r.RunnerOf(job)); pod == nil || pod.DeletionTimestamp != nil {
			t.Errorf("running job %d has lost its pod", job)
		}
	}
	r.End(kept)
	r.AwaitEmpty()
}

func TestListenerRestartedInMidBurstAdoptsItsPods(t *testing.T) {
	t.Parallel()
	const burst = 50
	for name, signal := range map[string]syscall.Signal{"stopped": syscall.SIGTERM, "killed": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, rig.Options{})
			// Registrations in flight and registrations not yet made are both part of a burst.
			r.GitHub.Inject(fakegithub.Fault{Call: fakegithub.CallJITConfig, Kind: fakegithub.SlowReply, Times: 20})
			unslow := r.GitHub.Inject(fakegithub.Fault{Call: fakegithub.CallJITConfig, Kind: fakegithub.SlowReply, Wait: 20 * time.Second})
			jobs := r.Hold(burst)
			r.Await("the first jobs to run", func() bool { return r.Count(jobs, fakegithub.Running) >= 10 })
			if signal == syscall.SIGKILL {
				r.Listener.Kill()
			} else if code := r.Listener.Stop(); code != 0 {
				t.Fatalf("the listener exited with %d", code)
			}
			unslow()
			left := r.Pods()
			if len(left) == burst {
				t.Fatal("the burst was over before the listener stopped")
			}

			r.Start()
			r.AwaitRunning(jobs)
			r.AwaitProtected(jobs)
			for _, pod := range left {
				if signal == syscall.SIGTERM && r.Pod(pod.Name) == nil {
					t.Errorf("pod %s was not adopted", pod.Name)
				}
			}
			r.End(jobs)
			r.AwaitEmpty()
			// A kill can come between a pod and its Secret. That pod never starts, and is replaced.
			if totals := r.Node.Totals(); totals.Started != burst || signal == syscall.SIGTERM && totals.Pods != burst {
				t.Errorf("%d jobs got %d pods, of which %d started", burst, totals.Pods, totals.Started)
			}
		})
	}
}

// Every test ends with a search for secrets. This one makes the listener as talkative as it can be.
func TestNoSecretShowsAnywhere(t *testing.T) {
	t.Parallel()
	for name, app := range map[string]bool{"token": false, "app": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Prepare(t, rig.Options{App: app, Processes: true})
			for _, call := range []fakegithub.Call{
				fakegithub.CallInstallationToken, fakegithub.CallRegistrationToken, fakegithub.CallAdminToken, fakegithub.CallCreateSession,
				fakegithub.CallPoll, fakegithub.CallAck, fakegithub.CallJITConfig, fakegithub.CallRemoveRunner,
			} {
				r.GitHub.Inject(fakegithub.Fault{Call: call, Kind: fakegithub.Reset, Times: 1})
				r.GitHub.Inject(fakegithub.Fault{Call: call, Kind: fakegithub.JSONError, Status: http.StatusUnauthorized, Times: 1})
			}
			r.Start("--log-level", "debug")
			r.AwaitPolling()

			cure := r.RefusePods()
			jobs := r.Queue(3, 0)
			r.AwaitNotice(notice.PodRefused)
			r.GitHub.SetRunnerFault(fakegithub.RunnerFault{Exit: true, ExitCode: 1})
			cure()
			r.AwaitNotice(notice.StartFailing)
			r.GitHub.SetRunnerFault(fakegithub.RunnerFault{})
			r.GitHub.ExpireTokens()
			r.AwaitSuccess(jobs)
			r.AwaitProtected(r.Occupy(1))

			r.Must(r.EditValues("maxRunners: many"))
			broken, err := r.ValuesFile()
			r.Must(err)
			if output, code := r.Run("run", "-f", broken, "--name", r.Release); code == 0 || !strings.Contains(output, "maxRunners") {
				t.Errorf("a bad value gave exit %d: %s", code, output)
			}

			places, err := r.Exposed(t.Context())
			r.Must(err)
			_, places["metrics"] = r.Listener.Get(t.Context(), "/metrics")
			for _, place := range []string{"log 1", "events", "configmaps", "pods", "past pods", "leases"} {
				if !strings.Contains(places[place], r.Release) {
					t.Errorf("nothing to search in %s", place)
				}
			}
			if leaks := rig.Leaks(places, r.GitHub.Secrets()); len(leaks) > 0 {
				t.Errorf("a secret shows in %v", leaks)
			}
			// The search does find a JIT config where one belongs.
			secrets, err := r.Kube.CoreV1().RESTClient().Get().Namespace(r.Namespace).Resource("secrets").SetHeader("Accept", "application/json").DoRaw(t.Context())
			r.Must(err)
			if len(rig.Leaks(map[string]string{"Secrets": string(secrets)}, r.GitHub.Secrets())) == 0 {
				t.Error("the search misses the JIT config in a runner's Secret")
			}
		})
	}
}

// The sandbox tries users' values in this way, on machines without Docker.
func TestDindValuesRunOnTheStandInNode(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Values: "containerMode: {type: dind}", Processes: true})
	r.AwaitSuccess(r.Queue(1, 0))
}
