package installation_test

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/e2e/controlplane"
	"github.com/dayfly-ci/dayfly/installation"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pods"
	"github.com/dayfly-ci/dayfly/session"
)

func TestMain(m *testing.M) { os.Exit(controlplane.Main(m)) }

const account = "ci-gha-rs-no-permission"

type site struct{ controlplane.Site }

func newSite(t *testing.T) site { return site{controlplane.NewSite(t)} }

func (s site) values(release string) *config.Values {
	return &config.Values{Release: config.Release{Name: release, Namespace: s.Namespace}}
}

func (s site) open(release string) *installation.Installation {
	s.Helper()
	i, err := installation.Open(s.Context(), s.Kube, s.values(release), s.Board)
	s.Must(err)
	return i
}

// start runs work until the returned function is called, or the test ends.
func (s site) start(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() { cancel(); running.Wait() }
	s.Cleanup(stop)
	return stop
}

func (s site) keep(i *installation.Installation, objects ...runtime.Object) (stop func()) {
	settled := make(chan struct{})
	stop = s.start(func(ctx context.Context) {
		i.Keep(ctx, objects, func() { close(settled) })
	})
	<-settled
	return stop
}

func (s site) accountOwners() []metav1.OwnerReference {
	found, _ := s.Kube.CoreV1().ServiceAccounts(s.Namespace).Get(s.Context(), account, metav1.GetOptions{})
	return found.OwnerReferences
}

func owns(i *installation.Installation, owners []metav1.OwnerReference) bool {
	return slices.ContainsFunc(owners, func(r metav1.OwnerReference) bool { return r.UID == i.Owner().UID })
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func TestSuccessorFindsTheIdentityAndTheState(t *testing.T) {
	s := newSite(t)
	first, saved := s.open("ci"), session.Saved{ScaleSetID: 7, SessionID: "s"}
	s.Must(first.Save(t.Context(), saved))

	second := s.open("ci")
	got, err := second.Load(t.Context())
	s.Must(err)
	if diff := cmp.Diff(saved, got); diff != "" {
		t.Error(diff)
	}
	if id := first.ID(); id != second.ID() || id == s.open("other").ID() || !regexp.MustCompile(`^[a-z0-9]{5}$`).MatchString(id) {
		t.Errorf("id %q must be five characters, and shared within a release only", id)
	}
}

func TestSomeoneElsesConfigMapIsRefused(t *testing.T) {
	s := newSite(t)
	_, err := s.Kube.CoreV1().ConfigMaps(s.Namespace).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: named("ci-dayfly"), Data: map[string]string{"notes": "mine"}}, metav1.CreateOptions{})
	s.Must(err)
	if _, err := installation.Open(t.Context(), s.Kube, s.values("ci"), s.Board); err == nil {
		t.Error("took over a ConfigMap that clean-up would delete")
	}
}

func TestDeletedOwnerIsMadeAgain(t *testing.T) {
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan} {
		t.Run(string(policy), func(t *testing.T) {
			s := newSite(t)
			controlplane.Shared(t).NeedControllers(t)
			i := s.open("ci")
			before, id := i.Owner(), i.ID()
			s.Must(i.Save(t.Context(), session.Saved{ScaleSetID: 7}))
			s.keep(i, &corev1.ServiceAccount{ObjectMeta: named(account)})
			_, err := s.Kube.CoreV1().Pods(s.Namespace).Create(t.Context(), &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Name: "runner", OwnerReferences: []metav1.OwnerReference{before},
					Labels: map[string]string{pods.LabelRelease: "ci", pods.LabelRole: pods.RoleRunner},
				},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "runner", Image: "runner"}}},
			}, metav1.CreateOptions{})
			s.Must(err)

			s.Must(s.Kube.CoreV1().ConfigMaps(s.Namespace).Delete(t.Context(), before.Name, metav1.DeleteOptions{PropagationPolicy: &policy}))

			s.Await("the account under a new owner", func() bool { return i.Owner().UID != before.UID && owns(i, s.accountOwners()) })
			if saved, err := installation.Peek(t.Context(), s.Kube, s.values("ci")); err != nil || saved.ScaleSetID != 7 || i.ID() != id {
				t.Errorf("state %+v, %v and id %s did not survive", saved, err, i.ID())
			}
			if recent := s.Board.Recent(); len(recent) != 1 || recent[0].Reason != notice.OwnerDeleted {
				t.Errorf("incidents: %v", recent)
			}
			if policy == metav1.DeletePropagationOrphan {
				s.Await("the pod's adoption", func() bool {
					pod, _ := s.Kube.CoreV1().Pods(s.Namespace).Get(t.Context(), "runner", metav1.GetOptions{})
					return owns(i, pod.OwnerReferences)
				})
			}
		})
	}
}

// podsHang is an API server that never answers about pods.
type podsHang struct{ http.RoundTripper }

func (h podsHang) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/pods") {
		<-request.Context().Done()
	}
	return h.RoundTripper.RoundTrip(request)
}

func TestJobsDoNotWaitForTheAdoptionOfPods(t *testing.T) {
	s := newSite(t)
	rest, err := controlplane.ClientConfig(controlplane.Shared(t).Kubeconfig)
	s.Must(err)
	rest.Wrap(func(next http.RoundTripper) http.RoundTripper { return podsHang{next} })
	s.Kube = kubernetes.NewForConfigOrDie(rest)
	i := s.open("ci")
	s.keep(i, &corev1.ServiceAccount{ObjectMeta: named(account)})
	if gaveUp := s.Board.Active(); len(gaveUp) > 0 || !owns(i, s.accountOwners()) {
		t.Errorf("settled with the conditions %v and the account's owners %v", gaveUp, s.accountOwners())
	}
}

func TestARCsAccountIsUsedUntilItVanishes(t *testing.T) {
	s := newSite(t)
	accounts := s.Kube.CoreV1().ServiceAccounts(s.Namespace)
	arcs, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named(account)}, metav1.CreateOptions{})
	s.Must(err)
	i := s.open("ci")
	s.keep(i, &corev1.ServiceAccount{ObjectMeta: named(account)})
	if now, _ := accounts.Get(t.Context(), account, metav1.GetOptions{}); now.ResourceVersion != arcs.ResourceVersion {
		t.Errorf("ARC's account was changed: %v", now)
	}

	s.Must(accounts.Delete(t.Context(), account, metav1.DeleteOptions{}))
	s.Await("our own account", func() bool { return owns(i, s.accountOwners()) })
}

func TestReleasesShareAnAccountOfOneName(t *testing.T) {
	s := newSite(t)
	a, b := s.open("a"), s.open("b")
	s.keep(a, &corev1.ServiceAccount{ObjectMeta: named(account)})
	s.keep(b, &corev1.ServiceAccount{ObjectMeta: named(account)})
	if owners := s.accountOwners(); !owns(a, owners) || !owns(b, owners) {
		t.Errorf("owners: %v; board: %v", owners, s.Board.Active())
	}
}

func TestEditedBudgetIsCorrected(t *testing.T) {
	s := newSite(t)
	s.keep(s.open("ci"), &policyv1.PodDisruptionBudget{ObjectMeta: named("busy"), Spec: policyv1.PodDisruptionBudgetSpec{MinAvailable: ptr.To(intstr.FromInt32(9))}})
	budgets := s.Kube.PolicyV1().PodDisruptionBudgets(s.Namespace)
	_, err := budgets.Patch(t.Context(), "busy", "application/merge-patch+json", []byte(`{"spec":{"minAvailable":0}}`), metav1.PatchOptions{})
	s.Must(err)
	s.Await("the budget as it should be", func() bool {
		budget, err := budgets.Get(t.Context(), "busy", metav1.GetOptions{})
		return err == nil && budget.Spec.MinAvailable.IntVal == 9
	})
}

func TestLeaseIsReleasedAfterTheTerm(t *testing.T) {
	s := newSite(t)
	holder := func() string {
		lease, _ := s.Kube.CoordinationV1().Leases(s.Namespace).Get(t.Context(), "ci-dayfly", metav1.GetOptions{})
		return ptr.Deref(lease.Spec.HolderIdentity, "")
	}
	leading := make(chan struct{})
	stop := s.start(func(ctx context.Context) {
		s.open("ci").Lead(ctx, func(ctx context.Context) {
			close(leading)
			<-ctx.Done()
			if holder() == "" {
				t.Error("released while the term ran")
			}
		})
	})
	<-leading
	stop()
	if holder() != "" {
		t.Error("still held after the stop")
	}
}

func TestDeposedLeaderStopsAndCampaignsAgain(t *testing.T) {
	s := newSite(t)
	var begun, ended atomic.Int32
	i := s.open("ci")
	s.start(func(ctx context.Context) {
		i.Lead(ctx, func(ctx context.Context) { begun.Add(1); <-ctx.Done(); ended.Add(1) })
	})
	s.Await("the first term", func() bool { return begun.Load() == 1 })
	hand := func(holder string) {
		_, err := s.Kube.CoordinationV1().Leases(s.Namespace).Patch(t.Context(), "ci-dayfly", "application/merge-patch+json",
			[]byte(`{"spec":{"holderIdentity":"`+holder+`","leaseDurationSeconds":600}}`), metav1.PatchOptions{})
		s.Must(err)
	}
	hand("rival")
	s.Await("its end", func() bool { return ended.Load() == 1 })
	hand("")
	s.Await("the second term", func() bool { return begun.Load() == 2 })
}

func TestNoticeBecomesAnEvent(t *testing.T) {
	s := newSite(t)
	s.Board.Subscribe(s.open("ci").Events(t.Context()))
	s.Board.Report(notice.Notice{Reason: notice.OutOfMemory, Cause: "It grew", Cure: "Feed it.", Runner: "r"})
	s.Await("the event", func() bool {
		events, _ := s.Kube.CoreV1().Events(s.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=OutOfMemory,type=Warning"})
		return len(events.Items) == 1 && events.Items[0].Message == "It grew. Feed it."
	})
}
