package fakegithub

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"time"
)

// ErrClosed ends whatever waits on a closed Server.
var ErrClosed = errors.New("the simulated GitHub has closed")

// Durations are the service's lifetimes and deadlines.
type Durations struct {
	InstallationToken  time.Duration
	RegistrationToken  time.Duration
	AdminToken         time.Duration
	QueueToken         time.Duration
	Poll               time.Duration // an empty poll is held this long
	SessionLapse       time.Duration // from the start of the last poll; keep it above Poll
	LongSessionLapse   time.Duration // with Switches.DeadSessionBlocksLong
	Assignment         time.Duration // until a job that no runner took is withdrawn
	Pickup             time.Duration // until a job handed to a silent runner goes to another
	JobLock            time.Duration // until a dead runner's job fails
	OfflineRunner      time.Duration
	ShortRunnerLife    time.Duration // with Switches.ShortRunnerLife
	DormantScaleSet    time.Duration
	RegistrationWindow time.Duration
	LongThrottle       time.Duration // with Switches.LongThrottle
}

// RealDurations are GitHub's, as far as they are known.
func RealDurations() Durations {
	return Durations{
		InstallationToken:  time.Hour,
		RegistrationToken:  time.Hour,
		AdminToken:         15 * time.Minute,
		QueueToken:         time.Hour,
		Poll:               50 * time.Second,
		SessionLapse:       70 * time.Second,
		LongSessionLapse:   10 * time.Minute,
		Assignment:         5 * time.Minute,
		Pickup:             time.Minute,
		JobLock:            10 * time.Minute,
		OfflineRunner:      24 * time.Hour,
		ShortRunnerLife:    5 * time.Minute,
		DormantScaleSet:    7 * 24 * time.Hour,
		RegistrationWindow: 5 * time.Minute,
		LongThrottle:       40 * time.Minute,
	}
}

func (d Durations) withDefaults() Durations {
	known := RealDurations()
	defaults := known.fields()
	for i, field := range d.fields() {
		*field = cmp.Or(*field, *defaults[i])
	}
	return d
}

func (d *Durations) fields() []*time.Duration {
	return []*time.Duration{
		&d.InstallationToken, &d.RegistrationToken, &d.AdminToken, &d.QueueToken, &d.Poll, &d.SessionLapse,
		&d.LongSessionLapse, &d.Assignment, &d.Pickup, &d.JobLock, &d.OfflineRunner, &d.ShortRunnerLife,
		&d.DormantScaleSet, &d.RegistrationWindow, &d.LongThrottle,
	}
}

// SetClockSkew puts GitHub's clock ahead of the local one by d. It shows in the Date header and in every
// time on the wire, and App JWTs are judged by it.
func (s *Server) SetClockSkew(d time.Duration) {
	defer s.change()()
	s.skew = d
}

func (s *Server) onWire(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(s.skew).UTC()
}

// block waits, without the lock, for either channel.
func (s *Server) block(ctx context.Context, wake <-chan struct{}, timeout <-chan time.Time) error {
	select {
	case <-wake:
	case <-timeout:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.closed:
		return ErrClosed
	}
	return nil
}

func (s *Server) sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	return s.block(ctx, nil, timer.C)
}

// alarmClock runs all deadlines from one timer, so that those of one instant fire in a fixed order.
type alarmClock struct {
	pending alarmHeap
	timer   *time.Timer
	serial  int
	stopped bool
}

type alarm struct {
	at     time.Time
	serial int
	index  int // in the heap; -1 once out of it
	ring   func()
}

// after runs ring under the lock in d.
func (s *Server) after(d time.Duration, ring func()) *alarm {
	c := &s.alarms
	c.serial++
	a := &alarm{at: time.Now().Add(d), serial: c.serial, ring: ring}
	heap.Push(&c.pending, a)
	if a.index == 0 {
		s.windClock()
	}
	return a
}

func (s *Server) disarm(a *alarm) {
	if a != nil && a.index >= 0 {
		heap.Remove(&s.alarms.pending, a.index)
	}
}

func (s *Server) windClock() {
	switch c := &s.alarms; {
	case c.stopped || len(c.pending) == 0:
	case c.timer == nil:
		c.timer = time.AfterFunc(time.Until(c.pending[0].at), s.ringDue)
	default:
		c.timer.Reset(time.Until(c.pending[0].at))
	}
}

func (s *Server) ringDue() {
	defer s.change()()
	c := &s.alarms
	for !c.stopped && len(c.pending) > 0 && !c.pending[0].at.After(time.Now()) {
		due := c.pending[0]
		s.disarm(due)
		due.ring()
	}
	s.windClock()
}

func (c *alarmClock) stop() {
	c.stopped = true
	if c.timer != nil {
		c.timer.Stop()
	}
}

type alarmHeap []*alarm

func (h *alarmHeap) Len() int { return len(*h) }

func (h *alarmHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return cmp.Or(a.at.Compare(b.at), a.serial-b.serial) < 0
}

func (h *alarmHeap) Swap(i, j int) {
	all := *h
	all[i], all[j] = all[j], all[i]
	all[i].index, all[j].index = i, j
}

func (h *alarmHeap) Push(x any) {
	a, _ := x.(*alarm)
	a.index = len(*h)
	*h = append(*h, a)
}

func (h *alarmHeap) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last], *h, a.index = nil, (*h)[:last], -1
	return a
}
