package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dayfly-ci/dayfly/hook/mirror"
	"github.com/dayfly-ci/dayfly/hook/step"
)

// DefaultLinger is how long a deleted pod's agent outlives the last sign of its runner.
const DefaultLinger = 30 * time.Second

// Home is the folder in which an agent can be found.
type Home string

func (h Home) socket() string { return filepath.Join(string(h), "agent.sock") }

// Serve runs steps in work until the hook says that the job is over. SIGTERM
// does not end it while the runner stays in touch: an eviction must not kill the job.
func (h Home) Serve(work string, timing Timing, linger time.Duration) error {
	// Caught, not ignored: steps would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT)
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	steps, err := step.NewSupervisor()
	if err != nil {
		return err
	}
	home, err := os.Open(string(h))
	if err != nil {
		return err
	}
	defer func() { _ = home.Close() }()
	if err := syscall.Flock(int(home.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	listener, err := net.Listen("unix", h.socket())
	if err != nil {
		return err
	}

	over, quit := context.WithCancel(context.Background())
	defer quit()
	var streams atomic.Int64
	web := &http.Server{
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				streams.Add(1)
			case http.StateClosed:
				streams.Add(-1)
			}
		},
		ReadHeaderTimeout: timing.PingTimeout,
	}
	web.Handler = (&server{steps: steps, quit: quit, serve: web.Serve, work: mirror.NewTree(work)}).routes()
	web.Protocols, web.HTTP2 = timing.http2()
	context.AfterFunc(terminated, func() {
		for seen := time.Now(); time.Since(seen) < linger; time.Sleep(linger / 1000) {
			if streams.Load() > 0 {
				seen = time.Now()
			}
		}
		quit()
	})
	context.AfterFunc(over, func() { _ = web.Close() })
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// AwaitEnd returns when the agent has ended. As a service's preStop hook, it
// keeps the service up for a job that is draining.
func (h Home) AwaitEnd() error {
	home, err := os.Open(string(h))
	if err != nil {
		return err
	}
	defer func() { _ = home.Close() }()
	return syscall.Flock(int(home.Fd()), syscall.LOCK_SH)
}

// Dial connects to the agent from inside its container.
func (h Home) Dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", h.socket())
}

// Relay joins an exec stream to the agent, until either ends.
func (h Home) Relay(ctx context.Context, in io.Reader, out io.Writer) error {
	conn, err := h.Dial(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	go func() {
		_, _ = io.Copy(conn, in)
		_ = conn.Close()
	}()
	// Plain reads and writes: a splice would hold the pipe's lock while the stream is stalled.
	_, err = io.CopyBuffer(struct{ io.Writer }{out}, struct{ io.Reader }{conn}, make([]byte, blockSize))
	return err
}
