package pods

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
)

var reportCases = map[string]Report{
	"": {},
	"dayfly exit=0 sigterm= stop= logs=1\n" +
		"[2027-01-01 10:00:00Z INFO Terminal] WRITE LINE: 2027-01-01 10:00:00Z: Listening for Jobs\n" +
		"[2027-01-01 10:00:09Z INFO Terminal] WRITE LINE: 2027-01-01 10:00:09Z: Job a \x1b[31mb completed with result: Failed\r\n": {
		Supervised: true, Logged: true, Listened: true, RanJob: true, JobName: "a  [31mb", JobResult: "Failed",
	},
	"dayfly exit=143 sigterm=1 stop=idle logs=0\n":     {Supervised: true, Exit: 143},
	"dayfly exit=143 sigterm=1 stop=deadline logs=0\n": {Supervised: true, Exit: 143, Aborted: true},
	"dayfly exit=7 sigterm= stop= logs=1\n":            {Supervised: true, Logged: true, Exit: 7, Outdated: true},
	// Some other program's 7.
	"dayfly exit=7 sigterm= stop= logs=0\n": {Supervised: true, Exit: 7},
	"dayfly exit=0 sigterm= stop= logs=1\nWRITE LINE: 2027-01-01 10:00:00Z: Running job: is deprecated and cannot receive messages\n": {
		Supervised: true, Logged: true, Listened: true, RanJob: true, JobName: "is deprecated and cannot receive messages",
	},
	"ut mid-line\nMust not run interactively with sudo\nExiting runner...\n": {Error: "Must not run interactively with sudo"},
	strings.Repeat("é", 1<<20): {Error: strings.Repeat("é", maxReportText)},
}

func TestParseReport(t *testing.T) {
	for message, want := range reportCases {
		if got := ParseReport(message); got != want {
			t.Errorf("%.200q:\n got %+v\nwant %+v", message, got, want)
		}
	}
}

func FuzzParseReport(f *testing.F) {
	for message := range reportCases {
		f.Add(message[:min(len(message), maxReportBytes+1)])
	}
	f.Fuzz(func(t *testing.T, message string) {
		report := ParseReport(message)
		for _, text := range []string{report.JobName, report.JobResult, report.Error} {
			unprintable := strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
			if unprintable || !utf8.ValidString(text) || utf8.RuneCountInString(text) > maxReportText {
				t.Errorf("not one short printable line: %q", text)
			}
		}
		if report.RanJob && (report.Outdated || !report.Listened) || report.Logged && !report.Supervised {
			t.Errorf("contradicts itself: %+v", report)
		}
	})
}

func TestSuperviseLeavesTimeToAbort(t *testing.T) {
	for grace, want := range map[int64]string{3600: "3570", 60: "30", 30: "15", 0: "0"} {
		container := corev1.Container{Command: []string{"run.sh"}, Env: []corev1.EnvVar{{Name: "DAYFLY_DRAIN_SECONDS", Value: "9"}}}
		supervise(&container, grace)
		var got []string
		for _, v := range container.Env {
			if v.Name == "DAYFLY_DRAIN_SECONDS" {
				got = append(got, v.Value)
			}
		}
		if len(got) != 1 || got[0] != want {
			t.Errorf("a grace of %d s drains for %v, want %s", grace, got, want)
		}
	}
}

// Kubernetes turns $$ into $, and $(NAME) into a variable's value.
func TestEntryScriptSurvivesExpansion(t *testing.T) {
	if found := regexp.MustCompile(`\$\$|\$\([\w.-]+\)`).FindString(entryScript); found != "" {
		t.Errorf("the script holds %q", found)
	}
}
