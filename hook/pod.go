package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dayfly-ci/dayfly/hook/agent"
	"github.com/dayfly-ci/dayfly/hook/cluster"
	"github.com/dayfly-ci/dayfly/hook/jobpod"
)

const (
	// timeoutVariable is how users of GitHub's hook set the start timeout.
	timeoutVariable = "ACTIONS_RUNNER_PREPARE_JOB_TIMEOUT_SECONDS"
	// failurePatience covers three tries of a pull that fails for no final reason.
	failurePatience = time.Minute
	// eagerFor is how long a new pod's agent is tried ahead of the pod's status.
	eagerFor = 10 * time.Second
	// outagePatience is how long a running step may be out of reach.
	outagePatience = 30 * time.Minute
	// refusalPatience is how often a missing right is taken for an API server that is starting.
	refusalPatience = 10
	// mentionAfter keeps a wait out of the log that ends as soon as it begins.
	mentionAfter = 2 * time.Second
)

// persist repeats a request for as long as its failure may pass.
func persist(ctx context.Context, request func() error) error {
	for began, refusals := time.Now(), 0; ; {
		err := request()
		if cluster.Unentitled(err) {
			if refusals++; refusals == refusalPatience {
				return fmt.Errorf("the runner's account lacks the hook's rights (see containerMode.hook.bindAccount): %w", err)
			}
		} else if !cluster.Passing(err) {
			return err
		}
		if stop := agent.Pause(ctx, 10*time.Second+10*time.Since(began)); stop != nil {
			return fmt.Errorf("%w: %w", stop, err)
		}
	}
}

func (c *call) withStartTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := c.settings.StartTimeout
	if seconds, err := strconv.ParseUint(os.Getenv(timeoutVariable), 10, 31); err == nil && seconds > 0 {
		timeout = time.Duration(seconds) * time.Second
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s (containerMode.hook.startTimeout)", timeout))
}

func (c *call) site(ctx context.Context) (site jobpod.Site, err error) {
	site = jobpod.Site{Work: c.work, Settings: c.settings}
	if file := os.Getenv(jobpod.TemplateVariable); file != "" && site.Settings.Template == nil {
		text, err := os.ReadFile(file)
		if err != nil {
			return site, fmt.Errorf("%s: %w", jobpod.TemplateVariable, err)
		}
		if site.Settings.Template, err = jobpod.ParseTemplate(text); err != nil {
			return site, err
		}
	}
	return site, persist(ctx, func() (err error) {
		site.Runner, err = c.kube.Pod(ctx, c.runner)
		return err
	})
}

func startedBy(site jobpod.Site, plan jobpod.Plan) started {
	pod := started{Pod: plan.Pod.Name, Shared: site.Shared(), Env: plan.Env, Hostnames: plan.Hostnames}
	for _, secret := range plan.Secrets {
		pod.Secrets = append(pod.Secrets, secret.Name)
	}
	return pod
}

// start makes the planned pod, and returns when its agent answers and its services serve.
func (c *call) start(ctx context.Context, site jobpod.Site, pod *started, plan jobpod.Plan, client *agent.Client) (description agent.Description, err error) {
	for _, warning := range plan.Warnings {
		c.log.command("warning", warning)
	}
	if pod.Shared {
		if err := c.provide(ctx, c.program, jobpod.ProgramFolder+"/"+jobpod.Program); err != nil {
			return description, err
		}
	}
	if err := c.create(ctx, plan); err != nil {
		return description, fmt.Errorf("create pod %s: %w", pod.Pod, err)
	}
	if description, pod.Address, err = c.await(ctx, plan, client); err != nil {
		return description, err
	}
	if runner, err := netip.ParseAddr(site.Runner.Status.PodIP); err == nil && !c.state.has(noDoorsFile) {
		pod.Door = client.OpenDoor(ctx, runner)
	}
	if plan.Hosts != "" {
		if err := client.AddHosts(ctx, plan.Hosts); err != nil {
			c.log.command("warning", "A service name with '_' resolves only in a container that runs as root: "+err.Error())
		}
	}
	return description, nil
}

// create waits for room in the quota. Meanwhile the runner's pod says so, and the listener starts no more runners.
func (c *call) create(ctx context.Context, plan jobpod.Plan) error {
	attempt := func() error {
		for _, secret := range plan.Secrets {
			if err := c.kube.CreateSecret(ctx, secret); err != nil {
				return err
			}
		}
		err := c.kube.CreatePod(ctx, plan.Pod)
		if cluster.OverQuota(err) {
			// The answer to an earlier attempt may have been lost, and that pod be what fills the quota.
			if _, absent := c.kube.Pod(ctx, plan.Pod.Name); absent == nil {
				return nil
			}
		}
		return err
	}
	err := persist(ctx, attempt)
	if !cluster.OverQuota(err) {
		return err
	}
	c.log.say("Waiting for room: %v", err)
	annotate := func(ctx context.Context, value *string) {
		_ = persist(ctx, func() error { return c.kube.Annotate(ctx, c.runner, c.settings.WaitingAnnotation, value) }) // The wait works without.
	}
	annotate(ctx, new(err.Error()))
	defer func() {
		ctx, cancel := afterCancel(ctx)
		defer cancel()
		annotate(ctx, nil)
	}()
	for began := time.Now(); cluster.OverQuota(err); err = persist(ctx, attempt) {
		if stop := agent.Pause(ctx, 15*time.Second+time.Since(began)); stop != nil {
			return fmt.Errorf("%w: %w", stop, err)
		}
	}
	return err
}

func (c *call) await(ctx context.Context, plan jobpod.Plan, client *agent.Client) (description agent.Description, address string, _ error) {
	var (
		mentioned string
		lastWell  = time.Now()
	)
	for began := time.Now(); ; {
		var pod *corev1.Pod
		if err := persist(ctx, func() (err error) { pod, err = c.kube.Pod(ctx, plan.Pod.Name); return err }); err != nil {
			return description, "", fmt.Errorf("wait for pod %s: %w", plan.Pod.Name, errors.Join(err, lastWait(mentioned)))
		}
		progress, err := jobpod.Starting(pod, plan.Services)
		if err != nil {
			return description, "", err
		}
		if progress.Serving && (progress.Running || progress.Scheduled && time.Since(began) < eagerFor) {
			if description, err = client.Describe(ctx); err == nil {
				return description, pod.Status.PodIP, nil
			} else if progress.Running {
				progress.Waiting, progress.Failing = "a connection to the job's container: "+err.Error(), true
			}
		}
		if !progress.Failing {
			lastWell = time.Now()
		} else if time.Since(lastWell) > failurePatience {
			return description, "", fmt.Errorf("pod %s has not started: %w", pod.Name, lastWait(progress.Waiting))
		}
		if progress.Waiting != "" && progress.Waiting != mentioned && time.Since(began) > mentionAfter {
			mentioned = progress.Waiting
			c.log.say("Waiting for %s", mentioned)
		}
		if stop := agent.Pause(ctx, time.Since(began)); stop != nil {
			return description, "", fmt.Errorf("pod %s has not started: %w", pod.Name, errors.Join(stop, lastWait(progress.Waiting)))
		}
	}
}

func lastWait(waiting string) error {
	if waiting == "" {
		return nil
	}
	return errors.New("it was waiting for " + waiting)
}

// connect returns a client that outlasts any broken stream, but not its pod.
func (c *call) connect(to started) *agent.Client {
	pod, door := to.Pod, to.Door
	if c.state.has(noDoorsFile) {
		door = nil
	}
	return agent.NewClient(agent.Link{
		Timing:     agent.DefaultTiming,
		Door:       door,
		DoorFailed: func() { c.state.mark(noDoorsFile) },
		Dial: func(context.Context) (net.Conn, error) {
			return c.kube.Dial(pod, jobpod.Main, jobpod.AgentProgram, "relay")
		},
		Lost: func(ctx context.Context, cause error, since time.Duration) error {
			if since > outagePatience {
				return fmt.Errorf("pod %s has been out of reach for %s: %w", pod, outagePatience, cause)
			}
			switch found, err := c.kube.Pod(ctx, pod); {
			case apierrors.IsNotFound(err):
				return fmt.Errorf("pod %s was deleted while the job needed it", pod)
			case err != nil:
				return context.Cause(ctx)
			case found.DeletionTimestamp != nil && time.Since(found.DeletionTimestamp.Time) > time.Minute:
				return fmt.Errorf("pod %s was deleted, and its node does not answer: %w", pod, cause)
			default:
				return jobpod.Death(found)
			}
		},
	})
}

// lastActs is what a cancelled call may still take: the runner kills it after 10 s.
const lastActs = 9 * time.Second

// afterCancel returns a context that outlives ctx by lastActs, and lasts a minute at most.
func afterCancel(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lastActs, cancel) })
	return longer, func() { stop(); cancel() }
}

// remove only warns of a failure: the job's result stands, and the pod goes with its runner.
func (c *call) remove(ctx context.Context, pod started, graceSeconds int64) {
	ctx, cancel := afterCancel(ctx)
	defer cancel()
	err := persist(ctx, func() error {
		err := c.kube.DeletePod(ctx, pod.Pod, graceSeconds)
		for _, secret := range pod.Secrets {
			err = cmp.Or(err, c.kube.DeleteSecret(ctx, secret))
		}
		return err
	})
	if err != nil {
		c.log.command("warning", fmt.Sprintf("Pod %s stays until its runner has gone: %v", pod.Pod, err))
	}
}
