package quota_test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/dayfly-ci/dayfly/e2e/controlplane"
	"github.com/dayfly-ci/dayfly/e2e/tools"
	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/quota"
)

func TestMain(m *testing.M) { os.Exit(controlplane.Main(m)) }

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return &value
}

const runnerPod = `
metadata: {generateName: runner-}
spec:
  initContainers:
  - {name: copy, image: i, resources: {limits: {cpu: 50m, memory: 3Gi}}}
  - {name: dind, image: i, restartPolicy: Always, resources: {limits: {cpu: 100m, memory: 1Gi}}}
  containers:
  - {name: runner, image: i, resources: {requests: {cpu: 200m}, limits: {cpu: 1, memory: 1Gi, example.com/gpu: 2}}}
`

// The API server is the judge: it must admit exactly as many pods as the room that was told.
func TestRoomIsWhatTheAPIServerAdmits(t *testing.T) {
	cluster := controlplane.Shared(t)
	cluster.NeedControllers(t)
	const unlimited = -1
	for spec, want := range map[string]int{
		`hard: {pods: 4}`:                                 4,
		`hard: {count/pods: 2, cpu: 100}`:                 2,
		`hard: {requests.cpu: 900m}`:                      3,
		`hard: {limits.cpu: 3}`:                           2,
		`hard: {memory: 10Gi}`:                            3,
		`hard: {requests.example.com/gpu: 5}`:             2,
		`{hard: {pods: 1}, scopes: [NotTerminating]}`:     1,
		`{hard: {pods: 2}, scopes: [NotBestEffort]}`:      2,
		`{hard: {pods: 1}, scopes: [Terminating]}`:        unlimited,
		`{hard: {pods: 1}, scopes: [BestEffort]}`:         unlimited,
		`{hard: {pods: 1}, scopes: [PriorityClass]}`:      unlimited,
		`hard: {services: 0, persistentvolumeclaims: 0 }`: unlimited,
	} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			namespace, core := cluster.Namespace(t), cluster.Client.CoreV1()
			pod := parse[corev1.Pod](t, runnerPod)
			ctx, cancel := context.WithCancel(t.Context())
			var (
				watching sync.WaitGroup
				told     atomic.Pointer[ephemeral.QuotaRoom]
			)
			watching.Go(func() {
				quota.Watch(ctx, core.ResourceQuotas(namespace), func(quotas []*corev1.ResourceQuota) {
					if len(quotas) == 0 || len(quotas[0].Status.Used) > 0 {
						told.Store(new(quota.RunnerRoom(quotas, []*corev1.Pod{pod})))
					}
				})
			})
			defer watching.Wait()
			defer cancel()
			await := func(room ephemeral.QuotaRoom) {
				t.Helper()
				if wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
					return told.Load() != nil && *told.Load() == room, nil
				}) != nil {
					t.Fatalf("told %+v, want %+v", told.Load(), room)
				}
			}
			create := func() error {
				_, err := core.Pods(namespace).Create(ctx, pod.DeepCopy(), metav1.CreateOptions{}) // encoding writes to it
				return err
			}

			object := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Spec: *parse[corev1.ResourceQuotaSpec](t, spec)}
			_, err := core.ResourceQuotas(namespace).Create(ctx, object, metav1.CreateOptions{})
			tools.Check(t, err)
			if want == unlimited {
				await(ephemeral.QuotaRoom{})
				tools.Check(t, create())
				tools.Check(t, create())
				return
			}
			for left := want; left > 0; left-- {
				await(ephemeral.QuotaRoom{Limited: true, Pods: left})
				tools.Check(t, create())
			}
			await(ephemeral.QuotaRoom{Limited: true})
			if err := create(); !apierrors.IsForbidden(err) {
				t.Fatalf("one more pod: %v", err)
			}
			tools.Check(t, core.ResourceQuotas(namespace).Delete(ctx, "q", metav1.DeleteOptions{}))
			await(ephemeral.QuotaRoom{})
		})
	}
}

func TestSecretsAndEphemeralClaimsCount(t *testing.T) {
	pod := parse[corev1.Pod](t, `spec: {volumes: [{name: work, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: fast, resources: {requests: {storage: 2Gi}}}}}}]}`)
	for status, want := range map[string]int{
		`{hard: {secrets: 10}, used: {secrets: 3}}`:                            7,
		`{hard: {requests.storage: 9Gi}}`:                                      4,
		`{hard: {fast.storageclass.storage.k8s.io/persistentvolumeclaims: 2}}`: 2,
		`{hard: {pods: 2}, used: {pods: 5}}`:                                   0,
	} {
		q := &corev1.ResourceQuota{Status: *parse[corev1.ResourceQuotaStatus](t, status)}
		if room, limited := quota.Room([]*corev1.ResourceQuota{q}, pod); room != want || !limited {
			t.Errorf("%s: room %d, limited %t; want %d", status, room, limited, want)
		}
	}
}

func TestRoomIsWholeDivision(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]string{"m", "", "Mi", "G"}).Draw(t, "unit")
		each, fits := rapid.IntRange(1, 50_000).Draw(t, "each"), rapid.IntRange(0, 10_000).Draw(t, "fits")
		rest := rapid.SampledFrom([]int{0, each - 1}).Draw(t, "rest")
		memory := func(n int) corev1.ResourceList {
			return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(fmt.Sprint(n, unit))}
		}
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: memory(each)}}}}}
		q := &corev1.ResourceQuota{Status: corev1.ResourceQuotaStatus{Hard: memory(each*fits + rest)}}
		if room, _ := quota.Room([]*corev1.ResourceQuota{q}, pod); room != fits {
			t.Fatalf("room %d, want %d", room, fits)
		}
	})
}
