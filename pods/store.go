// Package pods builds runner pods from the values, and creates, watches, marks
// and deletes them.
package pods

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/notice"
)

const (
	callTimeout       = 30 * time.Second
	shortGraceSeconds = 2
)

// Creates that count against one quota conflict with each other.
var createRetries = wait.Backoff{Steps: 6, Duration: 20 * time.Millisecond, Factor: 2, Jitter: 1}

// Store is one release's pods. It implements ephemeral.Cluster.
type Store struct {
	core      typedv1.CoreV1Interface
	namespace string
	blueprint *Blueprint
	owner     func() metav1.OwnerReference
	board     *notice.Board
}

// NewStore makes no call. It asks owner for each new pod.
func NewStore(core typedv1.CoreV1Interface, blueprint *Blueprint, owner func() metav1.OwnerReference, board *notice.Board) *Store {
	return &Store{core: core, namespace: blueprint.values.Namespace(), blueprint: blueprint, owner: owner, board: board}
}

// Rehearse is a dry run of Create.
func (s *Store) Rehearse(ctx context.Context, order ephemeral.Order) error {
	_, err := s.create(ctx, order, "", metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// Create makes the pod and then at once its Secret, which the pod owns.
func (s *Store) Create(ctx context.Context, order ephemeral.Order, config ephemeral.JITConfig) (string, error) {
	return s.create(ctx, order, config.Reveal(), metav1.CreateOptions{})
}

func (s *Store) create(ctx context.Context, order ephemeral.Order, jitConfig string, options metav1.CreateOptions) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	wanted := s.blueprint.Pod(Identity{
		Name: order.Name, Owner: s.owner(), ConfigURL: order.Set.ConfigURL, ScaleSetID: order.Set.ID, RunnerID: order.ID, Template: order.Template,
	})
	avoidNodes(&wanted.Spec, order.Avoid)
	UseClaim(wanted, order.Claim)
	var pod *corev1.Pod
	err := retry.RetryOnConflict(createRetries, func() (err error) {
		pod, err = s.core.Pods(s.namespace).Create(ctx, wanted, options)
		return err
	})
	if err != nil {
		return "", refusal(err, err.Error())
	}
	secret := s.blueprint.Secret(pod, jitConfig)
	err = retry.OnError(createRetries, func(err error) bool { return refusalReason(err) == "" && !apierrors.IsAlreadyExists(err) }, func() error {
		_, err := s.core.Secrets(s.namespace).Create(ctx, secret, options)
		return err
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		// An admission rule may quote what it refuses.
		return string(pod.UID), refusal(err, "its Secret: "+withoutData(err.Error(), secret))
	}
	return string(pod.UID), nil
}

// Protect puts a pod under the disruption budget, warns the node autoscalers off, and names its job, in one write.
func (s *Store) Protect(ctx context.Context, name, uid string, job *ephemeral.Job) error {
	labels, annotations := busyMark(job)
	// One empty entry ends the pod's field tracking, a third of what its later writes cost the API server.
	untracked := []metav1.ManagedFieldsEntry{{}}
	return s.patch(ctx, name, metav1.ObjectMeta{UID: types.UID(uid), Labels: labels, Annotations: annotations, ManagedFields: untracked})
}

// Nudge changes the pod, which ends the kubelet's back-off after a Secret that came late.
func (s *Store) Nudge(ctx context.Context, name, uid string) error {
	stamp := map[string]string{"dayfly.dev/nudged": time.Now().UTC().Format(time.RFC3339Nano)}
	return s.patch(ctx, name, metav1.ObjectMeta{UID: types.UID(uid), Annotations: stamp})
}

func (s *Store) patch(ctx context.Context, name string, change metav1.ObjectMeta) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: change})
	if err != nil {
		return err
	}
	err = s.core.RESTClient().Patch(types.MergePatchType).UseProtobufAsDefault().
		Namespace(s.namespace).Resource("pods").Name(name).Body(patch).Do(ctx).Error()
	return s.outcome("mark", name, err)
}

// Delete removes that very pod, and no later one of its name.
func (s *Store) Delete(ctx context.Context, name, uid string, grace ephemeral.Grace) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(uid)}
	switch grace {
	case ephemeral.ShortGrace:
		options.GracePeriodSeconds = new(int64(shortGraceSeconds))
	case ephemeral.NoGrace:
		options.GracePeriodSeconds = new(int64(0))
	}
	if grace != ephemeral.FullGrace {
		if err := s.removeJobPods(ctx, name); err != nil {
			return s.outcome("delete the job of", name, err)
		}
	}
	err := s.core.Pods(s.namespace).Delete(ctx, name, options)
	if apierrors.IsConflict(err) {
		return nil
	}
	return s.outcome("delete", name, err)
}

// outcome takes a pod that is gone for done, and reports what trying again will not cure.
func (s *Store) outcome(verb, name string, err error) error {
	switch {
	case err == nil, apierrors.IsNotFound(err):
		return nil
	case refusalReason(err) != "":
		s.board.Report(notice.Notice{Reason: notice.KubernetesFailing, Runner: name, Cause: fmt.Sprintf("Cannot %s pod %s: %v", verb, name, err)})
	}
	return err
}

// Exists asks the API server itself.
func (s *Store) Exists(ctx context.Context, name string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := s.core.Pods(s.namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}
