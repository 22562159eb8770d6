// Package github talks to GitHub's REST API and its Actions service: it keeps
// tokens fresh, gives each call a deadline, and types errors by what the
// caller should do next.
package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/dayfly-ci/dayfly/notice"
)

// APIVersion is the version of the Actions service's API.
const APIVersion = "6.0-preview"

// Options configure a Client.
type Options struct {
	Scope       Scope
	Credentials CredentialSource
	Transport   http.RoundTripper
	UserAgent   string
	// Board hears of refused credentials and clock skew. Optional.
	Board *notice.Board
	// OnAttempt is called after each exchange. Optional.
	OnAttempt func(Attempt)
}

// Client calls GitHub for one scope. Its calls may run in parallel.
type Client struct {
	scope     Scope
	source    CredentialSource
	userAgent string
	board     *notice.Board
	onAttempt func(Attempt)
	link      *link
	clock     *serverClock
	keeper    *keeper
	patience  *patience
}

// NewClient makes no call.
func NewClient(o Options) *Client {
	if o.Board == nil {
		o.Board = notice.NewBoard(zap.NewNop())
	}
	return &Client{
		scope:     o.Scope,
		source:    o.Credentials,
		userAgent: o.UserAgent,
		board:     o.Board,
		onAttempt: o.OnAttempt,
		link:      &link{transport: o.Transport},
		clock:     &serverClock{},
		keeper:    &keeper{minting: semaphore.NewWeighted(1)},
		patience:  &patience{waited: map[string]time.Duration{}},
	}
}

// Scope is what the client serves.
func (c *Client) Scope() Scope { return c.scope }

// For returns a client for a config URL that was in use before an edit. It
// refuses another host, which must not be shown these credentials.
func (c *Client) For(configURL string) (*Client, error) {
	if configURL == c.scope.URL {
		return c, nil
	}
	scope, err := ParseScope(configURL)
	if err != nil || scope.API != c.scope.API {
		return nil, fmt.Errorf("%w, which are for %s only", ErrLockedOut, c.scope.Site())
	}
	return NewClient(Options{Scope: scope, Credentials: c.source, Transport: c.link.current(), UserAgent: c.userAgent, OnAttempt: c.onAttempt}), nil
}

// Service calls the Actions service with the admin token.
func (c *Client) Service(ctx context.Context, r Request) error {
	return c.authorized(ctx, func(g *grant) error { return c.sendService(ctx, g, g.adminToken, r) })
}

// ServiceAs calls the Actions service with a token that the caller keeps fresh.
func (c *Client) ServiceAs(ctx context.Context, token string, r Request) error {
	g, err := c.usableGrant(ctx, nil)
	if err != nil {
		return err
	}
	return c.sendService(ctx, g, token, r)
}

// REST calls the public API with the personal or installation token.
func (c *Client) REST(ctx context.Context, r Request) error {
	return c.authorized(ctx, func(g *grant) error { return c.sendREST(ctx, "Bearer "+g.restToken, r) })
}

// authorized repeats a call once with new tokens after a 401, which has no effect.
func (c *Client) authorized(ctx context.Context, call func(*grant) error) error {
	g, err := c.usableGrant(ctx, nil)
	if err != nil {
		return err
	}
	if err := call(g); !errors.Is(err, ErrUnauthorized) {
		return err
	}
	if g, err = c.usableGrant(ctx, g); err != nil {
		return err
	}
	return call(g)
}

func (c *Client) sendService(ctx context.Context, g *grant, token string, r Request) error {
	query := url.Values{"api-version": {APIVersion}}
	for name, values := range r.Query {
		query[name] = values
	}
	r.Query = query
	_, err := c.Send(ctx, g.serviceURL, "Bearer "+token, r)
	return err
}

// sendREST names no X-GitHub-Api-Version. A named one is refused once it is
// retired, which would stop every job; without, GitHub takes its oldest.
func (c *Client) sendREST(ctx context.Context, authorization string, r Request) error {
	r.Header = http.Header{"Accept": {"application/vnd.github+json"}}
	_, err := c.Send(ctx, c.scope.API, authorization, r)
	c.patience.extend(r.Name, err)
	return err
}
