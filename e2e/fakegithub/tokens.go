package fakegithub

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// TokenKind is a link in the chain of tokens.
type TokenKind string

// The kinds.
const (
	appJWT            TokenKind = "App JWT"
	AccessToken       TokenKind = "personal or installation token"
	RegistrationToken TokenKind = "registration token"
	AdminToken        TokenKind = "admin token"
	QueueToken        TokenKind = "queue token" //nolint:gosec // a name
)

const maxJWTLife = 10 * time.Minute

type grant struct {
	kind       TokenKind
	starts     time.Time
	expires    time.Time // zero for a personal token
	credential *credential
	scope      *scope
	session    *session
}

func (g *grant) validAt(now time.Time) bool {
	return !now.Before(g.starts) && (g.expires.IsZero() || now.Before(g.expires)) && (g.credential == nil || !g.credential.revoked)
}

// ExpireTokens makes the issued tokens of these kinds, or of all, fail early with 401.
func (s *Server) ExpireTokens(kinds ...TokenKind) {
	defer s.change()()
	maps.DeleteFunc(s.grants, func(_ string, g *grant) bool {
		return !g.expires.IsZero() && (len(kinds) == 0 || slices.Contains(kinds, g.kind))
	})
}

func (s *Server) issue(g *grant, life time.Duration) string {
	g.expires = time.Now().Add(life)
	var token string
	switch g.kind {
	case AccessToken:
		// The form of 2026: an App's id and a JWT, some 520 characters in all.
		random := s.randomHex()
		token = "ghs_1000_" + random + "." + strings.Repeat(random, 13) + ".-_" + random + random
	case RegistrationToken:
		token = "AR" + strings.ToUpper(s.randomHex())
	default:
		// Clients read exp and cannot verify the signature, so none is computed.
		part := base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"exp":%d}`, s.onWire(g.expires).Unix())
		token = part([]byte(`{"typ":"JWT","alg":"RS256"}`)) + "." + part(claims) + "." + s.randomHex()
	}
	s.grants[token] = g
	s.keepSecret(token)
	s.after(life, func() { delete(s.grants, token) })
	return token
}

func (s *Server) authenticate(r *request) (refusal reply, ok bool) {
	want, scheme := r.route.token, "Bearer "
	if want == RegistrationToken {
		scheme = "RemoteAuth "
	}
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), scheme)
	if !ok || token == "" || token != strings.TrimSpace(token) {
		return s.violation(r, http.StatusUnauthorized, "Authorization is not %q and a token", scheme), false
	}
	g := s.grants[token]
	switch {
	case g != nil && g.kind != want:
		return s.violation(r, http.StatusUnauthorized, "got the %s, want the %s", g.kind, want), false
	case want == appJWT:
		return s.verifyJWT(r, token)
	case g != nil && g.validAt(time.Now()):
		r.grant = g
		return reply{}, true
	case r.route.api == restAPI:
		return restError(http.StatusUnauthorized, "Bad credentials"), false
	default:
		return exception(http.StatusUnauthorized, runtimeAPI, "InvalidTokenException", "The token is not valid."), false
	}
}

func (s *Server) verifyJWT(r *request, token string) (refusal reply, ok bool) {
	s.keepSecret(token)
	var claims jwt.RegisteredClaims
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"RS256"}), jwt.WithoutClaimsValidation())
	parsed, _, err := parser.ParseUnverified(token, &claims)
	if err != nil || parsed.Method.Alg() != "RS256" || claims.IssuedAt == nil || claims.ExpiresAt == nil {
		return s.violation(r, http.StatusUnauthorized, "not an RS256 JWT with iat, exp and a string iss"), false
	}
	problem := "Integration not found"
	for _, app := range s.apps {
		byClientID := claims.Issuer == app.ClientID && !s.opts.Switches.AppIDOnly
		if claims.Issuer != strconv.FormatInt(app.ID, 10) && !byClientID {
			continue
		}
		problem = "A JSON web token could not be decoded"
		_, err := parser.Parse(token, func(*jwt.Token) (any, error) { return &app.Key.PublicKey, nil })
		if err == nil && !app.credential.revoked {
			r.app, problem = app, timeProblem(claims, s.onWire(time.Now()))
			break
		}
	}
	if _, err := strconv.Atoi(claims.Issuer); err != nil && s.opts.Switches.AppIDOnly {
		problem = "'Issuer' claim ('iss') must be an Integer"
	}
	return restError(http.StatusUnauthorized, problem), problem == ""
}

func timeProblem(claims jwt.RegisteredClaims, now time.Time) string {
	switch {
	case claims.ExpiresAt.After(now.Add(maxJWTLife)):
		return "'Expiration time' claim ('exp') is too far in the future"
	case !claims.ExpiresAt.After(now):
		return "'Expiration time' claim ('exp') must be a numeric value representing the future time at which the assertion expires"
	case claims.IssuedAt.After(now):
		return "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued"
	}
	return ""
}
