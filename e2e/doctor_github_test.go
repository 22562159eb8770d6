package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dayfly-ci/dayfly/doctor"
	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/rig"
)

func (p *patient) expectFinding(check string, verdict doctor.Verdict, says string) {
	p.t.Helper()
	findings, _ := p.examine()
	if !slices.ContainsFunc(findings, func(f doctor.Finding) bool {
		return f.Check == check && f.Verdict == verdict && strings.Contains(f.Detail, says)
	}) {
		p.t.Errorf("want %s %s with %q in %+v", check, verdict, says, findings)
	}
}

func TestDoctorTakesGitHubsWordOnARunnerVersion(t *testing.T) {
	t.Parallel()
	in := func(days int) time.Time { return time.Now().UTC().AddDate(0, 0, days) }
	releases := []fakegithub.RunnerRelease{
		{Version: "2.329.0", Published: in(-120), Retires: in(-20)},
		{Version: "2.330.0", Published: in(-90), Retires: in(10)},
		{Version: "2.331.0", Published: in(-50)},
		{Version: "2.331.1", Published: in(-45)},
		{Version: "2.332.0", Published: in(-3)},
	}
	p := &patient{t: t, Rig: rig.Prepare(t, rig.Options{GitHub: fakegithub.Options{RunnerReleases: releases}})}
	p.image("2.329.0")
	p.expectFinding("runner version", doctor.Failed, "refused it since "+releases[0].Retires.Format(time.DateOnly))
	p.image("2.330.0")
	p.expectFinding("runner version", doctor.Warning, "refuses it from "+releases[1].Retires.Format(time.DateOnly))
	p.image("2.331.0")
	p.expectFinding("runner version", doctor.Failed, "superseded on "+releases[3].Published.Format(time.DateOnly))
}

func TestDoctorKnowsWhetherAnOrganizationsTokenMayRerun(t *testing.T) {
	t.Parallel()
	p := &patient{t: t, Rig: rig.Prepare(t, rig.Options{Values: "rerun: {enabled: true}"})}
	p.expectFinding("credentials", doctor.OK, "only a re-run can show")
	p.token(fakegithub.Rights{OAuthScopes: "admin:org"})
	p.expectFinding("credentials", doctor.Failed, "may not re-run jobs")
	p.token(fakegithub.Rights{OAuthScopes: "admin:org, repo"})
	p.expectFinding("credentials", doctor.OK, "and re-run jobs")
}
