//go:build linux && node

package node_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dayfly-ci/dayfly/e2e/realnode"
)

var silence = flag.Duration("silence", 20*time.Second, "how long TestHookSilentStep says nothing")

// faultyProxy lies between a hook and the API server.
type faultyProxy struct {
	mu    sync.Mutex
	links []*proxyLink
}

type proxyLink struct {
	near, far *net.TCPConn
	swallows  atomic.Bool
}

// fence leaves the hook no way to its job but through the API server.
func (w *worker) fence() { w.Must(realnode.Fence(w.onRunner("readlink /proc/self/ns/net"))) }

func (w *worker) throughProxy() *faultyProxy {
	w.fence()
	return w.withProxy()
}

func (w *worker) withProxy() *faultyProxy {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(realnode.Address)})
	w.Must(err)
	p := new(faultyProxy)
	w.T.Cleanup(func() { _ = listener.Close(); p.each(closeLink) })
	w.env["KUBERNETES_SERVICE_HOST"], w.env["KUBERNETES_SERVICE_PORT"], _ = net.SplitHostPort(listener.Addr().String())
	go func() {
		for {
			near, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			far, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.ParseIP(realnode.Address), Port: 443})
			if err != nil {
				_ = near.Close()
				continue
			}
			link := &proxyLink{near: near, far: far}
			p.mu.Lock()
			p.links = append(p.links, link)
			p.mu.Unlock()
			go link.pour(near, far)
			go link.pour(far, near)
		}
	}()
	return p
}

func (l *proxyLink) pour(to io.Writer, from io.Reader) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		switch {
		case l.swallows.Load() && err != nil:
			return
		case err != nil:
			closeLink(l)
			return
		case !l.swallows.Load():
			_, _ = to.Write(buffer[:n])
		}
	}
}

func closeLink(l *proxyLink) { _, _ = l.near.Close(), l.far.Close() }

// each applies a fault to the connections so far, and returns their number.
func (p *faultyProxy) each(fault func(*proxyLink)) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, link := range p.links {
		fault(link)
	}
	return len(p.links)
}

func (p *faultyProxy) count() int { return p.each(func(*proxyLink) {}) }

var streamFaults = map[string]func(*proxyLink){
	"black-holed": func(l *proxyLink) { l.swallows.Store(true) },
	"closed":      closeLink,
	"reset":       func(l *proxyLink) { _, _ = l.near.SetLinger(0), l.far.SetLinger(0); closeLink(l) },
}

func numbers(from, to int) string {
	var text strings.Builder
	for n := from; n <= to; n++ {
		text.WriteString(strconv.Itoa(n) + "\n")
	}
	return text.String()
}

// expectWhole checks that a step ran once, and that each byte of its output came once.
func (w *worker) expectWhole(result hookResult, code int, output string) {
	w.T.Helper()
	w.expect(result, code)
	if result.SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(output))) || result.Stderr != "" {
		w.T.Errorf("got %d bytes that are not the step's %d: %.300q, and on stderr %q", result.Bytes, len(output), result.Stdout, result.Stderr)
	}
	if runs := w.expect(w.step("cat /tmp/runs; rm /tmp/runs"), 0).Stdout; runs != "run\n" {
		w.T.Errorf("the step's runs: %q", runs)
	}
}

const countedRun = "mkdir -p /tmp; echo run >> /tmp/runs; "

func TestHookStepOutlivesItsStream(t *testing.T) {
	t.Parallel()
	w := newWorker(hookSite(t), hookValues(copyMode, "", ""))
	w.prepare(jobContainer(hookImage))
	proxy := w.throughProxy()
	for name, fault := range streamFaults {
		t.Log("the step stays silent until the hook is back after its stream was", name)
		_, gate, result := w.holdStep(countedRun+"seq 1 1000", "seq 1001 2000; echo late=yes >> $GITHUB_OUTPUT; exit 42")
		before := proxy.each(fault)
		w.Await("the hook to connect again", func() bool { return proxy.count() > before })
		gate.Open()
		ended := result()
		if outputs := w.outputs(); outputs != "late=yes" {
			t.Errorf("outputs: %q", outputs)
		}
		w.expectWhole(ended, 42, numbers(1, 2000))

		t.Log("the step overfills its spool and ends just after its stream was", name)
		_, gate, result = w.holdStep(countedRun+"seq 1 1000", "seq 1001 1500000")
		proxy.each(fault)
		gate.Open()
		w.expectWhole(result(), 0, numbers(1, 1500000))
	}
}

func TestHookStepOutlivesThePodNetwork(t *testing.T) {
	t.Parallel()
	w := newWorker(hookSite(t), hookValues(copyMode, "", ""))
	w.prepare(jobContainer(hookImage))
	proxy := w.withProxy()
	w.expectWhole(w.step(countedRun+"seq 1 1500000"), 0, numbers(1, 1500000))
	_, gate, result := w.holdStep(countedRun+"seq 1 1000", "seq 1001 1500000; echo late=yes >> $GITHUB_OUTPUT; exit 42")
	if n := proxy.count(); n != 0 {
		t.Errorf("the steps have made %d connections to the API server, with the pod network in order", n)
	}
	w.fence()
	gate.Open()
	ended := result()
	if outputs := w.outputs(); outputs != "late=yes" || proxy.count() == 0 {
		t.Errorf("outputs: %q, after %d connections to the API server", outputs, proxy.count())
	}
	w.expectWhole(ended, 42, numbers(1, 1500000))
}

func TestHookJobRunsWithoutThePodNetwork(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode string) {
		w := newWorker(hookSite(t), hookValues(mode, "", ""))
		w.fence()
		w.onRunner("echo given > file")
		w.prepare(jobContainer(hookImage))
		w.expect(w.step("cat file; echo made > file"), 0, "given")
		w.expect(w.send(w.actionOrder("busybox", "cat", "file")), 0, "made")
		w.cleanUp()
	})
}

func TestHookStepOutlivesTheAPIServer(t *testing.T) {
	w := newWorker(hookSite(t), hookValues(sharedMode, "", ""))
	w.prepare(jobContainer(hookImage))
	w.throughProxy()
	_, gate, result := w.holdStep(countedRun+"seq 1 1000", "seq 1001 2000; exit 7")
	w.StopAPIServer()
	gate.Open()
	w.Must(w.StartAPIServer(t.Context()))
	w.expectWhole(result(), 7, numbers(1, 2000))
}

func TestHookSilentStep(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*worker) *faultyProxy{"pod network": (*worker).withProxy, "exec stream": (*worker).throughProxy} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorker(hookSite(t), hookValues(copyMode, "", ""))
			w.prepare(jobContainer(hookImage))
			proxy := connect(w)
			t.Log("the step starts at", time.Now().UTC())
			result := w.step(fmt.Sprintf("%secho before; sleep %d; echo after; exit 3", countedRun, int(silence.Seconds())))
			t.Logf("it took %s and %d connections to the API server", result.Took, proxy.count())
			w.expectWhole(result, 3, "before\nafter\n")
			w.cleanUp()
		})
	}
}
