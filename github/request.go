package github

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

const (
	// MaxReply is the most that is read of a reply: room for a list of the
	// 10,000 runners that a group may hold.
	MaxReply      = 32 << 20
	maxErrorReply = 64 << 10

	attemptTimeout = 30 * time.Second
)

// Retries says which failures of a request are repeated without the caller's help.
type Retries int

const (
	// Once is for a call whose effect must not be doubled.
	Once Retries = iota
	// Repeatable repeats a call while GitHub is unavailable.
	Repeatable
	// whileAppTokenSpreads also repeats on 401: a new installation token is not valid everywhere at once.
	whileAppTokenSpreads
	// whileTokenSpreads also repeats on 403, which a new registration token may get as well.
	whileTokenSpreads
)

// Request is one call to GitHub.
type Request struct {
	// Name says what the call does, in errors and metrics. It holds no variable part.
	Name    string
	Method  string
	Path    string
	Query   url.Values
	Header  http.Header
	Body    any // encoded as JSON unless nil
	Into    any // decodes a successful reply's body, unless nil or the body is empty
	Retries Retries
	// HeaderInto receives the last reply's header, unless nil.
	HeaderInto *http.Header
	Timeout    time.Duration // of each attempt; 30 s by default
}

// Attempt is one exchange with GitHub, for metrics.
type Attempt struct {
	Call     string
	Status   int // 0 when no reply came
	Duration time.Duration
	// Remaining is what is left of the core REST rate limit, or -1 if the reply did not say.
	Remaining int
}

// List is how the service returns several of a thing.
type List[T any] struct {
	Value []T `json:"value"`
}

// Malformed is the error for a successful reply that lacks what it must hold.
func Malformed(call, lack string) error {
	return &Error{Call: call, Kind: ErrUnavailable, Message: "the reply has " + lack}
}

// Send makes the request below base with the given Authorization header, and
// returns the status of a successful reply.
func (c *Client) Send(ctx context.Context, base, authorization string, r Request) (int, error) {
	request, err := c.prepare(ctx, base, authorization, r)
	if err != nil {
		return 0, err
	}
	var (
		transport = c.link.current()
		started   time.Time
		status    int
		failure   error
	)
	client := retryablehttp.Client{
		HTTPClient:     &http.Client{Transport: keptOpen{transport}, CheckRedirect: repeatRequest, Timeout: cmp.Or(r.Timeout, attemptTimeout)},
		RequestLogHook: func(retryablehttp.Logger, *http.Request, int) { started = time.Now() },
		RetryMax:       4,
		Backoff: func(_, _ time.Duration, attempt int, _ *http.Response) time.Duration {
			wait := 100 * time.Millisecond << attempt
			if !errors.Is(failure, ErrUnavailable) {
				wait = time.Second << attempt
			}
			return wait + rand.N(wait/2)
		},
		// The body is read here, so that a reply that breaks off is retried too.
		CheckRetry: func(ctx context.Context, response *http.Response, err error) (bool, error) {
			if err == nil {
				status, err = response.StatusCode, c.read(response, r, authorization)
			}
			if ctx.Err() != nil && err != nil {
				failure = ctx.Err()
				return false, failure
			}
			if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
				c.link.abandon(transport)
				transport = c.link.current()
			}
			failure = typed(r.Name, err)
			c.observe(r.Name, response, time.Since(started))
			return r.Retries.cover(failure), nil
		},
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
	client.PrepareRetry = func(*http.Request) error { client.HTTPClient.Transport = keptOpen{transport}; return nil }
	response, err := client.Do(request)
	if response != nil {
		_ = response.Body.Close()
	}
	return status, cmp.Or(failure, err)
}

func (r Retries) cover(err error) bool {
	return r >= Repeatable && errors.Is(err, ErrUnavailable) && RetryAfter(err) == 0 ||
		r >= whileAppTokenSpreads && errors.Is(err, ErrUnauthorized) ||
		r >= whileTokenSpreads && errors.Is(err, ErrForbidden)
}

func (c *Client) prepare(ctx context.Context, base, authorization string, r Request) (*retryablehttp.Request, error) {
	target, err := url.Parse(base)
	if err != nil || target.Host == "" {
		return nil, Malformed(r.Name, "an unusable URL")
	}
	if r.Path != "" {
		target = target.JoinPath(r.Path)
	}
	if len(r.Query) > 0 {
		// The base's own query is opaque, so it is kept byte for byte.
		target.RawQuery = strings.TrimPrefix(target.RawQuery+"&"+strings.ReplaceAll(r.Query.Encode(), "+", "%20"), "&")
	}
	var body any // not a nil []byte, which would go out as an empty body of unknown length
	if r.Body != nil {
		if body, err = json.Marshal(r.Body); err != nil {
			return nil, fmt.Errorf("%s: %w", r.Name, err)
		}
	}
	request, err := retryablehttp.NewRequestWithContext(ctx, r.Method, target.String(), body)
	if err != nil {
		return nil, typed(r.Name, err)
	}
	for name, values := range r.Header {
		request.Header[name] = values
	}
	request.Header.Set("Authorization", authorization)
	request.Header.Set("User-Agent", c.userAgent)
	request.Header.Set("Content-Type", "application/json")
	return request, nil
}

func (c *Client) read(response *http.Response, r Request, authorization string) error {
	c.clock.learn(response.Header)
	if r.HeaderInto != nil {
		*r.HeaderInto = response.Header
	}
	succeeded, limit := response.StatusCode/100 == 2, int64(maxErrorReply)
	if succeeded {
		limit = MaxReply
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if err != nil {
		return err
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	switch {
	case !succeeded:
		// A proxy's error page may quote the request.
		_, token, _ := strings.Cut(authorization, " ")
		for _, secret := range []string{token, response.Request.URL.RawQuery} {
			if secret != "" {
				body = bytes.ReplaceAll(body, []byte(secret), []byte("[hidden]"))
			}
		}
		return refusal(r.Name, response.StatusCode, response.Header, body, c.clock.now())
	case r.Method == http.MethodDelete && response.StatusCode != http.StatusNoContent:
		// Anything may answer 200, and a pod is deleted on the strength of this reply.
		return Malformed(r.Name, fmt.Sprintf("status %d, not 204", response.StatusCode))
	case len(body) > MaxReply:
		return Malformed(r.Name, fmt.Sprintf("more than %d MiB", MaxReply>>20))
	case r.Into != nil && len(bytes.TrimSpace(body)) > 0 && json.Unmarshal(body, r.Into) != nil:
		// The decoder's message is left out: it may quote a secret.
		return Malformed(r.Name, "a body that is not the JSON expected")
	}
	return nil
}

// typed makes a transport failure an *Error, without the URL.
func typed(call string, err error) error {
	if _, ok := errors.AsType[*Error](err); ok || err == nil {
		return err
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return &Error{Call: call, Kind: ErrUnavailable, Message: err.Error()}
}

func (c *Client) observe(call string, response *http.Response, took time.Duration) {
	if c.onAttempt == nil {
		return
	}
	attempt := Attempt{Call: call, Duration: took, Remaining: -1}
	if response != nil {
		attempt.Status = response.StatusCode
		// Connecting to the service counts against another limit, whose figure would hide this one.
		core := cmp.Or(response.Header.Get("X-RateLimit-Resource"), "core") == "core"
		if remaining, err := strconv.Atoi(response.Header.Get("X-RateLimit-Remaining")); err == nil && core {
			attempt.Remaining = remaining
		}
	}
	c.onAttempt(attempt)
}
