package status

import (
	"bytes"
	"compress/gzip"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
	"unicode"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pods"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

func lease(acquired, renewed time.Duration) *coordinationv1.Lease {
	return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("listener-a_123"), LeaseDurationSeconds: new(int32(15)),
		AcquireTime: new(metav1.NewMicroTime(noon.Add(-acquired))), RenewTime: new(metav1.NewMicroTime(noon.Add(-renewed))),
	}}
}

func report(old time.Duration, edit func(*Term), reasons ...notice.Reason) *Report {
	r := &Report{At: noon.Add(-old), Subject: Subject{Listener: "listener-a"}}
	for _, reason := range reasons {
		r.Conditions = append(r.Conditions, notice.Notice{Reason: reason, Cause: "The cause of " + string(reason), Cure: reason.Cure()})
	}
	term := &Term{LastPoll: r.At, Snapshot: ephemeral.Snapshot{Summary: ephemeral.Summary{SessionOpen: true, MaxRunners: 2}}}
	if edit != nil {
		edit(term)
	}
	r.Summary, r.Waiting, r.Why = term.Snapshot.Summary, term.Snapshot.Waiting, Explain(term, r.Conditions, r.At)
	return r
}

func oneWaits(t *Term) {
	t.Snapshot.WaitingJobs, t.Snapshot.Waiting = 1, []ephemeral.WaitingJob{{Job: ephemeral.Job{Key: "a"}}}
}

func runningPod(jobKey string) *corev1.Pod {
	pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
		{Name: pods.RunnerContainer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(noon)}}},
	}}}
	if jobKey != "" {
		pod.Labels, pod.Annotations = map[string]string{pods.LabelBusy: "true"}, map[string]string{pods.KeyJobKey: jobKey}
	}
	return pod
}

func TestWhy(t *testing.T) {
	held := lease(time.Hour, time.Second)
	unpullable := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
		{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "no such tag"}}},
	}}}
	for name, c := range map[string]struct {
		evidence
		reason notice.Reason
		says   string
	}{
		"idle":                       {evidence{lease: held, leader: report(time.Minute, nil)}, NothingWaits, "No job"},
		"a remark is no answer":      {evidence{lease: held, leader: report(0, oneWaits, notice.FallbackInUse)}, RunnersStarting, "1 job waits"},
		"a runner is up":             {evidence{lease: held, leader: report(0, oneWaits), runners: []*corev1.Pod{runningPod("")}}, AwaitingGitHub, "idle runner"},
		"the job has since started":  {evidence{lease: held, leader: report(0, oneWaits), runners: []*corev1.Pod{runningPod("a")}}, NothingWaits, ""},
		"full since the report":      {evidence{lease: held, leader: report(0, nil), runners: []*corev1.Pod{runningPod("a"), runningPod("b")}}, notice.AtMaxRunners, "is 2"},
		"no longer full":             {evidence{lease: held, leader: report(0, func(t *Term) { t.Snapshot.RunningJobs = 2 }, notice.AtMaxRunners)}, NothingWaits, ""},
		"the cause before an effect": {evidence{lease: held, leader: report(0, oneWaits, notice.RegistrationFailing, notice.CredentialsRejected)}, notice.CredentialsRejected, "1 job waits: The cause"},
		"drained":                    {evidence{lease: held, leader: report(0, func(t *Term) { t.Snapshot.MaxRunners = 0 })}, Drained, "maxRunners is 0"},
		"silent polls":               {evidence{lease: held, leader: report(0, func(t *Term) { t.LastPoll = noon.Add(-time.Hour) })}, PollStalled, "60m"},
		"a lapsed Lease":             {evidence{lease: lease(time.Hour, time.Minute), leader: report(time.Minute, nil, notice.QuotaExceeded)}, ListenerDown, "60s ago"},
		"a listener never started":   {evidence{listeners: []*corev1.Pod{unpullable}}, ListenerDown, "no such tag"},
		"an old report":              {evidence{lease: held, leader: report(10*time.Minute, nil)}, StaleData, "10m old"},
		"a damaged report":           {evidence{lease: held, unreadable: errors.New("damaged")}, StaleData, "damaged"},
		"a takeover":                 {evidence{lease: lease(time.Second, 0), leader: report(20*time.Second, nil)}, NoSession, ""},
		"Leases may not be read":     {evidence{leaseHidden: true, leader: report(time.Minute, nil)}, NothingWaits, ""},
		"nor is there a new report":  {evidence{leaseHidden: true, leader: report(time.Hour, nil)}, ListenerDown, ""},
		"a broken upgrade":           {evidence{lease: held, leader: report(0, nil), candidate: report(0, nil, notice.CredentialsRejected)}, NothingWaits, "does not lead: The cause of CredentialsRejected"},
		"an upgrade that never runs": {evidence{lease: held, leader: report(0, nil), listeners: []*corev1.Pod{unpullable}}, NothingWaits, "no such tag"},
		"an old complaint":           {evidence{candidate: report(time.Hour, nil, notice.CredentialsRejected)}, ListenerDown, ""},
	} {
		overview := assemble(map[releaseKey]*evidence{{"ci", "linux"}: &c.evidence}, noon)
		var text strings.Builder
		if err := overview.WriteText(&text, TextStyle{}); err != nil || overview.ScaleSets[0].Why.Reason != c.reason || !strings.Contains(text.String(), c.says) {
			t.Errorf("%s: want %s and %q, got %v\n%s", name, c.reason, c.says, err, &text)
		}
	}
}

func TestEveryReasonIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../docs/operating.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, reason := range append(notice.Reasons(), NothingWaits, RunnersStarting, AwaitingGitHub, Drained, NoSession, PollStalled, ListenerDown, StaleData) {
		if !bytes.Contains(page, []byte("`"+reason+"`")) {
			t.Errorf("docs/operating.md lacks %s; if it holds jobs up, rank it in why.go too", reason)
		}
	}
}

func TestReportOfTheFirstReleaseOpens(t *testing.T) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, writeErr := writer.Write([]byte(`{"scaleSet":"linux","configUrl":"https://github.example/acme","listener":"a","home":"ci","at":"2027-01-04T12:00:00Z",
		"sessionId":"s1","summary":{"sessionOpen":true,"maxRunners":9,"waitingJobs":1},"fromALaterRelease":[1],
		"why":{"reason":"NewReason","level":"failing","sentence":"Something new."},
		"waiting":[{"job":{"owner":"acme","repository":"shop","runId":7,"name":"build"},"since":"2027-01-04T11:59:00Z"}],
		"history":{"failures":[{"at":"2027-01-04T11:58:00Z","reason":"Evicted","cause":"Drained","count":2}]}}`))
	closeErr := writer.Close()
	r, err := decodeReport(packed.Bytes())
	if err := errors.Join(writeErr, closeErr, err); err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	_ = assemble(map[releaseKey]*evidence{{"ci", "linux"}: {leader: r, lease: lease(time.Hour, 0)}}, noon).WriteText(&text, TextStyle{})
	for _, want := range []string{"Something new. [NewReason]", "s1", "max 9", "https://github.example/acme/shop/actions/runs/7   acme/shop: build", "Drained. (2 times)"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}

func get(handler http.Handler, method, address string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequest(method, address, nil))
	return reply
}

// Whoever may write the ConfigMap or a pod chooses all these texts.
func TestAnyTextStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom([]string{"", "javascript://x/%0a"}).Draw(t, "start") + rapid.StringN(0, 1000, -1).Draw(t, "text") + "\x1b[2J\n\"'><blink>"
		job := ephemeral.Job{Owner: text, Repository: text, Name: text, RunID: 1}
		reason := notice.Reason(text)
		r := &Report{
			Subject: Subject{text, text, text, []string{text}, text, text, text}, At: noon, SessionID: text, Why: Why{reason, Level(text), text, text},
			Summary: ephemeral.Summary{SessionOpen: true}, Waiting: []ephemeral.WaitingJob{{Job: job, Since: noon}},
			Lost:       []ephemeral.RunnerView{{Name: text, State: ephemeral.State(text), Node: text, Job: &job, Reason: reason, Detail: text}},
			Conditions: []notice.Notice{{Reason: reason + "2", Cause: text, Cure: text}},
			History: History{
				Runs:     []Run{{Runner: text, Job: job, Launched: noon, Ended: noon, Result: text}},
				Failures: []Failure{{Reason: reason, Cause: text, Cure: text, Runner: text, Job: job}},
				Episodes: []Episode{{Reason: reason, Cause: text, From: noon}},
			},
		}
		overview := assemble(map[releaseKey]*evidence{{"ci", "linux"}: {leader: r, lease: lease(time.Hour, 0)}}, noon)
		var terminal strings.Builder
		_ = overview.WriteText(&terminal, TextStyle{})
		if out := terminal.String(); strings.Count(out, "\n") != 18 || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
			t.Fatalf("the terminal gets %d lines: %q", strings.Count(out, "\n"), out)
		}
		page := get(Page(func() (Overview, error) { return overview, nil }), http.MethodGet, "http://localhost/")
		if body := page.Body.String(); page.Code != http.StatusOK || strings.Contains(body, "<blink") || strings.Contains(body, `href="javascript`) {
			t.Fatalf("the page is %d: %s", page.Code, body)
		}
	})
}

func TestPageIsReadOnlyAndLocal(t *testing.T) {
	page := Page(func() (Overview, error) { return Overview{}, errors.New("no route") })
	for _, c := range []struct {
		method, address string
		code            int
	}{
		{http.MethodGet, "http://127.0.0.1:8484/", http.StatusOK},
		{http.MethodGet, "http://[::1]:8484/page.css", http.StatusOK},
		{http.MethodGet, "http://localhost/status.json", http.StatusBadGateway},
		{http.MethodPost, "http://localhost/", http.StatusMethodNotAllowed},
		{http.MethodGet, "http://localhost.example/", http.StatusMisdirectedRequest},
	} {
		if code := get(page, c.method, c.address).Code; code != c.code {
			t.Errorf("%s %s gives %d, want %d", c.method, c.address, code, c.code)
		}
	}
	if body := get(page, http.MethodGet, "http://localhost/").Body.String(); !strings.Contains(body, "stale: no route") {
		t.Errorf("the page hides a failed read:\n%s", body)
	}
}

func TestHistoryJoinsWhatBelongsTogether(t *testing.T) {
	var c chronicle
	job := ephemeral.Job{Name: "build", StartedAt: noon.Add(2 * time.Second)}
	c.fact(ephemeral.Fact{Kind: ephemeral.RunnerLaunched, At: noon, Runner: "a"})
	c.fact(ephemeral.Fact{Kind: ephemeral.JobStarted, At: noon.Add(50 * time.Second), Runner: "a", Job: job})
	c.fact(ephemeral.Fact{Kind: ephemeral.JobLost, At: noon.Add(time.Minute), Runner: "a", Job: job, Reason: notice.Evicted})
	c.incidents([]notice.Notice{{Reason: notice.Evicted, Runner: "a", Cause: "Runner a was evicted", Since: noon.Add(time.Minute)}})
	c.fact(ephemeral.Fact{Kind: ephemeral.JobCompleted, At: noon.Add(time.Hour), Runner: "a", Job: job, Result: "failed"})
	if len(c.Runs) != 1 || c.Runs[0].JobStarted != job.StartedAt || c.Runs[0].Ended != noon.Add(time.Minute) || c.Runs[0].Result != "failed" {
		t.Errorf("runs: %+v", c.Runs)
	}
	for i := range 50 {
		c.fact(ephemeral.Fact{Kind: ephemeral.RunnerFailed, Runner: string(rune('A' + i + 100)), Reason: notice.StartFailing, Detail: "exit 2"})
	}
	if f := c.Failures; len(f) != 2 || f[0].Job != job || f[0].Cause != "Runner a was evicted" || f[1].Count != 50 {
		t.Errorf("failures: %+v", f)
	}
}
