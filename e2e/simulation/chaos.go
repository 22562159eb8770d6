package simulation

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/listener"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func upTo(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(r.Int64N(int64(limit/time.Millisecond))) * time.Millisecond
}

// RandomOptions draws every unknown of the protocol, and a configuration, from the seed.
func RandomOptions(seed uint64) Options {
	r := rand.New(rand.NewPCG(seed, 0))
	o := Options{Seed: seed, GitHub: fakegithub.Options{
		Switches:          fakegithub.RandomSwitches(r),
		RoundTrip:         time.Duration(pick(r, 0, 100, 100, 300)) * time.Millisecond,
		RegistrationLimit: pick(r, 0, 0, 0, 0, 0, 0, 0, 25),
		Lean:              true,
	}}
	o.Config = Config{Min: pick(r, 0, 0, 1, 2), Max: pick(r, 0, 2, 4, 8), Settings: ephemeral.Settings{
		TemplateHash: "first", Templates: pick(r, 1, 1, 2, 3), FallbackAfter: pick(r, 5*time.Second, time.Minute),
		WarmPercent: pick(r, 0, 0, 50), ScaleDownDelay: pick(r, 0, 0, 0, 2*time.Minute),
	}}
	o.addRandomFeatures(r)
	return o
}

// Run plays one random life: jobs and faults, then a cure, after which every job must run and nothing be left.
func Run(seed uint64, tamper func(*listener.Parts)) (fouls []Foul, story func() string) {
	options := RandomOptions(seed)
	options.Tamper = tamper
	w := New(options)
	defer w.Close()
	w.Tell("seed %d: %+v, round trip %v, registration limit %d", seed, options.GitHub.Switches, options.GitHub.RoundTrip, options.GitHub.RegistrationLimit)
	w.Cluster.Change(func(c *Conditions) {
		*c = Conditions{
			Latency: pick(w.Rand, 0, 10*time.Millisecond), CacheLag: pick(w.Rand, 0, 50*time.Millisecond),
			StartDelay: pick(w.Rand, 50*time.Millisecond, 3*time.Second), ExitDelay: pick(w.Rand, 0, 500*time.Millisecond),
			QuotaReadable: w.Rand.IntN(3) > 0,
		}
	})
	healthy := w.Cluster.Conditions()
	w.GitHub.AddScaleSet("acme", "windows")
	w.AddStranger("windows", namesake)
	w.Start()
	if w.Await(time.Minute, func() bool { return w.GitHub.ScaleSet(SetName).Accepting }) {
		w.AddStranger(SetName, twin)
	}

	began := time.Now()
	for range 4 + w.Rand.IntN(14) {
		switch w.Rand.IntN(7) {
		case 0, 1:
			w.QueueRun(1+w.Rand.IntN(6), pick(w.Rand, time.Second, 5*time.Second, 40*time.Second, 4*time.Minute))
		case 2:
			w.troubleListener()
		default:
			w.Misbehave(healthy)
		}
		time.Sleep(upTo(w.Rand, pick(w.Rand, 300*time.Millisecond, 5*time.Second, time.Minute)))
		w.Revive()
	}
	w.Heal(healthy)
	healed := time.Since(began)

	throttled := options.GitHub.RegistrationLimit > 0
	limit := time.Hour
	if throttled {
		limit = 12 * time.Hour
	}
	w.Settle(limit)
	w.SettleFeatures(limit)
	// GitHub gives a job three times five minutes.
	if lost := w.GitHub.Totals().Lost; lost > 0 && !throttled && healed < 5*time.Minute {
		w.referee.locked(func() { w.referee.foul(EveryJobRuns, "GitHub gave up on %d jobs", lost) })
	}
	return w.Fouls(), w.Story
}

// Revive starts a successor to a crashed listener, once its Lease has run out.
func (w *World) Revive() {
	if w.Listener.Crashed() {
		time.Sleep(15 * time.Second)
		w.Start()
	}
}

// Heal ends every fault.
func (w *World) Heal(healthy Conditions) {
	w.Listener.CrashAfter(0)
	w.GitHub.Heal()
	w.Cluster.Change(func(c *Conditions) { *c = healthy })
	w.Tell("all faults are cured")
	w.Revive()
}

// Misbehave lets one random thing go wrong around the listener.
func (w *World) Misbehave(healthy Conditions) {
	switch w.Rand.IntN(8) {
	case 0, 1:
		w.spoilGitHub()
	case 2:
		w.meddleWithGitHub()
	case 3, 4:
		w.spoilCluster()
	case 5, 6:
		if pods := w.Cluster.Pods(); len(pods) > 0 {
			w.Cluster.Befall(pick(w.Rand, pods...).Name, pick(w.Rand, Drained, Deleted, ForceDeleted, Preempted, OutOfMemory, NodeDies))
		}
	default:
		w.Heal(healthy)
	}
}

func (w *World) spoilGitHub() {
	r := w.Rand
	switch r.IntN(5) {
	case 0:
		rate := pick(r, 0.2, 0.2, 1)
		w.Tell("a share of %v of GitHub's calls fails", rate)
		w.GitHub.SetFailureRate(rate)
	case 1:
		faults := fakegithub.EventFaults{
			Kinds: pick(r, nil, []fakegithub.EventKind{fakegithub.JobStarted}),
			Lose:  pick(r, 0, 0.3, 1), Silent: r.IntN(3) == 0, Repeat: pick(r, 0, 0.3), Reorder: pick(r, 0, 0.3), Delay: pick(r, 0, 0, 20*time.Second),
		}
		w.Tell("job events are spoilt: %+v", faults)
		w.GitHub.SetEventFaults(faults)
	case 2:
		fault := pick(r, fakegithub.RunnerFault{Exit: true}, fakegithub.RunnerFault{Exit: true, ExitCode: 2},
			fakegithub.RunnerFault{Unreachable: true}, fakegithub.RunnerFault{Outdated: true}, fakegithub.RunnerFault{Deaf: true})
		w.Tell("new runners are faulty: %+v", fault)
		w.GitHub.SetRunnerFault(fault)
	default:
		fault := fakegithub.Fault{
			Call: pick(r, fakegithub.AnyCall, fakegithub.AnyCall, fakegithub.CallJITConfig, fakegithub.CallJITConfig, fakegithub.CallRemoveRunner, fakegithub.CallPoll,
				fakegithub.CallAck, fakegithub.CallAcquire, fakegithub.CallCreateSession, fakegithub.CallRefreshSession, fakegithub.CallAdminToken, fakegithub.CallListRunners),
			Kind:   fakegithub.FaultKind(r.IntN(int(fakegithub.Oversized))), // that one is too slow for so many runs
			Status: pick(r, 500, 503, 401, 403, 404), Wait: pick(r, 0, 5*time.Second, 40*time.Second), Times: pick(r, 0, 1, 3), Rate: pick(r, 0, 0.5),
		}
		w.Tell("calls are spoilt: %+v", fault)
		w.GitHub.Inject(fault)
	}
}

func (w *World) meddleWithGitHub() {
	r, gh := w.Rand, w.GitHub
	switch r.IntN(7) {
	case 0:
		w.Tell("the scale set vanishes")
		gh.DeleteScaleSet(SetName)
	case 1:
		w.Tell("the session is lost")
		gh.DropSession(SetName)
	case 2:
		w.Tell("all tokens expire")
		gh.ExpireTokens()
	case 3:
		w.Tell("idle runners are deregistered and do not notice")
		for _, p := range w.Cluster.Pods() {
			gh.RemoveRunnerSilently(p.Name)
		}
	case 4:
		skew := pick(r, -10*time.Minute, 10*time.Minute)
		w.Tell("GitHub's clock is off by %v", skew)
		gh.SetClockSkew(skew)
	case 5:
		gh.SendRawMessage(SetName, pick(r, "RunnerScaleSetJobMessages", "Novelty"), pick(r, "{", `[{"messageType":7}]`, ""))
	default:
		for _, job := range gh.Jobs() {
			if r.IntN(2) == 0 {
				w.Tell("job %d is cancelled", job.ID)
				gh.Cancel(job.ID)
			}
		}
	}
}

func (w *World) spoilCluster() {
	r := w.Rand
	w.Cluster.Change(func(c *Conditions) {
		switch r.IntN(10) {
		case 0:
			c.Down = true
		case 1:
			c.FailureRate = 0.2
		case 2:
			c.CacheLag = pick(r, 2*time.Second, 40*time.Second)
		case 3:
			c.Refusing = true
		case 4:
			c.Quota = 1 + r.IntN(3)
		case 5:
			c.FirstSchedulable = 1 + r.IntN(2)
		case 6:
			c.PullsFail = true
		case 7:
			c.BadNode = Nodes[0]
		case 8:
			c.ClaimsStuck = true
		default:
			c.Latency = time.Second
		}
		w.Tell("the cluster is now %+v", *c)
	})
}

func (w *World) troubleListener() {
	r, old := w.Rand, w.Listener
	switch r.IntN(7) {
	case 0, 1, 2:
		old.CrashAfter(1 + r.IntN(12))
		return
	case 3:
		w.Tell("the listener is deposed, and does not know yet")
		w.referee.allowOverlap()
		// Two capacities can have a job assigned and withdrawn by turns. Without latency that stops the clock.
		w.GitHub.SetRoundTrip(max(w.options.GitHub.RoundTrip, time.Millisecond))
		defer w.GitHub.SetRoundTrip(w.options.GitHub.RoundTrip)
		w.Start()
		time.Sleep(upTo(r, 3*time.Second))
		old.Stop()
		return
	}
	w.Tell("the listener is stopped")
	old.Stop()
	switch r.IntN(8) {
	case 0:
		_ = w.Uninstall(pick(r, 10*time.Second, 4*time.Minute)) // jobs may outlast it
	case 1:
		w.referee.allowSetDeletion()
		w.scopeEdited.Store(true)
		w.Config.Scope = pick(r, "acme", "globex")
	case 2:
		w.referee.allowSetDeletion()
		w.Config.Labels = []string{fmt.Sprint("label", r.IntN(2))}
	case 3:
		w.referee.allowSetDeletion()
		w.Config.Group = pick(r, "", "other")
	case 4:
		w.Config.Min, w.Config.Max = pick(r, 0, 2), pick(r, 0, 2, 5)
	case 5, 6:
		w.Config.Settings.TemplateHash += "+"
	}
	time.Sleep(upTo(r, 4*time.Second))
	w.Start()
}
