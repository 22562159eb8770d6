package fakegithub

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	maxRunnerName = 64
	keySize       = 1700 // brings a JIT config to about 4 KiB
)

type wireRunner struct {
	ID         int64           `json:"id"`
	Name       string          `json:"name"`
	ScaleSetID int64           `json:"runnerScaleSetId,omitempty"`
	Status     json.RawMessage `json:"status,omitempty"`
	Busy       *bool           `json:"busy,omitempty"`
	CreatedOn  time.Time       `json:"createdOn"`
}

func (s *Server) runnerOnWire(reg *registration) wireRunner {
	view := reg.snapshot()
	w := wireRunner{ID: view.ID, Name: view.Name, ScaleSetID: view.ScaleSetID, Busy: &view.Busy, CreatedOn: s.onWire(view.Created)}
	word, number := `"offline"`, "1"
	if view.Online {
		word, number = `"online"`, "2"
	}
	switch s.opts.Switches.RunnerFields {
	case StatusAbsent:
		w.Busy = nil
	case StatusAsNumber:
		w.Status = json.RawMessage(number)
	default:
		w.Status = json.RawMessage(word)
	}
	return w
}

func (s *Server) throttle(sc *scope) (refusal reply, throttled bool) {
	if s.opts.RegistrationLimit == NoLimit {
		return reply{}, false
	}
	now, window := time.Now(), s.opts.Durations.RegistrationWindow
	for len(sc.registered) > 0 && now.Sub(sc.registered[0]) >= window {
		sc.registered = sc.registered[1:]
	}
	if len(sc.registered) < s.opts.RegistrationLimit && !now.Before(sc.throttledTo) {
		sc.registered = append(sc.registered, now)
		return reply{}, false
	}
	refusal = exception(http.StatusTooManyRequests, runtimeAPI, "ConfigureTooManyRunnersException", "Too many runners were configured. Try again later.")
	switch {
	case now.Before(sc.throttledTo):
	case s.opts.Switches.LongThrottle:
		sc.throttledTo = now.Add(s.opts.Durations.LongThrottle)
	default:
		refusal = refusal.retryAfter(sc.registered[0].Add(window).Sub(now))
	}
	return refusal, true
}

func (s *Server) generateJITConfig(r *request, set *scaleSet) reply {
	var body struct {
		Name       string `json:"name"`
		WorkFolder string `json:"workFolder"`
	}
	if err := decodeExact(r.body, &body, "name", "workFolder"); err != nil {
		return s.malformed(r, err)
	}
	if body.Name == "" || len(body.Name) > maxRunnerName || strings.ContainsAny(body.Name, `"/:<>\|*?`) {
		return s.malformed(r, fmt.Errorf("%q is no runner name", body.Name))
	}
	if set.scope.byName[strings.ToLower(body.Name)] != nil {
		return exception(http.StatusConflict, taskAPI, "TaskAgentExistsException", "A runner with the name "+body.Name+" already exists.")
	}
	if refusal, throttled := s.throttle(set.scope); throttled {
		return refusal
	}
	reg := s.registerJIT(set, body.Name, r.origin, cmp.Or(body.WorkFolder, "_work"))
	return jsonReply(http.StatusOK, struct {
		Runner wireRunner `json:"runner"`
		Config string     `json:"encodedJITConfig"`
	}{s.runnerOnWire(reg), reg.config})
}

// AddJITRunner returns the config of a new runner in a scale set that exists, for use with no listener.
func (s *Server) AddJITRunner(scaleSet, name, origin string) string {
	defer s.change()()
	return s.registerJIT(s.setNamed(scaleSet), name, origin, "_work").config
}

func (s *Server) registerJIT(set *scaleSet, name, origin, workFolder string) *registration {
	reg := s.register(set.scope, set, name)
	reg.config = s.jitConfig(reg, origin, workFolder)
	s.byConfig[reg.config] = reg
	s.totals.Registrations++
	s.totals.Registered++
	s.totals.PeakRegistered = max(s.totals.PeakRegistered, s.totals.Registered)
	return reg
}

// RunnerSettings is the .runner file in a JIT config.
type RunnerSettings struct {
	ID            string `json:"AgentId"`
	Name          string `json:"AgentName"`
	Ephemeral     string `json:"Ephemeral"`
	DisableUpdate string `json:"DisableUpdate"`
	WorkFolder    string `json:"WorkFolder"`
	ServerURL     string `json:"ServerUrlV2"`
}

func (s *Server) jitConfig(reg *registration, origin, workFolder string) string {
	settings := RunnerSettings{strconv.FormatInt(reg.id, 10), reg.name, "True", "False", workFolder, origin + runnerPath}
	if reg.set.disableUpdate {
		settings.DisableUpdate = "True"
	}
	key, padding := s.randomHex(), keySize
	if s.opts.Lean {
		padding = 0
	}
	config := base64.StdEncoding.EncodeToString(encode(struct {
		Runner      []byte `json:".runner"`
		Credentials []byte `json:".credentials"`
		Key         []byte `json:".credentials_rsaparams"`
	}{encode(settings), []byte(`{"scheme":"OAuth"}`), []byte(`{"d":"` + key + `","modulus":"` + strings.Repeat("A", padding) + `"}`)}))
	s.keepSecret(config, key)
	return config
}

func runnerNotFound() reply {
	return exception(http.StatusNotFound, taskAPI, "TaskAgentNotFoundException", "No runner found with that identifier.")
}

func (s *Server) getRunner(r *request) reply {
	if r.number(0) <= 0 {
		return s.malformed(r, fmt.Errorf("%q is no runner id", r.params[0]))
	}
	if reg := r.grant.scope.runners[r.number(0)]; reg != nil {
		return jsonReply(http.StatusOK, s.runnerOnWire(reg))
	}
	return runnerNotFound()
}

func (s *Server) listRunners(r *request) reply {
	var found []wireRunner
	if r.query.Has("agentName") {
		if reg := r.grant.scope.byName[strings.ToLower(r.query.Get("agentName"))]; reg != nil {
			found = append(found, s.runnerOnWire(reg))
		}
	} else if s.opts.Switches.RunnerFields != RunnerListEmpty {
		for _, reg := range r.grant.scope.sortedRunners() {
			found = append(found, s.runnerOnWire(reg))
		}
	}
	return listReply(found)
}

func (s *Server) removeRunner(r *request) reply {
	switch reg := r.grant.scope.runners[r.number(0)]; {
	case r.number(0) <= 0:
		return s.malformed(r, fmt.Errorf("%q is no runner id", r.params[0]))
	case reg == nil && s.opts.Switches.AbsentRunnerNotFound:
		return runnerNotFound()
	case reg == nil:
	case reg.job != nil:
		return s.jobStillRunning("Runner " + reg.name)
	default:
		s.deregister(reg)
	}
	return noContent
}
