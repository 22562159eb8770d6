package github

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pace"
)

// ErrNoAccess marks a call that was never sent, for want of a token. It does
// not unwrap to the reason's kind: a 404 on the way to a token must not read
// as "that runner is gone".
var ErrNoAccess = errors.New("no access to GitHub")

// ErrLockedOut is an ErrNoAccess that only other credentials can cure.
var ErrLockedOut = fmt.Errorf("%w with these credentials", ErrNoAccess)

// keeper holds the grant in use and replaces it, one caller at a time.
type keeper struct {
	minting *semaphore.Weighted
	// Both are guarded by minting.
	offered, accepted setback

	mu    sync.Mutex
	grant *grant
}

// setback is the last failure to mint with some credentials. Callers share it
// until retryAt, so that a burst makes one attempt.
type setback struct {
	credentials Credentials
	err         error
	count       int
	retryAt     time.Time
}

// shared asks a later caller to wait only for what is left.
func (s *setback) shared() error {
	failure, ok := errors.AsType[*Error](s.err)
	if !ok {
		return s.err
	}
	rest := *failure
	rest.Wait = min(rest.Wait, time.Until(s.retryAt))
	return &rest
}

func (k *keeper) current() *grant {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.grant
}

// Authenticate returns nil once GitHub has accepted the credentials.
func (c *Client) Authenticate(ctx context.Context) error {
	_, err := c.usableGrant(ctx, nil)
	return err
}

// Accepted reports whether GitHub has ever accepted the credentials.
func (c *Client) Accepted() bool { return c.keeper.current() != nil }

// Keep renews the tokens ahead of time and tries rotated credentials, so that
// no job waits for either. It returns when ctx ends.
func (c *Client) Keep(ctx context.Context) {
	for {
		_, _ = c.renew(ctx, nil) // failures go to the board
		if !pace.Sleep(ctx, 2*time.Second) {
			return
		}
	}
}

// usableGrant returns a live grant other than the one that was just refused.
func (c *Client) usableGrant(ctx context.Context, refused *grant) (*grant, error) {
	if g := c.keeper.current(); g.usable(refused) {
		return g, nil
	}
	g, err := c.renew(ctx, refused)
	if err != nil && ctx.Err() == nil {
		kind := ErrNoAccess
		if rejected(err) {
			kind = ErrLockedOut
		}
		return nil, &Error{Call: "authenticate", Kind: kind, Message: err.Error(), Wait: RetryAfter(err)}
	}
	return g, err
}

func (g *grant) usable(refused *grant) bool {
	return g != nil && g != refused && time.Now().Before(g.expiresAt)
}

// renew mints if the credentials have changed, or the grant is old or refused.
// The last accepted credentials serve until GitHub accepts their replacement.
func (c *Client) renew(ctx context.Context, refused *grant) (*grant, error) {
	k := c.keeper
	if err := k.minting.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer k.minting.Release(1)

	g := k.current()
	offered, err := c.source.Credentials() // the source reports its own failures
	switch {
	case err != nil && g == nil:
		return nil, err
	case err != nil:
	case g != nil && offered.Equal(g.credentials):
		c.board.Clear(notice.RotationRejected)
	default:
		fresh, err := c.tryMint(ctx, offered, &k.offered)
		if err == nil || g == nil {
			return fresh, c.announce(ctx, err)
		}
		if rejected(err) {
			c.board.Raise(notice.Notice{Reason: notice.RotationRejected, Cause: fmt.Sprintf("GitHub refuses the new credentials (%v): %v", offered, err)})
		}
	}
	if g.usable(refused) && time.Now().Before(g.renewAt) {
		return g, nil
	}
	fresh, err := c.tryMint(ctx, g.credentials, &k.accepted)
	return fresh, c.announce(ctx, err)
}

func (c *Client) tryMint(ctx context.Context, credentials Credentials, last *setback) (*grant, error) {
	if !credentials.Equal(last.credentials) {
		*last = setback{credentials: credentials}
	}
	if time.Now().Before(last.retryAt) {
		return nil, last.shared()
	}
	g, err := c.mint(ctx, credentials)
	switch {
	case err == nil:
		*last = setback{}
		c.keeper.mu.Lock()
		defer c.keeper.mu.Unlock()
		c.keeper.grant = g
	case ctx.Err() == nil:
		last.err, last.retryAt = err, time.Now().Add(max(time.Second<<min(last.count, 5), RetryAfter(err)))
		last.count++
	}
	return g, err
}

// rejected reports whether only other credentials or another URL would help.
// GitHub hides what a token may not see behind 404.
func rejected(err error) bool {
	return Is(err, ErrUnauthorized, ErrForbidden, ErrNotFound, ErrRefused)
}

// announce puts the outcome of minting on the board, and returns err.
func (c *Client) announce(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
	case err == nil:
		c.board.Clear(notice.CredentialsRejected, notice.RotationRejected, notice.GitHubUnreachable)
	case rejected(err):
		c.board.Raise(notice.Notice{
			Reason: notice.CredentialsRejected,
			Cause:  fmt.Sprintf("GitHub refuses the credentials for %s: %v", c.scope.URL, err),
			Cure:   "Check githubConfigUrl and githubConfigSecret. The credentials need " + c.scope.Permissions() + ".",
		})
	default:
		c.board.Raise(notice.Notice{Reason: notice.GitHubUnreachable, Cause: fmt.Sprintf("Cannot get a token from %s: %v", c.scope.API, err)})
	}
	if skew := c.Skew(); skew.Abs() > time.Minute {
		c.board.Raise(notice.Notice{Reason: notice.ClockSkew, Cause: fmt.Sprintf("This clock and GitHub's differ by %v", skew.Abs().Round(time.Second))})
	} else {
		c.board.Clear(notice.ClockSkew)
	}
	return err
}
