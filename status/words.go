package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/notice"
)

// The wording that the terminal and the page share.

func age(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }

func sentence(text string) string { return strings.TrimRight(text, ". ") + "." }

// jobTitle is one short printable line.
func jobTitle(job ephemeral.Job) string {
	const most = 60
	name := cmp.Or(notice.Plain(job.Name, most), "(unnamed job)")
	if job.Repository == "" {
		return name
	}
	return notice.Plain(job.Owner+"/"+job.Repository, most) + ": " + name
}

// field is a labelled line in the head of a scale set.
type field struct{ Label, Text string }

func (s *ScaleSet) fields(now time.Time) []field {
	var fields []field
	if s.ConfigURL != "" {
		serves := s.ConfigURL + ", runs-on " + strings.Join(append([]string{s.Name}, s.Labels...), ", ")
		if s.Group != "" {
			serves += ", in group " + s.Group
		}
		fields = append(fields, field{"Serves", serves})
	}
	return append(fields, field{"Listener", s.listenerText(now)}, field{"Session", s.sessionText()}, field{"Jobs", s.jobsText()}, field{"Runners", s.runnersText()})
}

func (s *ScaleSet) listenerText(now time.Time) string {
	text := "none leads"
	if s.Leader != "" {
		text = s.Leader + " leads"
	}
	if !s.Reported.IsZero() {
		text += ", reported " + age(now.Sub(s.Reported)) + " ago"
		if s.Stale {
			text += " (stale)"
		}
	}
	for _, l := range s.Listeners {
		switch {
		case l.Name == s.Leader:
		case l.Ready:
			text += "; " + l.Name + " stands by"
		case l.Trouble != "" && s.Leader != "": // without a leader, the answer has it
			text += "; " + l.Name + " is not ready: " + l.Trouble
		default:
			text += "; " + l.Name + " is not ready"
		}
	}
	return text
}

func (s *ScaleSet) sessionText() string {
	switch {
	case s.Stale:
		return "unknown"
	case !s.Summary.SessionOpen:
		return "none"
	case s.LastPoll.IsZero():
		return s.SessionID + ", first poll under way"
	}
	return s.SessionID + ", last poll answered " + age(s.Reported.Sub(s.LastPoll)) + " before that report"
}

func (s *ScaleSet) jobsText() string {
	if s.Stale {
		return fmt.Sprintf("%d running; how many wait is unknown", s.Summary.RunningJobs)
	}
	return fmt.Sprintf("%d waiting, %d running", s.Summary.WaitingJobs, s.Summary.RunningJobs)
}

func (s *ScaleSet) runnersText() string {
	var counts []string
	for _, state := range States {
		if n := s.Count(state); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, state))
		}
	}
	text := cmp.Or(strings.Join(counts, ", "), "none")
	switch {
	case s.Stale:
		return text
	case s.Summary.MaxRunners == config.Unlimited:
		return fmt.Sprintf("%s (min %d, no max)", text, s.Summary.MinRunners)
	}
	return fmt.Sprintf("%s (min %d, max %d)", text, s.Summary.MinRunners, s.Summary.MaxRunners)
}

// otherConditions are those that Why does not already tell.
func (s *ScaleSet) otherConditions() []notice.Notice {
	var others []notice.Notice
	for _, n := range s.Conditions {
		if n.Reason != s.Why.Reason {
			others = append(others, n)
		}
	}
	return others
}

// note says what holds a runner up.
func (r *Runner) note() string {
	if r.Reason == "" {
		return notice.Plain(r.Detail, maxName)
	}
	return string(r.Reason) + ": " + notice.Plain(r.Detail, maxName)
}

func (f *Failure) text() string {
	text := sentence(f.Cause)
	if f.Count > 1 {
		text += fmt.Sprintf(" (%d times)", f.Count)
	}
	return text
}
