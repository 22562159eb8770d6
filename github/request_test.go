package github_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/github"
)

var get = github.Request{Name: "call", Method: http.MethodGet}

func TestRefusalsAreTypedByWhatToDoNext(t *testing.T) {
	exception := func(name string) string {
		return fmt.Sprintf("\ufeff"+`{"typeName": "GitHub.WebApi.%s, GitHub.WebApi", "message": "m"}`, name)
	}
	const date = "Mon, 04 Jan 2021 10:00:00 GMT"
	for _, c := range []struct {
		status int
		header http.Header
		body   string
		kind   error
		wait   time.Duration
	}{
		{400, nil, exception("TaskAgentJobStillRunningException"), github.ErrJobRunning, 0},
		{400, nil, "JobStillRunningException: busy", github.ErrJobRunning, 0},
		{400, nil, exception("RunnerScaleSetExistsException"), github.ErrConflict, 0},
		{400, nil, exception("RunnerScaleSetSessionExpiredException"), github.ErrSessionGone, 0},
		{404, nil, exception("RunnerScaleSetNotFoundException"), github.ErrScaleSetGone, 0},
		{404, nil, exception("TaskAgentNotFoundException"), github.ErrRunnerGone, 0},
		{401, nil, "", github.ErrUnauthorized, 0},
		{403, http.Header{"X-Ratelimit-Remaining": {"4999"}}, "", github.ErrForbidden, 0},
		{403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"1609754700"}, "Date": {date}}, "", github.ErrRateLimited, 5 * time.Minute},
		{403, nil, `{"message": "You have exceeded a secondary rate limit."}`, github.ErrRateLimited, time.Minute},
		{429, http.Header{"Retry-After": {"7"}}, "", github.ErrRateLimited, 7 * time.Second},
		{429, http.Header{"Retry-After": {"999999999"}}, "", github.ErrRateLimited, time.Hour},
		{503, http.Header{"Retry-After": {"Mon, 04 Jan 2021 10:00:30 GMT"}, "Date": {date}}, "", github.ErrUnavailable, 30 * time.Second},
		{408, nil, "", github.ErrUnavailable, 0},
		{422, nil, "", github.ErrRefused, 0},
		{502, nil, "<html>", github.ErrUnavailable, 0},
	} {
		_, err := bareClient(answering(c.status, c.header, c.body)).Send(t.Context(), organization, "Bearer token", get)
		if wait := github.RetryAfter(err).Round(10 * time.Second); !errors.Is(err, c.kind) || wait != c.wait.Round(10*time.Second) {
			t.Errorf("%d %v %s: got %v and wait %v, want %v and %v", c.status, c.header, c.body, err, wait, c.kind, c.wait)
		}
	}
}

func FuzzReply(f *testing.F) {
	const token, query = "t0ken-t0ken", "signature=s3cret"
	f.Add(uint16(400), "", `{"typeName": "AgentNotFoundException", "message": "a\u001b[2J\nb"}`)
	f.Add(uint16(502), "-1", "cannot forward /acme?"+query+" with Bearer "+token)
	f.Add(uint16(200), "x", `{"id": "`+token)
	f.Add(uint16(429), "2147483647", strings.Repeat("é", 1000))
	f.Fuzz(func(t *testing.T, status uint16, retryAfter, body string) {
		request := get
		request.Into = &github.ScaleSet{}
		_, err := bareClient(answering(int(status), http.Header{"Retry-After": {retryAfter}}, body)).
			Send(t.Context(), organization+"?"+query, "Bearer "+token, request)
		if err == nil && status/100 == 2 {
			return
		}
		failure, ok := errors.AsType[*github.Error](err)
		if !ok {
			t.Fatalf("got %v, want a typed error", err)
		}
		text := failure.Error()
		if strings.Contains(text, token) || strings.Contains(text, query) || strings.ContainsFunc(text, unicode.IsControl) || len([]rune(text)) > 500 {
			t.Errorf("unfit for a log: %q", text)
		}
		if failure.Wait < 0 || failure.Wait > time.Hour {
			t.Errorf("waits for %v", failure.Wait)
		}
	})
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestEndlessReplyIsCutOff(t *testing.T) {
	for status, want := range map[int]string{200: "more than 32 MiB", 500: "HTTP 500"} {
		body := &endless{}
		_, err := bareClient(transportFunc(func(r *http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: status, Body: io.NopCloser(body), Request: r}, nil
		})).Send(t.Context(), organization, "Bearer token", get)
		if !strings.Contains(fmt.Sprint(err), want) || body.read > github.MaxReply+1 {
			t.Errorf("read %d bytes, then: %v", body.read, err)
		}
	}
}

func TestOnlyRepeatableCallsAreRepeated(t *testing.T) {
	for _, kind := range []fakegithub.FaultKind{fakegithub.JSONError, fakegithub.HTMLError, fakegithub.Reset, fakegithub.Hang, fakegithub.LostReply, fakegithub.ErrorAfter} {
		simulate(t, organization, func(f *fixture) {
			f.gh.Inject(fakegithub.Fault{Call: fakegithub.CallListScaleSets, Kind: kind, Times: 9})
			wantKind(t, f.call(), github.ErrUnavailable)
			f.must(f.call())
			f.wantCalls(fakegithub.CallListScaleSets, 10)

			f.gh.Inject(fakegithub.Fault{Kind: kind})
			_, err := f.CreateScaleSet(f.t.Context(), github.NewScaleSet("linux", 1, nil))
			wantKind(t, err, github.ErrUnavailable)
			f.wantCalls(fakegithub.CallCreateScaleSet, 1)
		})
	}
}

func TestRateLimitIsLeftToTheCaller(t *testing.T) {
	simulate(t, organization, func(f *fixture) {
		f.gh.Inject(fakegithub.Fault{Call: fakegithub.CallListScaleSets, Kind: fakegithub.TooManyRequests})
		wantKind(t, f.call(), github.ErrRateLimited)
		f.wantCalls(fakegithub.CallListScaleSets, 1)
	})
}

func TestQueryOfTheBaseIsKept(t *testing.T) {
	var got string
	request := github.Request{Method: http.MethodGet, Path: "/groups/", Query: url.Values{"name": {"a b+c&d"}}}
	_, err := bareClient(transportFunc(func(r *http.Request) (*http.Response, error) {
		got = r.URL.RequestURI()
		return answering(200, nil, "")(r)
	})).Send(t.Context(), organization+"/?z=%7e&a", "Bearer token", request)
	if want := "/acme/groups/?z=%7e&a&name=a%20b%2Bc%26d"; got != want || err != nil {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

// serve returns a client with the real transport, its server's URL, and a count of the connections made.
func serve(t *testing.T, http2 bool, handler http.HandlerFunc) (*github.Client, string, *atomic.Int32) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = http2
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	transport := github.NewTransport()
	transport.Proxy, transport.TLSClientConfig = nil, server.Client().Transport.(*http.Transport).TLSClientConfig
	return bareClient(transport), server.URL, &connections
}

// Proxies answer 411 to a POST of unknown length.
func TestRequestWithoutABodySaysSo(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		client, base, _ := serve(t, http2, func(w http.ResponseWriter, r *http.Request) {
			if r.ContentLength != 0 {
				w.WriteHeader(http.StatusLengthRequired)
			}
		})
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPatch} {
			if _, err := client.Send(t.Context(), base, "Bearer token", github.Request{Name: method, Method: method}); err != nil {
				t.Errorf("HTTP/2 %t: %v", http2, err)
			}
		}
	}
}

// A pod is deleted on the strength of such a reply.
func TestOnlyNoContentConfirmsADeletion(t *testing.T) {
	client, base, _ := serve(t, false, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/deleted":
			w.WriteHeader(http.StatusNoContent)
		case "/renamed":
			http.Redirect(w, r, "/deleted", http.StatusTemporaryRedirect)
		case "/to-a-login":
			http.Redirect(w, r, "/missing", http.StatusFound)
		case "/missing":
			http.NotFound(w, r)
		}
	})
	for path, want := range map[string]error{"/deleted": nil, "/renamed": nil, "/to-a-login": github.ErrUnavailable, "/ok": github.ErrUnavailable} {
		_, err := client.Send(t.Context(), base, "Bearer token", github.Request{Name: path, Method: http.MethodDelete, Path: path})
		wantKind(t, err, want)
	}
}

func TestRedirects(t *testing.T) {
	const moved = "https://github.example/repositories/7"
	for _, c := range []struct {
		method   string
		status   int
		location string
		followed bool
	}{
		{http.MethodGet, http.StatusMovedPermanently, moved, true},
		{http.MethodPost, http.StatusMovedPermanently, moved, true},
		{http.MethodPost, http.StatusTemporaryRedirect, moved, true},
		{http.MethodPost, http.StatusFound, "https://github.example/login", false},
		{http.MethodGet, http.StatusMovedPermanently, "http://github.example/repositories/7", false},
		{http.MethodPost, http.StatusTemporaryRedirect, "http://github.example/repositories/7", false},
	} {
		var sent []string
		request := github.Request{Name: "call", Method: c.method}
		if c.method == http.MethodPost {
			request.Body = []int{1}
		}
		_, err := bareClient(transportFunc(func(r *http.Request) (*http.Response, error) {
			body, _ := io.ReadAll(cmp.Or[io.ReadCloser](r.Body, http.NoBody))
			sent = append(sent, fmt.Sprint(r.Method, r.Header["Authorization"], r.Header["Content-Type"], r.ContentLength, string(body)))
			if len(sent) == 1 {
				return answering(c.status, http.Header{"Location": {c.location}}, "")(r)
			}
			return answering(http.StatusOK, nil, "")(r)
		})).Send(t.Context(), organization, "Bearer token", request)
		want := sent[:1:1]
		if c.followed {
			want = append(want, sent[0])
		}
		if !slices.Equal(sent, want) || (err == nil) != c.followed {
			t.Errorf("%+v: sent %q, then: %v", c, sent, err)
		}
	}
}

func TestCutPollLeavesOtherConnectionsOpen(t *testing.T) {
	polling := make(chan struct{})
	client, base, connections := serve(t, false, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/poll" {
			close(polling)
			<-r.Context().Done()
		}
	})
	poll, cut := context.WithCancel(t.Context())
	go func() {
		defer cut()
		<-polling
		_, _ = client.Send(t.Context(), base, "Bearer token", get) // It shows in the count.
	}()
	_, err := client.Send(poll, base+"/poll", "Bearer token", get)
	wantKind(t, err, context.Canceled)
	if _, err := client.Send(t.Context(), base, "Bearer token", get); err != nil || connections.Load() != 2 {
		t.Errorf("%d connections (%v), want 2", connections.Load(), err)
	}
}

func TestConnectionThatHungIsNotUsedAgain(t *testing.T) {
	client, base, connections := serve(t, true, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
	})
	_, before := client.Send(t.Context(), base, "Bearer token", get)
	_, err := client.Send(t.Context(), base+"/hang", "Bearer token", github.Request{Method: http.MethodGet, Timeout: 50 * time.Millisecond})
	wantKind(t, err, github.ErrUnavailable)
	_, after := client.Send(t.Context(), base, "Bearer token", get)
	if err := errors.Join(before, after); err != nil || connections.Load() != 2 {
		t.Errorf("%d connections (%v), want 2", connections.Load(), err)
	}
}
