package fakegithub

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	firstRunID     = 40_000_000_000
	firstListingID = 90_000_000_000
	maxReruns      = 50
	rerunWindow    = 30 * 24 * time.Hour // from the first attempt
	leanRetention  = time.Hour           // of a run with a killed job, which may yet be re-run
)

type run struct {
	id         int64
	repository string // owner/name, in lower case
	created    time.Time
	attempts   [][]*listing
	open       int
	final      bool
	forgetting *alarm
}

// listing is a job as one attempt of its run lists it. A job that was not re-run is listed again, with a new id.
type listing struct {
	id      int64
	attempt int
	job     *job
}

// RefuseReruns makes a run one that "cannot be retried".
func (s *Server) RefuseReruns(runID int64) {
	defer s.change()()
	if w := s.runs[runID]; w != nil {
		w.final = true
	}
}

func (w *run) latest() []*listing { return w.attempts[len(w.attempts)-1] }

func (w *run) has(outcomes ...Outcome) bool {
	return slices.ContainsFunc(w.latest(), func(l *listing) bool { return slices.Contains(outcomes, l.job.Outcome) })
}

func (s *Server) joinRun(j *job) {
	w := s.runs[j.Spec.RunID]
	if w == nil {
		w = &run{id: j.Spec.RunID, repository: strings.ToLower(j.Spec.Owner + "/" + j.Spec.Repository), created: time.Now(), attempts: [][]*listing{nil}}
		s.runs[w.id] = w
	}
	s.disarm(w.forgetting)
	j.run, j.Attempt = w, len(w.attempts)
	w.open++
	s.list(j)
}

func (s *Server) list(j *job) {
	attempts := j.run.attempts
	l := &listing{id: firstListingID + s.nextID(), attempt: len(attempts), job: j}
	attempts[l.attempt-1] = append(attempts[l.attempt-1], l)
	s.listings[l.id] = l
}

func (s *Server) leaveRun(j *job) {
	w := j.run
	w.open--
	if !s.opts.Lean {
		return
	}
	delete(s.jobs, j.ID)
	forget := func() {
		delete(s.runs, w.id)
		for _, l := range slices.Concat(w.attempts...) {
			delete(s.listings, l.id)
		}
	}
	if w.open == 0 && w.has(Killed) {
		w.forgetting = s.after(leanRetention, forget)
	} else if w.open == 0 {
		forget()
	}
}

// checkRun refuses a call for a run that is absent from the path's repository, or closed to the token.
func checkRun(r *request, w *run) (refusal reply, ok bool) {
	holder, repository := r.grant.credential, strings.ToLower(r.params[0]+"/"+r.params[1])
	switch access := holder.rights.Actions; {
	case w == nil || w.repository != repository || !holder.rights.covers(repository):
		return notFound(), false
	case access == ActionsNone || access == ActionsRead && r.Method != http.MethodGet:
		return holder.forbidden(), false
	}
	return reply{}, true
}

func inRun(handle func(*Server, *request, *run) reply) func(*Server, *request) reply {
	return func(s *Server, r *request) reply {
		w := s.runs[r.number(2)]
		if refusal, ok := checkRun(r, w); !ok {
			return refusal
		}
		return handle(s, r, w)
	}
}

func (s *Server) getRun(_ *request, w *run) reply {
	status, conclusion := "completed", new("success")
	switch {
	case w.open > 0:
		status, conclusion = "in_progress", nil
	case w.has(Failed, Killed, Lost):
		conclusion = new("failure")
	case w.has(Canceled):
		conclusion = new("cancelled")
	}
	return jsonReply(http.StatusOK, struct {
		ID         int64   `json:"id"`
		Status     string  `json:"status"`
		Conclusion *string `json:"conclusion"`
		Attempt    int     `json:"run_attempt"`
	}{w.id, status, conclusion, len(w.attempts)})
}

type wireListing struct {
	ID         int64      `json:"id"`
	RunID      int64      `json:"run_id"`
	Attempt    int        `json:"run_attempt"`
	Name       string     `json:"name"`
	Status     string     `json:"status"`
	Conclusion *string    `json:"conclusion"`
	RunnerID   *int64     `json:"runner_id"`
	RunnerName *string    `json:"runner_name"`
	Steps      []wireStep `json:"steps"`
}

type wireStep struct {
	Name       string `json:"name"`
	Conclusion string `json:"conclusion"`
}

// stepConclusions follow the real service, where a killed job fails although none of its steps does.
var stepConclusions = map[Outcome]string{Succeeded: "success", Failed: "failure", Canceled: "cancelled", Killed: "cancelled"}

func (l *listing) onWire() wireListing {
	j := l.job
	w := wireListing{ID: l.id, RunID: j.run.id, Attempt: l.attempt, Name: j.Spec.Name, Status: "queued"}
	if j.RunnerID != 0 {
		w.Status, w.RunnerID, w.RunnerName = "in_progress", &j.RunnerID, &j.RunnerName
	}
	if j.State == Finished {
		conclusion := map[Outcome]string{Succeeded: "success", Canceled: "cancelled"}[j.Outcome]
		w.Status, w.Conclusion = "completed", new(cmp.Or(conclusion, "failure"))
	}
	if j.State == Finished && j.RunnerID != 0 {
		w.Steps = []wireStep{{"Set up job", "success"}, {"Run", stepConclusions[j.Outcome]}}
	}
	return w
}

func (s *Server) listRunJobs(r *request, w *run) reply {
	listings := w.latest()
	if len(r.params) > 3 {
		attempt := int(r.number(3))
		if attempt < 1 || attempt > len(w.attempts) {
			return notFound()
		}
		listings = w.attempts[attempt-1]
	} else if r.query.Get("filter") == "all" {
		listings = slices.Concat(w.attempts...)
	}
	size, _ := strconv.Atoi(cmp.Or(r.query.Get("per_page"), "30"))
	page, _ := strconv.Atoi(cmp.Or(r.query.Get("page"), "1"))
	if size < 1 || page < 1 {
		return s.violation(r, http.StatusUnprocessableEntity, "page and per_page must be positive")
	}
	size = min(size, 100)
	jobs := []wireListing{}
	for _, l := range listings[min((page-1)*size, len(listings)):min(page*size, len(listings))] {
		jobs = append(jobs, l.onWire())
	}
	answer := jsonReply(http.StatusOK, struct {
		Total int           `json:"total_count"`
		Jobs  []wireListing `json:"jobs"`
	}{len(listings), jobs})
	if page*size >= len(listings) {
		return answer
	}
	next := maps.Clone(r.query)
	next.Set("page", strconv.Itoa(page+1))
	return answer.with("Link", fmt.Sprintf(`<%s%s?%s>; rel="next"`, r.origin, r.URL.EscapedPath(), next.Encode()))
}

func (s *Server) rerunJob(r *request) reply {
	l := s.listings[r.number(2)]
	if l == nil {
		return notFound()
	}
	w := l.job.run
	if refusal, ok := checkRun(r, w); !ok {
		return refusal
	}
	switch {
	case w.open > 0:
		return restError(http.StatusForbidden, "The workflow run containing this job is already running")
	case l.attempt != len(w.attempts):
		return restError(http.StatusForbidden, "Only jobs from the current attempt can be re-run")
	}
	return s.rerun(w, func(j *job) bool { return j == l.job })
}

func (s *Server) rerunFailed(_ *request, w *run) reply {
	if w.open > 0 {
		return restError(http.StatusForbidden, "This workflow is already running")
	}
	return s.rerun(w, func(j *job) bool { return j.Outcome != Succeeded })
}

func (s *Server) rerun(w *run, chosen func(*job) bool) reply {
	if time.Since(w.created) > rerunWindow {
		return restError(http.StatusForbidden, "Unable to retry this workflow run because it was created over a month ago")
	}
	previous := w.latest()
	if w.final || len(w.attempts) > maxReruns || !slices.ContainsFunc(previous, func(l *listing) bool { return chosen(l.job) }) {
		return restError(http.StatusForbidden, "This workflow run cannot be retried")
	}
	w.attempts = append(w.attempts, nil)
	for _, l := range previous {
		if !chosen(l.job) {
			s.list(l.job)
			continue
		}
		j := s.newJob(l.job.Spec)
		j.RerunOf = l.job.ID
		if !s.opts.Switches.NewJobIDs {
			j.key = l.job.key
		}
		s.totals.Reruns++
		s.joinRun(j)
		s.admit(j)
	}
	return jsonReply(http.StatusCreated, struct{}{})
}
