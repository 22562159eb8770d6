//go:build monitoring

package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dayfly-ci/dayfly/e2e/child"
	"github.com/dayfly-ci/dayfly/e2e/controlplane"
	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/fakenode"
	"github.com/dayfly-ci/dayfly/e2e/rig"
	"github.com/dayfly-ci/dayfly/e2e/tools"
	"github.com/dayfly-ci/dayfly/notice"
)

// serve starts a tool on a free loopback port until the test ends, and returns its origin.
func serve(t *testing.T, tool string, args func(port int) []string) string {
	port, err := controlplane.FreePort()
	tools.Check(t, err)
	log := filepath.Join(t.TempDir(), "log")
	process, err := child.StartLogged(exec.Command(tools.Require(t, tool), args(port)...), log)
	tools.Check(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			text, _ := os.ReadFile(log)
			t.Logf("%s wrote:\n%s", tool, text)
		}
	})
	return fmt.Sprintf("http://127.0.0.1:%d", port)
}

// query returns the values that are numbers, and none while Prometheus starts.
func query(t *testing.T, prometheus, expression string) (values []string) {
	response, err := http.PostForm(prometheus+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]json.Number }
		}
	}
	_ = json.NewDecoder(response.Body).Decode(&reply) // NaN is no number, and ends the list
	if reply.Error != "" {
		t.Fatalf("%s: %s", expression, reply.Error)
	}
	for _, sample := range reply.Data.Result {
		if sample.Value[1] != "" {
			values = append(values, sample.Value[1].String())
		}
	}
	return values
}

func TestPrometheusScrapesARun(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{})
	leader, dir := r.Listener, t.TempDir()
	standby := r.Start()
	rules := writeAlerts(t, dir, r.Release, r.Namespace)
	tools.Check(t, os.WriteFile(filepath.Join(dir, "prometheus.yaml"), fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [alerts.yaml]
scrape_configs: [{job_name: dayfly, honor_labels: true, static_configs: [{targets: [%q, %q], labels: {namespace: listeners}}]}]
`, strings.TrimPrefix(leader.URL, "http://"), strings.TrimPrefix(standby.URL, "http://")), 0o600))
	prometheus := serve(t, "prometheus", func(port int) []string {
		return []string{"--config.file", filepath.Join(dir, "prometheus.yaml"), "--storage.tsdb.path", filepath.Join(dir, "data"), fmt.Sprint("--web.listen-address=127.0.0.1:", port)}
	})
	await := func(expression string) {
		t.Helper()
		r.Await("data for "+expression, func() bool { return len(query(t, prometheus, expression)) > 0 })
	}
	await("sum(up) == 2 and sum(dayfly_leader) == 1 and sum(dayfly_ready) == 2")

	// A rate needs a series to grow between scrapes, so there are two rounds.
	for round := 1; round <= 2; round++ {
		r.AwaitSuccess(r.Queue(3, 100*time.Millisecond))
		await(fmt.Sprintf(`sum(gha_completed_jobs_total{job_result="succeeded"}) == %d`, 3*round))
	}
	await("sum(gha_started_jobs_total) == 6 and sum(dayfly_job_queue_duration_seconds_count) == 6")
	doomed := r.Occupy(1)
	r.AwaitProtected(doomed)
	r.Doom(doomed...)
	r.Must(r.Node.OOMKill(r.RunnerOf(doomed[0])))
	await(`ALERTS{alertname="DayflyJobsLost", alertstate="firing", reason="OutOfMemory"}`)
	r.GitHub.Inject(fakegithub.Fault{Call: fakegithub.CallJITConfig, Times: 1})
	cure := r.Node.Inject(fakenode.Fault{Kind: fakenode.ExitAtOnce, ExitCode: 2})
	waiting := r.Queue(4, 0)
	r.AwaitWhy(notice.StartFailing)
	await(`dayfly_waiting_jobs{reason="StartFailing"} > 0`)
	await(`ALERTS{alertname="DayflyRunnersCannotStart", alertstate="pending"}`)

	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
	}
	tools.Check(t, json.Unmarshal([]byte(rendered[corev1.ConfigMap](t, r.Release, r.Namespace, "ConfigMap").Data["dayfly.json"]), &dashboard))
	fill := strings.NewReplacer("$namespace", r.Namespace, "$name", r.ScaleSetName(), "$__rate_interval", "10m").Replace
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			await(fill(target.Expr))
			queries++
		}
	}
	for _, variable := range dashboard.Templating.List {
		if series, ok := strings.CutPrefix(variable.Query, "label_values("); ok {
			await(fill(strings.TrimSuffix(series, ", "+variable.Name+")")))
			queries++
		}
	}
	if t.Logf("%d dashboard queries return data", queries); queries < len(dashboard.Panels) || queries == 0 {
		t.Error("the dashboard was not read")
	}
	// promtool's cases name their own series, so only this shows that the alerts' exist.
	for _, rule := range rules {
		for _, selector := range regexp.MustCompile(`dayfly_\w+\{name="[^"]*", namespace="[^"]*"`).FindAllString(rule.Expr, -1) {
			await(selector + "}")
		}
	}

	_, exported := leader.Get(t.Context(), "/metrics")
	lint := exec.CommandContext(t.Context(), tools.Require(t, "promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(exported)
	if output, err := lint.CombinedOutput(); err != nil {
		t.Errorf("promtool check metrics: %v\n%s", err, output)
	}
	cure()
	r.AwaitSuccess(waiting)
}
