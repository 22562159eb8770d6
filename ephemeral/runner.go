package ephemeral

import (
	"time"

	"github.com/dayfly-ci/dayfly/pace"
)

// departure is why a runner goes.
type departure string

const (
	finished     departure = "finished"
	surplus      departure = "surplus"
	replaced     departure = "replaced"
	disrupted    departure = "disrupted"
	unregistered departure = "deregistered by GitHub"
	timedOut     departure = "start timed out"
	failed       departure = "failed"
	exited       departure = "exited"
	// vanished is only a suspicion until an uncached read has found no pod.
	vanished departure = "vanished"
	orphaned departure = "orphaned"
)

// runner is one name, with its one registration and its one pod. Its times
// are by our clock, and zero until they happen.
type runner struct {
	Registration
	template     int
	templateHash string
	// serial counts this planner's launches; 0 is a runner that it found.
	serial     int
	launchedAt time.Time
	launching  bool
	// createdAt is when the launch returned, or the runner was found.
	createdAt time.Time
	passed    [gateCount]bool

	uid string
	// pod is the last state seen, and nil before the first.
	pod *Pod
	// gone says that no pod exists: it never did, or was seen to go.
	gone       bool
	blockedAt  time.Time
	unheededAt time.Time
	// clearedAt is when its pod was last seen to get past an obstacle.
	clearedAt time.Time
	// slow says that it has long failed to start, with no reason in the pod's status.
	slow      bool
	startedAt time.Time
	endedAt   time.Time
	nodeLost  time.Time
	// deletedAlive says that its pod's deletion began before its end, and so is not our own cleaning up.
	deletedAlive bool

	job *Job
	// busyAt is when it was first known to hold a job.
	busyAt time.Time
	// completedAt is when its job was said to be over, which proves nothing.
	completedAt time.Time
	// standsAlone says that its job is none of those known to wait.
	standsAlone bool
	// suspectedAt is when it was last thought that it may hold a job.
	suspectedAt  time.Time
	protected    bool
	protectedJob *Job

	// doubted asks for a look-up.
	doubted, lookingUp bool
	lookedUpAt         time.Time
	sightedAt          time.Time
	online             Answer
	absentAt           time.Time

	leaving departure
	// deregistered says that GitHub agreed. Only this or pod.End permits a delete.
	deregistered bool
	// spent says that the registration needs no more care.
	spent      bool
	refusedAt  time.Time
	outOfReach bool
	// judged says that the end of its container has been weighed.
	judged bool
	// lost says that it is dead while GitHub holds its job.
	lost             bool
	mourned, alarmed bool
	// pausedUntil keeps its place empty after a failed start.
	pausedUntil time.Time
	asked       Grace
	nudges      int

	github, kubernetes track
	counted            standing
	dirty, forgotten   bool
}

func (r *runner) dead() bool    { return !r.endedAt.IsZero() }
func (r *runner) started() bool { return !r.startedAt.IsZero() }
func (r *runner) hadJob() bool  { return !r.busyAt.IsZero() }
func (r *runner) busy() bool    { return r.hadJob() && r.completedAt.IsZero() }

// stopped reports whether Kubernetes ended the runner, whose pod must be known.
func (r *runner) stopped() bool { return r.deletedAlive || r.pod.Disruption != "" }

// end is how the container ended, or nil if that was not seen.
func (r *runner) end() *End {
	if r.pod == nil {
		return nil
	}
	return r.pod.End
}

func (r *runner) node() string {
	if r.pod == nil {
		return ""
	}
	return r.pod.Node
}

// cannotLeave reports whether a live runner's deregistration has failed too often for chance.
func (r *runner) cannotLeave() bool { return !r.dead() && r.leaving != "" && r.github.failures >= 6 }

// leave keeps the first reason.
func (r *runner) leave(why departure) {
	if r.leaving == "" || r.leaving == vanished {
		r.leaving = why
	}
}

// track allows one call at a time about a runner to one server.
type track struct {
	acting   bool
	failures int
	retryAt  time.Time
}

func (t *track) done(now time.Time, err error) {
	if err == nil {
		*t = track{}
		return
	}
	*t = track{failures: t.failures + 1, retryAt: now.Add(pace.Doubled(250*time.Millisecond, t.failures, 15*time.Second))}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
