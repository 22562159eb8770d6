package e2e

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/dayfly-ci/dayfly/e2e/controlplane"
	"github.com/dayfly-ci/dayfly/e2e/rig"
	"github.com/dayfly-ci/dayfly/notice"
)

// throttle stands before the API server, and refuses calls as its priority and fairness does.
type throttle struct {
	upstream http.Handler

	mu      sync.Mutex
	refuses func(call string, tries int) bool
	tries   map[string]int
	refused map[string]int
}

// startThrottled starts a listener behind a throttle.
func startThrottled(t *testing.T, r *rig.Rig, refuses func(call string, tries int) bool) *throttle {
	direct, err := r.Cluster.KubeconfigFor(rig.ListenerUser, controlplane.Admins)
	r.Must(err)
	config, err := controlplane.ClientConfig(direct)
	r.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: r.Cluster.Address()})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(config)
	r.Must(err)
	pair, err := r.Cluster.Issue("throttle", nil, "127.0.0.1")
	r.Must(err)
	certificate, err := tls.LoadX509KeyPair(pair.CertFile, pair.KeyFile)
	r.Must(err)

	th := &throttle{upstream: proxy, refuses: refuses, tries: map[string]int{}, refused: map[string]int{}}
	server := httptest.NewUnstartedServer(th)
	server.TLS, server.EnableHTTP2, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, true, proxy.ErrorLog
	server.StartTLS()
	t.Cleanup(server.Close)
	kubeconfig, err := r.Cluster.KubeconfigVia(server.Listener.Addr().String(), rig.ListenerUser)
	r.Must(err)
	listener := r.Start("--kubeconfig", kubeconfig)
	t.Cleanup(listener.Kill) // its watches would hold the server open
	return th
}

func (th *throttle) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := r.Method + " " + r.URL.Path
	if r.URL.Query().Has("watch") {
		call = "WATCH " + r.URL.Path
	}
	if th.admits(call) {
		th.upstream.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Retry-After", "1")
	http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
}

func (th *throttle) admits(call string) bool {
	th.mu.Lock()
	defer th.mu.Unlock()
	th.tries[call]++
	if !th.refuses(call, th.tries[call]) {
		return true
	}
	th.refused[call]++
	return false
}

func (th *throttle) refusals(call string) int {
	th.mu.Lock()
	defer th.mu.Unlock()
	return th.refused[call]
}

func TestEveryKindOfCallGetsOverATooManyRequests(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, rig.Options{})
	th := startThrottled(t, r, func(_ string, tries int) bool { return tries == 1 })
	r.AwaitPolling()
	jobs := r.Occupy(3)
	r.AwaitProtected(jobs)
	r.End(jobs)
	r.AwaitEmpty()

	core := "/api/v1/namespaces/" + r.Namespace
	pod := core + "/pods/" + r.RunnerOf(jobs[0])
	for _, call := range []string{
		"GET " + core + "/pods", "WATCH " + core + "/pods", "POST " + core + "/pods", "POST " + core + "/secrets", "PATCH " + pod, "DELETE " + pod,
		"POST /apis/coordination.k8s.io/v1/namespaces/" + r.Namespace + "/leases",
	} {
		if th.refusals(call) == 0 {
			t.Errorf("%s was never refused", call)
		}
	}
}

func TestThrottleThatOutlastsClientGosRetriesIsNamedAndWaitedOut(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, rig.Options{})
	var lifted atomic.Bool
	startThrottled(t, r, func(call string, _ int) bool {
		return call == "POST /api/v1/namespaces/"+r.Namespace+"/pods" && !lifted.Load()
	})
	r.AwaitPolling()
	jobs := r.Queue(3, 0)
	if event := r.AwaitNotice(notice.KubernetesFailing); !strings.Contains(event.Message, "too many requests") {
		t.Errorf("the event says %q", event.Message)
	}
	lifted.Store(true)
	r.AwaitSuccess(jobs)
	r.AwaitEmpty()
}
