package ephemeral

import (
	"errors"
	"fmt"
	"time"

	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pace"
)

const (
	// GitHub allows 100 concurrent calls.
	maxLaunching = 100
	// Fewer failures in a row than this are chance, unless the server names a cause.
	chanceStreak = 5
	// throttleWait is the wait after a refusal that names none.
	throttleWait = 15 * time.Second
)

// launchOne starts a runner, unless something holds launches back.
func (p *planner) launchOne() bool {
	inFlight := maxLaunching
	if p.quota.Limited {
		inFlight = min(inFlight, max(1, p.quota.Pods))
	}
	if p.cautious() {
		inFlight = min(inFlight, max(1, cautiousLimit-p.capacity.registrations.count(p.now, registrationWindow)))
	}
	if p.tally.launching >= inFlight {
		return false
	}
	for i := range p.gates {
		if g := &p.gates[i]; !p.reached(g.closedUntil) || g.narrowed() && p.tally.onTrial[i] >= g.width {
			return false
		}
	}
	p.serial++
	name := runnerName(p.settings.NamePrefix, p.settings.Seed, p.serial)
	if p.byName[name] != nil {
		return p.launchOne()
	}
	r := p.add(&runner{
		Registration: Registration{Set: p.set, Name: name},
		template:     p.nextTemplate(),
		templateHash: p.settings.TemplateHash,
		serial:       p.serial,
		launchedAt:   p.now,
		launching:    true,
	})
	p.recount(r)
	p.do(launch{
		Order:    Order{Registration: r.Registration, Template: r.template, Avoid: p.avoidedNodes()},
		rehearse: p.gates[admission].narrowed() || p.quota.spent(),
	})
	return true
}

// runnerName gives each serial of one seed a name of its own.
func runnerName(prefix string, seed uint64, serial int) string {
	const (
		alphabet = "bcdfghjklmnpqrstvwxz2456789" // no vowels, so no words
		base     = uint64(len(alphabet))
		names    = base * base * base * base * base * base
		stride   = 239_439_029 // shares no factor with names
	)
	n := (seed%names + uint64(serial)%names*stride) % names
	name := []byte(prefix)
	for range 6 {
		name, n = append(name, alphabet[n%base]), n/base
	}
	return string(name)
}

func (p *planner) launched(r *runner, e launched) {
	r.launching, r.createdAt, p.capacity.launchedAt = false, p.now, p.now
	if e.stage == creating {
		r.ID = e.id
		p.pass(registration, r)
		p.registered()
	}
	if e.uid != "" {
		r.uid = e.uid
	}
	if e.err == nil {
		p.pass(admission, r)
		p.tellOf(r, Fact{Kind: RunnerLaunched, Took: p.now.Sub(r.launchedAt)})
		return
	}

	refusal, refused := errors.AsType[*RefusalError](e.err)
	if !refused {
		refusal = &RefusalError{Reason: notice.KubernetesFailing, Err: e.err}
		if e.stage == registering {
			refusal.Reason = notice.RegistrationFailing
		}
	}
	r.leave(failed)
	r.spent = e.stage == rehearsing || e.stage == registering && refused
	if r.uid == "" {
		r.gone, r.endedAt, r.judged = true, p.now, true
	}
	if e.stage != rehearsing {
		p.tellOf(r, Fact{Kind: RunnerFailed, Reason: refusal.Reason, Detail: e.err.Error()})
	}
	if e.stage == registering {
		p.registrationFailed(r, refusal)
	} else {
		p.admissionFailed(r, refusal, refused, e.uid != "")
	}
}

func (p *planner) registrationFailed(r *runner, refusal *RefusalError) {
	g := &p.gates[registration]
	if !g.judges(r) {
		return
	}
	pause := pace.Doubled(time.Second, g.trips, 10*time.Second)
	if g.streak++; refusal.Reason == notice.RateLimited {
		p.capacity.throttledAt, pause = p.now, throttleWait
	} else if g.streak < chanceStreak {
		return
	}
	if refusal.Wait > 0 {
		pause = refusal.Wait
	}
	p.blame(registration, refusal.Reason, fmt.Sprintf("GitHub registers no runner: %v", refusal))
	p.trip(registration, pause)
}

func (p *planner) admissionFailed(r *runner, refusal *RefusalError, named, podCreated bool) {
	g := &p.gates[admission]
	if !g.judges(r) {
		return
	}
	// A busy API server drops a call now and then, and widening again takes five rounds of launches.
	if g.streak++; !named && g.streak < chanceStreak {
		return
	}
	pause := pace.Doubled(250*time.Millisecond, g.trips, 4*time.Second)
	if podCreated {
		// No dry run foresaw this, so each try costs a registration.
		pause = pace.Doubled(time.Second, g.trips, 15*time.Second)
	}
	g.spendsRegistrations = podCreated
	p.blame(admission, refusal.Reason, fmt.Sprintf("Kubernetes takes no runner pod: %v", refusal))
	p.trip(admission, pause)
}

// roomAppeared cuts short the wait for quota.
func (p *planner) roomAppeared() {
	if g := &p.gates[admission]; g.reason == notice.QuotaExceeded && !g.spendsRegistrations {
		// The quota controller needs a moment to count.
		g.trips, g.closedUntil = 0, earlier(g.closedUntil, p.now.Add(50*time.Millisecond))
	}
}
