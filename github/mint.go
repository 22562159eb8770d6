package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// grant is what credentials buy: a token for REST, and one for the service.
type grant struct {
	credentials Credentials
	restToken   string
	adminToken  string
	serviceURL  string
	renewAt     time.Time
	expiresAt   time.Time
	reruns      Right
}

// Right is what signing in showed of a permission.
type Right int

// The answers. A fine-grained token shows nothing.
const (
	Unshown Right = iota
	Granted
	Withheld
)

// RerunRight is whether the accepted credentials may re-run jobs in the repositories that they reach.
func (c *Client) RerunRight() Right {
	if g := c.keeper.current(); g != nil {
		return g.reruns
	}
	return Unshown
}

// rerunRight reads an installation's permissions, or a classic token's scopes.
func rerunRight(permissions map[string]string, scopeList string) Right {
	scopes := strings.Fields(strings.ReplaceAll(scopeList, ",", " "))
	switch {
	case permissions["actions"] == "write", slices.Contains(scopes, "repo"):
		return Granted
	case len(permissions)+len(scopes) == 0, slices.Contains(scopes, "public_repo"):
		return Unshown
	}
	return Withheld
}

type tokenReply struct {
	Token       string            `json:"token"`
	ExpiresAt   time.Time         `json:"expires_at"`
	URL         string            `json:"url"`
	Permissions map[string]string `json:"permissions"`
}

// mint runs the whole chain from credentials to the service's admin token.
func (c *Client) mint(ctx context.Context, credentials Credentials) (*grant, error) {
	restToken, lifetime, retries := credentials.token, time.Hour, Repeatable
	var permissions map[string]string
	if credentials.IsApp() {
		installation, err := c.installationToken(ctx, credentials)
		if err != nil {
			return nil, err
		}
		restToken, lifetime, retries = installation.Token, c.until(installation.ExpiresAt), whileAppTokenSpreads
		permissions = installation.Permissions
	}
	var header http.Header
	registration, err := c.requestToken(ctx, "Bearer "+restToken, Request{
		Name: "get registration token", Path: c.scope.Path() + "/actions/runners/registration-token", Retries: retries, HeaderInto: &header,
	})
	if err != nil {
		return nil, err
	}
	const connect = "get admin connection"
	admin, err := c.requestToken(ctx, "RemoteAuth "+registration.Token, Request{
		Name: connect, Path: "/actions/runner-registration", Retries: whileTokenSpreads,
		Body: struct {
			URL         string `json:"url"`
			RunnerEvent string `json:"runner_event"`
		}{c.scope.URL, "register"},
	})
	if err != nil {
		return nil, err
	}
	if admin.URL == "" {
		return nil, Malformed(connect, "no URL")
	}
	lifetime = min(lifetime, c.Lifetime(admin.Token))
	expiresAt := time.Now().Add(lifetime)
	return &grant{
		credentials: credentials,
		restToken:   restToken,
		adminToken:  admin.Token,
		serviceURL:  admin.URL,
		renewAt:     expiresAt.Add(-min(2*time.Minute, lifetime/3)),
		expiresAt:   expiresAt,
		reruns:      rerunRight(permissions, header.Get("X-OAuth-Scopes")),
	}, nil
}

func (c *Client) requestToken(ctx context.Context, authorization string, r Request) (tokenReply, error) {
	var reply tokenReply
	r.Method, r.Into = http.MethodPost, &reply
	if err := c.sendREST(ctx, authorization, r); err != nil {
		return reply, err
	}
	if reply.Token == "" {
		return reply, Malformed(r.Name, "no token")
	}
	return reply, nil
}

func (c *Client) installationToken(ctx context.Context, app Credentials) (tokenReply, error) {
	skew := c.Skew()
	reply, err := c.exchangeAppKey(ctx, app)
	if errors.Is(err, ErrUnauthorized) && (c.Skew()-skew).Abs() > 5*time.Second {
		return c.exchangeAppKey(ctx, app) // the refusal showed that our clock is off
	}
	return reply, err
}

func (c *Client) exchangeAppKey(ctx context.Context, app Credentials) (tokenReply, error) {
	now := c.clock.now()
	signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    app.appID,
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)),
		ExpiresAt: jwt.NewNumericDate(now.Add(8 * time.Minute)),
	}).SignedString(app.key)
	if err != nil {
		return tokenReply{}, &Error{Call: "sign App token", Kind: ErrUnauthorized, Message: err.Error()}
	}
	installation := struct{ ID int64 }{app.installationID}
	if installation.ID == 0 {
		if err := c.sendREST(ctx, "Bearer "+signed, Request{
			Name: "find App installation", Method: http.MethodGet, Path: c.scope.Path() + "/installation", Into: &installation, Retries: Repeatable,
		}); err != nil {
			return tokenReply{}, err
		}
	}
	return c.requestToken(ctx, "Bearer "+signed, Request{
		Name: "get installation token", Path: fmt.Sprintf("/app/installations/%d/access_tokens", installation.ID), Retries: Repeatable,
	})
}
