//go:build linux

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/dayfly-ci/dayfly/e2e/child"
	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/fakenode"
	"github.com/dayfly-ci/dayfly/e2e/rig"
	"github.com/dayfly-ci/dayfly/pods"
)

const (
	exitDelay = 500 * time.Millisecond
	patience  = 10 * time.Minute
	// held is the length of a job that runs until it is cancelled.
	held = 24 * time.Hour
)

//go:embed values.yaml
var template string

// contender is one way of turning jobs into pods.
type contender struct {
	name  string
	start func(context.Context, *trial) error
}

// trial is one installation of a contender, with a namespace, a node and a GitHub of its own.
type trial struct {
	*rig.Stage
	bench     *bench
	processes []*child.Process
	// evicted counts the jobs that the trial itself has killed.
	evicted int
	// Of the pods that have run a job: those that remain, how many have gone, and when the last went.
	worked   sync.Map
	cleared  atomic.Int64
	lastGone atomic.Pointer[time.Time]
}

// setup is what differs between trials.
type setup struct {
	values string
	app    bool
	github fakegithub.Options
}

func (b *bench) standard() setup { return setup{github: fakegithub.Options{RoundTrip: b.roundTrip}} }

func (b *bench) open(ctx context.Context, s setup) (t *trial, err error) {
	t = &trial{bench: b}
	s.github.RegistrationLimit = fakegithub.NoLimit
	t.Stage, err = rig.Open(ctx, rig.Options{
		Cluster: b.cluster, Values: template + s.values, App: s.app, GitHub: s.github,
		Node: fakenode.Options{Unbound: true, ExitDelay: exitDelay, OnChange: t.observe},
	})
	return t, err
}

func (t *trial) observe(change fakenode.Change) {
	switch change.Step {
	case fakenode.Exited:
		if pods.ParseReport(change.Exit.Message).RanJob {
			t.worked.Store(change.Pod.UID, true)
		}
	case fakenode.Gone:
		if _, worked := t.worked.LoadAndDelete(change.Pod.UID); worked {
			t.lastGone.Store(new(time.Now()))
			t.cleared.Add(1)
		}
	default:
	}
}

// close also refuses a trial that was fast by being wrong.
func (t *trial) close() error {
	var errs []error
	if killed := t.GitHub.Totals().Killed - t.evicted; killed > 0 {
		errs = append(errs, fmt.Errorf("%d jobs were killed", killed))
	}
	if violations := t.GitHub.Violations(); len(violations) > 0 {
		errs = append(errs, fmt.Errorf("GitHub refused requests: %s", strings.Join(violations, "; ")))
	}
	for _, process := range t.processes {
		process.Kill()
	}
	return errors.Join(append(errs, t.Close())...)
}

// begin starts a contender and runs a first job, so that it holds its tokens and connections.
func (t *trial) begin(ctx context.Context, c contender) error {
	if err := c.start(ctx, t); err != nil {
		return err
	}
	_, err := t.oneJob(ctx)
	return err
}

func (b *bench) try(ctx context.Context, c contender, s setup, measure func(*trial) error) error {
	t, err := b.open(ctx, s)
	if err != nil {
		return err
	}
	if err = t.begin(ctx, c); err == nil {
		err = measure(t)
	}
	if err = errors.Join(err, t.close()); err != nil {
		return fmt.Errorf("%s: %w", c.name, err)
	}
	return nil
}

func (t *trial) spawn(name string, cmd *exec.Cmd) error {
	path := filepath.Join(t.bench.out.Dir, name+".log")
	_ = os.Remove(path) // Only the last trial's log is kept.
	process, err := child.StartLogged(cmd, path)
	if err == nil {
		t.processes = append(t.processes, process)
	}
	return err
}

func (t *trial) token(ctx context.Context, account string) (string, error) {
	token, err := t.Kube.CoreV1().ServiceAccounts(t.Namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return token.Status.Token, nil
}

// kubeconfig acts as a service account, which unlike an administrator is subject to RBAC and to API priority and fairness.
func (t *trial) kubeconfig(ctx context.Context, account string) (string, error) {
	config, configErr := clientcmd.LoadFromFile(t.Cluster.Kubeconfig)
	token, tokenErr := t.token(ctx, account)
	if err := errors.Join(configErr, tokenErr); err != nil {
		return "", err
	}
	for user := range config.AuthInfos {
		config.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: token}
	}
	path := filepath.Join(t.Dir, account+".kubeconfig")
	return path, clientcmd.WriteToFile(*config, path)
}

func (t *trial) userPrefix() string { return "system:serviceaccount:" + t.Namespace + ":" }

// ownerKubeconfig may do anything in the trial's namespace.
func (t *trial) ownerKubeconfig(ctx context.Context) (string, error) {
	const account = "default"
	_, err := t.Kube.RbacV1().RoleBindings(t.Namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{GenerateName: account},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: account, Namespace: t.Namespace}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return t.kubeconfig(ctx, account)
}

var dayfly = contender{"dayfly", func(ctx context.Context, t *trial) error {
	values, valuesErr := t.ValuesFile()
	kubeconfig, configErr := t.ownerKubeconfig(ctx)
	if err := errors.Join(valuesErr, configErr); err != nil {
		return err
	}
	return t.spawn("dayfly", exec.Command(t.bench.dayfly, "run", "-f", values, "--namespace", t.Namespace, "--name", t.Release, "--kubeconfig", kubeconfig))
}}

// await only paces the benchmark: times come from the simulator's and the node's own records.
func (t *trial) await(ctx context.Context, what string, done func() bool) error {
	err := wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		if slices.ContainsFunc(t.processes, func(p *child.Process) bool { return !p.Running() }) {
			return false, errors.New("a process has exited")
		}
		return done(), nil
	})
	if err != nil {
		return fmt.Errorf("wait for %s: %w; GitHub: %+v; node: %+v", what, err, t.GitHub.Totals(), t.Node.Totals())
	}
	return nil
}

// run queues jobs at one instant, and returns how long the last of them waited.
func (t *trial) run(ctx context.Context, n int, lasting time.Duration) ([]fakegithub.JobID, time.Duration, error) {
	jobs := t.Queue(n, lasting)
	waited, err := t.awaitStart(ctx, jobs)
	return jobs, waited, err
}

func (t *trial) awaitStart(ctx context.Context, jobs []fakegithub.JobID) (waited time.Duration, err error) {
	err = t.await(ctx, "jobs to start", func() bool { totals := t.GitHub.Totals(); return totals.Started == totals.Jobs })
	for _, id := range jobs {
		job := t.GitHub.Job(id)
		waited = max(waited, job.Started.Sub(job.Queued))
	}
	return waited, err
}

// end ends running jobs at one instant, and returns how long the last pod stayed.
func (t *trial) end(ctx context.Context, jobs []fakegithub.JobID) (time.Duration, error) {
	ended := time.Now()
	t.GitHub.Cancel(jobs...)
	if err := t.awaitCleared(ctx); err != nil {
		return 0, err
	}
	return t.lastGone.Load().Sub(ended), nil
}

// awaitCleared waits until all jobs have ended and their pods have gone. Surplus runners may remain.
func (t *trial) awaitCleared(ctx context.Context) error {
	return t.await(ctx, "the jobs' pods to go", func() bool { return int(t.cleared.Load()) >= t.GitHub.Totals().Started })
}

func (t *trial) awaitNoPods(ctx context.Context) error {
	return t.await(ctx, "the pods to go", func() bool { return t.Node.Totals().Present == 0 })
}

// awaitRest waits until the broker polls and finds no message.
func (t *trial) awaitRest(ctx context.Context) error {
	return t.await(ctx, "a held poll", func() bool { return t.ScaleSet().HeldPolls > 0 })
}

// awaitQuiet is awaitRest, and then waits for a pause in the calls to the API server.
func (t *trial) awaitQuiet(ctx context.Context) error {
	if err := t.awaitRest(ctx); err != nil {
		return err
	}
	var size int64
	return wait.PollUntilContextTimeout(ctx, 400*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		log, err := os.Stat(t.bench.audit)
		if err != nil {
			return false, err
		}
		quiet := log.Size() == size
		size = log.Size()
		return quiet, nil
	})
}

// oneJob runs a job from rest to rest, and returns its wait.
func (t *trial) oneJob(ctx context.Context) (time.Duration, error) {
	if err := t.awaitRest(ctx); err != nil {
		return 0, err
	}
	_, waited, err := t.run(ctx, 1, 200*time.Millisecond)
	if err != nil {
		return 0, err
	}
	if err := t.await(ctx, "the job to end", func() bool { return t.GitHub.Totals().Running == 0 }); err != nil {
		return 0, err
	}
	if err := t.awaitNoPods(ctx); err != nil {
		return 0, err
	}
	return waited, t.awaitRest(ctx)
}
