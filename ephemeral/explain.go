package ephemeral

import (
	"fmt"
	"slices"

	"github.com/dayfly-ci/dayfly/notice"
)

// explain raises and clears the conditions that keep jobs waiting.
func (p *planner) explain() {
	holding := make([]notice.Reason, 0, 16)
	hold := func(reason notice.Reason, holds bool) {
		if holds {
			holding = append(holding, reason)
		}
	}
	for i := range p.gates {
		hold(p.gates[i].reason, p.gates[i].reason != "")
	}
	for i, reason := range obstacles {
		hold(reason, p.tally.obstructed[i] > 0)
	}
	hold(notice.JobPodWaiting, p.jobPodsWait())
	hold(notice.FallbackInUse, p.fallback.template > 0)
	hold(notice.StatisticsWrong, p.demand.overcount > 0 || p.demand.zeroed)
	hold(notice.RunnerOutOfReach, p.tally.outOfReach > 0)
	hold(p.explainLimit())
	hold(notice.QuotaExceeded, p.explainQuota())

	for reason := range p.raised {
		if !slices.Contains(holding, reason) {
			delete(p.raised, reason)
			p.pending.cleared = append(p.pending.cleared, reason)
		}
	}
	// Raising again renews the Event of a lasting condition.
	renew := len(holding) > 0 && p.lastPass.Equal(p.now)
	for _, reason := range holding {
		if cause := p.causes[reason]; p.raised[reason] != cause || renew {
			p.raised[reason] = cause
			p.pending.raised = append(p.pending.raised, notice.Notice{Reason: reason, Cause: cause})
		}
	}
}

// explainQuota covers a quota that the capacity heeds so well that no pod is refused.
func (p *planner) explainQuota() bool {
	full := p.open && p.quota.spent() && p.room() > 0 && p.jobs() >= p.capacity.advertised
	if full && p.raised[notice.QuotaExceeded] == "" && p.gates[admission].reason != notice.QuotaExceeded {
		p.causes[notice.QuotaExceeded] = "The namespace's quota admits no more runner pods, so further jobs wait"
	}
	return full
}

// explainLimit covers the jobs beyond a full set too, of which GitHub says nothing.
func (p *planner) explainLimit() (notice.Reason, bool) {
	limit, reason := p.limit(), notice.AtMaxRunners
	if limit < p.maxRunners {
		reason = notice.QuotaExceeded
	}
	full := p.open && !p.settings.Retiring && (p.jobs()-p.tally.roles[lost] >= limit || p.waiting() > p.room())
	if full && (p.raised[reason] == "" || p.lastPass.Equal(p.now)) {
		p.causes[reason] = fmt.Sprintf("The scale set has as many jobs as maxRunners allows, %d, so any further job waits", limit)
		if limit < p.maxRunners {
			p.causes[reason] = fmt.Sprintf("The quota has room for %d runners with their job pods, so further jobs wait", limit)
		} else if limit == 0 {
			p.causes[reason] = "maxRunners is 0, so jobs wait"
		}
	}
	return reason, full
}
