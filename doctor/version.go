package doctor

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pods"
)

// updateWithin is how long after any release, a patch too, GitHub promises to accept the runners before it.
const updateWithin = 30 * 24 * time.Hour

// runnerVersion matches the runner's versions, which all lie in 2.100 to 2.999, and so seldom an image's own.
var runnerVersion = regexp.MustCompile(`(?:^|[^\d.])(2\.\d{3}\.\d+)`)

func versionIn(text string) *version.Version {
	if match := runnerVersion.FindStringSubmatch(text); match != nil {
		parsed, _ := version.ParseGeneric(match[1]) // nil for a number too large
		return parsed
	}
	return nil
}

func (e *exam) checkVersion(ctx context.Context) Finding {
	if n, ok := e.condition(notice.RunnerOutdated); ok {
		return failed("the listener says: "+n.Cause, n.Cure)
	}
	containers := e.blueprint.Pod(pods.Identity{}).Spec.Containers
	runner := containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == pods.RunnerContainer })]
	name, digest, _ := strings.Cut(runner.Image, "@")
	_, tag, _ := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	floating := digest == "" && (tag == "" || tag == "latest")
	used := versionIn(tag)
	switch {
	case floating && runner.ImagePullPolicy != "" && runner.ImagePullPolicy != corev1.PullAlways:
		return warned("nodes keep their copy of "+runner.Image+" until GitHub refuses it as outdated", "Remove the runner's imagePullPolicy, or set it to Always.")
	case floating:
		return passed("%s is pulled afresh for each runner", runner.Image)
	case used == nil:
		return skipped("the tag of " + runner.Image + " names no runner version; dayfly status will say if GitHub refuses it")
	case !e.signedIn():
		return skipped("needs access to GitHub")
	}

	newest, err := e.newestRunner(ctx)
	switch {
	case err != nil:
		return skipped("cannot learn the newest version: " + err.Error())
	case used.AtLeast(newest):
		return passed("runner %v is current", used)
	}
	cure := fmt.Sprintf("Use an image with runner %v in template.", newest)
	if end := e.retiredAt(ctx, used); end.After(time.Now()) {
		return warned(fmt.Sprintf("runner %v of %s is behind %v; GitHub refuses it from %s", used, runner.Image, newest, end.Format(time.DateOnly)), cure)
	} else if !end.IsZero() {
		return failed(fmt.Sprintf("runner %v of %s is outdated: GitHub has refused it since %s", used, runner.Image, end.Format(time.DateOnly)), cure)
	}
	if since := e.supersededAt(ctx, used, newest); !since.IsZero() && time.Since(since) > updateWithin {
		return failed(fmt.Sprintf("runner %v of %s is outdated: it was superseded on %s, and GitHub may refuse it from 30 days later",
			used, runner.Image, since.Format(time.DateOnly)), cure)
	}
	return warned(fmt.Sprintf("runner %v of %s is behind %v; GitHub may refuse it from 30 days after a newer release", used, runner.Image, newest), cure)
}

func (e *exam) newestRunner(ctx context.Context) (*version.Version, error) {
	const call = "list runner downloads"
	var downloads []struct{ Filename string }
	if err := e.client.REST(ctx, github.Request{
		Name: call, Method: http.MethodGet, Path: e.values.Scope.Path() + "/actions/runners/downloads", Into: &downloads, Retries: github.Repeatable,
	}); err != nil {
		return nil, err
	}
	for _, download := range downloads {
		if newest := versionIn(download.Filename); newest != nil {
			return newest, nil
		}
	}
	return nil, github.Malformed(call, "no version")
}

// retiredAt is when a version can no longer register or get a job. It is zero where GitHub does not say.
func (e *exam) retiredAt(ctx context.Context, used *version.Version) time.Time {
	var ends struct {
		Registration time.Time `json:"registration_deprecates_at"`
		Runtime      time.Time `json:"runtime_deprecates_at"`
	}
	_ = e.client.REST(ctx, github.Request{
		Name: "get runner retirement", Method: http.MethodGet, Path: fmt.Sprintf("%s/actions/runners/deprecations/%v", e.values.Scope.Path(), used), Into: &ends,
	})
	return earlier(ends.Registration, ends.Runtime)
}

// supersededAt is zero where GitHub does not say, as on a server of one's own.
func (e *exam) supersededAt(ctx context.Context, used, newest *version.Version) (first time.Time) {
	for _, successor := range []*version.Version{used.WithPatch(used.Patch() + 1), version.MajorMinor(used.Major(), used.Minor()+1).WithPatch(0)} {
		var release struct {
			PublishedAt time.Time `json:"published_at"`
		}
		if newest.AtLeast(successor) {
			_ = e.client.REST(ctx, github.Request{Name: "get runner release", Method: http.MethodGet, Path: fmt.Sprintf("/repos/actions/runner/releases/tags/v%v", successor), Into: &release})
		}
		first = earlier(first, release.PublishedAt)
	}
	return first
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
