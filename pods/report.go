package pods

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxReportBytes = 4096 // the kubelet's own limit
	maxReportText  = 300
	outdatedExit   = 7
)

// Report is what a runner container said of its end. The job can write all of it: it explains, and proves nothing.
type Report struct {
	// Supervised says that the entry wrote it. Otherwise it is drawn from the end of the container's output.
	Supervised bool
	// Logged says that the entry found the runner's log. Only then do a false Listened and RanJob mean anything.
	Logged   bool
	Exit     int // of the command; run.sh turns most failures into 0
	Listened bool
	RanJob   bool
	JobName  string
	// JobResult is the runner's word, such as "Succeeded", "Failed" or "Canceled"; empty if the job did not end.
	JobResult string
	// Aborted says that the entry stopped a job that outlasted the grace period.
	Aborted  bool
	Outdated bool
	// Error is the runner's last error, or else the last line of unsupervised output: one short printable line.
	Error string
}

var (
	reportHeader = regexp.MustCompile(`^dayfly exit=(\d{1,3}) sigterm=1? stop=(idle|deadline|relaunch|) logs=(\d+)\n`)
	tracePrefix  = regexp.MustCompile(`^\[[^\]]*\] `)
	statusLine   = regexp.MustCompile(`^(?:WRITE LINE: )?[\d-]+ [\d:]+Z: (?:(Listening for Jobs)|Running job: (.*)|Job (.*) completed with result: ([A-Za-z]{1,30}))$`)
)

// ParseReport reads a runner container's termination message.
func ParseReport(terminationMessage string) Report {
	text := terminationMessage[:min(len(terminationMessage), maxReportBytes)]
	var report Report
	if header := reportHeader.FindStringSubmatch(text); header != nil {
		report = Report{Supervised: true, Logged: header[3] != "0", Aborted: header[2] == "deadline"}
		report.Exit, _ = strconv.Atoi(header[1])
	}
	var lastOutput string
	for line := range strings.Lines(text) {
		line = tracePrefix.ReplaceAllString(strings.TrimSpace(line), "")
		if status := statusLine.FindStringSubmatch(line); status != nil {
			report.Listened = true
			if status[1] == "" {
				report.RanJob, report.JobName, report.JobResult = true, printable(status[2]+status[3]), status[4]
			}
		} else if problem, ok := strings.CutPrefix(line, "WRITE ERROR: "); ok {
			report.Error = printable(problem)
		} else if !report.Supervised && line != "" && line != "Exiting runner..." {
			lastOutput = line
		}
	}
	report.Error = cmp.Or(report.Error, printable(lastOutput))
	report.Outdated = !report.RanJob &&
		(report.Exit == outdatedExit && report.Logged || strings.Contains(text, "is deprecated and cannot receive messages"))
	return report
}

func printable(text string) string {
	runes := []rune(text)
	runes = runes[:min(len(runes), maxReportText)]
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = ' '
		}
	}
	return strings.TrimSpace(string(runes))
}
