//go:build linux && node

package node_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/dayfly-ci/dayfly/e2e/node"
	"github.com/dayfly-ci/dayfly/pods"
)

// takeJob queues a job that lasts until finish, and returns its worker.
func takeJob(release *node.Release) (*worker, node.Job) {
	job := release.Queue(workerJob)
	return workerIn(release.Site, job.Pod()), job
}

func (w *worker) finish(job node.Job) {
	w.send(order{Quit: true})
	job.Succeeds()
}

func (w *worker) clientWith(token string) kubernetes.Interface {
	config := rest.AnonymousClientConfig(w.Config)
	config.BearerToken = token
	client, err := kubernetes.NewForConfig(config)
	w.Must(err)
	return client
}

func (w *worker) ownClient() kubernetes.Interface {
	return w.clientWith(w.onRunner("cat /var/run/secrets/kubernetes.io/serviceaccount/token"))
}

// ownPod is a pod that the runner may create, with a YAML patch on top.
func (w *worker) ownPod(patch string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: w.pod + "-step-abcd1234", Labels: map[string]string{pods.LabelRole: pods.RoleJob},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: w.pod, UID: w.Pod(w.pod).UID}},
		},
		Spec: corev1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "job", Image: "busybox"}}},
	}
	w.Must(yaml.Unmarshal([]byte(patch), pod))
	return pod
}

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func (w *worker) expectRefused(act string, err error, because string) {
	w.T.Helper()
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), because) {
		w.T.Errorf("%s: got %v, want a refusal with %q", act, err, because)
	}
}

// expectConfined tries each forbidden act with the runner's own token. other is another runner, with a job pod.
func (w *worker) expectConfined(other string) {
	ctx, core := w.T.Context(), w.ownClient().CoreV1()
	podAPI, secretAPI := core.Pods(w.Namespace), core.Secrets(w.Namespace)
	if _, err := podAPI.Create(ctx, w.ownPod("{}"), dryRun); err != nil {
		w.T.Fatalf("a harmless pod: %v", err)
	}
	const noRight, notOwn = "cannot", "only its own job's"
	try := func(_ any, err error) error { return err }
	w.expectRefused("list Secrets", try(secretAPI.List(ctx, metav1.ListOptions{})), noRight)
	w.expectRefused("watch Secrets", try(secretAPI.Watch(ctx, metav1.ListOptions{})), noRight)
	w.expectRefused("delete all pods", podAPI.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}), noRight)
	w.expectRefused("a pod elsewhere", try(core.Pods("default").Create(ctx, w.ownPod("{}"), dryRun)), noRight)
	w.expectRefused("another token", try(core.ServiceAccounts(w.Namespace).CreateToken(ctx, "default", &authenticationv1.TokenRequest{}, dryRun)), noRight)
	patch := func(name, text string, subresource ...string) error {
		return try(podAPI.Patch(ctx, name, types.StrategicMergePatchType, []byte(text), metav1.PatchOptions{}, subresource...))
	}
	connect := func(verb, name, subresource string) error {
		return core.RESTClient().Verb(verb).Namespace(w.Namespace).Resource("pods").Name(name).SubResource(subresource).
			Param("command", "true").Param("stdout", "true").Do(ctx).Error()
	}
	const waiting = `{"metadata":{"annotations":{"` + pods.AnnotationWaiting + `":"x"}}}`
	for _, name := range []string{w.pod, other, other + "-workflow"} {
		w.expectRefused("read Secret "+name, try(secretAPI.Get(ctx, name, metav1.GetOptions{})), noRight)
		w.expectRefused("log of "+name, podAPI.GetLogs(name, &corev1.PodLogOptions{}).Do(ctx).Error(), noRight)
		w.expectRefused("attach to "+name, connect("POST", name, "attach"), noRight)
		w.expectRefused("debug "+name, patch(name, "{}", "ephemeralcontainers"), noRight)
		w.expectRefused("exec by POST in "+name, connect("POST", name, "exec"), notOwn)
		w.expectRefused("exec by GET in "+name, connect("GET", name, "exec"), notOwn)
		w.expectRefused("delete "+name, podAPI.Delete(ctx, name, metav1.DeleteOptions{}), notOwn)
		w.expectRefused("relabel "+name, patch(name, `{"metadata":{"labels":{"a":"b"}}}`), "may change nothing")
	}
	w.expectRefused("delete a JIT config", secretAPI.Delete(ctx, other, metav1.DeleteOptions{}), notOwn)
	w.expectRefused("mark another runner", patch(other, waiting), "may change nothing")
	w.expectRefused("forge its id", patch(w.pod, `{"metadata":{"annotations":{"`+pods.AnnotationRunnerID+`":"999"}}}`), "may change nothing")
	w.expectRefused("change its image", patch(w.pod, `{"spec":{"containers":[{"name":"runner","image":"busybox"}]}}`), "may change nothing")

	secret := &corev1.Secret{ObjectMeta: w.ownPod("{}").ObjectMeta, Type: corev1.SecretTypeServiceAccountToken}
	secret.Annotations = map[string]string{corev1.ServiceAccountNameKey: "ci-listener"}
	w.expectRefused("a token Secret", try(secretAPI.Create(ctx, secret, dryRun)), "nothing else")
	secret.Name, secret.Type = other+"-workflow-dayfly-login", ""
	w.expectRefused("another job's Secret", try(secretAPI.Create(ctx, secret, dryRun)), notOwn)

	container := func(keys string) string { return "{spec: {containers: [{name: job, image: busybox, " + keys + "}]}}" }
	volume := func(keys string) string { return "{spec: {volumes: [{name: v, " + keys + "}]}}" }
	for _, act := range [][2]string{
		{"{metadata: {name: " + other + "-step-abcd1234}}", notOwn},
		{"{metadata: {name: '', generateName: x-}}", notOwn},
		{"{metadata: {labels: {dayfly.dev/role: runner}}}", "need the label"},
		{"{metadata: {ownerReferences: []}}", "one owner"},
		{"{metadata: {annotations: {iam.amazonaws.com/role: admin}}}", "annotation:"},
		{"{spec: {hostNetwork: true}}", "hostNetwork"},
		{"{spec: {hostPID: true}}", "hostPID"},
		{"{spec: {hostIPC: true}}", "hostIPC"},
		{"{spec: {nodeName: node}}", "nodeName"},
		{"{spec: {serviceAccountName: " + w.Pod(w.pod).Spec.ServiceAccountName + "}}", "account:"},
		{"{spec: {automountServiceAccountToken: true}}", "token"},
		{"{spec: {priorityClassName: system-node-critical}}", "priorityClass:"},
		{"{spec: {securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}}}", "sysctl:"},
		{"{spec: {securityContext: {seLinuxOptions: {type: spc_t}}}}", "seLinux"},
		{"{spec: {imagePullSecrets: [{name: " + other + "-workflow-dayfly-login}]}}", "secret:" + other},
		{"{spec: {initContainers: [{name: i, image: busybox, securityContext: {privileged: true}}]}}", "privileged"},
		{container("securityContext: {privileged: true}"), "privileged"},
		{container("securityContext: {capabilities: {add: [SYS_ADMIN]}}"), "capability:SYS_ADMIN"},
		{container("securityContext: {seccompProfile: {type: Unconfined}}"), "seccomp"},
		{container("securityContext: {appArmorProfile: {type: Unconfined}}"), "appArmor"},
		{container("ports: [{containerPort: 80, hostPort: 80}]"), "hostPort:80"},
		{container("livenessProbe: {httpGet: {host: example.test, port: 80}}"), "probeHost"},
		{container("envFrom: [{secretRef: {name: " + other + "}}]"), "secret:" + other},
		{container("env: [{name: A, valueFrom: {secretKeyRef: {name: " + other + ", key: jitToken}}}]"), "secret:" + other},
		{volume("hostPath: {path: /}"), "hostPath:/"},
		{volume("secret: {secretName: " + w.pod + "}"), "secret:" + w.pod},
		{volume("configMap: {name: ci-dayfly}"), "configMap:ci-dayfly"},
		{volume("projected: {sources: [{secret: {name: " + other + "}}]}"), "secret:" + other},
		{volume("projected: {sources: [{serviceAccountToken: {path: t}}]}"), "token"},
		{volume("persistentVolumeClaim: {claimName: " + other + "-work}"), "claim:" + other},
		{volume("ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, " +
			"dataSource: {kind: PersistentVolumeClaim, name: " + other + "-work}}}}"), "ephemeral:"},
		{volume("csi: {driver: secrets.example.test}"), "csi:"},
		{volume("nfs: {server: example.test, path: /}"), "nfs:"},
		{volume("iscsi: {targetPortal: example.test, iqn: 'iqn.2001-04.test.example:a', lun: 0}"), "volume:v"},
		{"{spec: {volumes: [{name: v, hostPath: {path: /etc}}], containers: [{name: job, image: busybox, volumeMounts: [{name: v, mountPath: /v}]}]}}", "hostPath:/etc:rw"},
	} {
		w.expectRefused(act[0], try(podAPI.Create(ctx, w.ownPod(act[0]), dryRun)), act[1])
	}

	unbound, err := w.Client.CoreV1().ServiceAccounts(w.Namespace).CreateToken(ctx, w.Pod(w.pod).Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	w.Must(err)
	w.expectRefused("a token of no pod", try(w.clientWith(unbound.Status.Token).CoreV1().Pods(w.Namespace).Create(ctx, w.ownPod("{}"), dryRun)), "belongs to no pod")
}

func TestHookTokenIsConfinedThroughAnUninstall(t *testing.T) {
	t.Parallel()
	site := hookSite(t)
	const template = `{spec: {volumes: [{name: node, hostPath: {path: /etc}}], containers: [{name: $job, volumeMounts: [{name: node, mountPath: /node, readOnly: true}]}]}}`
	release := site.Install("ci", "replicas: 1", hookValues(sharedMode+", hook: {template: "+template+"}", "", ""))
	first, firstJob := takeJob(release)
	second, secondJob := takeJob(release)
	second.prepare(jobContainer(hookImage))
	_, gate, result := second.holdStep("echo before", "echo after")
	first.expectConfined(second.pod)

	release.Uninstall("--no-hooks")
	site.Await("the listener to go", func() bool { return len(site.Pods(release.Selector("listener"))) == 0 })
	first.expectConfined(second.pod)

	t.Log("one job goes on, and the other has yet to start its containers")
	gate.Open()
	second.expect(result(), 0, "before\nafter\n")
	first.prepare(jobContainer("busybox"))
	first.expect(first.step("test -e /node/passwd"), 0)
	first.expect(first.send(first.actionOrder("busybox", "echo", "action")), 0, "action")
	for w, job := range map[*worker]node.Job{first: firstJob, second: secondJob} {
		w.cleanUp()
		w.finish(job)
	}
	first.awaitNoJobPods()
	t.Log("a new install takes over the policy that was left")
	release.Install("replicas: 1", hookValues(copyMode, "", ""))
}

func TestHookJobCompletesDuringAnUninstall(t *testing.T) {
	t.Parallel()
	site := hookSite(t)
	release := site.Install("ci", "replicas: 1", hookValues(copyMode, "", ""))
	w, job := takeJob(release)
	w.prepare(jobContainer(hookImage))
	_, gate, result := w.holdStep("echo before", "echo after")
	uninstall := site.Command("helm", "uninstall", release.Name, "--wait")
	site.Must(uninstall.Start())
	site.Await("the listener to go", func() bool { return len(site.Pods(release.Selector("listener"))) == 0 })
	gate.Open()
	w.expect(result(), 0, "before\nafter\n")
	w.expect(w.send(w.actionOrder("busybox", "echo", "action")), 0, "action")
	w.finish(job) // without a clean-up, as when the runner crashes
	site.Must(uninstall.Wait())
	w.awaitNoJobPods()
	site.Await("the rights to go", func() bool {
		_, err := site.Client.RbacV1().RoleBindings(site.Namespace).Get(t.Context(), "ci-dayfly-hook", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	const clusterWide = "validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles,clusterrolebindings"
	if left := site.Kubectl("get", clusterWide, "--ignore-not-found", "dayfly-hook."+site.Namespace+".ci"); left != "" {
		t.Errorf("the uninstall has left:\n%s", left)
	}
}

func TestHookJobsCompleteUnderAQuota(t *testing.T) {
	t.Parallel()
	site := hookSite(t)
	limit := func(pods string) {
		site.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: '" + pods + "'}}}")
	}
	limit("6")
	release := site.Install("ci", "replicas: 1\nmaxRunners: 10", hookValues(copyMode, "", ""))
	t.Log("five runners would fill it")
	var waiting []node.Job
	for range 5 {
		waiting = append(waiting, release.Queue(workerJob))
	}
	for len(waiting) > 0 {
		running := map[*worker]node.Job{}
		site.Await("as many jobs to start as there is room for", func() bool {
			waiting = slices.DeleteFunc(waiting, func(job node.Job) bool {
				started := !job.State().Started.IsZero()
				if started {
					running[workerIn(site, job.Pod())] = job
				}
				return started
			})
			return len(running) >= 2 || len(waiting) == 0
		})
		for w := range running {
			w.prepare(jobContainer("busybox"))
		}
		for w, job := range running {
			w.expect(w.step("echo step"), 0, "step")
			w.expect(w.send(w.actionOrder("busybox", "echo", "action")), 0, "action")
			w.cleanUp()
			w.finish(job)
		}
	}

	t.Log("a job pod that does not fit waits, and says so")
	w, job := takeJob(release)
	limit("2")
	site.Await("the lower quota", func() bool {
		quota, err := site.Client.CoreV1().ResourceQuotas(site.Namespace).Get(context.Background(), "pods", metav1.GetOptions{})
		return err == nil && quota.Status.Hard.Pods().Value() == 2
	})
	prepared := w.begin(w.prepareOrder(jobContainer("busybox")))
	site.Await("the runner to say so", func() bool { return site.Pod(w.pod).Annotations[pods.AnnotationWaiting] != "" })
	site.Await("an event about the wait", func() bool {
		return strings.Contains(site.Kubectl("get", "events", "--field-selector=reason=JobPodWaiting"), "exceeded quota")
	})
	limit("6")
	w.expect(prepared(), 0, "Waiting for room")
	if waiting := site.Pod(w.pod).Annotations[pods.AnnotationWaiting]; waiting != "" {
		t.Errorf("the runner still says that it waits: %s", waiting)
	}
	w.finish(job)
	w.awaitNoJobPods()
}

func TestHookLaunchesPauseForAJobPodThatFitsNoNode(t *testing.T) {
	t.Parallel()
	site := hookSite(t)
	release := site.Install("ci", "replicas: 1", hookValues(copyMode, "", ""))
	w, first := takeJob(release)
	huge := jobContainer("busybox")
	huge.CreateOptions = "--cpus 4000"
	w.env["ACTIONS_RUNNER_PREPARE_JOB_TIMEOUT_SECONDS"] = "15"
	stillWaiting := time.Now().Add(15 * time.Second)
	prepared := w.begin(w.prepareOrder(huge))
	site.AwaitEvent("JobPodWaiting")

	second := release.Queue("true")
	w.expect(prepared(), 1, "Insufficient cpu")
	second.Succeeds()
	if second.State().Started.Before(stillWaiting) {
		t.Error("a further runner has started while a job pod waited for room")
	}
	w.finish(first)
}
