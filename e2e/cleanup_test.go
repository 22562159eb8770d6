package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dayfly-ci/dayfly/e2e/rig"
	"github.com/dayfly-ci/dayfly/installation"
	"github.com/dayfly-ci/dayfly/notice"
)

func TestCleanupTouchesOnlyAStoppedReleaseOfItsName(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Values: "runnerScaleSetName: linux\nminRunners: 1"})
	idle := r.AwaitIdle(1)[0]
	expect := func(wantCode int, wantText, release string, flags ...string) {
		t.Helper()
		out, code := r.Run(append([]string{"cleanup", "-f", r.Listener.ValuesFile, "--name", release}, flags...)...)
		if code != wantCode || !strings.Contains(out, wantText) {
			t.Fatalf("exit code %d, want %d and %q:\n%s", code, wantCode, wantText, out)
		}
		if strings.Contains(out, "maxRunners") {
			t.Errorf("the drain is taken for a limit:\n%s", out)
		}
	}

	expect(1, "(runners: "+idle+")", r.Release, "--timeout=3s")
	expect(0, "still running", r.Release, "--timeout=3s", "--hook")
	r.Listener.Stop()
	expect(0, "Found nothing", "mistyped")
	if r.Pod(idle) == nil || len(r.GitHub.ScaleSets()) != 1 {
		t.Fatal("the runner or the scale set is gone")
	}

	expect(0, "no runners or scale set left", r.Release)
	r.AwaitEmpty()
	if sets := r.GitHub.ScaleSets(); len(sets) > 0 {
		t.Errorf("left on GitHub: %v", sets)
	}
	expect(0, "Found nothing", r.Release)
}

func TestDeletingTheOwnerUnderALiveListenerKillsNoJob(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Processes: true})
	r.Cluster.NeedControllers(t)
	running := r.Occupy(1)
	r.AwaitProtected(running)

	r.Must(r.Kube.CoreV1().ConfigMaps(r.Namespace).Delete(t.Context(), installation.Name(r.Release), metav1.DeleteOptions{}))

	r.AwaitNotice(notice.OwnerDeleted)
	r.AwaitSuccess(r.Queue(2, 0))
	r.End(running)
	r.AwaitEmpty()
}
