package steward

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/dayfly-ci/dayfly/config"
)

// ErrPolicyStays is harmless: without the hook's Role, the policy does nothing.
var ErrPolicyStays = errors.New("you may not delete the hook's admission policy")

// Retire removes the hook's rights and then their policy, for a release that has no runner left.
func Retire(ctx context.Context, kube kubernetes.Interface, values *config.Values) error {
	if !values.ContainerMode.Type.IsKubernetes() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	policy, admission := "dayfly-hook."+values.Namespace()+"."+values.Release.Name, kube.AdmissionregistrationV1()
	for _, object := range []struct {
		name   string
		remove func(context.Context, string, metav1.DeleteOptions) error
	}{
		{values.HookRoleName(), kube.RbacV1().Roles(values.Namespace()).Delete},
		{policy, admission.ValidatingAdmissionPolicyBindings().Delete},
		{policy, admission.ValidatingAdmissionPolicies().Delete},
	} {
		if err := object.remove(ctx, object.name, metav1.DeleteOptions{}); apierrors.IsForbidden(err) {
			return fmt.Errorf("%w; if it is there, have an administrator run: kubectl delete validatingadmissionpolicy,validatingadmissionpolicybinding %s", ErrPolicyStays, policy)
		} else if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete %s: %w", object.name, err)
		}
	}
	return nil
}
