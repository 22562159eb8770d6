// Package notice says why jobs wait or died: each reason once, with its cause
// and its cure.
package notice

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

const (
	// repeatAfter keeps a flapping condition quiet, and renews the Event of a
	// lasting one before Kubernetes drops it.
	repeatAfter = 30 * time.Minute
	keptRecent  = 50
	maxText     = 600
)

// Notice is one reason with its particulars. Its texts must hold no secret.
type Notice struct {
	Reason Reason `json:"reason"`
	Cause  string `json:"cause"`
	// Cure defaults to the usual one for Reason.
	Cure   string `json:"cure"`
	Runner string `json:"runner,omitempty"`
	// Since is set by the Board.
	Since time.Time `json:"since"`
}

// Message is the cause and the cure as one text.
func (n Notice) Message() string {
	return strings.TrimRight(n.Cause, ". ") + ". " + n.Cure
}

// Sink receives each notice that is announced. It must not block.
type Sink func(Notice)

// Board holds the conditions in force and the recent incidents. It is safe
// for concurrent use.
type Board struct {
	log *zap.Logger

	mu        sync.Mutex
	sinks     []Sink
	active    map[Reason]Notice
	announced map[Reason]time.Time
	incidents map[Reason]*rate.Limiter
	recent    []Notice
}

// NewBoard returns an empty board that writes one log line per announcement.
func NewBoard(log *zap.Logger) *Board {
	return &Board{
		log:       log,
		active:    map[Reason]Notice{},
		announced: map[Reason]time.Time{},
		incidents: map[Reason]*rate.Limiter{},
	}
}

// Subscribe adds a sink for later announcements.
func (b *Board) Subscribe(sink Sink) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sinks = append(b.sinks, sink)
}

// Raise records a condition that holds until Clear. Raising it again only
// updates its cause.
func (b *Board) Raise(n Notice) {
	n, now := n.completed(), time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	if earlier, ok := b.active[n.Reason]; ok {
		n.Since = earlier.Since
	}
	b.active[n.Reason] = n
	if last, ok := b.announced[n.Reason]; !ok || now.Sub(last) >= repeatAfter {
		b.announced[n.Reason] = now
		b.announce(n)
	}
}

// Clear ends those of the conditions that are in force.
func (b *Board) Clear(reasons ...Reason) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, reason := range reasons {
		if n, ok := b.active[reason]; ok {
			delete(b.active, reason)
			if !b.announced[reason].Before(n.Since) {
				b.log.Info("resolved", zap.String("was", string(reason)))
			}
		}
	}
}

// Report records an incident. Past a burst of 100 of one reason, one in ten
// seconds is announced.
func (b *Board) Report(n Notice) {
	n = n.completed()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recent = append(b.recent[max(0, len(b.recent)+1-keptRecent):], n)
	if b.incidents[n.Reason] == nil {
		b.incidents[n.Reason] = rate.NewLimiter(rate.Every(10*time.Second), 100)
	}
	if b.incidents[n.Reason].Allow() {
		b.announce(n)
	}
}

// Active returns the conditions in force, oldest first.
func (b *Board) Active() []Notice {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.active), func(x, y Notice) int { return x.Since.Compare(y.Since) })
}

// Recent returns the latest incidents, oldest first.
func (b *Board) Recent() []Notice {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.recent)
}

func (b *Board) announce(n Notice) {
	fields := []zap.Field{zap.String("reason", string(n.Reason)), zap.String("cure", n.Cure)}
	if n.Runner != "" {
		fields = append(fields, zap.String("runner", n.Runner))
	}
	b.log.Warn(n.Cause, fields...)
	for _, sink := range b.sinks {
		sink(n)
	}
}

func (n Notice) completed() Notice {
	if n.Cure == "" {
		n.Cure = cures[n.Reason]
	}
	n.Cause, n.Since = Plain(n.Cause, maxText), time.Now()
	return n
}
