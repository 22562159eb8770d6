package hook

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/dayfly-ci/dayfly/hook/jobpod"
	"github.com/dayfly-ci/dayfly/hook/protocol"
	"github.com/dayfly-ci/dayfly/hook/step"
)

var errDockerfile = errors.New("this action is built from a Dockerfile, which takes a Docker daemon: " +
	"run the job on a scale set with containerMode dind, or publish the image and use it as docker://IMAGE")

// runContainer runs a container action in a pod of its own.
func (c *call) runContainer(ctx context.Context, action protocol.Container) (int, error) {
	if action.Dockerfile != "" {
		return 0, errDockerfile
	}
	var job started
	if err := load(c.state, jobFile, &job); err != nil {
		return 0, err
	}
	starting, cancel := c.withStartTimeout(ctx)
	defer cancel()
	action.Registry = job.loginFor(action.Image)
	argv, err := commandOf(starting, action)
	if err != nil {
		return 0, err
	}
	site, err := c.site(starting)
	if err != nil {
		return 0, err
	}
	plan, err := site.Plan(jobpod.StepPodName(c.runner, strings.ToLower(rand.Text()[:8])), jobpod.Job{Container: &action})
	if err != nil {
		return 0, err
	}
	plan.Alias(job.Address, job.Hostnames)

	pod := startedBy(site, plan)
	client := c.connect(pod)
	defer func() {
		client.Close()
		c.dismiss(ctx, pod)
		_ = os.Remove(c.state.path(pod.Pod)) // There is none with a shared volume.
	}()
	if _, err := c.start(starting, site, &pod, plan, client); err != nil {
		return 0, err
	}
	if job.HasContainer {
		fromJob := c.connect(job)
		defer fromJob.Close()
		if err := c.pull(ctx, job, fromJob, c.forAction()); err != nil {
			return 0, err
		}
	}
	if err := c.push(ctx, pod, client, c.forAction()); err != nil {
		return 0, err
	}
	command := step.Command{Argv: argv, Dir: action.WorkingDirectory, Env: pod.Env}
	return c.run(ctx, pod, client, command, func(ctx context.Context) error { return c.pull(ctx, pod, client, c.forAction()) })
}

// loginFor lends an action the login of a job container or service from the same registry. The runner gives it none.
func (s started) loginFor(image string) *protocol.Registry {
	wanted, err := name.ParseReference(image)
	if err != nil {
		return nil
	}
	for other, login := range s.Logins {
		if known, err := name.ParseReference(other); err == nil && known.Context().Registry == wanted.Context().Registry {
			return &login
		}
	}
	return nil
}

// commandOf is what Docker would run. Kubernetes does not tell an image's entry point, so the registry is asked.
func commandOf(ctx context.Context, action protocol.Container) ([]string, error) {
	arguments := action.Arguments()
	if action.EntryPoint != "" {
		return append([]string{action.EntryPoint}, arguments...), nil
	}
	config, err := imageConfig(ctx, action)
	if err != nil {
		return nil, fmt.Errorf("cannot read the entry point of %s from its registry; give the step `with.entrypoint`, or use containerMode dind: %w", action.Image, err)
	}
	if len(arguments) == 0 {
		arguments = config.Config.Cmd
	}
	return slices.Concat(config.Config.Entrypoint, arguments), nil
}

func imageConfig(ctx context.Context, action protocol.Container) (*v1.ConfigFile, error) {
	reference, err := name.ParseReference(action.Image)
	if err != nil {
		return nil, err
	}
	login := remote.WithAuth(authn.Anonymous)
	if action.Registry != nil {
		login = remote.WithAuth(&authn.Basic{Username: action.Registry.Username, Password: action.Registry.Password})
	}
	image, err := remote.Image(reference, login, remote.WithContext(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return nil, err
	}
	return image.ConfigFile()
}
