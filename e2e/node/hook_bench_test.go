//go:build linux && node

package node_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dayfly-ci/dayfly/e2e/node"
	"github.com/dayfly-ci/dayfly/e2e/realnode"
	"github.com/dayfly-ci/dayfly/hook/protocol"
)

var githubHooks = flag.String("github-hooks", "", "a folder with GitHub's k8s/index.js and k8s-novolume/index.js, for BenchmarkHook to compare with")

// timings has the samples of each measure.
type timings map[string][]time.Duration

// BenchmarkHook plays one job per round with each hook in turn, and reports medians in milliseconds.
// "fenced" is dayfly's without the pod network, and a bare measure is the same script with no hook.
func BenchmarkHook(b *testing.B) {
	const image = "images.test/runner:hooks"
	for _, mode := range []struct{ name, keys, theirs string }{{"shared", sharedMode, "k8s"}, {"copied", copyMode, "k8s-novolume"}} {
		values := map[string]string{"dayfly": hookValues(mode.keys, "", ""), "fenced": hookValues(mode.keys, "", "")}
		if *githubHooks != "" {
			path := fmt.Sprintf("env: [{name: ACTIONS_RUNNER_CONTAINER_HOOKS, value: /hooks/%s/index.js}]", mode.theirs)
			values["github"] = strings.Replace(hookValues(mode.keys, path, ""), node.RunnerWithNodeJS, image, 1)
			hookSite(b).Registry.Serve(node.RunnerWith(realnode.NodeJS, realnode.Folder("/hooks", 0, func(dir string) error {
				return os.CopyFS(dir, os.DirFS(*githubHooks))
			}), realnode.Files( // GitHub's hook moves these.
				realnode.File{Path: "/home/runner/externals/node20/", Owner: 1001}, realnode.File{Path: "/home/runner/externals/node20/bin/", Owner: 1001},
			)), image)
		}
		var pulled sync.Once
		for _, files := range []int{10, 10_000} {
			b.Run(fmt.Sprintf("%s/files=%d", mode.name, files), func(b *testing.B) {
				all := map[string]timings{"dayfly": {}, "fenced": {}, "github": {}}
				pulled.Do(func() {
					for hook, text := range values {
						timeJob(b, hook, text, 1, timings{})
					}
				})
				for b.Loop() {
					for hook, text := range values {
						timeJob(b, hook, text, files, all[hook])
					}
				}
				b.ReportMetric(0, "ns/op")
				for hook, measures := range all {
					for measure, samples := range measures {
						slices.Sort(samples)
						b.ReportMetric(float64(samples[len(samples)/2].Milliseconds()), measure+"-"+hook)
					}
				}
			})
		}
	}
}

func timeJob(b *testing.B, hook, values string, files int, took timings) {
	w := newWorker(hookSite(b), values)
	if hook == "fenced" {
		w.fence()
	}
	note := func(measure string, result hookResult) hookResult {
		took[measure] = append(took[measure], w.expect(result, 0).Took)
		return result
	}
	// Files of 10 kB, a hundred to a folder, of text that compresses about as source code does.
	fill := func(folder string) string {
		return fmt.Sprintf(`for d in $(seq 0 %d); do mkdir -p %s/$d; seq ${d}1000000 ${d}1200000 | head -c %d | split -b 10000 - %[2]s/$d/; done`,
			(files-1)/100, folder, min(files, 100)*10_000)
	}
	w.onRunner(fill("source") + "; echo > ../../_actions/main.js")
	prepared := note("prepare", w.prepare(jobContainer(hookImage)))
	// dayfly leaves the copy of Node to the first action, so the two are also taken together.
	action := w.send(w.order(protocol.RunScriptStep, protocol.Args{PrependPath: []string{}, Container: protocol.Container{
		EntryPoint: "/__e/node20/bin/node", EntryPointArgs: []string{"/__w/_actions/main.js"}, WorkingDirectory: hookWorkspace, Env: map[string]string{},
	}}))
	action.Took += prepared.Took
	note("prepare+action", action)
	for range 3 {
		note("step", w.step("echo a=b >> $GITHUB_OUTPUT"))
	}
	if files > 1 {
		const lines, size = 12_345_679, 100_000_008
		if result := note("output", w.step(fmt.Sprint("seq ", lines))); result.Bytes < size {
			b.Logf("of %d bytes of output, %d arrived", size, result.Bytes)
			if hook != "github" {
				b.Fail()
			}
		}
		note("write", w.step(fill("made")))
		if hook == "dayfly" {
			note("bare-output", w.send(order{Shell: fmt.Sprint("seq ", lines)}))
			note("bare-write", w.send(order{Shell: fill("bare")}))
		}
	}
	w.cleanUp()
	w.Must(w.Client.CoreV1().Pods(w.Namespace).Delete(b.Context(), w.pod, *metav1.NewDeleteOptions(1)))
	w.Await("the pods to go", func() bool { return len(w.Pods("")) == 0 })
}
