package github_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"

	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/notice"
)

const organization = "https://github.example/acme"

// fixture is a client and a simulated GitHub, in memory and on a fake clock.
type fixture struct {
	*github.Client
	t       *testing.T
	gh      *fakegithub.Server
	board   *notice.Board
	offered atomic.Pointer[github.Credentials]
}

func simulate(t *testing.T, configURL string, test func(*fixture)) {
	t.Helper()
	simulateWith(t, configURL, fakegithub.Options{RunnerGroups: []string{"R&D + ops"}}, test)
}

func simulateWith(t *testing.T, configURL string, options fakegithub.Options, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, gh: fakegithub.New(options), board: notice.NewBoard(zap.NewNop())}
		defer f.gh.Close()
		scope, err := github.ParseScope(configURL)
		f.must(err)
		f.offer(map[string][]byte{github.KeyToken: []byte(fakegithub.Token)})
		f.Client = github.NewClient(github.Options{Scope: scope, Credentials: f, Transport: f.gh, UserAgent: "test", Board: f.board})
		test(f)
		for _, violation := range f.gh.Violations() {
			t.Error(violation)
		}
	})
}

func (f *fixture) Credentials() (github.Credentials, error) { return *f.offered.Load(), nil }

func (f *fixture) offer(secret map[string][]byte) {
	credentials, err := github.ParseCredentials(secret)
	f.must(err)
	f.offered.Store(&credentials)
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// call is a repeatable call with the admin token.
func (f *fixture) call() error {
	_, err := f.FindScaleSet(f.t.Context(), 1, "linux")
	return err
}

func (f *fixture) wantCalls(call fakegithub.Call, want int) {
	f.t.Helper()
	if got := f.gh.Calls()[call]; got != want {
		f.t.Errorf("%d calls of %q, want %d", got, call, want)
	}
}

func (f *fixture) wantConditions(want ...notice.Reason) {
	f.t.Helper()
	var got []notice.Reason
	for _, n := range f.board.Active() {
		got = append(got, n.Reason)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("conditions %v, want %v", got, want)
	}
}

func wantKind(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got %v, want %v", err, kind)
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func bareClient(transport http.RoundTripper) *github.Client {
	return github.NewClient(github.Options{Transport: transport, UserAgent: "test"})
}

func answering(status int, header http.Header, body string) transportFunc {
	return func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body)), Request: r}, nil
	}
}
