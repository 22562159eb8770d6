package ephemeral

import (
	"fmt"
	"time"

	"github.com/dayfly-ci/dayfly/notice"
)

// scoutPatience is how long a pod of an earlier template counts as supply while it finds no node.
const scoutPatience = 10 * time.Second

// fallback picks the pod template. While a later one is in use, a scout now
// and then tries an earlier one.
type fallback struct {
	template int
	scoutAt  time.Time
	scouts   int
	// owed says that a job has waited for a scout in vain, so the next launch is not another.
	owed bool
}

func (p *planner) isScout(r *runner) bool {
	return r.template < p.fallback.template && r.pod != nil &&
		r.pod.Obstacle.Reason == notice.Unschedulable && p.lasted(r.blockedAt, scoutPatience)
}

func (p *planner) scoutDue() bool {
	return p.fallback.template > 0 && p.tally.roles[scouting] == 0 && p.reached(p.fallback.scoutAt)
}

func (p *planner) nextTemplate() int {
	f := &p.fallback
	if f.owed || !p.scoutDue() {
		f.owed = false
		return f.template
	}
	f.scoutAt = p.now.Add(p.settings.FallbackAfter)
	f.scouts++
	return (f.scouts - 1) % f.template
}

// considerFallback handles a runner that finds no node.
func (p *planner) considerFallback(r *runner) {
	f := &p.fallback
	switch {
	case r.template == f.template:
		if f.template+1 < p.settings.Templates && p.lasted(r.blockedAt, p.settings.FallbackAfter) {
			p.useTemplate(f.template + 1)
			r.leave(replaced)
		}
	case r.template > f.template:
		r.leave(replaced)
	case p.isScout(r):
		// A scout stays to give the node autoscaler a reason, unless a job needs its place.
		if p.lasted(r.blockedAt, p.settings.FallbackAfter) || p.waiting() > p.room() {
			f.owed = p.waiting() > 0
			r.leave(replaced)
		}
		p.passIn(time.Second)
	}
}

// templateWorks handles a pod that has found a node.
func (p *planner) templateWorks(r *runner) {
	if r.template < p.fallback.template && r.serial > 0 && r.leaving == "" {
		p.useTemplate(r.template)
	}
}

// resumeFallback spares a new listener the wait that its predecessor has had.
func (p *planner) resumeFallback(r *runner) {
	if r.templateHash == p.settings.TemplateHash && r.template > p.fallback.template && r.template < p.settings.Templates {
		p.useTemplate(r.template)
	}
}

func (p *planner) useTemplate(template int) {
	p.fallback = fallback{template: template, scoutAt: p.now.Add(p.settings.FallbackAfter)}
	p.causes[notice.FallbackInUse] = fmt.Sprintf("Runners use fallback template %d, since pods of those before it found no node for %v", template, p.settings.FallbackAfter)
	p.passSoon()
}
