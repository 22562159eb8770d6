// Package installation keeps what one release has in the runners' namespace
// besides pods: the ConfigMap that owns them, the objects that running jobs
// need, the Lease and the Events. The listener makes these, not the chart, so
// that an uninstall or a prune takes nothing from a running job.
package installation

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pace"
	"github.com/dayfly-ci/dayfly/pods"
	"github.com/dayfly-ci/dayfly/session"
)

// Every later release must read these as they are.
const (
	// RoleOwner is the value of pods.LabelRole on the owner ConfigMap.
	RoleOwner = "owner"
	// KeySession is the ConfigMap's key that holds session.Saved as JSON.
	KeySession = "session"
)

const (
	callTimeout = 10 * time.Second
	retryEvery  = 2 * time.Second
)

// Name is the name of a release's owner ConfigMap and of its Lease.
func Name(release string) string { return release + "-dayfly" }

var errNameTaken = errors.New("it belongs to something else; remove it, or choose another release name")

// Installation is one release's presence in the runners' namespace. It is safe
// for concurrent use.
type Installation struct {
	kube            kubernetes.Interface
	values          *config.Values
	board           *notice.Board
	namespace, name string
	id              string

	mu    sync.Mutex
	uid   types.UID
	saved string // the last state seen, for a ConfigMap that must be made again
}

// Open finds or creates the owner ConfigMap. While the API server fails, it
// says so on the board and tries again.
func Open(ctx context.Context, kube kubernetes.Interface, values *config.Values, board *notice.Board) (*Installation, error) {
	i := &Installation{kube: kube, values: values, board: board, namespace: values.Namespace(), name: Name(values.Release.Name)}
	for {
		owner, err := i.ensureOwner(ctx)
		switch {
		case err == nil:
			board.Clear(notice.SupportFailing)
			sum := sha256.Sum256([]byte(owner.UID))
			i.id = strings.ToLower(base32.HexEncoding.EncodeToString(sum[:])[:5])
			return i, nil
		case apierrors.IsNotFound(err), errors.Is(err, errNameTaken), ctx.Err() != nil:
			return nil, err
		}
		board.Raise(notice.Notice{Reason: notice.SupportFailing, Cause: "Cannot " + err.Error()})
		if !pace.Sleep(ctx, retryEvery) {
			return nil, err
		}
	}
}

// ID is five characters that tell this installation's runners from those of
// another cluster with the same scale set. It stays the same for the process.
func (i *Installation) ID() string { return i.id }

// Owner is the reference for a new pod. It changes when the ConfigMap is made again.
func (i *Installation) Owner() metav1.OwnerReference {
	i.mu.Lock()
	defer i.mu.Unlock()
	// kubectl drain refuses pods that have no controller.
	return metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: i.name, UID: i.uid, Controller: ptr.To(true)}
}

// Meta is the metadata, but for the name, of an object that goes with the installation.
func (i *Installation) Meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Labels: i.labels(), Annotations: i.values.Annotations, OwnerReferences: []metav1.OwnerReference{i.Owner()}}
}

// Load implements session.Store.
func (i *Installation) Load(ctx context.Context) (session.Saved, error) {
	owner, err := i.ensureOwner(ctx)
	if err != nil {
		return session.Saved{}, err
	}
	return savedIn(owner), nil
}

// Save implements session.Store.
func (i *Installation) Save(ctx context.Context, saved session.Saved) error {
	state, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	i.mu.Lock()
	i.saved = string(state)
	i.mu.Unlock()
	patch, err := json.Marshal(corev1.ConfigMap{Data: map[string]string{KeySession: string(state)}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err = i.kube.CoreV1().ConfigMaps(i.namespace).Patch(ctx, i.name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		_, err = i.ensureOwner(ctx)
	}
	return err
}

// Remove deletes the owner ConfigMap, with all that it owns, and the Lease.
// The caller has seen that no runner and no listener is left.
func (i *Installation) Remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := i.kube.CoordinationV1().Leases(i.namespace).Delete(ctx, i.name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete Lease %s: %w", i.name, err)
	}
	if err := i.kube.CoreV1().ConfigMaps(i.namespace).Delete(ctx, i.name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete ConfigMap %s: %w", i.name, err)
	}
	return nil
}

func (i *Installation) ensureOwner(ctx context.Context) (*corev1.ConfigMap, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	configMaps := i.kube.CoreV1().ConfigMaps(i.namespace)
	owner, err := configMaps.Get(ctx, i.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		owner, err = configMaps.Create(ctx, i.newOwner(), metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		owner, err = configMaps.Get(ctx, i.name, metav1.GetOptions{})
	}
	switch {
	case err != nil:
	case owner.DeletionTimestamp != nil:
		err = errors.New("it is being deleted")
	case owner.Labels[pods.LabelRelease] != i.values.Release.Name && len(owner.Data) > 0 && owner.Data[KeySession] == "":
		err = errNameTaken
	}
	if err != nil {
		return nil, fmt.Errorf("use ConfigMap %s/%s: %w", i.namespace, i.name, err)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.uid = owner.UID
	if state := owner.Data[KeySession]; state != "" {
		i.saved = state
	}
	return owner, nil
}

func (i *Installation) newOwner() *corev1.ConfigMap {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name:   i.name,
		Labels: labels.Merge(i.labels(), labels.Set{pods.LabelRole: RoleOwner}),
		Annotations: labels.Merge(i.values.Annotations, labels.Set{
			"kubernetes.io/description": "Owns the runner pods: deleting it deletes them. dayfly cleanup removes it once no job runs.",
			// Labels from the values can make Argo CD take it for a leftover of its own.
			"argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
		}),
	}}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.saved != "" {
		owner.Data = map[string]string{KeySession: i.saved}
	}
	return owner
}

func (i *Installation) labels() labels.Set {
	return labels.Merge(i.values.Labels, labels.Set{pods.LabelRelease: i.values.Release.Name})
}

// Peek reads a release's saved state and changes nothing. The error is
// NotFound where no listener of that release has run.
func Peek(ctx context.Context, kube kubernetes.Interface, values *config.Values) (session.Saved, error) {
	owner, err := kube.CoreV1().ConfigMaps(values.Namespace()).Get(ctx, Name(values.Release.Name), metav1.GetOptions{})
	if err != nil {
		return session.Saved{}, err
	}
	return savedIn(owner), nil
}

func savedIn(owner *corev1.ConfigMap) session.Saved {
	var saved session.Saved
	if json.Unmarshal([]byte(owner.Data[KeySession]), &saved) != nil {
		return session.Saved{} // a damaged state slows a takeover, but must not stop it
	}
	return saved
}
