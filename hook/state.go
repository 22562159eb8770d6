package hook

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dayfly-ci/dayfly/hook/agent"
	"github.com/dayfly-ci/dayfly/hook/protocol"
)

// state is the folder that outlasts a call. Calls can overlap.
type state string

// started is a pod that the hook has made, or was about to.
type started struct {
	Pod     string
	Secrets []string
	// Shared says that the pod mounts the runner's work folder, and needs no copy.
	Shared bool
	// HasContainer is false for a pod of services alone.
	HasContainer bool
	// Logins has those of the pod's images, by image.
	Logins map[string]protocol.Registry
	// Env is the container's own environment.
	Env map[string]string
	// Address and Hostnames are how a container action reaches the services.
	Address   string
	Hostnames []string
	Door      *agent.Door
}

const (
	jobFile = "job"
	// noDoorsFile says that the pod network has failed this job once.
	noDoorsFile = "no-doors"
)

func (s state) path(name string) string { return filepath.Join(string(s), name) }

func (s state) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

// mark is for what only saves time, or gives a second chance: a failure does no harm.
func (s state) mark(name string) { _ = os.WriteFile(s.path(name), nil, 0o600) }

// load leaves into alone if nothing was saved.
func load[T any](s state, name string, into *T) error {
	file, err := os.Open(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return gob.NewDecoder(bufio.NewReader(file)).Decode(into)
}

func save[T any](s state, name string, value T) error {
	file, err := os.CreateTemp(string(s), "")
	if err != nil {
		return err
	}
	if err := errors.Join(gob.NewEncoder(file).Encode(value), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), s.path(name))
}

// locked runs do while no other call does so under that name.
func (s state) locked(ctx context.Context, name string, do func() error) error {
	file, err := os.OpenFile(s.path(name+".lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for began := time.Now(); ; {
		switch err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return do()
		case !errors.Is(err, syscall.EWOULDBLOCK):
			return err
		}
		if err := agent.Pause(ctx, time.Since(began)); err != nil {
			return err
		}
	}
}
