package ephemeral

import (
	"fmt"
	"strings"
	"time"

	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pace"
)

const (
	// suspectAfter is how long a job may wait beside an idle runner before GitHub is asked about that runner.
	suspectAfter = 8 * time.Second
	// discountAfter is how long before the job is doubted instead.
	discountAfter = 2 * time.Minute

	routineSurvey = 5 * time.Minute
	emptySurvey   = time.Hour
	// orphanAge parts the two sightings of an orphan. It outlasts a deposed leader's launches.
	orphanAge = 30 * time.Second
)

// surveys compare GitHub's list of runners with the pods.
type surveys struct {
	running   bool
	startedAt time.Time
	endedAt   time.Time
	// serial is the last launch before the last survey that worked.
	serial int
	// The reasons for the next one.
	due, suspicion, lapsing bool
	// fruitless counts surveys in a row that suspicion asked for in vain.
	fruitless int
	// orphans are the registrations without a pod that the last survey saw, and since when.
	orphans map[string]time.Time
}

func (p *planner) survey() {
	s := &p.surveys
	if s.running || !p.open {
		return
	}
	wait := emptySurvey
	if len(p.byName) > 0 || p.serial > s.serial {
		wait = routineSurvey
	}
	if s.lapsing {
		wait = time.Minute
	}
	if s.due || len(s.orphans) > 0 {
		wait = orphanAge
	}
	if s.suspicion {
		wait = min(wait, pace.Doubled(suspectAfter, s.fruitless, time.Minute))
	}
	if !s.endedAt.IsZero() && !p.reached(s.endedAt.Add(wait)) {
		return
	}
	if s.fruitless++; !s.suspicion || p.now.Sub(s.endedAt) > 2*time.Minute {
		s.fruitless = 0
	}
	s.running, s.startedAt, s.serial = true, p.now, p.serial
	p.do(survey{p.set})
}

func (p *planner) surveyed(e surveyed) {
	s := &p.surveys
	s.running, s.endedAt = false, p.now
	s.due, s.suspicion, s.lapsing = e.err != nil || e.set != p.set, false, false
	if s.due {
		p.passSoon()
		return
	}
	listed := make(map[string]*Sighting, len(e.sightings))
	for i := range e.sightings {
		listed[e.sightings[i].Name] = &e.sightings[i]
	}
	for _, r := range p.runners {
		if r.forgotten || r.launching || r.dead() || r.spent || !p.owns(r) || r.createdAt.After(s.startedAt) {
			continue
		}
		// The list is not trusted on absence.
		if sighting := listed[r.Name]; sighting != nil {
			p.sighted(r, sighting)
		} else {
			r.doubted = true
		}
		p.touch(r)
	}
	p.sweep(e.sightings)
}

// sweep removes registrations of ours that have lost their pod. It is the
// riskiest act, so they must be of our set and prefix, be seen twice while we
// hold the session, and have no pod by an uncached read.
func (p *planner) sweep(sightings []Sighting) {
	before := p.surveys.orphans
	p.surveys.orphans = map[string]time.Time{}
	for _, s := range sightings {
		if !p.open || p.byName[s.Name] != nil || !strings.HasPrefix(s.Name, p.settings.NamePrefix) {
			continue
		}
		switch first, seen := before[s.Name]; {
		case !seen:
			p.surveys.orphans[s.Name] = p.now
		case p.now.Sub(first) < orphanAge:
			p.surveys.orphans[s.Name] = first
		default:
			p.touch(p.add(&runner{
				Registration: Registration{Set: p.set, ID: s.ID, Name: s.Name},
				launchedAt:   first, createdAt: p.now, endedAt: p.now,
				gone: true, judged: true, leaving: orphaned,
			}))
		}
	}
}

func (p *planner) lookedUp(r *runner, e lookedUp) {
	r.lookingUp, r.lookedUpAt = false, p.now
	switch {
	case e.err != nil:
		p.surveys.due = true
	case r.dead() || r.spent:
	case e.sighting != nil:
		p.sighted(r, e.sighting)
	case r.busy():
		r.completedAt = p.now
	case r.absentAt.IsZero():
		r.absentAt, p.surveys.fruitless = p.now, 0
	}
}

func (p *planner) sighted(r *runner, s *Sighting) {
	r.sightedAt, r.online = p.now, s.Online
	switch {
	case s.Busy == Yes:
		if !r.hadJob() {
			p.surveys.fruitless = 0
		}
		p.holdsJob(r)
	case r.busy():
		// The job may have passed it by. Asking to deregister is the only sure test.
		if (s.Busy == No || r.job == nil || p.demand.statistics.Running < p.tally.seats()) && p.now.Sub(r.busyAt) >= lateNews {
			r.leave(finished)
		}
	case r.hadJob() || !r.started():
	case s.Online == Yes && (!r.passed[startup] || p.gates[startup].reason == notice.NeverConnected):
		p.startWorked(r)
	}
	if s.Busy == Unknown && r.started() && !r.hadJob() && p.idleBesideJobs(r, suspectAfter) {
		r.suspectedAt = p.now
	}
}

// idleBesideJobs reports whether r has seemed idle for so long while jobs were unaccounted for.
func (p *planner) idleBesideJobs(r *runner, span time.Duration) bool {
	return !p.demand.waitingSince.IsZero() && p.lasted(later(r.startedAt, p.demand.waitingSince), span)
}

// suspectIdle asks why an idle runner takes no job, and acts on the answer.
func (p *planner) suspectIdle(r *runner) {
	if p.idleBesideJobs(r, suspectAfter) {
		p.surveys.suspicion = true
	}
	limit := p.starts.connectLimit()
	if r.online == No && p.lasted(r.startedAt, limit) && r.sightedAt.Sub(r.startedAt) < limit {
		r.doubted, r.online = true, Unknown
		return
	}
	confirmed := r.sightedAt.After(p.demand.waitingSince) && !r.lookingUp
	switch {
	case r.online == No && r.sightedAt.Sub(r.startedAt) >= limit,
		r.online == Unknown && confirmed && p.demand.named > 0 && p.idleBesideJobs(r, limit):
		p.startFailed(r, notice.NeverConnected, fmt.Sprintf("it runs, but is not connected to GitHub after %v", limit))
	case r.online != No && confirmed && p.idleBesideJobs(r, discountAfter):
		p.discount()
	}
}
