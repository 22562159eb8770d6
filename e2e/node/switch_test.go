//go:build linux && node

package node_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/node"
	"github.com/dayfly-ci/dayfly/github"
)

const (
	arcAccount = "arc-runner-set-gha-rs-no-permission"
	arcRunner  = "arc-runner-set-x7k2p-runner-9mzq4"
)

// arcObjects are what ARC's chart installs for the release arc-runner-set, less the custom resource.
const arcObjects = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: arc-runner-set-gha-rs-no-permission, finalizers: [actions.github.com/cleanup-protection]}
---
apiVersion: v1
kind: Secret
metadata: {name: arc-runner-set-gha-rs-github-secret}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: arc-runner-set-gha-rs-manager}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: arc-runner-set-gha-rs-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: arc-runner-set-gha-rs-manager}
`

const arcPod = `
apiVersion: v1
kind: Pod
metadata:
  name: %s
  labels:
    actions-ephemeral-runner: "True"
    actions.github.com/scale-set-name: arc-runner-set
    actions.github.com/scale-set-namespace: %s
    app.kubernetes.io/component: runner
    app.kubernetes.io/instance: arc-runner-set
    app.kubernetes.io/part-of: gha-runner-scale-set
spec:
  restartPolicy: Never
  serviceAccountName: arc-runner-set-gha-rs-no-permission
  containers:
    - name: runner
      image: %s
      command: [/home/runner/run.sh]
      env: [{name: ACTIONS_RUNNER_INPUT_JITCONFIG, value: %q}]
`

func installARCsObjects(site *node.Site) {
	chart := site.T.TempDir()
	site.Must(os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	site.Must(os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: gha-runner-scale-set, version: 0.14.2}"), 0o600))
	site.Must(os.WriteFile(filepath.Join(chart, "templates", "all.yaml"), []byte(arcObjects), 0o600))
	site.Helm("install", "arc-runner-set", chart)
}

// holdSession opens a session as ARC's listener would.
func holdSession(site *node.Site, setID int64) (release func()) {
	scope, err := github.ParseScope(site.ConfigURL)
	site.Must(err)
	credentials, err := github.ParseCredentials(map[string][]byte{github.KeyToken: []byte(fakegithub.Token)})
	site.Must(err)
	client := github.NewClient(github.Options{Scope: scope, Credentials: credentials, Transport: site.GitHub, UserAgent: "rival"})
	sessions := github.ScaleSetPath(setID) + "/sessions"
	var session struct{ SessionID string }
	site.Must(client.Service(site.T.Context(), github.Request{
		Method: http.MethodPost, Path: sessions, Body: map[string]string{"ownerName": "arc-runner-set-754b578d-listener"}, Into: &session,
	}))
	return func() {
		site.Must(client.Service(site.T.Context(), github.Request{Method: http.MethodDelete, Path: sessions + "/" + session.SessionID}))
	}
}

func TestSwitchFromARC(t *testing.T) {
	t.Parallel()
	site := node.NewWith(t, fakegithub.Options{Durations: fakegithub.Durations{SessionLapse: time.Hour}})
	gh, accounts := site.GitHub, site.Client.CoreV1().ServiceAccounts(site.Namespace)
	installARCsObjects(site)
	arcsSet := gh.AddScaleSet("acme", "arc-runner-set")
	endARCsSession := holdSession(site, arcsSet.ID)
	arcsSession := gh.ScaleSet("arc-runner-set").SessionID
	gate := site.Gate()
	arcsJob := gh.Assign("arc-runner-set", fakegithub.JobSpec{Script: gate.Wait})
	site.Apply(fmt.Sprintf(arcPod, arcRunner, site.Namespace, config.StockImage, gh.AddJITRunner("arc-runner-set", arcRunner, strings.TrimSuffix(site.ConfigURL, "/acme"))))
	site.Await("ARC's runner to take its job", func() bool { return gate.Arrived() == 1 })
	arcsAccount, err := accounts.Get(t.Context(), arcAccount, metav1.GetOptions{})
	site.Must(err)

	// We wait. Leaving again at this point takes nothing from ARC.
	release := site.Release("ci")
	release.ScaleSet = "arc-runner-set"
	install := func() {
		site.Helm(release.Args("install", chartReplicas, "runnerScaleSetName: arc-runner-set\nminRunners: 1")...)
	}
	install()
	site.Await("the word that another listener has the session", func() bool { return strings.Contains(fmt.Sprint(site.Events()), "SessionHeld") })
	release.Uninstall()
	install()
	if set := gh.ScaleSet("arc-runner-set"); set.ID != arcsSet.ID || set.SessionID != arcsSession || len(release.Runners()) > 0 {
		t.Fatalf("beside ARC, the set is %+v and we have %d runners", set, len(release.Runners()))
	}

	// ARC's uninstall stops its listener first: we take over, with its account.
	site.Helm("uninstall", "arc-runner-set")
	endARCsSession()
	release.AwaitAccepting()
	first := release.Queue("true")
	first.Succeeds()
	if pod := site.Pod(arcRunner); pod == nil || pod.DeletionTimestamp != nil || len(pod.OwnerReferences) > 0 || pod.Labels["dayfly.dev/busy"] != "" {
		t.Fatalf("ARC's pod was touched: %v", pod)
	}
	if account, err := accounts.Get(t.Context(), arcAccount, metav1.GetOptions{}); err != nil || account.UID != arcsAccount.UID || len(account.OwnerReferences) > 0 {
		t.Fatalf("ARC's account was touched: %v %v", account, err)
	}

	// Once its last job has ended, it deletes the set and lets the account go.
	gate.Open()
	site.Await("ARC's job to succeed", func() bool { return gh.Job(arcsJob).Outcome == fakegithub.Succeeded })
	release.AwaitIdle(1)
	gh.DeleteScaleSet("arc-runner-set")
	site.Kubectl("patch", "serviceaccount", arcAccount, "--type=merge", `--patch={"metadata":{"finalizers":null}}`)

	site.Await("a new scale set", func() bool { set := gh.ScaleSet("arc-runner-set"); return set.Accepting && set.ID != arcsSet.ID })
	site.Await("a new account", func() bool {
		account, err := accounts.Get(t.Context(), arcAccount, metav1.GetOptions{})
		return err == nil && account.UID != arcsAccount.UID
	})
	job, hold := release.Hold("", "")
	if account := site.Pod(job.Pod()).Spec.ServiceAccountName; account != arcAccount {
		t.Errorf("the job runs as %s", account)
	}
	hold.Open()
	job.Succeeds()
}
