package fakegithub

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// NoLimit turns Options.RegistrationLimit off.
const NoLimit = -1

const (
	defaultRegistrationLimit = 1500
	maxViolations            = 100
)

// Options configure a Server. The zero value is GitHub as best known, with no latency.
type Options struct {
	Seed      uint64
	Switches  Switches
	Durations Durations // unset fields are as in RealDurations
	RoundTrip time.Duration
	// RegistrationLimit is the JIT configs per scope and Durations.RegistrationWindow: 1,500 if unset.
	RegistrationLimit int
	// TokenLag is how long a new installation token is refused, as while GitHub replicates it.
	TokenLag time.Duration
	// RunnerGroups exist in every scope beside "Default", with ids from 2.
	RunnerGroups []string
	// RunnerReleases are the runner's published versions, oldest first.
	RunnerReleases []RunnerRelease
	// Lean keeps memory flat and calls cheap: finished jobs are forgotten (Totals and OnFinish still see
	// them), issued secrets are not listed, and JIT configs are not padded to their real size.
	Lean bool
	// OnFinish and OnCall observe each finished job and each answered call. They run one at a time and
	// must not call the Server.
	OnFinish func(Job)
	OnCall   func(Exchange)
}

// Server is the simulated GitHub: an http.Handler and an http.RoundTripper.
type Server struct {
	closed    chan struct{}
	closeOnce sync.Once

	mu      sync.Mutex
	opts    Options
	rand    *rand.Rand
	alarms  alarmClock
	changed signal
	skew    time.Duration

	grants  map[string]*grant
	apps    []*installedApp
	secrets []string

	scopes    []*scope
	sets      []*scaleSet
	byConfig  map[string]*registration
	remotes   map[string]*Runner
	backlogs  []*backlog
	jobs      map[JobID]*job
	byRequest map[int64]*job // unfinished jobs only
	runs      map[int64]*run
	listings  map[int64]*listing
	lastJobID JobID
	lastID    int64
	totals    Totals
	git       gitData

	faults      []*Fault
	failureRate float64
	eventFaults EventFaults
	runnerFault RunnerFault

	calls      map[Call]int
	violations []string
}

// New returns a server that accepts Token. It starts no goroutine.
func New(opts Options) *Server {
	opts.Durations = opts.Durations.withDefaults()
	if opts.RegistrationLimit == 0 {
		opts.RegistrationLimit = defaultRegistrationLimit
	}
	s := &Server{
		closed:    make(chan struct{}),
		opts:      opts,
		rand:      rand.New(rand.NewPCG(opts.Seed, 0)), //nolint:gosec // runs must repeat
		grants:    map[string]*grant{},
		byConfig:  map[string]*registration{},
		remotes:   map[string]*Runner{},
		jobs:      map[JobID]*job{},
		byRequest: map[int64]*job{},
		listings:  map[int64]*listing{},
		runs:      map[int64]*run{},
		calls:     map[Call]int{},
		git:       newGitData(),
	}
	s.AddToken(Token, Rights{})
	return s
}

// Close ends every held call and stops the clock. The state stays readable.
func (s *Server) Close() {
	s.closeOnce.Do(func() { close(s.closed) })
	defer s.change()()
	s.alarms.stop()
}

// read locks the state and returns the unlock.
func (s *Server) read() func() {
	s.mu.Lock()
	return s.mu.Unlock
}

// change is read for callers that alter the state.
func (s *Server) change() func() {
	s.mu.Lock()
	return s.release
}

func (s *Server) release() {
	s.changed.fire()
	s.mu.Unlock()
}

// Await returns once done holds, trying it after every change. done may call the Server's getters.
func (s *Server) Await(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		changed := s.changed.next()
		s.mu.Unlock()
		if done() {
			return nil
		}
		if err := s.block(ctx, changed, nil); err != nil {
			return err
		}
	}
}

// SetRoundTrip sets the latency of every call but the runners': half before its effect, half after.
func (s *Server) SetRoundTrip(d time.Duration) {
	defer s.change()()
	s.opts.RoundTrip = d
}

// Calls counts the requests received, failed ones included.
func (s *Server) Calls() map[Call]int {
	defer s.read()()
	return maps.Clone(s.calls)
}

// Violations describes the first 100 requests that a correct client would not have sent.
func (s *Server) Violations() []string {
	defer s.read()()
	return slices.Clone(s.violations)
}

// Secrets lists every credential, token and JIT config known so far.
func (s *Server) Secrets() []string {
	defer s.read()()
	return slices.Clone(s.secrets)
}

func (s *Server) keepSecret(secrets ...string) {
	if !s.opts.Lean {
		s.secrets = append(s.secrets, secrets...)
	}
}

func (s *Server) chance(p float64) bool { return p > 0 && s.rand.Float64() < p }

func (s *Server) nextID() int64 {
	s.lastID++
	return s.lastID
}

func (s *Server) randomHex() string {
	return fmt.Sprintf("%016x%016x", s.rand.Uint64(), s.rand.Uint64())
}

func (s *Server) uuid() string {
	h := s.randomHex()
	return h[:8] + "-" + h[8:12] + "-4" + h[13:16] + "-a" + h[17:20] + "-" + h[20:]
}

// signal wakes all current waiters. It is guarded by the server's lock.
type signal struct{ ch chan struct{} }

func (g *signal) next() <-chan struct{} {
	if g.ch == nil {
		g.ch = make(chan struct{})
	}
	return g.ch
}

func (g *signal) fire() {
	if g.ch != nil {
		close(g.ch)
		g.ch = nil
	}
}
