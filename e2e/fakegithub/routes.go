package fakegithub

import (
	"net/http"
	"strings"
)

// Call names an endpoint.
type Call string

// The calls.
const (
	AnyCall               Call = ""
	CallUnknown           Call = "unknown"
	CallInstallation      Call = "find installation"
	CallInstallationToken Call = "installation token"
	CallRegistrationToken Call = "registration token"
	CallAdminToken        Call = "admin token"
	CallGetGroup          Call = "get runner group"
	CallListScaleSets     Call = "list scale sets"
	CallGetScaleSet       Call = "get scale set"
	CallCreateScaleSet    Call = "create scale set"
	CallUpdateScaleSet    Call = "update scale set"
	CallDeleteScaleSet    Call = "delete scale set"
	CallCreateSession     Call = "create session"
	CallRefreshSession    Call = "refresh session"
	CallDeleteSession     Call = "delete session"
	CallPoll              Call = "poll"
	CallAck               Call = "acknowledge"
	CallAcquire           Call = "acquire jobs"
	CallAcquirable        Call = "list acquirable jobs"
	CallJITConfig         Call = "JIT config"
	CallGetRunner         Call = "get runner"
	CallListRunners       Call = "list runners" // also by name
	CallRemoveRunner      Call = "remove runner"
	CallGetRun            Call = "get run"
	CallListRunJobs       Call = "list run jobs"
	CallRerunJob          Call = "re-run job"
	CallRerunFailed       Call = "re-run failed jobs"
	CallListRuns          Call = "list runs"
	CallCancelRun         Call = "cancel run"
	CallDeleteRun         Call = "delete run"
	CallPush              Call = "push" // a tree, a commit or a branch
	CallDeleteBranch      Call = "delete branch"
	CallRunnerVersions    Call = "runner versions" // the downloads, a release or its retirement
)

// api is one of the three base URLs.
type api int

const (
	restAPI api = iota
	serviceAPI
	queueAPI
)

const (
	enterpriseServerPath = "/api/v3"
	servicePath          = "/_services/pipelines/tenant"
	queuePath            = "/_services/queue"
	runnerPath           = "/_services/runner/"

	setsPath   = "/_apis/runtime/runnerscalesets"
	agentsPath = "/_apis/distributedtask/pools/0/agents"
	actionsAPI = "/repos/*/*/actions"
	gitAPI     = "/repos/*/*/git"
)

type route struct {
	call     Call
	api      api
	method   string
	segments []string // "*" stands for any one that is not empty
	token    TokenKind
	query    []string // the parameters it knows
	handle   func(*Server, *request) reply
}

var (
	routes       = buildRoutes()
	unknownRoute = &route{call: CallUnknown}
)

func buildRoutes() []*route {
	var all []*route
	add := func(base api, call Call, method, path string, token TokenKind, handle func(*Server, *request) reply, query ...string) {
		all = append(all, &route{call, base, method, strings.Split(path, "/"), token, query, handle})
	}
	const get, post, patch, del = http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete

	add(queueAPI, CallPoll, get, "/*/messages", QueueToken, (*Server).poll, "lastMessageId", "sessionId")
	add(queueAPI, CallAck, del, "/*/messages/*", QueueToken, (*Server).acknowledge, "sessionId")

	add(serviceAPI, CallJITConfig, post, setsPath+"/*/generatejitconfig", AdminToken, inSet((*Server).generateJITConfig))
	add(serviceAPI, CallRemoveRunner, del, agentsPath+"/*", AdminToken, (*Server).removeRunner)
	add(serviceAPI, CallGetRunner, get, agentsPath+"/*", AdminToken, (*Server).getRunner)
	add(serviceAPI, CallListRunners, get, agentsPath, AdminToken, (*Server).listRunners, "agentName")
	add(serviceAPI, CallAcquire, post, setsPath+"/*/acquirejobs", QueueToken, inSet((*Server).acquireJobs))
	add(serviceAPI, CallAcquirable, get, setsPath+"/*/acquirablejobs", AdminToken, inSet((*Server).listOffers))
	add(serviceAPI, CallCreateSession, post, setsPath+"/*/sessions", AdminToken, inSet((*Server).createSession))
	add(serviceAPI, CallRefreshSession, patch, setsPath+"/*/sessions/*", AdminToken, inSet((*Server).refreshSession))
	add(serviceAPI, CallDeleteSession, del, setsPath+"/*/sessions/*", AdminToken, inSet((*Server).deleteSession))
	add(serviceAPI, CallGetGroup, get, "/_apis/runtime/runnergroups/", AdminToken, (*Server).getGroup, "groupName")
	add(serviceAPI, CallListScaleSets, get, setsPath, AdminToken, (*Server).listSets, "runnerGroupId", "name")
	add(serviceAPI, CallCreateScaleSet, post, setsPath, AdminToken, (*Server).createSet)
	add(serviceAPI, CallGetScaleSet, get, setsPath+"/*", AdminToken, inSet((*Server).getSet))
	add(serviceAPI, CallUpdateScaleSet, patch, setsPath+"/*", AdminToken, inSet((*Server).updateSet))
	add(serviceAPI, CallDeleteScaleSet, del, setsPath+"/*", AdminToken, inSet((*Server).deleteSet))

	add(restAPI, CallInstallationToken, post, "/app/installations/*/access_tokens", appJWT, (*Server).installationToken)
	add(restAPI, CallAdminToken, post, "/actions/runner-registration", RegistrationToken, (*Server).adminToken)
	for _, scope := range []string{"/orgs/*", "/repos/*/*", "/enterprises/*"} {
		add(restAPI, CallInstallation, get, scope+"/installation", appJWT, (*Server).findInstallation)
		add(restAPI, CallRegistrationToken, post, scope+"/actions/runners/registration-token", AccessToken, (*Server).registrationToken)
		add(restAPI, CallRunnerVersions, get, scope+"/actions/runners/downloads", AccessToken, (*Server).listDownloads)
		add(restAPI, CallRunnerVersions, get, scope+"/actions/runners/deprecations/*", AccessToken, (*Server).getRunnerRetirement)
	}
	add(restAPI, CallRunnerVersions, get, "/repos/actions/runner/releases/tags/*", AccessToken, (*Server).getRunnerRelease)
	add(restAPI, CallGetRun, get, actionsAPI+"/runs/*", AccessToken, inRun((*Server).getRun))
	add(restAPI, CallListRunJobs, get, actionsAPI+"/runs/*/jobs", AccessToken, inRun((*Server).listRunJobs), "filter", "per_page", "page")
	add(restAPI, CallListRunJobs, get, actionsAPI+"/runs/*/attempts/*/jobs", AccessToken, inRun((*Server).listRunJobs), "per_page", "page")
	add(restAPI, CallRerunFailed, post, actionsAPI+"/runs/*/rerun-failed-jobs", AccessToken, inRun((*Server).rerunFailed))
	add(restAPI, CallRerunJob, post, actionsAPI+"/jobs/*/rerun", AccessToken, (*Server).rerunJob)
	add(restAPI, CallListRuns, get, actionsAPI+"/runs", AccessToken, (*Server).listRuns, "branch")
	add(restAPI, CallCancelRun, post, actionsAPI+"/runs/*/cancel", AccessToken, inRun((*Server).cancelRun))
	add(restAPI, CallDeleteRun, del, actionsAPI+"/runs/*", AccessToken, inRun((*Server).deleteRun))
	add(restAPI, CallPush, post, gitAPI+"/trees", AccessToken, (*Server).createTree)
	add(restAPI, CallPush, post, gitAPI+"/commits", AccessToken, (*Server).createCommit)
	add(restAPI, CallPush, post, gitAPI+"/refs", AccessToken, (*Server).createBranch)
	add(restAPI, CallDeleteBranch, del, gitAPI+"/refs/heads/*", AccessToken, (*Server).deleteBranch)
	return all
}

// hostedSite gives the web host of an API host of github.com or GHE.com, which have no /api/v3.
func hostedSite(host string) (site string, hosted bool) {
	site, prefixed := strings.CutPrefix(strings.ToLower(host), "api.")
	return site, site == "github.com" || site == "github.localhost" || prefixed && strings.HasSuffix(site, ".ghe.com")
}

func (r *request) split() (base api, path string, ok bool) {
	if path, ok := strings.CutPrefix(r.URL.Path, servicePath); ok {
		// ARC doubles the service URL's last slash in this one call, so the real service must allow that.
		if strings.HasPrefix(path, "//") && strings.HasSuffix(path, "/acquirejobs") {
			path = path[1:]
		}
		return serviceAPI, path, true
	}
	if path, ok := strings.CutPrefix(r.URL.Path, queuePath); ok {
		return queueAPI, path, true
	}
	if _, hosted := hostedSite(r.host); hosted {
		return restAPI, r.URL.Path, strings.HasPrefix(r.host, "api.")
	}
	path, ok = strings.CutPrefix(r.URL.Path, enterpriseServerPath)
	return restAPI, path, ok && r.host != "www.github.com" && !strings.HasSuffix(r.host, ".ghe.com")
}

func (r *request) match() {
	r.route = unknownRoute
	base, path, ok := r.split()
	if !ok {
		return
	}
	segments := strings.Split(path, "/")
	for _, candidate := range routes {
		if candidate.api != base || candidate.method != r.Method {
			continue
		}
		if params, ok := candidate.bind(segments); ok {
			r.route, r.params = candidate, params
			return
		}
	}
}

func (t *route) bind(segments []string) (params []string, ok bool) {
	if len(segments) != len(t.segments) {
		return nil, false
	}
	for i, want := range t.segments {
		switch {
		case want == "*" && segments[i] != "":
			params = append(params, segments[i])
		case want != segments[i]:
			return nil, false
		}
	}
	return params, true
}
