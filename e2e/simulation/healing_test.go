package simulation

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/notice"
)

// scene is a world with a listener that has settled. Times in these tests are on the fake clock.
type scene struct {
	*World
	t *testing.T
}

func enact(t *testing.T, o Options, story func(scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		o.GitHub.RoundTrip, o.GitHub.Lean = 100*time.Millisecond, true
		s := scene{New(o), t}
		defer s.Close()
		defer func() {
			if fouls := s.Fouls(); len(fouls) > 0 || t.Failed() {
				s.t.Errorf("%v\n%s", fouls, s.Story())
			}
		}()
		s.Cluster.Change(func(c *Conditions) { c.StartDelay, c.ExitDelay = 500*time.Millisecond, 500*time.Millisecond })
		s.Start()
		time.Sleep(15 * time.Minute) // past the probes of a new session
		story(s)
	})
}

func (s scene) expect(what string, within time.Duration, holds func() bool) {
	s.t.Helper()
	if !s.Await(within, holds) {
		s.t.Fatalf("not within %v: %s", within, what)
	}
}

func (s scene) expectRunning(n int, within time.Duration) {
	s.t.Helper()
	s.expect("the jobs run", within, func() bool { return s.GitHub.Totals().Running == n })
}

func (s scene) expectNotices(reason notice.Reason, want int) {
	s.t.Helper()
	if got := s.Notices(reason); got != want {
		s.t.Errorf("%d notices of %s, want %d", got, reason, want)
	}
}

func (s scene) podsThat(holds func(ephemeral.Pod) bool) int {
	return len(slices.DeleteFunc(s.Cluster.Pods(), func(p ephemeral.Pod) bool { return !holds(p) }))
}

// everyShape plays a story under each shape that GitHub's runner look-ups may have.
func everyShape(t *testing.T, config Config, story func(scene)) {
	for fields, name := range []string{"status as text", "status as a number", "no status", "empty list"} {
		t.Run(name, func(t *testing.T) {
			enact(t, Options{Config: config, GitHub: fakegithub.Options{Switches: fakegithub.Switches{RunnerFields: fakegithub.RunnerFields(fields)}}}, story)
		})
	}
}

func TestPoolThatIsDeregisteredButRunsOn(t *testing.T) {
	everyShape(t, Config{Min: 10, Max: 10}, func(s scene) {
		for _, p := range s.Cluster.Pods() {
			s.GitHub.RemoveRunnerSilently(p.Name)
		}
		s.Queue(10, time.Minute)
		s.expectRunning(10, time.Minute)
		s.expectNotices(notice.RunnerDeregistered, 10)
	})
}

func TestBusyPodsAreProtectedWhenJobStartedIsLost(t *testing.T) {
	everyShape(t, Config{Min: 2}, func(s scene) {
		s.GitHub.SetEventFaults(fakegithub.EventFaults{Kinds: []fakegithub.EventKind{fakegithub.JobStarted}, Lose: 1})
		jobs := s.Queue(3, 20*time.Minute)
		s.expectRunning(3, time.Minute)
		s.expect("each busy pod is protected", time.Minute, func() bool {
			return s.podsThat(func(p ephemeral.Pod) bool {
				return p.Protected && slices.ContainsFunc(jobs, func(id fakegithub.JobID) bool { return s.GitHub.Job(id).RunnerName == p.Name })
			}) == 3
		})
		s.Settle(time.Hour)
		s.expect("idle pods are evictable", 10*time.Minute, func() bool { return s.podsThat(func(p ephemeral.Pod) bool { return p.Protected }) == 0 })
	})
}

func TestRunnersThatNeverConnectAreReplaced(t *testing.T) {
	everyShape(t, Config{Max: 2}, func(s scene) {
		s.GitHub.SetRunnerFault(fakegithub.RunnerFault{Unreachable: true})
		s.Queue(2, time.Minute)
		time.Sleep(time.Minute)
		s.GitHub.Heal()
		s.expectRunning(2, 3*time.Minute)
		s.expectNotices(notice.NeverConnected, 1)
	})
}

func TestRegistrationThatLapsesWhilePending(t *testing.T) {
	enact(t, Options{Config: Config{Max: 3}, GitHub: fakegithub.Options{Switches: fakegithub.Switches{ShortRunnerLife: true}}}, func(s scene) {
		s.Cluster.Change(func(c *Conditions) { c.FirstSchedulable = 1 })
		s.Queue(3, time.Minute)
		time.Sleep(5 * time.Second)
		if s.Await(9*time.Minute, func() bool { return len(s.Cluster.Pods()) == 0 }) {
			s.t.Error("the node autoscaler lost its reason to grow")
		}
		s.Cluster.Change(func(c *Conditions) { c.FirstSchedulable = 0 })
		s.expect("the jobs succeed", 5*time.Minute, func() bool { return s.GitHub.Totals().Succeeded == 3 })
		s.expectNotices(notice.Unschedulable, 1)
		s.expectNotices(notice.StartFailing, 0)
	})
}

func TestRareAPIFailuresDoNotSlowABurst(t *testing.T) {
	enact(t, Options{}, func(s scene) {
		s.Cluster.Change(func(c *Conditions) { c.Latency, c.FailureRate = 500*time.Millisecond, 0.01 })
		s.Queue(500, time.Hour)
		s.expectRunning(500, 40*time.Second)
		s.expectNotices(notice.KubernetesFailing, 0)
	})
}

func TestSlowNodeIsNoFailure(t *testing.T) {
	enact(t, Options{}, func(s scene) {
		before := s.GitHub.Totals().Registrations
		s.Cluster.Change(func(c *Conditions) { c.StartDelay = 4 * time.Minute })
		s.Queue(5, time.Minute)
		s.expectRunning(5, 5*time.Minute)
		if spent := s.GitHub.Totals().Registrations - before; spent != 5 || s.Facts(ephemeral.RunnerFailed) > 0 {
			s.t.Errorf("%d registrations and %d failures for 5 jobs", spent, s.Facts(ephemeral.RunnerFailed))
		}
	})
}

func TestOutdatedImageIsNamedOnceAndRetriedSlowly(t *testing.T) {
	enact(t, Options{Config: Config{Min: 5}}, func(s scene) {
		s.GitHub.SetRunnerFault(fakegithub.RunnerFault{Outdated: true})
		for _, p := range s.Cluster.Pods() {
			s.Cluster.Befall(p.Name, Drained)
		}
		before := s.GitHub.Totals().Registrations
		time.Sleep(25 * time.Minute)
		s.expectNotices(notice.RunnerOutdated, 1)
		if spent := s.GitHub.Totals().Registrations - before; spent > 80 {
			s.t.Errorf("%d registrations in 25 minutes", spent)
		}
		s.GitHub.Heal()
		s.Queue(5, 10*time.Minute)
		s.expectRunning(5, time.Minute)
		if active := s.Listener.Board.Active(); len(active) > 0 {
			s.t.Errorf("still reported: %v", active)
		}
	})
}

func TestBadImageIsReportedAtOnceAndHoldsNoSlot(t *testing.T) {
	enact(t, Options{Config: Config{Max: 2}}, func(s scene) {
		s.Cluster.Change(func(c *Conditions) { c.PullsFail = true })
		s.Queue(2, time.Minute)
		s.expect("a notice", 5*time.Second, func() bool { return s.Notices(notice.ImagePullFailing) == 1 })
		s.expect("the pods are given up", 4*time.Minute, func() bool { return s.Facts(ephemeral.RunnerFailed) == 2 })
		s.Cluster.Change(func(c *Conditions) { c.PullsFail = false })
		s.expectRunning(2, time.Minute)
		s.expectNotices(notice.ImagePullFailing, 1)
	})
}

func TestOneBadNodeDoesNotThrottleTheSet(t *testing.T) {
	enact(t, Options{}, func(s scene) {
		s.Queue(6, time.Hour)
		s.expectRunning(6, time.Minute)
		s.Cluster.Change(func(c *Conditions) { c.BadNode = Nodes[0] })
		s.Queue(60, time.Hour)
		s.expectRunning(66, 5*time.Second)
		s.expectNotices(notice.BadNode, 1)
	})
}

func TestFullPoolOnADeadNode(t *testing.T) {
	enact(t, Options{Config: Config{Max: 4}}, func(s scene) {
		s.Queue(4, time.Hour)
		s.expectRunning(4, time.Minute)
		time.Sleep(5 * time.Second)
		waiting := s.Queue(4, time.Second)
		for _, p := range s.Cluster.Pods() {
			s.Cluster.Befall(p.Name, NodeDies)
		}
		s.expect("the waiting jobs run", time.Minute+5*time.Second, func() bool { return !s.GitHub.Job(waiting[3]).Started.IsZero() || s.GitHub.Totals().Succeeded == 4 })
		s.Settle(time.Hour)
		s.expectNotices(notice.NodeLost, 4)
		if lost := s.Facts(ephemeral.JobLost); lost != 4 {
			s.t.Errorf("%d jobs reported lost, want 4", lost)
		}
	})
}

func TestWrongStatistics(t *testing.T) {
	for mode, name := range []string{"true", "stuck high", "zero beside assigned jobs", "absent"} {
		t.Run(name, func(t *testing.T) {
			enact(t, Options{GitHub: fakegithub.Options{Switches: fakegithub.Switches{Statistics: fakegithub.StatisticsMode(mode)}}}, func(s scene) {
				if pods := len(s.Cluster.Pods()); pods > 0 {
					s.t.Errorf("%d pods for no job", pods)
				}
				s.Queue(3, 10*time.Minute)
				s.expectRunning(3, 5*time.Second)
				s.Queue(2, time.Minute)
				s.expectRunning(5, 5*time.Second)
				s.Settle(time.Hour)
			})
		})
	}
}

func TestJobsQueuedWithNoListenerAreWoken(t *testing.T) {
	enact(t, Options{}, func(s scene) {
		s.Listener.Stop()
		time.Sleep(5 * time.Minute)
		s.Queue(5, time.Minute)
		s.Start()
		s.expectRunning(5, 15*time.Second)
	})
}

func TestDeadPollIsGivenUp(t *testing.T) {
	enact(t, Options{}, func(s scene) {
		s.GitHub.Inject(fakegithub.Fault{Call: fakegithub.CallPoll, Kind: fakegithub.Hang, Times: 1})
		time.Sleep(55 * time.Second)
		s.Queue(1, time.Minute)
		s.expectRunning(1, 150*time.Second)
	})
}

func TestPollsThatAreAlwaysRefusedAreReported(t *testing.T) {
	expectPollsReported(t, fakegithub.Fault{Call: fakegithub.CallPoll, Kind: fakegithub.HTMLError, Status: 403})
}

func TestPollsThatAlwaysHangAreReported(t *testing.T) {
	expectPollsReported(t, fakegithub.Fault{Call: fakegithub.CallPoll, Kind: fakegithub.Hang})
}

func expectPollsReported(t *testing.T, fault fakegithub.Fault) {
	enact(t, Options{}, func(s scene) {
		s.GitHub.Inject(fault)
		time.Sleep(6 * time.Minute)
		if active := s.Listener.Board.Active(); len(active) != 1 || active[0].Reason != notice.GitHubUnreachable {
			s.t.Errorf("in force: %v", active)
		}
		if s.expectNotices(notice.GitHubUnreachable, 1); time.Since(s.Listener.Session.Health().LastPoll) < 3*time.Minute {
			s.t.Error("a new session counts as an answered poll")
		}
		s.GitHub.Heal()
		s.expect("the notice is cleared", 3*time.Minute, func() bool { return len(s.Listener.Board.Active()) == 0 })
	})
}

func TestOutageCausesNoSpin(t *testing.T) {
	enact(t, Options{Config: Config{Min: 3}}, func(s scene) {
		calls := func() (total int) {
			for _, n := range s.GitHub.Calls() {
				total += n
			}
			return total
		}
		before := calls()
		s.GitHub.SetFailureRate(1)
		s.Queue(5, time.Second)
		time.Sleep(10 * time.Minute)
		if made := calls() - before; made > 900 {
			s.t.Errorf("%d calls in 10 minutes", made)
		}
		s.expectNotices(notice.GitHubUnreachable, 1)
		s.GitHub.Heal()
		s.Settle(10 * time.Minute)
	})
}

func TestOldTemplateIsReplacedAQuarterAtATime(t *testing.T) {
	enact(t, Options{Config: Config{Min: 12, Max: 12}}, func(s scene) {
		s.Listener.Stop()
		s.Config.Settings.TemplateHash = "new"
		s.Start()
		s.expect("all are new", 5*time.Minute, func() bool {
			if running := s.podsThat(func(p ephemeral.Pod) bool { return !p.Started.IsZero() && p.Deadline.IsZero() }); running < 9 {
				s.t.Fatalf("only %d of 12 runners run", running)
			}
			return s.podsThat(func(p ephemeral.Pod) bool { return p.TemplateHash == "new" }) == 12
		})
	})
}

func TestBrokenTemplateLeavesTheOldPool(t *testing.T) {
	enact(t, Options{Config: Config{Min: 12, Max: 12}}, func(s scene) {
		s.Listener.Stop()
		s.GitHub.SetRunnerFault(fakegithub.RunnerFault{Exit: true})
		s.Config.Settings.TemplateHash = "broken"
		s.Start()
		time.Sleep(time.Hour)
		if old := s.podsThat(func(p ephemeral.Pod) bool { return p.TemplateHash == "" }); old < 9 {
			s.t.Errorf("only %d of 12 working runners are left", old)
		}
	})
}
