// Package step runs a job's steps inside its container, and keeps their output
// and exit codes for whoever asks, however often the connection breaks.
package step

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Exit codes for a step that never ran, as a shell has them.
const (
	codeCannotRun = 126
	codeNotFound  = 127
	codeSignalled = 128
)

// straggle is how long a step's background processes may add to its output.
const straggle = time.Second

// pipeSize lets a step write on while its output is fetched. It is modest, as all
// pipes of one user on a node share 64 MiB.
const pipeSize = 256 << 10

// Supervisor is the parent of all steps. It reaps every child of the process,
// so a process has only one, and starts nothing else.
type Supervisor struct {
	mu      sync.Mutex
	steps   map[string]*run
	waiting map[int]chan<- int // By process id.
}

type run struct {
	output *spool
	// pid is also the session's id. It is 0 for a step that never ran.
	pid int
	// stopping is held while the step is being stopped, which delays its exit record.
	stopping sync.Mutex
}

// NewSupervisor starts reaping.
func NewSupervisor() (*Supervisor, error) {
	// With a shared process namespace we are not PID 1.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a reaper: %w", err)
	}
	s := &Supervisor{steps: map[string]*run{}, waiting: map[int]chan<- int{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			s.reap()
		}
	}()
	return s, nil
}

func (s *Supervisor) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if exited, ok := s.waiting[pid]; ok {
			delete(s.waiting, pid)
			if status.Signaled() {
				exited <- codeSignalled + int(status.Signal())
			} else {
				exited <- status.ExitStatus()
			}
		}
	}
}

// Start runs a step, unless one with this id was ever started or stopped.
func (s *Supervisor) Start(id string, command Command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.steps[id] != nil {
		return
	}
	r := &run{output: newSpool(SpoolLimit)}
	s.steps[id] = r
	if err := s.spawn(id, r, command); err != nil {
		r.output.write(true, []byte(err.Error()+"\n"))
		if errors.Is(err, fs.ErrNotExist) {
			r.output.end(codeNotFound)
		} else {
			r.output.end(codeCannotRun)
		}
	}
}

func (s *Supervisor) spawn(id string, r *run, command Command) (err error) {
	var readers, writers [2]*os.File
	defer func() {
		for i := range writers {
			_ = writers[i].Close()
			if err != nil {
				_ = readers[i].Close()
			}
		}
	}()
	for i := range writers {
		if readers[i], writers[i], err = os.Pipe(); err != nil {
			return err
		}
	}
	_, _ = unix.FcntlInt(writers[0].Fd(), unix.F_SETPIPE_SZ, pipeSize) // Only speed depends on it.
	if r.pid, err = command.start(marker(id), writers[0], writers[1]); err != nil {
		return err
	}
	exited := make(chan int, 1)
	s.waiting[r.pid] = exited
	go r.attend(exited, readers)
	return nil
}

// attend writes the exit record, after all that the step has written.
func (r *run) attend(exited <-chan int, streams [2]*os.File) {
	var copying sync.WaitGroup
	for i, stream := range streams {
		copying.Go(func() {
			r.copy(stream, i == 1)
			go func() {
				// A daemon that the step left behind must neither block nor get SIGPIPE.
				_ = stream.SetReadDeadline(time.Time{})
				_, _ = io.Copy(io.Discard, stream)
				_ = stream.Close()
			}()
		})
	}
	code := <-exited
	for _, stream := range streams {
		_ = stream.SetReadDeadline(time.Now().Add(straggle))
	}
	copying.Wait()
	r.stopping.Lock()
	defer r.stopping.Unlock()
	r.output.end(code)
}

func (r *run) copy(stream *os.File, stderr bool) {
	buffer := make([]byte, pipeSize)
	spoolAll := func(from io.Reader) error {
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return err
			}
			r.output.write(stderr, buffer[:n])
		}
	}
	if !errors.Is(spoolAll(stream), os.ErrDeadlineExceeded) {
		return
	}
	// If the spool was full, the pipe still holds the end of the step's own output.
	raw, err := stream.SyscallConn()
	if err != nil {
		return
	}
	var pending int
	_ = raw.Control(func(fd uintptr) { pending, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	_ = stream.SetReadDeadline(time.Time{})
	_ = spoolAll(io.LimitReader(stream, int64(pending)))
}

// Read waits for a step's output from offset on, and frees what lies before it.
func (s *Supervisor) Read(ctx context.Context, id string, offset int64) (Output, error) {
	s.mu.Lock()
	r := s.steps[id]
	s.mu.Unlock()
	if r == nil {
		return Output{}, errors.New("the job's container has no record of this step")
	}
	return r.output.read(ctx, offset)
}
