package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/dayfly-ci/dayfly/access"
	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/notice"
)

const toleratedSkew = time.Minute

// link is the listener's way to GitHub. It keeps the last transport error,
// whose type the client's errors drop, and what signing in came to.
type link struct {
	*access.Access
	failure  error
	answered bool
	signIn   error
}

var errProxyLogin = errors.New(http.StatusText(http.StatusProxyAuthRequired))

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.Access.RoundTrip(request)
	if l.failure = err; err == nil && response.StatusCode == http.StatusProxyAuthRequired {
		l.failure = errProxyLogin
	}
	l.answered = l.answered || l.failure == nil
	return response, err
}

// checkNetwork signs in, which is the one test of the whole way. The named Secrets are followed for as long as lasting.
func (e *exam) checkNetwork(lasting, ctx context.Context) Finding {
	v := e.values
	if e.kube == nil && (v.GitHubConfigSecret.Inline == nil || v.GitHubServerTLS.Enabled() || v.Proxy.HTTP.CredentialSecretRef+v.Proxy.HTTPS.CredentialSecretRef != "") {
		return skipped("needs the Secrets or the ConfigMap in the cluster")
	}
	board := notice.NewBoard(zap.NewNop())
	e.link = &link{Access: access.Open(lasting, e.kube, v, board)}
	for _, n := range board.Active() {
		if n.Reason == notice.NetworkUnusable {
			return unreadable(n.Cause, n.Cure)
		}
	}
	if _, err := e.link.Credentials(); err != nil {
		return skipped("needs credentials")
	}
	e.client = github.NewClient(github.Options{Scope: v.Scope, Credentials: e.link, Transport: e.link, UserAgent: e.UserAgent})
	e.link.signIn = e.client.Authenticate(ctx)
	if e.link.signIn != nil && e.link.failure != nil {
		return e.judgeTransport(e.link.failure)
	}
	way := ""
	if v.Proxy.Enabled() {
		way += ", with the proxy settings"
	}
	if v.GitHubServerTLS.Enabled() {
		way += ", with the CA of githubServerTLS"
	}
	return passed("%s answers this machine%s", v.Scope.API, way)
}

// unreadable tells an object that is wrong from one that this user may not read.
func unreadable(cause, cure string) Finding {
	if strings.Contains(cause, "is forbidden") {
		return skipped(cause)
	}
	return failed(cause, cure)
}

func (e *exam) judgeTransport(err error) Finding {
	const here = " This was tried from this machine, whose network may differ from the cluster's."
	detail := fmt.Sprintf("cannot reach %s: %v", e.values.Scope.API, err)
	_, wrongName := errors.AsType[x509.HostnameError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	dial, _ := errors.AsType[*net.OpError](err)
	switch {
	case wrongName:
		return failed(detail, "Use a host name in githubConfigUrl that the certificate lists.")
	case untrusted:
		return failed(detail, "Put the certificate of the authority that signed it in a ConfigMap, and name that in githubServerTLS.certificateFrom. Renew one that has expired.")
	case strings.Contains(err.Error(), errProxyLogin.Error()):
		return failed(detail, "Give the proxy's username and password in the Secret that credentialSecretRef names.")
	case dial != nil && dial.Op == "proxyconnect":
		return failed(detail, "Check the URLs under proxy, or list the host in proxy.noProxy."+here)
	case e.values.Proxy.Enabled():
		return failed(detail, "Check githubConfigUrl, and that the proxy lets this host through."+here)
	}
	return failed(detail, "Check githubConfigUrl, DNS and the firewall, or set proxy."+here)
}

func (e *exam) checkCredentials(ctx context.Context) Finding {
	if e.link == nil {
		return skipped("needs the cluster")
	}
	credentials, err := e.link.Credentials()
	scope, refusal := e.values.Scope, e.link.signIn
	switch {
	case err != nil:
		return unreadable(err.Error(), notice.CredentialsUnusable.Cure())
	case e.client == nil, refusal != nil && e.link.failure != nil:
		return skipped("needs a way to GitHub")
	case refusal == nil:
		return e.checkRerunPermission(ctx, credentials)
	}
	// The client hides the kind of a failure to sign in, lest it be taken for that of the call.
	says := func(kind error) bool { return strings.Contains(refusal.Error(), ": "+kind.Error()) }
	detail := fmt.Sprintf("GitHub refuses the %v: %v", credentials, refusal)
	switch {
	case says(github.ErrUnavailable), says(github.ErrRateLimited):
		return failed("GitHub gives no token: "+refusal.Error(), "Check GitHub's status and githubConfigUrl, and try again.")
	case says(github.ErrUnauthorized) && credentials.IsApp():
		return failed(detail, "Check that github_app_id and github_app_private_key are of the same App, and that the key has not been deleted.")
	case says(github.ErrUnauthorized):
		return failed(detail, "The token is wrong, expired or revoked: put a new one in githubConfigSecret.")
	case says(github.ErrNotFound) && credentials.IsApp():
		return failed(detail, "Check githubConfigUrl and github_app_installation_id, and install the App on "+scope.URL+". It needs "+scope.Permissions()+".")
	}
	return failed(detail, "Check githubConfigUrl, and give the credentials "+scope.Permissions()+".")
}

func (e *exam) checkRerunPermission(ctx context.Context, credentials github.Credentials) Finding {
	scope := e.values.Scope
	if !e.values.Rerun.Enabled {
		return passed("the %v may manage the runners of %s", credentials, scope.URL)
	}
	const cure = "Give it the repository permission Actions (write), or a classic token the scope repo."
	switch right := e.client.RerunRight(); {
	case right == github.Granted:
		return passed("the %v may manage the runners of %s, and re-run jobs in the repositories that it reaches", credentials, scope.URL)
	case right == github.Withheld:
		return failed(fmt.Sprintf("rerun is enabled, but the %v may not re-run jobs", credentials), cure)
	case scope.Repository != "":
		err := e.client.REST(ctx, github.Request{Name: "list runs", Method: http.MethodGet, Path: scope.Path() + "/actions/runs", Retries: github.Repeatable})
		if github.Is(err, github.ErrForbidden, github.ErrNotFound) {
			return failed(fmt.Sprintf("rerun is enabled, but the %v may not read workflow runs: %v", credentials, err), cure)
		}
	}
	return passed("the %v may manage the runners of %s; only a re-run can show that it also has Actions (write)", credentials, scope.URL)
}

func (e *exam) checkClock(context.Context) Finding {
	if n, ok := e.condition(notice.ClockSkew); ok {
		return failed("the listener says: "+n.Cause, n.Cure)
	}
	if e.client == nil || !e.link.answered {
		return skipped("needs a way to GitHub")
	}
	here := e.client.Skew()
	if cluster := (here - e.clusterAhead).Abs(); !e.overview.At.IsZero() && cluster > toleratedSkew {
		return failed(fmt.Sprintf("the cluster's clock and GitHub's differ by %v", cluster.Round(time.Second)), notice.ClockSkew.Cure())
	}
	if here.Abs() > toleratedSkew {
		return warned(fmt.Sprintf("this machine's clock and GitHub's differ by %v", here.Abs().Round(time.Second)), "Set up time synchronization here.")
	}
	return passed("within a minute of GitHub's")
}

func (e *exam) checkGroup(ctx context.Context) Finding {
	id, err := e.client.RunnerGroupID(ctx, e.values.RunnerGroup)
	switch {
	case errors.Is(err, github.ErrNoSuchGroup):
		return failed(err.Error(), notice.RunnerGroupMissing.Cure())
	case err != nil:
		return failed(err.Error(), notice.GitHubUnreachable.Cure())
	}
	e.groupID = id
	name := "the default group"
	if e.values.RunnerGroup != "" {
		name = "group " + e.values.RunnerGroup
	}
	if e.values.Scope.Repository != "" {
		return passed("%s exists", name)
	}
	return passed("%s exists; it must also admit your repositories, and by default admits no public ones", name)
}
