package hook

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/dayfly-ci/dayfly/hook/jobpod"
	"github.com/dayfly-ci/dayfly/hook/protocol"
)

func (c *call) prepare(ctx context.Context, request protocol.Request) (err error) {
	starting, cancel := c.withStartTimeout(ctx)
	defer cancel()
	site, err := c.site(starting)
	if err != nil {
		return err
	}
	job := jobpod.Job{Container: request.Args.Job, Services: request.Args.Services, ServiceNames: c.serviceNames(request.Args.Services)}
	plan, err := site.Plan(jobpod.JobPodName(c.runner), job)
	if err != nil {
		return err
	}
	ports := make([][]jobpod.Port, len(job.Services))
	for i, service := range job.Services {
		if ports[i], err = jobpod.ParsePorts(service.PortMappings); err != nil {
			return err
		}
	}
	pod := startedBy(site, plan)
	pod.HasContainer, pod.Logins = job.Container != nil, logins(job)
	if err := save(c.state, jobFile, pod); err != nil {
		return err
	}
	defer func() {
		if err != nil { // The runner skips the clean-up when it is shutting down.
			c.dismiss(ctx, pod)
		}
	}()
	client := c.connect(pod)
	defer client.Close()
	description, err := c.start(starting, site, &pod, plan, client)
	if err != nil {
		return err
	}

	prepared := protocol.Prepared{IsAlpine: description.Alpine}
	var forwards []forward
	if job.Container != nil {
		prepared.Context.Container = &protocol.Started{ID: jobpod.Main, Network: pod.Pod}
		err = c.push(ctx, pod, client, everything)
	} else {
		forwards, err = publish(pod.Address, ports)
	}
	if err != nil {
		return err
	}
	for i, name := range plan.Services {
		service := protocol.Started{ID: name, Network: pod.Pod, Ports: map[string]string{}}
		for _, port := range ports[i] {
			if job.Container != nil {
				port.Host = port.Container
			}
			service.Ports[strconv.Itoa(port.Container)] = strconv.Itoa(port.Host)
		}
		prepared.Context.Services = append(prepared.Context.Services, service)
	}
	if err := errors.Join(save(c.state, jobFile, pod), c.startHolder(forwards)); err != nil {
		return err
	}
	return c.respond(request.ResponseFile, prepared)
}

func logins(job jobpod.Job) map[string]protocol.Registry {
	containers := job.Services
	if job.Container != nil {
		containers = append([]protocol.Container{*job.Container}, containers...)
	}
	found := map[string]protocol.Registry{}
	for _, container := range containers {
		if container.Registry != nil {
			found[container.Image] = *container.Registry
		}
	}
	return found
}

func (c *call) serviceNames(services []protocol.Container) []string {
	traces, _ := filepath.Glob(filepath.Join(c.home(), "_diag", "Worker_*.log"))
	if len(services) == 0 || len(traces) == 0 {
		return nil
	}
	trace, _ := os.ReadFile(traces[0]) // Without it, services are named after their images.
	return protocol.ServiceNames(trace, services)
}

// respond follows no link out of the work folder, where a service may have put one.
func (c *call) respond(file string, prepared protocol.Prepared) error {
	text, err := json.Marshal(prepared)
	if err != nil {
		return err
	}
	return c.inWork(func(work *os.Root) error {
		name, err := filepath.Rel(c.work, file)
		if err != nil {
			return err
		}
		return work.WriteFile(name, text, 0o600)
	})
}

func (c *call) cleanUp(ctx context.Context) error {
	var pod started
	if err := load(c.state, jobFile, &pod); err != nil || pod.Pod == "" {
		return err
	}
	c.dismiss(ctx, pod)
	return os.Remove(c.state.path(jobFile))
}

// dismiss removes a pod whose work is done.
func (c *call) dismiss(ctx context.Context, pod started) {
	// A delete cannot shorten the grace period of an eviction, so that agent is asked to leave.
	asking, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	found, err := c.kube.Pod(asking, pod.Pod)
	if err == nil && found.DeletionTimestamp != nil {
		client := c.connect(pod)
		client.Quit(asking)
		client.Close()
	}
	c.remove(ctx, pod, jobpod.LastGrace(found))
}
