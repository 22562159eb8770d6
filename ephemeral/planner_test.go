package ephemeral

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/dayfly-ci/dayfly/notice"
)

var testSet = Set{ConfigURL: "https://github.example/acme", ID: 7}

// stage plays one race step by step, with no loop and no clock.
type stage struct {
	*planner
	t     testing.TB
	clock time.Time
	pods  map[string]Pod
}

func newStage(t testing.TB, minRunners, maxRunners int) *stage {
	s := &stage{t: t, clock: time.Unix(1e9, 0), pods: map[string]Pod{}}
	s.planner = newPlanner(Settings{
		ConfigURL: testSet.ConfigURL, NamePrefix: "r-", StartTimeout: time.Hour, Templates: 1,
		Bounds: func(time.Time) (int, int, time.Time) { return minRunners, maxRunners, time.Time{} },
	}, s.clock)
	s.step(s.clock, SessionOpened{Set: testSet, Statistics: &Statistics{}})
	s.waker, s.surveys.endedAt = waker{}, s.clock
	return s
}

// after gives the actions that follow the events.
func (s *stage) after(events ...Event) []action {
	for _, e := range events {
		s.step(s.clock, e)
	}
	return s.plan(s.clock).actions
}

// wait plans whenever the planner asks to.
func (s *stage) wait(d time.Duration) (actions []action) {
	for end := s.clock.Add(d); s.clock.Before(end); {
		s.clock = earlier(s.nextPass, end)
		actions = append(actions, s.after()...)
	}
	return actions
}

// running lets launches succeed and their pods start.
func (s *stage) running(actions []action) (names []string) {
	for len(actions) > 0 {
		order := actions[0].(launch)
		pod := Pod{Registration: order.Registration, UID: "uid", Node: "node", Started: s.clock}
		pod.ID, s.pods[order.Name], names = int64(len(s.pods)+1), pod, append(names, order.Name)
		actions = append(actions[1:], s.after(launched{name: order.Name, stage: creating, id: pod.ID, uid: pod.UID}, PodSeen{pod})...)
	}
	return names
}

func (s *stage) exit(name string, end End) Event {
	pod := s.pods[name]
	pod.End = &end
	return PodSeen{pod}
}

func (s *stage) expect(actions []action, want ...string) {
	s.t.Helper()
	var got []string
	for _, a := range actions {
		got = append(got, fmt.Sprintf("%T", a)[len("ephemeral."):])
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Fatalf("actions (-want +got):\n%s", diff)
	}
}

func assigned(n int, jobs ...JobEvent) Message {
	return Message{Jobs: jobs, Statistics: &Statistics{Assigned: n}}
}

var didItsJob = End{Logged: true, Listened: true, RanJob: true, JobEnded: true, Quiet: true}

func TestExitBeforeTheStatisticsDropIsNotReplaced(t *testing.T) {
	s := newStage(t, 0, 10)
	a := s.running(s.after(assigned(1)))[0]
	s.expect(s.after(s.exit(a, didItsJob)), "deletePod")
	s.expect(s.after(podDeleted{deletePod: deletePod{name: a, grace: NoGrace}}, PodGone{a}))
	s.expect(s.wait(3 * time.Second))
	s.expect(s.after(assigned(0, JobEvent{Stage: Completed, Runner: a, Job: Job{Key: "1"}})))
	if len(s.byName) > 0 {
		t.Error("the runner is remembered")
	}
}

func TestOurOwnCleanUpDoesNotExcuseAFailedStart(t *testing.T) {
	s := newStage(t, 0, 10)
	a := s.running(s.after(assigned(1)))[0]
	ended := s.exit(a, End{ExitCode: 127, Quiet: true}).(PodSeen)
	s.expect(s.after(ended), "deletePod")
	ended.Pod.Deadline = s.clock
	s.expect(s.after(podDeleted{deletePod: deletePod{name: a, grace: NoGrace}}, ended, PodGone{a}))
	s.expect(s.wait(newsLimit), "deregister")
	if s.gates[startup].streak != 1 {
		t.Error("the exit did not count as a failed start")
	}
}

func TestCompletionBeforeTheExitKeepsTheLimit(t *testing.T) {
	s := newStage(t, 0, 1)
	a := s.running(s.after(assigned(1)))[0]
	s.expect(s.after(assigned(1, JobEvent{Stage: Completed, Runner: a, Job: Job{Key: "1"}})))
	s.expect(s.after(s.exit(a, didItsJob)), "deletePod", "launch")
}

func TestSurplusRunnerThatHasAJobIsProtectedNotDeleted(t *testing.T) {
	s := newStage(t, 0, 10)
	a := s.running(s.after(assigned(1)))[0]
	s.expect(s.after(assigned(0)))
	s.expect(s.wait(surplusAfter), "deregister")
	s.expect(s.after(deregistered{name: a, err: ErrBusy}), "protect")
}

func TestNoDeleteWhileGitHubDoesNotAnswer(t *testing.T) {
	s := newStage(t, 0, 10)
	a := s.running(s.after(assigned(1)))[0]
	s.after(assigned(0))
	s.expect(s.wait(surplusAfter), "deregister")
	for range 12 {
		s.expect(s.after(deregistered{name: a, err: errors.New("502")}))
		s.expect(s.wait(15*time.Second), "deregister")
	}
	if s.raised[notice.RunnerOutOfReach] == "" {
		t.Error("nothing says why the pod stays")
	}
	s.expect(s.after(deregistered{name: a}), "deletePod")
}

func TestSurplusGoesUnstartedFirst(t *testing.T) {
	s := newStage(t, 0, 10)
	pending := s.after(assigned(1))[0].(launch)
	s.after(launched{name: pending.Name, stage: creating, id: 99, uid: "uid"}, PodSeen{Pod{Registration: pending.Registration, UID: "uid"}})
	s.running(s.after(assigned(2)))
	s.after(assigned(1))
	actions := s.wait(surplusAfter)
	if s.expect(actions, "deregister"); actions[0].(deregister).Name != pending.Name {
		t.Errorf("%v goes, not the pending %s", actions[0], pending.Name)
	}
}

func TestLiveRunnerThatWasBusyKeepsItsFullGrace(t *testing.T) {
	s := newStage(t, 0, 10)
	a := s.running(s.after(assigned(1)))[0]
	s.after(assigned(0, JobEvent{Stage: Completed, Runner: a, Job: Job{Key: "1"}}))
	s.expect(s.wait(lingerLimit), "deregister")
	if actions := s.after(deregistered{name: a}); actions[0].(deletePod).grace != FullGrace {
		t.Errorf("got %+v", actions)
	}
}

func TestPodThatTheWatchDoesNotShowIsReplacedOnlyIfAbsent(t *testing.T) {
	s := newStage(t, 0, 10)
	name := s.after(assigned(1))[0].(launch).Name
	s.after(launched{name: name, stage: creating, id: 1, uid: "uid"})
	for range 2 {
		actions := s.wait(unseenLimit)
		if s.expect(actions, "deregister"); !actions[0].(deregister).ifPodAbsent {
			t.Fatal("no read comes first")
		}
		s.expect(s.after(deregistered{name: name, podExists: true}))
	}
	s.expect(s.wait(unseenLimit), "deregister")
	s.expect(s.after(deregistered{name: name}), "deletePod", "launch")
}

func TestPodOnANodeThatNeverTakesItUpIsReplaced(t *testing.T) {
	s := newStage(t, 0, 10)
	order := s.after(assigned(1))[0].(launch)
	s.after(launched{name: order.Name, stage: creating, id: 1, uid: "uid"}, PodSeen{Pod{Registration: order.Registration, UID: "uid", Node: "dead", Unheeded: true}})
	s.expect(s.wait(permanentLimit), "deregister", "launch")
}

func TestAdmissionGateClosesOnARefusalOrAStreak(t *testing.T) {
	for _, test := range []struct {
		err      error
		failures int
	}{
		{&RefusalError{Reason: notice.PodRefused, Err: errors.New("denied")}, 1},
		{errors.New("timed out"), chanceStreak},
	} {
		s := newStage(t, 0, 10)
		actions := s.after(assigned(1))
		for range test.failures {
			s.expect(actions, "launch")
			actions = s.after(launched{name: actions[0].(launch).Name, stage: creating, id: 1, err: test.err})
			s.expect(actions[:1], "deregister")
			actions = actions[1:]
		}
		if s.expect(actions); len(s.raised) != 1 {
			t.Errorf("after %v the conditions are %v", test.err, s.raised)
		}
	}
}

func TestNudgeOvertakesTheMarksOfABurst(t *testing.T) {
	var work lanes
	work.add(slices.Concat(slices.Repeat([]action{launch{}, protect{}}, maxLaunching), []action{nudge{}}))
	var started []action
	work.dispatch(func(a action) { started = append(started, a) })
	if !slices.ContainsFunc(started, func(a action) bool { _, is := a.(nudge); return is }) {
		t.Error("the nudge waits")
	}
}

func TestDeadRunnerDoesNotHideAJobThatItNeverBegan(t *testing.T) {
	s := newStage(t, 0, 10)
	a := s.running(s.after(assigned(1, JobEvent{Stage: Assigned, Job: Job{Key: "1"}})))[0]
	s.jobPods["holds launches back"] = true
	s.expect(s.after(PodGone{a}), "deregister")
	s.after(deregistered{name: a, err: ErrBusy})
	clear(s.jobPods)
	s.expect(s.after())
	s.waker = waker{}
	s.expect(s.wait(lateNews), "deregister")
	s.expect(s.after(deregistered{name: a, err: ErrBusy}), "launch")
}

func TestOrphanIsRemovedOnlyWhenSeenTwiceAndOurs(t *testing.T) {
	s := newStage(t, 0, 10)
	list := surveyed{set: testSet, sightings: []Sighting{{ID: 1, Name: "r-orphan"}, {ID: 2, Name: "stranger"}}}
	s.expect(s.after(list))
	s.expect(s.wait(orphanAge), "survey")
	want := deregister{Registration: Registration{Set: testSet, ID: 1, Name: "r-orphan"}, ifPodAbsent: true}
	if got := s.after(list); len(got) != 1 || got[0] != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestDemandIsARCs(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		maxRunners := rapid.IntRange(0, 300).Draw(rt, "max")
		minRunners, jobs := rapid.IntRange(0, maxRunners).Draw(rt, "min"), rapid.IntRange(0, 400).Draw(rt, "jobs")
		s := newStage(t, minRunners, maxRunners)
		if got, want := len(s.running(s.after(assigned(jobs)))), min(maxRunners, minRunners+jobs); got != want {
			rt.Fatalf("%d runners, want %d", got, want)
		}
	})
}

func TestAJobsEventsInAnyOrderLeaveNoDemand(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s := newStage(t, 0, 10)
		job := Job{Key: "1"}
		if rapid.Bool().Draw(rt, "timed") {
			job.AssignedAt = s.clock
		}
		life := []JobEvent{{Stage: Acquired, Job: job}, {Stage: Assigned, Job: job}, {Stage: Started, Job: job, Runner: "a"}, {Stage: Completed, Job: job, Runner: "a"}}
		repeats := rapid.SliceOfN(rapid.SampledFrom(life), 0, 5).Draw(rt, "repeats")
		s.step(s.clock, Message{Jobs: rapid.Permutation(append(repeats, life...)).Draw(rt, "order")})
		told := map[FactKind]int{}
		for _, fact := range s.plan(s.clock).facts {
			told[fact.Kind]++
		}
		if s.jobs() != 0 || told[JobCompleted] != 1 || told[JobStarted] > 1 || told[JobAssigned] > 1 {
			rt.Fatalf("demand %d, facts %v", s.jobs(), told)
		}
	})
}

func TestNamesDoNotRepeat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed, serials := rapid.Uint64().Draw(t, "seed"), rapid.SliceOfNDistinct(rapid.IntRange(1, 300_000_000), 2, 2, rapid.ID).Draw(t, "serials")
		if a, b := runnerName("p", seed, serials[0]), runnerName("p", seed, serials[1]); a == b || len(a) != 7 {
			t.Fatalf("%s and %s", a, b)
		}
	})
}

func TestJITConfigNeverPrints(t *testing.T) {
	config := NewJITConfig("secret")
	if got := fmt.Sprintf("%v %+v %#v", config, config, config); strings.Contains(got, "secret") || config.Reveal() != "secret" {
		t.Errorf("printed as %s", got)
	}
}

// The cost of an event must not grow with the pool.
func BenchmarkEvent(b *testing.B) {
	for _, size := range []int{10, 10_000} {
		b.Run(fmt.Sprint(size, " runners"), func(b *testing.B) {
			s := newStage(b, size, math.MaxInt32)
			seen := PodSeen{s.pods[s.running(s.after())[0]]}
			for b.Loop() {
				s.after(seen)
			}
		})
	}
}
