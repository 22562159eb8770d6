//go:build monitoring

package monitoring

import (
	"bytes"
	"flag"
	"fmt"
	"image/png"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/fakenode"
	"github.com/dayfly-ci/dayfly/e2e/rig"
	"github.com/dayfly-ci/dayfly/e2e/tools"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/status"
)

var picture = flag.String("picture", "", "write a picture of the page to this `file`")

func openPage(t *testing.T, r *rig.Rig) (b *browser, address string, stop func()) {
	output, stop := r.Background("status", "--web")
	r.Await("the page's address", func() bool {
		address = regexp.MustCompile(`http://127\.0\.0\.1:\d+/`).FindString(output())
		return address != ""
	})
	b = openBrowser(t, r)
	b.resize(1100, 800)
	b.visit(address)
	return b, address, stop
}

func TestPageFollowsARunAndShowsNamesAsText(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, rig.Options{})
	b, address, stop := openPage(t, r)
	shows := func(text string) {
		t.Helper()
		r.Await("the page to show "+text, func() bool { return strings.Contains(b.text(), text) })
	}
	shows("No scale set was found.")
	cure := r.Node.Inject(fakenode.Fault{Kind: fakenode.Unschedulable})
	r.Start()
	r.AwaitPolling()

	// Each name passes through the lanes of waiting jobs and runners, the table of runners and the failures.
	var jobs []fakegithub.JobID
	for _, name := range rig.AwkwardNames {
		jobs = append(jobs, r.QueueSpec(1, fakegithub.JobSpec{Name: name, Owner: "acme", Repository: "shop", RunID: 7, Duration: time.Hour})...)
	}
	intact := func() {
		t.Helper()
		shows(`<script>document.title="taken"</script>`)
		for _, width := range []int{400, 1100} {
			b.resize(width, 800)
			if state := evaluate[string](b, `[document.title, document.querySelectorAll("main script, main img").length,
				document.documentElement.scrollWidth - innerWidth, /[\0-\b\v-\x1f\x7f-\x9f\u202e]/.test(document.body.textContent)].join()`); state != "dayfly status,0,0,false" {
				t.Errorf("at width %d, the title, injected elements, overflow and control characters are %s", width, state)
			}
		}
	}
	shows(fmt.Sprintf("%d jobs wait:", len(jobs)))
	shows(string(notice.Unschedulable))
	intact()
	cure()
	r.AwaitRunning(jobs)
	r.AwaitProtected(jobs)
	shows(fmt.Sprintf("%d busy", len(jobs)))
	intact()
	link := evaluate[string](b, `document.querySelector(".runners a").href`)
	if link != r.GitHubURL+"/acme/shop/actions/runs/7" {
		t.Errorf("a job links to %s", link)
	}
	r.Doom(jobs...)
	for _, job := range jobs {
		r.Must(r.Node.OOMKill(r.RunnerOf(job)))
	}
	r.Await("all failures", func() bool {
		return evaluate[int](b, `document.querySelectorAll(".failures tr").length`) == len(jobs)+1
	})
	intact()
	if drawn := evaluate[[]string](b, `[...document.querySelectorAll("rect")].filter(bar => bar.getBoundingClientRect().width > 0).map(bar => bar.className.baseVal)`); !slices.Contains(drawn, "wait") ||
		!slices.Contains(drawn, "starting") || !slices.Contains(drawn, "lost") || !slices.Contains(drawn, "reason") {
		t.Errorf("the timeline has the bars %v", drawn)
	}
	if *picture != "" {
		b.resize(1100, 1300)
		tools.Check(t, os.WriteFile(*picture, b.screenshot(), 0o644))
	}

	for _, loaded := range evaluate[[]string](b, `performance.getEntriesByType("resource").map(entry => entry.name)`) {
		if !strings.HasPrefix(loaded, address) {
			t.Errorf("the page loaded %s", loaded)
		}
	}
	if complaints := b.complaints(); len(complaints) > 0 {
		t.Errorf("the console says %v", complaints)
	}
	r.Listener.Stop()
	shows("the listener is down")
	stop()
	shows("this page is stale")
}

// TestPicture plays a morning's work, so its pauses set the scene.
func TestPicture(t *testing.T) {
	if *picture == "" {
		t.Skip("make status-picture runs this")
	}
	r := rig.New(t, rig.Options{Release: "linux", Namespace: "ci", Values: "{minRunners: 1, maxRunners: 10}", GitHub: fakegithub.Options{RoundTrip: 100 * time.Millisecond}})
	queue := func(repository string, lasting time.Duration, names ...string) (jobs []fakegithub.JobID) {
		for i, name := range names {
			jobs = append(jobs, r.QueueSpec(1, fakegithub.JobSpec{Name: name, Owner: "acme", Repository: repository, Duration: lasting * time.Duration(i+2) / 2})...)
		}
		return jobs
	}
	r.AwaitSuccess(queue("shop", 4*time.Second, "lint", "unit tests", "build"))
	full := r.Node.Inject(fakenode.Fault{Kind: fakenode.Unschedulable})
	r.AwaitSuccess(queue("docs", 3*time.Second, "spelling"))
	long := queue("shop", time.Hour, "browser tests", "package")
	time.Sleep(9 * time.Second)
	full()
	r.AwaitRunning(long)
	r.AwaitSuccess(queue("api", 5*time.Second, "lint", "unit tests"))
	r.Doom(long[0])
	r.Must(r.Node.OOMKill(r.RunnerOf(long[0])))
	r.LimitPods(2)
	queue("api", time.Hour, "build", "integration tests", "image")
	r.AwaitStatus("the scene", func(s status.ScaleSet) bool {
		return s.Why.Reason == notice.QuotaExceeded && len(s.History.UnderWay) == 2 && len(s.Waiting) == 2 && time.Since(s.Waiting[0].Since) > 8*time.Second
	})

	b, _, _ := openPage(t, r)
	b.resize(1100, evaluate[int](b, "document.body.scrollHeight"))
	shot, err := png.Decode(bytes.NewReader(b.screenshot()))
	tools.Check(t, err)
	var small bytes.Buffer
	tools.Check(t, (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&small, shot))
	tools.Check(t, os.WriteFile(*picture, small.Bytes(), 0o644))
	for _, job := range r.GitHub.Jobs() {
		r.Doom(job.ID)
	}
}
