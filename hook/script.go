package hook

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dayfly-ci/dayfly/hook/agent"
	"github.com/dayfly-ci/dayfly/hook/protocol"
	"github.com/dayfly-ci/dayfly/hook/step"
)

// unstoppedPrefix starts the name of a state file for a step whose cancel has not reached the agent.
const unstoppedPrefix = "unstopped-"

func (c *call) runScript(ctx context.Context, args protocol.Args) (int, error) {
	var pod started
	if err := load(c.state, jobFile, &pod); err != nil {
		return 0, err
	} else if pod.Pod == "" {
		return 0, errors.New("the job's container has not been started")
	}
	client := c.connect(pod)
	defer client.Close()
	if err := c.stopCancelled(ctx, client); err != nil {
		return 0, err
	}
	if err := c.provideExternal(ctx, args.EntryPoint); err != nil {
		return 0, err
	}
	if err := c.push(ctx, pod, client, everything); err != nil {
		return 0, err
	}
	command := step.Command{
		Argv: append([]string{args.EntryPoint}, args.Arguments()...),
		Dir:  args.WorkingDirectory, PrependPath: args.PrependPath, Env: map[string]string{},
	}
	maps.Copy(command.Env, pod.Env)
	maps.Copy(command.Env, args.Env)
	return c.run(ctx, pod, client, command, func(ctx context.Context) error { return c.pull(ctx, pod, client, c.forRunner()) })
}

// run runs a step and then collect, also after a cancel: outputs set before it count.
func (c *call) run(ctx context.Context, pod started, client *agent.Client, command step.Command, collect func(context.Context) error) (int, error) {
	id := rand.Text()
	// The output of a step that is being stopped still belongs in its log.
	reading, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	stopped := make(chan struct{})
	keepOn := context.AfterFunc(ctx, func() {
		defer close(stopped)
		time.AfterFunc(lastActs, abandon)
		c.state.mark(unstoppedPrefix + id)
		if client.Stop(reading, id) == nil {
			_ = os.Remove(c.state.path(unstoppedPrefix + id))
		}
	})
	code, err := client.Run(reading, id, command, func(chunk step.Chunk) error {
		// The runner opens a problem matcher's file as soon as it reads the command.
		if !pod.Shared && bytes.Contains(chunk.Data, []byte("add-matcher")) {
			if err := c.pull(reading, pod, client, c.forMatcher()); err != nil {
				return err
			}
		}
		return c.log.emit(chunk)
	})
	if err == nil {
		err = collect(reading)
	}
	if !keepOn() {
		<-stopped
	}
	return code, err
}

func (c *call) stopCancelled(ctx context.Context, client *agent.Client) error {
	markers, _ := filepath.Glob(c.state.path(unstoppedPrefix + "*"))
	for _, marker := range markers {
		if err := client.Stop(ctx, strings.TrimPrefix(filepath.Base(marker), unstoppedPrefix)); err != nil {
			return err
		}
		_ = os.Remove(marker) // Another call may have been first.
	}
	return nil
}
