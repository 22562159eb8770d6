package ephemeral

import (
	"fmt"
	"slices"
	"time"

	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pace"
)

const (
	// Fewer failed starts in a row only pause their own replacements.
	startStreak = 3
	startPause  = 2 * time.Second

	nodeStreak  = 2
	nodeMemory  = 10 * time.Minute
	maxBadNodes = 20

	// firstConnectLimit doubles with each miss, in case a start-up script is merely slow.
	firstConnectLimit = 3 * time.Minute
)

// starts is what failed and good starts have taught.
type starts struct {
	// lastLife is how long the last runner that failed had run.
	lastLife      time.Duration
	connectLimits int
	nodes         []nodeRecord
	// goodNodes are the last two nodes on which a runner worked.
	goodNodes [2]string
}

type nodeRecord struct {
	name     string
	failures int
	failedAt time.Time
	// avoidedFrom is the first serial that was told to avoid it; 0 while it is not avoided.
	avoidedFrom int
}

// provingTime is how long an idle runner must live to count as a good start.
func (s *starts) provingTime() time.Duration {
	return min(max(10*time.Second, 2*s.lastLife), 2*time.Minute)
}

func (s *starts) connectLimit() time.Duration {
	return pace.Doubled(firstConnectLimit, s.connectLimits, 8*firstConnectLimit)
}

func (p *planner) startFailed(r *runner, reason notice.Reason, detail string) {
	r.leave(failed)
	r.pausedUntil = p.now.Add(startPause)
	p.tellOf(r, Fact{Kind: RunnerFailed, Reason: reason, Detail: detail})
	g := &p.gates[startup]
	if reason != notice.RunnerOutdated && p.blameNode(r, detail) || r.serial > 0 && !g.judges(r) {
		return
	}
	if r.started() {
		p.starts.lastLife = p.now.Sub(r.startedAt)
	}
	p.blame(startup, reason, fmt.Sprintf("Runner %s failed to start: %s", r.Name, detail))
	if g.streak++; g.streak < startStreak {
		return
	}
	if reason == notice.NeverConnected {
		p.starts.connectLimits++
	}
	pause := pace.Doubled(startPause, g.trips, 10*time.Second)
	if g.trips >= 20 {
		pause = 30 * time.Second
	}
	p.trip(startup, pause)
}

// startSettled opens the gate for a runner that has lived a while. Only a job proves more.
func (p *planner) startSettled(r *runner) {
	r.passed[startup] = true
	if g := &p.gates[startup]; g.judges(r) && g.reason != notice.NeverConnected {
		g.width, g.reason, g.troubleSince = 0, "", time.Time{}
		p.nodeWorks(r.node())
	}
}

// startWorked records a runner that is known to have connected.
func (p *planner) startWorked(r *runner) {
	p.pass(startup, r)
	p.nodeWorks(r.node())
	if g := &p.gates[startup]; g.judges(r) {
		g.width, g.closedUntil = 0, time.Time{}
		p.starts.lastLife = 0
		if !r.started() || p.now.Sub(r.startedAt) < firstConnectLimit {
			p.starts.connectLimits = 0
		}
	}
	if r.serial > 0 {
		p.backlogReleased(later(r.launchedAt, r.startedAt))
	}
}

func (p *planner) nodeWorks(node string) {
	s := &p.starts
	if node != "" && node != s.goodNodes[0] {
		s.goodNodes = [2]string{node, s.goodNodes[0]}
	}
	s.nodes = slices.DeleteFunc(s.nodes, func(n nodeRecord) bool { return n.name == node })
}

// blameNode reports whether a failed start is its node's fault, and so no reason to hold other launches back.
func (p *planner) blameNode(r *runner, detail string) bool {
	s, name := &p.starts, r.node()
	i := slices.IndexFunc(s.nodes, func(n nodeRecord) bool { return n.name == name })
	if name == "" || i < 0 && len(s.nodes) == maxBadNodes {
		return false
	}
	if i < 0 {
		i, s.nodes = len(s.nodes), append(s.nodes, nodeRecord{name: name})
	}
	node := &s.nodes[i]
	node.failures++
	node.failedAt = p.now
	othersWork := slices.ContainsFunc(s.goodNodes[:], func(good string) bool {
		return good != "" && !slices.ContainsFunc(s.nodes, func(n nodeRecord) bool { return n.name == good })
	})
	if node.avoidedFrom == 0 && node.failures >= nodeStreak {
		// Even with no good node known, another is the better bet.
		node.avoidedFrom = p.serial + 1
		if othersWork {
			p.report(notice.BadNode, r.Name, fmt.Sprintf("Runners fail on node %s but work elsewhere; the last: %s", name, detail))
		}
	}
	return othersWork && r.serial < node.avoidedFrom
}

func (p *planner) avoidedNodes() []string {
	s := &p.starts
	s.nodes = slices.DeleteFunc(s.nodes, func(n nodeRecord) bool { return p.now.Sub(n.failedAt) >= nodeMemory })
	var names []string
	for _, n := range s.nodes {
		if n.avoidedFrom > 0 {
			names = append(names, n.name)
		}
	}
	return names
}
