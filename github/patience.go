package github

import (
	"cmp"
	"errors"
	"sync"
	"time"
)

const (
	firstLimitWait   = time.Minute
	longestLimitWait = 8 * time.Minute
)

// patience sets the wait after a REST rate limit as GitHub asks, on pain of a
// ban: a minute where it names none, and doubled while the same call is refused.
type patience struct {
	mu     sync.Mutex
	waited map[string]time.Duration // by call
}

func (p *patience) extend(call string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	limit, ok := errors.AsType[*Error](err)
	if !ok || !errors.Is(limit, ErrRateLimited) {
		delete(p.waited, call)
		return
	}
	limit.Wait = max(cmp.Or(limit.Wait, firstLimitWait), min(2*p.waited[call], longestLimitWait))
	p.waited[call] = limit.Wait
}
