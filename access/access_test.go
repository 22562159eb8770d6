package access_test

import (
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"

	"github.com/dayfly-ci/dayfly/access"
	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/e2e/controlplane"
)

func TestMain(m *testing.M) { os.Exit(controlplane.Main(m)) }

const inline = "githubConfigSecret: {github_token: t}\n"

type site struct{ controlplane.Site }

func newSite(t *testing.T) site { return site{controlplane.NewSite(t)} }

func (s site) open(text string) *access.Access {
	values, _, err := config.Parse([]byte("githubConfigUrl: https://github.test/acme\n"+text), config.Release{Name: "ci", Namespace: s.Namespace})
	s.Must(err)
	return access.Open(s.Context(), s.Kube, values, s.Board)
}

// awaitSaying waits for the board to hold one condition with that text, or none for "".
func (s site) awaitSaying(text string) {
	s.Helper()
	s.Await(strconv.Quote(text), func() bool {
		active := s.Board.Active()
		return len(active) == 0 && text == "" || len(active) == 1 && text != "" && strings.Contains(active[0].Cause, text)
	})
}

func get(a *access.Access, url string) (string, error) {
	reply, err := (&http.Client{Transport: a}).Get(url)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return string(body), err
}

func TestDamagedSecretLeavesTheLastGoodCredentials(t *testing.T) {
	s := newSite(t)
	a := s.open("githubConfigSecret: app")
	if _, err := a.Credentials(); err == nil || !strings.Contains(err.Error(), "/app does not exist") {
		t.Errorf("without the Secret: %v", err)
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "app"}, StringData: map[string]string{"github_token": "good"}}
	_, err := s.Kube.CoreV1().Secrets(s.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	s.Must(err)
	s.awaitSaying("")
	good, err := a.Credentials()
	s.Must(err)

	secret.StringData = map[string]string{"token": "misplaced"}
	_, err = s.Kube.CoreV1().Secrets(s.Namespace).Update(t.Context(), secret, metav1.UpdateOptions{})
	s.Must(err)
	s.awaitSaying("last good content stays in use")
	if now, err := a.Credentials(); err != nil || !now.Equal(good) {
		t.Errorf("after the damage: %v, %v", now, err)
	}
}

func TestMissingRightIsNamed(t *testing.T) {
	s := newSite(t)
	kubeconfig, err := controlplane.Shared(t).KubeconfigFor("nobody")
	s.Must(err)
	rest, err := controlplane.ClientConfig(kubeconfig)
	s.Must(err)
	s.Kube = kubernetes.NewForConfigOrDie(rest)
	s.open("githubConfigSecret: app")
	s.awaitSaying("forbidden")
}

func TestAuthorityIsFollowed(t *testing.T) {
	s := newSite(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	another, _, err := cert.GenerateSelfSignedCertKey("another.test", nil, nil)
	s.Must(err)
	bundle := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "ca"}, Data: map[string]string{"ca.crt": string(another)}}
	_, err = s.Kube.CoreV1().ConfigMaps(s.Namespace).Create(t.Context(), bundle, metav1.CreateOptions{})
	s.Must(err)
	update := func(text string) {
		bundle.Data["ca.crt"] = text
		_, err := s.Kube.CoreV1().ConfigMaps(s.Namespace).Update(t.Context(), bundle, metav1.UpdateOptions{})
		s.Must(err)
	}

	a := s.open(inline + "githubServerTLS: {certificateFrom: {configMapKeyRef: {name: ca, key: ca.crt}}}")
	if _, err := get(a, server.URL); err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Errorf("with another authority: %v", err)
	}
	update("not a certificate")
	s.awaitSaying("no certificate in PEM form")
	right := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	update("\ufeff" + strings.ReplaceAll(string(right), "\n", "\r\n"))
	s.awaitSaying("")
	_, err = get(a, server.URL)
	s.Must(err)
}

func TestProxyGetsThePasswordAsItIs(t *testing.T) {
	s := newSite(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Proxy-Authorization"))
	}))
	defer proxy.Close()
	a := s.open(inline + "proxy: {http: {url: '" + proxy.URL + "', credentialSecretRef: login}}")
	if _, err := get(a, "http://github.test"); err == nil || !strings.Contains(err.Error(), "/login does not exist") {
		t.Errorf("without the login: %v", err)
	}

	const password = " p@ss:/#%20ü"
	_, err := s.Kube.CoreV1().Secrets(s.Namespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: map[string]string{"username": `CORP\ci`, "password": password + "\r\n"},
	}, metav1.CreateOptions{})
	s.Must(err)
	s.awaitSaying("")
	got, err := get(a, "http://github.test")
	s.Must(err)
	if want := "Basic " + base64.StdEncoding.EncodeToString([]byte(`CORP\ci:`+password)); got != want {
		t.Errorf("the proxy got %q, want %q", got, want)
	}
}
