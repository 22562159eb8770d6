package rerun_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/notice"
)

func (w *world) expectNotice(notices []notice.Notice, reason notice.Reason, text string) {
	w.t.Helper()
	if len(notices) != 1 || notices[0].Reason != reason || !strings.Contains(notices[0].Message(), text) {
		w.t.Fatalf("notices are %+v, want one %s with %q", notices, reason, text)
	}
}

func TestALostJobWaitsForItsRunAcrossRestarts(t *testing.T) {
	inWorld(t, func(w *world) {
		lost, long := w.begin("lost"), w.begin("long")
		lost.evict()
		w.restart()
		w.expect(3 * time.Hour)
		long.succeed()
		w.expect(6*time.Minute, "lost")
		w.restart()
		lost.tellLost(true) // its pod is still there
		w.take().fail()
		w.expect(time.Hour, "lost")
		w.expectNothingStored()
	})
}

func TestTwoLostJobsComeBackInOneAttempt(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.begin("a"), w.begin("b")
		for i := range 150 { // a second page
			w.begin(fmt.Sprint("fine-", i)).succeed()
		}
		a.evict()
		b.evict()
		w.expect(time.Minute, "a", "b")
		w.expectNothingStored()
	})
}

func TestTwoLostJobsComeBackWithoutAFailingTest(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b, test := w.begin("same"), w.begin("same"), w.begin("test")
		a.evict()
		b.evict()
		test.fail()
		w.expect(time.Minute, "same")
		w.take().succeed()
		w.expect(time.Minute, "same", "same")
		w.take().succeed()
		w.expect(time.Hour, "same", "same")
		w.expectNothingStored()
	})
}

func TestOnlyTheInfrastructuresVictimsComeBack(t *testing.T) {
	for name, end := range map[string]func(*world, job){
		"failed":                   func(_ *world, j job) { j.fail() },
		"succeeded as it was lost": func(_ *world, j job) { j.succeed(); j.tellLost(true) },
		"cancelled as it was lost": func(w *world, j job) { w.gh.Cancel(j.ID); j.evict() },
		"out of memory, and GitHub tells a successor": func(w *world, j job) {
			j.runner.Die()
			j.tellLost(false)
			w.restart()
			time.Sleep(11 * time.Minute)
			j.tellCompleted("failed")
		},
		"out of memory before its job was known": func(w *world, j job) {
			j.runner.Abort()
			w.rerunner.ObservePod(ephemeral.Pod{Registration: ephemeral.Registration{Name: j.RunnerName}, End: &ephemeral.End{OutOfMemory: true}})
			w.restart()
			j.tellCompleted("failed")
		},
		"out of memory, and GitHub tells first": func(_ *world, j job) {
			j.runner.Abort()
			j.tellCompleted("failed")
			time.Sleep(5 * time.Second)
			j.tellLost(false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				end(w, w.begin("job"))
				w.expect(2 * time.Hour)
				w.restart()
				w.expect(time.Second)
				w.expectNothingStored()
			})
		})
	}
}

func TestAJobEvictedWhileNoListenerRanComesBack(t *testing.T) {
	inWorld(t, func(w *world) {
		evicted, failed := w.begin("evicted"), w.begin("failed")
		w.stop()
		evicted.runner.Abort()
		failed.runner.Finish(fakegithub.Result{ExitCode: 1})
		time.Sleep(5 * time.Minute)
		w.start()
		evicted.tellCompleted("failed")
		failed.tellCompleted("failed")
		w.expect(time.Minute, "evicted")
		w.take().succeed()
		w.expect(time.Hour, "evicted")
		w.expectNothingStored()
	})
}

func TestAJobLostBeforeGitHubNamedItComesBack(t *testing.T) {
	inWorld(t, func(w *world) {
		time.Sleep(time.Hour)
		j := w.begin("job")
		j.runner.Die()
		w.rerunner.Observe(ephemeral.Fact{Kind: ephemeral.JobLost, At: time.Now(), Runner: j.RunnerName, Infrastructure: true})
		w.expect(11 * time.Minute)
		j.tellCompleted("failed")
		w.expect(time.Minute, "job")
	})
}

func TestAttemptsAreBounded(t *testing.T) {
	inWorld(t, func(w *world) {
		w.begin("job").evict()
		w.take().evict()
		w.expect(time.Hour, "job")
		w.expectNotice(w.board.Recent(), notice.RerunAbandoned, "rerun.maxAttempts")
		w.expectNothingStored()
	})
}

func TestAMissingPermissionIsNamedAndCanBeGranted(t *testing.T) {
	for _, access := range []fakegithub.ActionsAccess{fakegithub.ActionsNone, fakegithub.ActionsRead} {
		inWorld(t, func(w *world) {
			w.gh.AddToken("limited", fakegithub.Rights{Actions: access})
			w.use("limited")
			w.restart()
			w.begin("job").evict()
			w.expect(time.Hour)
			w.expectNotice(w.board.Active(), notice.RerunForbidden, "Actions (write)")
			w.gh.AddToken("limited", fakegithub.Rights{})
			w.expect(6*time.Minute, "job")
			if active := w.board.Active(); len(active) > 0 {
				t.Errorf("still active: %+v", active)
			}
		})
	}
}

func TestAFinalRefusalEndsThePursuit(t *testing.T) {
	inWorld(t, func(w *world) {
		j := w.begin("job")
		w.gh.RefuseReruns(runID)
		j.evict()
		w.expect(time.Minute)
		w.expectNotice(w.board.Recent(), notice.RerunAbandoned, "cannot be retried")
		w.expectNothingStored()
	})
}

func TestARunThatIsTooOldIsNoMissingPermission(t *testing.T) {
	inWorld(t, func(w *world) {
		w.begin("first").succeed()
		time.Sleep(31 * 24 * time.Hour) // as for an approval
		w.begin("deploy").evict()
		w.expect(time.Minute)
		w.expectNotice(w.board.Recent(), notice.RerunAbandoned, "over a month ago")
		w.expectNothingStored()
	})
}

// loseRuns evicts the one job of each of n runs.
func (w *world) loseRuns(n int) {
	for i := range int64(n) {
		w.gh.Queue(1, fakegithub.JobSpec{Labels: []string{"linux"}, RunID: runID + i})
		w.take().evict()
	}
}

// The same hourly limit of 5,000 pays for the tokens, without which no job starts.
func TestManyLossesLeaveMostOfTheRESTLimit(t *testing.T) {
	inWorld(t, func(w *world) {
		w.gh.AddToken("limited", fakegithub.Rights{Actions: fakegithub.ActionsRead})
		w.use("limited")
		w.restart()
		w.loseRuns(200)
		w.expect(time.Hour)
		calls := w.gh.Calls()
		if spent := calls[fakegithub.CallGetRun] + calls[fakegithub.CallListRunJobs] + calls[fakegithub.CallRerunFailed]; spent < 1000 || spent > 1400 {
			t.Errorf("%d calls in an hour, want about 1,350", spent)
		}
	})
}

func TestRerunsAreAskedForASecondApart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.loseRuns(30)
		time.Sleep(10*time.Second - time.Millisecond)
		if reruns := w.gh.Totals().Reruns; reruns != 10 {
			t.Errorf("%d re-runs in 10 seconds, want 10", reruns)
		}
	})
}

func TestALossOutlastsAnOutageOfTheStore(t *testing.T) {
	inWorld(t, func(w *world) {
		w.store.setDown(true)
		w.begin("job").evict()
		w.expect(time.Minute)
		w.expectNotice(w.board.Active(), notice.RerunsNotStored, "API server is down")
		w.store.setDown(false)
		w.expect(time.Minute, "job")
	})
}

// Whatever the mix of jobs, restarts and spoilt calls, each lost job comes back once and no other does.
func TestEachLostJobComesBackOnce(t *testing.T) {
	calls := []fakegithub.Call{fakegithub.CallGetRun, fakegithub.CallListRunJobs, fakegithub.CallRerunJob, fakegithub.CallRerunFailed}
	kinds := []fakegithub.FaultKind{fakegithub.JSONError, fakegithub.LostReply, fakegithub.ErrorAfter, fakegithub.Reset, fakegithub.Hang, fakegithub.SecondaryRateLimit}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				for _, call := range calls {
					w.gh.Inject(fakegithub.Fault{Call: call, Kind: kinds[random.IntN(len(kinds))], Rate: 0.3})
				}
				var jobs []job
				for i := range 1 + random.IntN(5) {
					jobs = append(jobs, w.begin(fmt.Sprint("job-", i)))
				}
				var lost []string
				for _, j := range jobs {
					ending := random.IntN(4)
					[]func(){j.evict, j.evict, j.fail, j.succeed}[ending]()
					if ending < 2 {
						lost = append(lost, j.Spec.Name)
					}
					time.Sleep(time.Duration(random.IntN(60)) * time.Second)
				}
				for range 200 {
					time.Sleep(time.Duration(random.IntN(120)) * time.Second)
					if random.IntN(5) == 0 {
						w.restart()
					}
					if slices.ContainsFunc(w.gh.Jobs(), func(j fakegithub.Job) bool { return j.State != fakegithub.Finished }) {
						w.take().fail()
					}
				}
				w.expect(time.Hour, lost...)
				w.expectNothingStored()
			})
		})
	}
}
