package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/pace"
)

const (
	// A held poll hides JobStarted and keeps its old capacity, so it is cut short when either matters.
	eagerCut    = 2 * time.Second
	capacityCut = time.Second
	// patientAfter is the number of cuts in a row after which a poll may run its course, to prove the queue alive.
	patientAfter = 30

	// lapse is how long polls may fail before the claim is likely lost.
	lapse = time.Minute
	// reportAfter is how many polls in a row must fail to be worth a notice.
	reportAfter = 4

	acknowledgers = 8
	unackedLimit  = 1024
)

var errCut = errors.New("poll cut short")

// poller reads one session's queue. Nothing slow happens between two polls.
type poller struct {
	*Keeper
	session *session
	offers  *acquirer
	acks    chan int64
	// cursor starts at 0 in every session, since ids can start over.
	cursor int64
	cuts   int
}

// serve polls until the session is over or ctx ends.
func (k *Keeper) serve(ctx context.Context, s *session) error {
	p := &poller{Keeper: k, session: s, acks: make(chan int64, unackedLimit)}
	p.offers = newAcquirer(s, k.Consumer, p.acknowledge)

	// A message that stays unacknowledged is replayed, so these outlive a stop by a moment.
	ackCtx, abandonAcks := context.WithCancel(context.WithoutCancel(ctx))
	defer abandonAcks()
	var acking, acquiring sync.WaitGroup
	for range acknowledgers {
		acking.Go(func() {
			for id := range p.acks {
				if err := s.acknowledge(ackCtx, id); err != nil {
					k.Log.Debug("message not acknowledged", zap.Error(err))
				}
			}
		})
	}
	ctx, stop := context.WithCancel(ctx)
	acquiring.Go(func() { p.offers.run(ctx) })

	err := p.run(ctx)
	stop()
	acquiring.Wait()
	close(p.acks)
	defer time.AfterFunc(time.Second, abandonAcks).Stop()
	acking.Wait()
	return err
}

func (p *poller) acknowledge(id int64) {
	select {
	case p.acks <- id:
	default: // the cursor skips it, and the next session handles it again
	}
}

func (p *poller) run(ctx context.Context) error {
	var (
		failures, hasty int
		failingSince    time.Time
		// A new session may replay old messages with their old statistics.
		replayed, settled bool
	)
	for {
		began := time.Now()
		message, err := p.pollOnce(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case over(err):
			return err
		case err != nil && !errors.Is(err, errCut):
			if failures++; failures == 1 {
				failingSince = began
			}
			if failures >= reportAfter || time.Since(failingSince) > lapse {
				p.pollsFail = true
				p.raise(fmt.Errorf("polls fail: %w", err))
			}
			if time.Since(failingSince) > lapse {
				return err
			}
			pace.Sleep(ctx, max(min(github.RetryAfter(err), lapse), pace.Jittered(50*time.Millisecond, failures-1, 5*time.Second)))
			continue
		case err == nil:
			p.polled()
			if p.pollsFail {
				p.Board.Clear(pollTroubles...)
			}
			failures, p.pollsFail = 0, false
		}

		fresh := err == nil && message.ID != 0 && message.ID != p.cursor
		if fresh {
			p.handle(message)
			hasty, replayed = 0, !settled
		} else if err == nil && time.Since(began) < time.Second {
			// Empty replies and repeats can come at once, without end.
			pace.Sleep(ctx, pace.Jittered(20*time.Millisecond, hasty, time.Second))
			hasty++
		}
		drained := err == nil && !fresh
		if q := p.session.queue.Load(); time.Now().After(q.refreshAt) || drained && replayed {
			if err := p.refresh(ctx, q, drained); over(err) {
				return err
			}
		}
		if drained {
			replayed, settled = false, true
		}
	}
}

// refresh passes its statistics on only if no message waits that they would overtake.
func (p *poller) refresh(ctx context.Context, stale *queue, drained bool) error {
	// The old token still works, so a slow refresh is not worth a gap in the polls.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := p.session.refresh(ctx, stale); err != nil {
		postponed := *stale
		postponed.refreshAt = time.Now().Add(lapse / 2)
		p.session.queue.CompareAndSwap(stale, &postponed)
		return err
	}
	if statistics := p.session.queue.Load().statistics; drained && statistics != nil {
		p.deliver(news{Message: ephemeral.Message{Statistics: statistics}}, 0)
	}
	return nil
}

func (p *poller) handle(message envelope) {
	n, err := message.decode()
	if err != nil {
		p.Log.Warn("message not fully understood", zap.Int64("id", message.ID), zap.Error(err))
	}
	p.cursor = message.ID
	p.deliver(n, message.ID)
}

func (p *poller) deliver(n news, id int64) {
	p.Consumer.Apply(n.Message)
	if acquiresFirst := p.offers.learn(n, id); !acquiresFirst && id != 0 {
		p.acknowledge(id)
	}
}

// pollOnce loses nothing by a cut: a message stays queued until it is acknowledged.
func (p *poller) pollOnce(ctx context.Context) (envelope, error) {
	type reply struct {
		message envelope
		err     error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began, advertised := time.Now(), p.Consumer.Appetite().Capacity
	replies := make(chan reply, 1)
	go func() {
		message, err := p.session.poll(ctx, p.cursor, advertised)
		replies <- reply{message, err}
	}()

	cut := time.NewTimer(pollTimeout)
	defer cut.Stop()
	for {
		cut.Stop()
		// Later cuts wait longer, so that a slow link still gets its replies.
		switch appetite, slack := p.Consumer.Appetite(), time.Duration(min(p.cuts/5, 3))*time.Second; {
		case appetite.Capacity != advertised:
			cut.Reset(time.Until(began.Add(capacityCut + slack)))
		case appetite.Eager && p.cuts < patientAfter:
			cut.Reset(time.Until(began.Add(eagerCut + slack)))
		}
		select {
		case r := <-replies:
			p.cuts = 0
			return r.message, r.err
		case <-p.Consumer.AppetiteChanged():
			p.offers.poke()
		case <-cut.C:
			cancel()
			if r := <-replies; r.err == nil {
				return r.message, nil
			}
			p.cuts++
			return envelope{}, errCut
		}
	}
}
