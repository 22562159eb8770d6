package hook

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/dayfly-ci/dayfly/hook/jobpod"
)

// forward is a port of the runner's that leads to a service.
type forward struct {
	listener *os.File
	to       string
}

// publish opens the services' TCP ports on the runner's loopback, where the steps of a
// job without a container expect them. It fills in the host ports that were left open.
func publish(address string, services [][]jobpod.Port) ([]forward, error) {
	var forwards []forward
	for _, ports := range services {
		for i, port := range ports {
			if port.UDP {
				return nil, fmt.Errorf("port %d/udp cannot be published; give the job a container, or use containerMode dind", port.Container)
			}
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(jobpod.Loopback), Port: port.Host})
			if err != nil {
				return nil, fmt.Errorf("publish a service's port: %w", err)
			}
			if bound, ok := listener.Addr().(*net.TCPAddr); ok {
				ports[i].Host = bound.Port
			}
			file, err := listener.File()
			_ = listener.Close()
			if err != nil {
				return nil, err
			}
			forwards = append(forwards, forward{file, net.JoinHostPort(address, strconv.Itoa(port.Container))})
		}
	}
	return forwards, nil
}

// startHolder leaves a process behind that runs Hold.
func (c *call) startHolder(forwards []forward) error {
	holder := exec.Command(c.program, "hold") //nolint:gosec,noctx // our own binary, which outlives this call
	holder.Dir = "/"
	holder.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	for _, f := range forwards {
		holder.Args, holder.ExtraFiles = append(holder.Args, f.to), append(holder.ExtraFiles, f.listener)
	}
	return holder.Start()
}

// Hold stays in touch with the job's pod until that ends, so that it outlasts an eviction
// between steps too. It forwards the inherited listeners to targets, one each.
func Hold(ctx context.Context, targets []string) error {
	c, err := newCall(&jobLog{stdout: io.Discard, stderr: io.Discard})
	if err != nil {
		return err
	}
	const firstInherited = 3
	for i, target := range targets {
		listener, err := net.FileListener(os.NewFile(uintptr(firstInherited+i), target))
		if err != nil {
			return err
		}
		go serveForward(ctx, listener, target)
	}
	pod := started{Pod: jobpod.JobPodName(c.runner)}
	if err := load(c.state, jobFile, &pod); err != nil {
		return err
	}
	return c.connect(pod).Hold(ctx)
}

func serveForward(ctx context.Context, listener net.Listener, target string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = near.Close() }()
			far, err := new(net.Dialer).DialContext(ctx, "tcp", target)
			if err != nil {
				return
			}
			defer func() { _ = far.Close() }()
			sent := make(chan struct{})
			go func() { pour(far, near); close(sent) }()
			pour(near, far)
			<-sent
		}()
	}
}

func pour(to, from net.Conn) {
	_, _ = io.Copy(to, from) // Either side sees the end.
	if tcp, ok := to.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
}
