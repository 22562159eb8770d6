package fakegithub

import (
	"net/http"
	"slices"
	"time"
)

// RunnerRelease is a published version of the runner.
type RunnerRelease struct {
	Version   string
	Published time.Time
	// Retires is when it gets no more jobs, if GitHub says.
	Retires time.Time
}

func (s *Server) listDownloads(r *request) reply {
	if rights := r.grant.credential.rights; !rights.covers(r.scopePath()) || rights.NoRunners {
		return notFound()
	}
	type download struct {
		OS           string `json:"os"`
		Architecture string `json:"architecture"`
		Filename     string `json:"filename"`
	}
	downloads := []download{}
	if n := len(s.opts.RunnerReleases); n > 0 {
		downloads = append(downloads, download{"linux", "x64", "actions-runner-linux-x64-" + s.opts.RunnerReleases[n-1].Version + ".tar.gz"})
	}
	return jsonReply(http.StatusOK, downloads)
}

func (s *Server) getRunnerRelease(r *request) reply {
	i := slices.IndexFunc(s.opts.RunnerReleases, func(release RunnerRelease) bool { return "v"+release.Version == r.params[0] })
	if i < 0 {
		return notFound()
	}
	return jsonReply(http.StatusOK, struct {
		Tag       string    `json:"tag_name"`
		Published time.Time `json:"published_at"`
	}{r.params[0], s.opts.RunnerReleases[i].Published.UTC()})
}

func (s *Server) getRunnerRetirement(r *request) reply {
	wanted := r.params[len(r.params)-1]
	i := slices.IndexFunc(s.opts.RunnerReleases, func(release RunnerRelease) bool { return release.Version == wanted })
	if i < 0 || s.opts.RunnerReleases[i].Retires.IsZero() {
		return notFound()
	}
	return jsonReply(http.StatusOK, struct {
		Version string    `json:"runner_version"`
		Runtime time.Time `json:"runtime_deprecates_at"`
	}{wanted, s.opts.RunnerReleases[i].Retires.UTC()})
}
