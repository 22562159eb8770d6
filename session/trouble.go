package session

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/notice"
)

var (
	// A new session ends these.
	openingTroubles = []notice.Reason{notice.SessionHeld, notice.RunnerGroupMissing, notice.ScaleSetRefused}
	// These can outlast it, until a poll is answered.
	pollTroubles = []notice.Reason{notice.GitHubUnreachable, notice.RateLimited}
)

// raise says why no session can be had or kept.
func (k *Keeper) raise(err error) {
	reason := notice.GitHubUnreachable
	switch {
	case errors.Is(err, github.ErrNoAccess):
		return // the client has said why
	case errors.Is(err, errSessionHeld):
		reason = notice.SessionHeld
	case errors.Is(err, github.ErrNoSuchGroup):
		reason = notice.RunnerGroupMissing
	case errors.Is(err, github.ErrRateLimited):
		reason = notice.RateLimited
	case github.Is(err, github.ErrForbidden, github.ErrRefused):
		reason = notice.ScaleSetRefused
	}
	for _, other := range slices.Concat(openingTroubles, pollTroubles) {
		if other != reason && other != notice.RateLimited {
			k.Board.Clear(other)
		}
	}
	k.Board.Raise(notice.Notice{Reason: reason, Cause: fmt.Sprintf("Cannot serve scale set %s: %v", k.Name, err)})
}
