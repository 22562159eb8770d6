package rerun

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"golang.org/x/time/rate"

	"github.com/dayfly-ci/dayfly/github"
)

const pageSize = 100

// actions is the part of GitHub's REST API that is about one workflow run.
type actions struct {
	client *github.Client
	run    Run
	// calls has been paid for the first call. The others run up a debt, since
	// waiting between them would let what was read go stale.
	calls *rate.Limiter
}

func (a actions) path(kind string, id int64, rest string) string {
	return fmt.Sprintf("/repos/%s/%s/actions/%s/%d%s", a.run.Owner, a.run.Repository, kind, id, rest)
}

func (a actions) state(ctx context.Context) (runState, error) {
	const call = "get run"
	var state runState
	err := a.client.REST(ctx, github.Request{
		Name: call, Method: http.MethodGet, Path: a.path("runs", a.run.ID, ""), Into: &state, Retries: github.Repeatable,
	})
	if err == nil && state.Attempt < 1 {
		err = github.Malformed(call, "no attempt")
	}
	return state, err
}

// jobs lists the jobs of all attempts.
func (a actions) jobs(ctx context.Context) ([]listedJob, error) {
	const call = "list run jobs"
	var all []listedJob
	for number := 1; ; number++ {
		var page struct {
			Total int         `json:"total_count"`
			Jobs  []listedJob `json:"jobs"`
		}
		a.calls.Reserve()
		err := a.client.REST(ctx, github.Request{
			Name: call, Method: http.MethodGet, Path: a.path("runs", a.run.ID, "/jobs"), Into: &page, Retries: github.Repeatable,
			Query: url.Values{"filter": {"all"}, "per_page": {strconv.Itoa(pageSize)}, "page": {strconv.Itoa(number)}},
		})
		if err != nil {
			return nil, err
		}
		// A partial list could hide a job that failed by itself.
		if len(page.Jobs) == 0 {
			return nil, github.Malformed(call, "too few jobs")
		}
		if all = append(all, page.Jobs...); len(all) >= page.Total {
			return all, nil
		}
	}
}

func (a actions) repeat(ctx context.Context, d decision) error {
	request := github.Request{Name: "re-run job", Method: http.MethodPost, Path: a.path("jobs", d.repeat[0].ID, "/rerun"), Retries: github.Once}
	if d.allFailed {
		request.Name, request.Path = "re-run failed jobs", a.path("runs", a.run.ID, "/rerun-failed-jobs")
	}
	a.calls.Reserve()
	return a.client.REST(ctx, request)
}
