// Package pace spaces out the tries of a call that keeps failing.
package pace

import (
	"context"
	"math/rand/v2"
	"time"
)

// Doubled is first, doubled so many times, and at most limit.
func Doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 16), limit)
}

// Jittered is up to a quarter less than Doubled, so that listeners that fail together do not return together.
func Jittered(first time.Duration, times int, limit time.Duration) time.Duration {
	wait := Doubled(first, times, limit)
	return wait - rand.N(wait/4+1)
}

// Sleep reports whether ctx outlasted the wait.
func Sleep(ctx context.Context, wait time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
	return ctx.Err() == nil
}
