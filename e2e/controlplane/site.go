package controlplane

import (
	"context"
	"testing"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/dayfly-ci/dayfly/notice"
)

// Site is where one package's part of a listener is tested: a namespace of the shared cluster, and a board.
type Site struct {
	*testing.T
	Kube      kubernetes.Interface
	Namespace string
	Board     *notice.Board
}

// NewSite makes the test parallel.
func NewSite(t *testing.T) Site {
	t.Parallel()
	cluster := Shared(t)
	return Site{t, cluster.Client, cluster.Namespace(t), notice.NewBoard(zap.NewNop())}
}

// Must ends the test on an error.
func (s Site) Must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// Await ends the test if the condition does not come to hold.
func (s Site) Await(what string, holds func() bool) {
	s.Helper()
	if wait.PollUntilContextTimeout(s.Context(), 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
		s.Fatalf("never saw %s; the board has %v", what, s.Board.Active())
	}
}
