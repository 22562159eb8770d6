package installation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/dayfly-ci/dayfly/follow"
	"github.com/dayfly-ci/dayfly/pods"
)

const fieldManager = "dayfly"

type object interface {
	runtime.Object
	metav1.Object
}

// manifest is a support object, ready to send.
type manifest struct {
	target follow.Target
	owner  metav1.OwnerReference
	json   []byte
}

func (i *Installation) manifestOf(wanted runtime.Object) (manifest, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(wanted)
	if err != nil {
		return manifest{}, err
	}
	api := map[string]rest.Interface{
		corev1.GroupName:       i.kube.CoreV1().RESTClient(),
		networkingv1.GroupName: i.kube.NetworkingV1().RESTClient(),
		policyv1.GroupName:     i.kube.PolicyV1().RESTClient(),
		rbacv1.GroupName:       i.kube.RbacV1().RESTClient(),
	}[kinds[0].Group]
	o, ok := wanted.DeepCopyObject().(object)
	if api == nil || !ok {
		return manifest{}, fmt.Errorf("keep a %s", kinds[0].Kind)
	}
	owner := i.Owner()
	owner.Controller = nil // releases may share an object
	o.GetObjectKind().SetGroupVersionKind(kinds[0])
	o.SetNamespace(i.namespace)
	o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{pods.LabelRelease: i.values.Release.Name}))
	o.SetOwnerReferences([]metav1.OwnerReference{owner})
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	body, err := json.Marshal(o)
	return manifest{follow.Target{API: api, Resource: resource.Resource, Namespace: i.namespace, Name: o.GetName()}, owner, body}, err
}

// Apply makes one object that lasts as long as the installation, for a caller that keeps it by itself.
func (i *Installation) Apply(ctx context.Context, wanted runtime.Object) error {
	m, err := i.manifestOf(wanted)
	if err != nil {
		return err
	}
	return i.apply(ctx, m)
}

// apply creates or corrects the object. One that something else made, such as
// ARC's account, is used as it is for as long as it exists.
func (i *Installation) apply(ctx context.Context, m manifest) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	at := func(r *rest.Request) *rest.Request {
		return r.Namespace(m.target.Namespace).Resource(m.target.Resource).Name(m.target.Name)
	}
	found, err := at(m.target.API.Get()).Do(ctx).Get()
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if live, exists := found.(object); exists {
		switch maker := live.GetLabels()[pods.LabelRelease]; {
		case maker == "":
			return nil
		case live.GetDeletionTimestamp() != nil:
			return errors.New("it is being deleted")
		case maker != i.values.Release.Name && ownedBy(live, m.owner.UID):
			return nil
		case maker != i.values.Release.Name:
			// A second owner keeps it for our jobs when the release that made it goes.
			patch, err := ownersPatch(live, []metav1.OwnerReference{m.owner})
			if err != nil {
				return err
			}
			return at(m.target.API.Patch(types.StrategicMergePatchType)).Body(patch).Do(ctx).Error()
		}
	}
	return at(m.target.API.Patch(types.ApplyPatchType)).Param("fieldManager", fieldManager).Param("force", "true").Body(m.json).Do(ctx).Error()
}

func ownedBy(o metav1.Object, uid types.UID) bool {
	return slices.ContainsFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == uid })
}

func ownersPatch(o metav1.Object, owners []metav1.OwnerReference) ([]byte, error) {
	return json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: o.GetUID(), OwnerReferences: owners}})
}
