package simulation

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/listener"
	"github.com/dayfly-ci/dayfly/notice"
)

// serve plays a test with a listener that has these values and is polling. No rule may be broken.
func serve(t *testing.T, values string, o Options, conditions Conditions, test func(*testing.T, *World)) {
	t.Helper()
	parsed, _, err := config.Parse([]byte("githubConfigUrl: https://github.example/acme\ngithubConfigSecret: s\n"+values), config.Release{Name: SetName, Namespace: "ci"})
	if err != nil {
		t.Fatal(err)
	}
	o.Config = Config{Settings: listener.Settings(parsed, ""), Rerun: parsed.Rerun, Cache: parsed.Cache}
	o.Config.Settings.Templates = len(parsed.Templates())
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, time.March, 25, 0, 0, 0, 0, time.UTC)))
		w := New(o)
		defer w.Close()
		defer func() {
			if fouls := w.Fouls(); len(fouls) > 0 || t.Failed() {
				t.Errorf("%v\n%s", fouls, w.Story())
			}
		}()
		w.Cluster.Change(func(c *Conditions) { *c = conditions })
		w.Start()
		time.Sleep(time.Minute)
		test(t, w)
	})
}

func wantAllSucceed(t *testing.T, w *World, limit time.Duration) fakegithub.Totals {
	t.Helper()
	w.Await(limit, w.JobsDone)
	totals := w.GitHub.Totals()
	if totals.Succeeded != totals.Jobs {
		t.Fatalf("after %v: %+v", limit, totals)
	}
	return totals
}

// Berlin's clocks go forward on Sunday, 28 March 2027.
func TestThePoolFollowsAWeekWithDaylightSaving(t *testing.T) {
	const values = `
minRunners: 1
schedules:
  - {timeZone: Europe/Berlin, start: "0 1 * * Sun", end: "0 5 * * Sun", maxRunners: 0}
  - {timeZone: Europe/Berlin, start: "0 8 * * Mon-Fri", end: "0 18 * * Mon-Fri", minRunners: 5}
scheduledOverrides:
  - {startTime: "2023-01-07T07:00:00Z", endTime: "2023-01-08T20:00:00Z", recurrenceRule: {frequency: Weekly}, minReplicas: 2}
`
	serve(t, values, Options{Silent: true, GitHub: fakegithub.Options{Lean: true}}, Conditions{StartDelay: time.Second}, func(t *testing.T, w *World) {
		idle := func() int {
			return len(slices.DeleteFunc(w.Cluster.Pods(), func(p ephemeral.Pod) bool { return p.Job != nil }))
		}
		pool := 1
		for _, boundary := range []struct{ day, hourUTC, pool int }{
			{25, 7, 5}, {25, 17, 1}, {26, 7, 5}, {26, 17, 1},
			{27, 7, 2}, {28, 0, 0}, {28, 3, 2}, {28, 20, 1},
			{29, 6, 5}, {29, 16, 1}, {30, 6, 5}, {30, 16, 1}, {31, 6, 5}, {31, 16, 1},
		} {
			at := time.Date(2027, time.March, boundary.day, boundary.hourUTC, 0, 0, 0, time.UTC)
			// Jobs run across each boundary that they can, the drop to 0 included.
			time.Sleep(time.Until(at.Add(-10 * time.Minute)))
			w.Queue(min(pool, 2), 20*time.Minute)
			time.Sleep(time.Until(at.Add(-time.Second)))
			before := idle()
			time.Sleep(31 * time.Second) // a wake-up runner follows a drain
			for after := idle(); before != pool || after != boundary.pool; after = idle() {
				if before != pool || pool != 0 || time.Since(at) > time.Minute {
					t.Fatalf("at %v the pool went from %d to %d, want from %d to %d", at, before, after, pool, boundary.pool)
				}
				time.Sleep(time.Second)
			}
			pool = boundary.pool
		}
		wantAllSucceed(t, w, time.Hour)
	})
}

func burst(t *testing.T, switches fakegithub.Switches, jobs int, lasting time.Duration) (totals fakegithub.Totals) {
	var last time.Duration
	o := Options{Silent: true, GitHub: fakegithub.Options{
		Lean: true, Switches: switches, RoundTrip: 100 * time.Millisecond,
		OnFinish: func(job fakegithub.Job) { last = max(last, job.Started.Sub(job.Queued)) },
	}}
	serve(t, "", o, Conditions{Latency: 10 * time.Millisecond, StartDelay: 3 * time.Second}, func(t *testing.T, w *World) {
		w.Queue(jobs, lasting)
		w.Await(3*time.Hour, w.JobsDone)
		totals = w.GitHub.Totals()
	})
	t.Logf("the last job started after %v: %+v", last.Round(time.Second), totals)
	return totals
}

func TestEightThousandJobsAtOnceSurviveTheRegistrationLimit(t *testing.T) {
	for name, generation := range map[string]fakegithub.Generation{"assigned": fakegithub.Direct, "acquired": fakegithub.Acquire} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if totals := burst(t, fakegithub.Switches{Generation: generation}, 8000, time.Minute); totals.Succeeded != 8000 {
				t.Errorf("%d jobs succeeded", totals.Succeeded)
			}
		})
	}
}

// The capacity is never 0, so one job at a time uses up its assignments while GitHub refuses all runners.
func TestAFortyMinuteThrottleCostsOnlyTheJobThatHoldsTheSetOpen(t *testing.T) {
	t.Parallel()
	if totals := burst(t, fakegithub.Switches{LongThrottle: true}, 4000, time.Minute); totals.Succeeded < 4000-4 {
		t.Errorf("%d jobs succeeded", totals.Succeeded)
	}
}

func TestASpentQuotaTakesNoJobThatItCannotStart(t *testing.T) {
	serve(t, "", Options{}, Conditions{Quota: 2, QuotaReadable: true}, func(t *testing.T, w *World) {
		w.Queue(8, time.Hour)
		time.Sleep(30 * time.Minute)
		if capacity := w.GitHub.ScaleSet(SetName).Capacity; capacity != 2 || w.Notices(notice.QuotaExceeded) == 0 {
			t.Errorf("the capacity is %d, with %d notices of the quota; want 2 and a notice", capacity, w.Notices(notice.QuotaExceeded))
		}
		w.Cluster.Change(func(c *Conditions) { c.Quota = 0 })
		if !w.Await(time.Minute, func() bool { return w.GitHub.Totals().Started == 8 }) {
			t.Errorf("a minute after the quota went: %+v", w.GitHub.Totals())
		}
		if totals := wantAllSucceed(t, w, 2*time.Hour); totals.Withdrawals > 0 {
			t.Errorf("%d withdrawals", totals.Withdrawals)
		}
	})
}

// The autoscaler adds room only for pods that are pending, and for at most 25 at a time.
func TestAClusterThatWaitsForItsAutoscalerKeepsGrowing(t *testing.T) {
	const jobs, step = 205, 25
	for _, c := range []struct {
		nodeTime time.Duration
		backlog  fakegithub.Backlog
	}{
		{time.Minute, fakegithub.Stranded}, {2 * time.Minute, fakegithub.Stranded}, {4 * time.Minute, fakegithub.Stranded},
		{2 * time.Minute, fakegithub.AssignedOnPoll}, {4 * time.Minute, fakegithub.AssignedOnPoll},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			o := Options{Silent: true, GitHub: fakegithub.Options{Lean: true, Switches: fakegithub.Switches{Backlog: c.backlog}}}
			serve(t, "", o, Conditions{NodeRoom: 5, StartDelay: time.Second}, func(t *testing.T, w *World) {
				w.Queue(jobs, 2*time.Hour)
				time.Sleep(10 * time.Second)
				rounds := 0
				for ; w.GitHub.Totals().Started < jobs; rounds++ {
					pending := len(slices.DeleteFunc(w.Cluster.Pods(), func(p ephemeral.Pod) bool { return p.Node != "" }))
					if pending == 0 || rounds > jobs/step {
						t.Fatalf("after %d rounds, %d pods are pending: %+v", rounds, pending, w.GitHub.Totals())
					}
					time.Sleep(c.nodeTime - 30*time.Second)
					w.Cluster.Change(func(c *Conditions) { c.NodeRoom += min(pending, step) })
					time.Sleep(30 * time.Second)
				}
				t.Logf("%d rounds, %d withdrawals", rounds, wantAllSucceed(t, w, 3*time.Hour).Withdrawals)
			})
		})
	}
}

func TestAStuckClaimDelaysAJobOnlyOnce(t *testing.T) {
	serve(t, "cache: {paths: [/cache], maxVolumes: 20}", Options{}, Conditions{StartDelay: time.Second}, func(t *testing.T, w *World) {
		w.Queue(20, time.Minute)
		wantAllSucceed(t, w, time.Hour)
		w.Cluster.Change(func(c *Conditions) { c.ClaimsStuck = true })
		time.Sleep(time.Minute)
		w.Queue(3, 0)
		wantAllSucceed(t, w, 90*time.Second)
		if stuck, failed := w.Notices(notice.CacheStuck), w.Facts(ephemeral.RunnerFailed); stuck != 3 || failed > 0 {
			t.Errorf("%d stuck claims and %d failed starts, want 3 and none", stuck, failed)
		}
	})
}

func TestEachKindOfDeathIsRerunOrNot(t *testing.T) {
	for mishap, want := range map[Mishap]int{Preempted: 1, ForceDeleted: 1, NodeDies: 1, OutOfMemory: 0, Deleted: 0} {
		for _, after := range []time.Duration{100 * time.Millisecond, time.Minute} {
			t.Run(fmt.Sprint(mishap, " after ", after), func(t *testing.T) {
				serve(t, "rerun: {enabled: true}", Options{}, Conditions{StartDelay: time.Second}, func(t *testing.T, w *World) {
					time.Sleep(20 * time.Minute)
					job := w.Queue(1, 30*time.Minute)[0]
					if err := w.GitHub.Await(t.Context(), func() bool { return w.GitHub.Totals().Started == 1 }); err != nil {
						t.Fatal(err)
					}
					time.Sleep(after)
					w.Cluster.Befall(w.GitHub.Job(job).RunnerName, mishap)
					time.Sleep(2 * time.Hour)
					if got := w.GitHub.Totals().Reruns; got != want {
						t.Errorf("%d re-runs, want %d", got, want)
					}
				})
			})
		}
	}
}

func TestAJobWaitsForOneTrialOfAnEarlierTemplateAtMost(t *testing.T) {
	for _, after := range []time.Duration{time.Second, 5 * time.Second, 10 * time.Second, 2 * time.Minute} {
		for _, pool := range []string{"", "maxRunners: 1", "minRunners: 1", "minRunners: 1\nmaxRunners: 1"} {
			values := fmt.Sprintf("fallback: {after: %s, templates: [{spec: {nodeSelector: {pool: spare}}}]}\n%s", after, pool)
			t.Run(values, func(t *testing.T) {
				serve(t, values, Options{}, Conditions{FirstSchedulable: 1}, func(t *testing.T, w *World) {
					w.Queue(1, time.Second)
					wantAllSucceed(t, w, after+time.Minute)
					for pause := 3 * time.Second; pause < 5*time.Minute; pause *= 2 {
						time.Sleep(pause)
						w.Queue(1, time.Second)
						wantAllSucceed(t, w, 20*time.Second)
					}
				})
			})
		}
	}
}
