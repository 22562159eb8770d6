package fakenode

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/dayfly-ci/dayfly/pace"
)

const (
	// secretPatience covers a Secret that follows its pod, as a real sandbox's start does.
	secretPatience = time.Second
	// leastGrace is what a kubelet allows however short a grace period is asked for.
	leastGrace = 2 * time.Second
)

// worker takes one pod through its life.
type worker struct {
	node    *Node
	nodeCtx context.Context
	// ctx ends when the pod is gone or its machine is dead.
	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}

	latest  atomic.Pointer[corev1.Pod]
	wake    chan struct{}
	blows   chan blow
	machine string // written under the node's lock
	waiting string // the reason last reported
}

func newWorker(ctx context.Context, n *Node, pod *corev1.Pod) *worker {
	w := &worker{node: n, nodeCtx: ctx, done: make(chan struct{}), wake: make(chan struct{}, 1), blows: make(chan blow, 1)}
	w.ctx, w.cancel = context.WithCancel(ctx)
	w.latest.Store(pod)
	return w
}

func (w *worker) pod() *corev1.Pod { return w.latest.Load() }

func (w *worker) update(pod *corev1.Pod) {
	w.latest.Store(pod)
	w.poke()
}

func (w *worker) poke() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *worker) wanted() bool { return w.ctx.Err() == nil && w.pod().DeletionTimestamp == nil }

// pause waits for any news, and reports whether the pod is still wanted.
func (w *worker) pause(timeout <-chan time.Time) bool {
	if w.wanted() {
		select {
		case <-w.wake:
		case <-timeout:
		case <-w.ctx.Done():
		}
	}
	return w.wanted()
}

func (w *worker) run() {
	defer close(w.done)
	if w.schedule() && w.admit() {
		if env, ok := w.prepare(); ok {
			w.supervise(w.start(env))
		}
	}
	for w.pause(nil) {
		continue
	}
	pod := w.pod()
	if pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds > 0 {
		w.check(w.node.call(w.ctx, func() error {
			return w.node.client.CoreV1().Pods(pod.Namespace).Delete(w.ctx, pod.Name,
				metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
		}))
	}
}

func (w *worker) schedule() bool {
	for reported := false; ; reported = true {
		if w.node.fault(w, Unschedulable) == nil {
			if machine, ok := w.node.place(w); ok {
				w.bind(machine)
				return true
			}
		}
		if !reported {
			w.report(unschedulable())
		}
		if !w.pause(nil) {
			return false
		}
	}
}

func (w *worker) bind(machine string) {
	pod := w.pod()
	if w.node.options.Unbound || pod.Spec.NodeName != "" {
		return
	}
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: machine},
	}
	w.check(w.node.call(w.ctx, func() error {
		return w.node.client.CoreV1().Pods(pod.Namespace).Bind(w.ctx, binding, metav1.CreateOptions{})
	}))
}

func (w *worker) admit() bool {
	if w.node.fault(w, Rejected) != nil {
		w.report(rejected())
		return false
	}
	return true
}

// prepare waits until the container can start, and returns its environment.
func (w *worker) prepare() (map[string]string, bool) {
	image := runnerOf(w.pod()).Image
	patientUntil := time.Now().Add(secretPatience)
	for w.wanted() {
		var timeout <-chan time.Time
		patient := time.Now().Before(patientUntil)
		switch env, err := w.environment(patient); {
		case w.node.fault(w, InvalidImageName) != nil:
			w.reportWaiting("InvalidImageName", fmt.Sprintf("Failed to apply default image tag %q: invalid reference format", image))
			return nil, false
		case w.node.fault(w, Stalled) != nil:
			w.reportWaiting("ContainerCreating", "")
		case w.node.fault(w, ImagePullError) != nil:
			if w.waiting != "ImagePullBackOff" {
				w.reportWaiting("ErrImagePull", fmt.Sprintf("failed to pull and unpack image %q: not found", image))
			}
			w.reportWaiting("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", image))
		case err == nil:
			return env, true
		case patient:
			timeout = time.After(time.Until(patientUntil))
		default:
			w.reportWaiting("CreateContainerConfigError", err.Error())
			timeout = time.After(secretPatience)
		}
		w.pause(timeout)
	}
	return nil, false
}

func (w *worker) environment(patient bool) (map[string]string, error) {
	pod, env := w.pod(), map[string]string{}
	fields := map[string]string{"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID), "spec.nodeName": w.machine}
	for _, variable := range runnerOf(pod).Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			env[variable.Name] = variable.Value
		case from.FieldRef != nil:
			env[variable.Name] = fields[from.FieldRef.FieldPath]
		case from.SecretKeyRef != nil:
			ref := from.SecretKeyRef
			required := ref.Optional == nil || !*ref.Optional
			secret := w.node.secret(w, cache.NewObjectName(pod.Namespace, ref.Name))
			if secret == nil && !patient {
				// After an outage the watch can stay down for many seconds more.
				if found, err := w.node.client.CoreV1().Secrets(pod.Namespace).Get(w.ctx, ref.Name, metav1.GetOptions{}); err == nil {
					secret = found
				}
			}
			switch {
			case secret != nil && secret.Data[ref.Key] != nil:
				env[variable.Name] = string(secret.Data[ref.Key])
			case required && secret == nil:
				return nil, fmt.Errorf("secret %q not found", ref.Name)
			case required:
				return nil, fmt.Errorf("couldn't find key %s in Secret %s/%s", ref.Key, pod.Namespace, ref.Name)
			}
		}
	}
	return env, nil
}

func (w *worker) start(env map[string]string) container {
	if fault := w.node.fault(w, ExitAtOnce); fault != nil {
		return ended(Exit{Code: fault.ExitCode})
	}
	if w.node.fault(w, NeverConnects) != nil {
		return inert()
	}
	c, err := w.node.options.Runtime.start(w.pod(), env)
	if err != nil {
		return ended(Exit{Code: 128, Reason: "StartError", Message: err.Error()})
	}
	return c
}

func (w *worker) supervise(c container) {
	started := metav1.Now()
	w.node.note(Change{Pod: w.pod(), Step: Started})
	// The container runs, and can be struck, whether or not the API server answers.
	reported := make(chan struct{})
	go func() {
		defer close(reported)
		w.report(running(w.pod(), started))
	}()
	exit, cause := w.awaitExit(c)
	if cause == outOfMemory {
		exit.Reason = "OOMKilled"
	}
	finished := metav1.Now()
	w.node.note(Change{Pod: w.pod(), Step: Exited, Exit: exit})
	pace.Sleep(w.ctx, w.node.options.ExitDelay)
	<-reported
	status := terminated(w.pod(), exit, started, finished)
	if cause == nodePressure {
		status = evicted(status)
	}
	w.report(status)
}

func (w *worker) awaitExit(c container) (Exit, blow) {
	// As on a real node, a second delete does not shorten the first grace period.
	var graceEnd <-chan time.Time
	for {
		if grace := w.pod().DeletionGracePeriodSeconds; grace != nil && graceEnd == nil {
			graceEnd = time.After(max(time.Duration(*grace)*time.Second, leastGrace))
			c.terminate()
		}
		cause := noBlow
		select {
		case <-w.wake:
			continue
		case exit := <-c.exit:
			return exit, noBlow
		case cause = <-w.blows:
		case <-graceEnd:
		case <-w.ctx.Done():
		}
		c.kill()
		return <-c.exit, cause
	}
}

func (w *worker) reportWaiting(reason, message string) {
	if w.waiting != reason {
		w.waiting = reason
		w.report(waiting(w.pod(), reason, message))
	}
}

func (w *worker) report(status corev1.PodStatus) { w.check(w.node.patchStatus(w.ctx, w.pod(), status)) }

func (w *worker) check(err error) {
	if err != nil {
		w.node.fail(fmt.Errorf("pod %s: %w", w.pod().Name, err))
	}
}
