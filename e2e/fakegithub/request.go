package fakegithub

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	apiVersion      = "6.0-preview"
	restLimit       = 5000
	connectionLimit = 10_000
)

type request struct {
	*http.Request
	host   string
	origin string
	query  url.Values
	body   []byte
	route  *route
	params []string
	fault  Fault
	grant  *grant        // of its token
	app    *installedApp // of its JWT
}

// number reads a path parameter. Nothing has the id 0.
func (r *request) number(param int) int64 {
	n, _ := strconv.ParseInt(r.params[param], 10, 64)
	return n
}

// violation records a request that no correct client sends, and refuses it.
func (s *Server) violation(r *request, status int, format string, args ...any) reply {
	problem := fmt.Sprintf(format, args...)
	if len(s.violations) < maxViolations {
		s.violations = append(s.violations, fmt.Sprintf("%s %s%s: %s", r.Method, r.host, r.URL.Path, problem))
	}
	return restError(status, problem)
}

func (s *Server) malformed(r *request, err error) reply {
	return s.violation(r, http.StatusBadRequest, "%v", err)
}

func (s *Server) handle(r *request) reply {
	if r.route == unknownRoute {
		return s.violation(r, http.StatusNotFound, "no such endpoint")
	}
	if err := r.checkConventions(); err != nil {
		return s.malformed(r, err)
	}
	if refusal, ok := s.authenticate(r); !ok {
		return refusal
	}
	// The primary limits are shown but not enforced; the fault RateLimit plays their end.
	switch answer := r.route.handle(s, r); r.route.token {
	case AccessToken:
		if scopes := r.grant.credential.rights.OAuthScopes; scopes != "" {
			answer = answer.with("X-OAuth-Scopes", scopes)
		}
		return answer.countedIn("core", restLimit, &r.grant.credential.restCalls)
	case RegistrationToken:
		return answer.countedIn("actions_runner_registration", connectionLimit, &r.grant.credential.connections)
	default:
		return answer
	}
}

func (r reply) countedIn(resource string, limit int, used *int) reply {
	*used++
	return r.with("X-RateLimit-Resource", resource).with("X-RateLimit-Remaining", strconv.Itoa(limit-*used%limit))
}

func (r *request) checkConventions() error {
	base := r.route.api
	for _, name := range slices.Sorted(maps.Keys(r.query)) {
		known := slices.Contains(r.route.query, name) || name == "api-version" && base == serviceAPI
		if !known || len(r.query[name]) > 1 {
			return fmt.Errorf("unknown or repeated query parameter %q", name)
		}
	}
	needsJSON := base == serviceAPI || r.route.call == CallAck || r.route.call == CallAdminToken
	takesBody := slices.Contains([]Call{
		CallAdminToken, CallCreateScaleSet, CallUpdateScaleSet, CallCreateSession, CallAcquire, CallJITConfig,
		CallRerunJob, CallRerunFailed, CallPush,
	}, r.route.call)
	switch {
	case r.UserAgent() == "":
		return fmt.Errorf("no %s header", "User-Agent")
	case base == serviceAPI && r.query.Get("api-version") != apiVersion:
		return fmt.Errorf("api-version is not %s", apiVersion)
	case needsJSON && !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json"):
		return fmt.Errorf("the content type is %q, not JSON", r.Header.Get("Content-Type"))
	case r.ContentLength <= 0 && r.Body != nil && r.Body != http.NoBody && r.ProtoMajor == 1:
		return fmt.Errorf("no %s header", "Content-Length")
	case !takesBody && len(r.body) > 0:
		return fmt.Errorf("%s takes no body", r.route.call)
	}
	return nil
}

// decodeExact is json.Unmarshal for an object whose keys must be among those given, in their letter case.
func decodeExact[T any](data []byte, into *T, keys ...string) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return fmt.Errorf("not a JSON object: %w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(keys, key) {
			return fmt.Errorf("unknown field %q", key)
		}
	}
	return json.Unmarshal(data, into)
}
