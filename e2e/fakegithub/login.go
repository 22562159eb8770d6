package fakegithub

import (
	"net/http"
	"net/url"
	"strings"
	"time"
)

const enterprisePrefix = "enterprises/"

type wirePermissions struct {
	Metadata       string `json:"metadata"`
	Actions        string `json:"actions,omitempty"`
	Administration string `json:"administration,omitempty"`
	Runners        string `json:"organization_self_hosted_runners,omitempty"`
}

type wireToken struct {
	Token       string          `json:"token"`
	ExpiresAt   string          `json:"expires_at"`
	Permissions wirePermissions `json:"permissions,omitzero"`
}

func (r Rights) onWire() wirePermissions {
	p := wirePermissions{Metadata: "read", Actions: [...]string{"write", "read", ""}[r.Actions]}
	if !r.NoRunners {
		p.Administration, p.Runners = "write", "write"
	}
	return p
}

// scopePath is the config URL path that a REST path names.
func (r *request) scopePath() string {
	path := strings.ToLower(strings.Join(r.params, "/"))
	if r.route.segments[1] == "enterprises" {
		return enterprisePrefix + path
	}
	return path
}

func notFound() reply { return restError(http.StatusNotFound, "Not Found") }

func (c *credential) forbidden() reply {
	if c.isApp {
		return restError(http.StatusForbidden, "Resource not accessible by integration")
	}
	return restError(http.StatusForbidden, "Resource not accessible by personal access token")
}

func (s *Server) closedToApps(scope string) bool {
	return strings.HasPrefix(scope, enterprisePrefix) && !s.opts.Switches.EnterpriseApps
}

func (s *Server) findInstallation(r *request) reply {
	if !r.app.Rights.covers(r.scopePath()) || s.closedToApps(r.scopePath()) {
		return notFound()
	}
	var suspended *time.Time
	if r.app.Suspended {
		suspended = new(s.onWire(time.Now()))
	}
	return jsonReply(http.StatusOK, struct {
		ID          int64           `json:"id"`
		AppID       int64           `json:"app_id"`
		Permissions wirePermissions `json:"permissions"`
		SuspendedAt *time.Time      `json:"suspended_at"`
	}{r.app.InstallationID, r.app.ID, r.app.Rights.onWire(), suspended})
}

func (s *Server) installationToken(r *request) reply {
	switch {
	case r.number(0) != r.app.InstallationID:
		return notFound()
	case r.app.Suspended:
		return restError(http.StatusForbidden, "This installation has been suspended")
	}
	g := &grant{kind: AccessToken, credential: r.app.credential, starts: time.Now().Add(s.opts.TokenLag)}
	token := s.issue(g, s.opts.Durations.InstallationToken)
	return jsonReply(http.StatusCreated, wireToken{token, s.onWire(g.expires).Format(time.RFC3339), r.app.Rights.onWire()})
}

func (s *Server) registrationToken(r *request) reply {
	holder, path := r.grant.credential, r.scopePath()
	switch {
	case !holder.rights.covers(path):
		return notFound()
	case holder.rights.NoRunners || holder.isApp && s.closedToApps(path):
		return holder.forbidden()
	}
	g := &grant{kind: RegistrationToken, credential: holder, scope: s.scope(path)}
	token := s.issue(g, s.opts.Durations.RegistrationToken)
	// This endpoint gives a zone offset and milliseconds.
	expires := s.onWire(g.expires).In(time.FixedZone("", -8*60*60)).Format("2006-01-02T15:04:05.000-07:00")
	return jsonReply(http.StatusCreated, wireToken{Token: token, ExpiresAt: expires})
}

func (s *Server) adminToken(r *request) reply {
	var body struct {
		URL   string `json:"url"`
		Event string `json:"runner_event"`
	}
	if err := decodeExact(r.body, &body, "url", "runner_event"); err != nil {
		return s.malformed(r, err)
	}
	site, hosted := hostedSite(r.host)
	if !hosted {
		site = r.host
	}
	config, err := url.Parse(body.URL)
	switch {
	case body.Event != "register":
		return s.violation(r, http.StatusBadRequest, "runner_event is %q", body.Event)
	case err != nil, !strings.EqualFold(config.Path, "/"+r.grant.scope.path),
		!strings.EqualFold(config.Host, site) && !strings.EqualFold(config.Host, "www."+site):
		return s.violation(r, http.StatusNotFound, "url %q is not the token's scope, %s/%s", body.URL, site, r.grant.scope.path)
	}
	service := r.origin + servicePath
	if s.acquires() {
		service += "/"
	}
	return jsonReply(http.StatusOK, struct {
		URL    string `json:"url"`
		Schema string `json:"token_schema"`
		Token  string `json:"token"`
	}{service, "OAuthAccessToken", s.issue(&grant{kind: AdminToken, scope: r.grant.scope}, s.opts.Durations.AdminToken)})
}
