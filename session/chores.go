package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/dayfly-ci/dayfly/github"
	"github.com/dayfly-ci/dayfly/notice"
	"github.com/dayfly-ci/dayfly/pace"
)

// doChores does what takes the session but must not delay its polls. It calls
// end once it has deleted the set.
func (k *Keeper) doChores(ctx context.Context, set scaleSet, end func()) {
	var formerSets sync.WaitGroup
	k.save(ctx)
	former := slices.Clone(k.saved.Former)
	formerSets.Go(func() { former = k.drop(ctx, former) })

	replace := k.Retiring || !k.applySettings(ctx, set)
	if replace && k.deleteWhenQuiet(ctx, set.ID) {
		k.saved.ScaleSetID, k.saved.SessionID = 0, ""
		end()
	}
	formerSets.Wait()
	if len(former) < len(k.saved.Former) {
		k.saved.Former = former
		k.save(ctx)
	}
}

// persist tries until it works or ctx ends, and reports which.
func persist(ctx context.Context, longest time.Duration, try func() bool) bool {
	for failures := 0; !try(); failures++ {
		if !pace.Sleep(ctx, pace.Jittered(250*time.Millisecond, failures, longest)) {
			return false
		}
	}
	return true
}

func (k *Keeper) save(ctx context.Context) {
	persist(ctx, 5*time.Second, func() bool { return k.Store.Save(ctx, k.saved) == nil })
}

// applySettings reports false if only a new set can have the labels wanted.
func (k *Keeper) applySettings(ctx context.Context, set scaleSet) bool {
	complain := func(cure, cause string) {
		k.Board.Raise(notice.Notice{Reason: notice.SettingsNotApplied, Cause: "Scale set " + k.Name + " " + cause, Cure: cure})
	}
	if !set.settingsMatch() || !set.labelsMatch() {
		persist(ctx, time.Minute, func() bool {
			updated, err := k.Client.UpdateScaleSet(ctx, set.ID, set.wanted)
			if err == nil {
				set.ScaleSet = updated
			} else if ctx.Err() == nil {
				complain("It keeps trying.", fmt.Sprintf("cannot be updated: %v", err))
			}
			return err == nil
		})
	}
	labels := fmt.Sprintf("has the labels %q, not %q", set.LabelNames(), set.wanted.LabelNames())
	switch {
	case ctx.Err() != nil:
	case !set.labelsMatch() && !slices.Equal(k.saved.CreatedWith, set.wanted.LabelNames()):
		if !k.Consumer.Appetite().Quiet {
			complain("GitHub takes labels only for a new set, so it is created again as soon as it has no job.", labels)
		}
		return false
	case !set.labelsMatch():
		complain("", labels)
	case !set.settingsMatch():
		complain("Check the set in GitHub's runner settings.",
			fmt.Sprintf("is in group %d with self-update off: %t; wanted group %d and true", set.GroupID, set.Settings.DisableUpdate, set.wanted.GroupID))
	default:
		k.Board.Clear(notice.SettingsNotApplied)
	}
	return true
}

// deleteWhenQuiet has two guards: our own count of jobs, and GitHub's refusal while a runner holds one.
func (k *Keeper) deleteWhenQuiet(ctx context.Context, setID int64) bool {
	return persist(ctx, 5*time.Second, func() bool {
		if !k.Consumer.Appetite().Quiet {
			return false
		}
		// The deletion ends the session, and with it ctx.
		deleting, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*closeTimeout)
		defer cancel()
		if k.Client.DeleteScaleSet(deleting, setID) != nil {
			return false
		}
		k.Log.Info("scale set deleted", zap.String("scaleSet", k.Name), zap.Int64("scaleSetId", setID))
		return true
	})
}

func (k *Keeper) dropFormerSets(ctx context.Context) { k.saved.Former = k.drop(ctx, k.saved.Former) }

// drop deletes sets that an edit left behind, and returns those that remain when ctx ends.
func (k *Keeper) drop(ctx context.Context, former []FormerSet) []FormerSet {
	began := time.Now()
	persist(ctx, 30*time.Second, func() bool {
		former = slices.DeleteFunc(former, func(f FormerSet) bool {
			err := k.deleteFormer(ctx, f)
			// Whoever serves it now may keep it, and GitHub removes a set that nobody connects to for a week.
			return err == nil || github.Is(err, errSessionHeld, github.ErrNoAccess) && time.Since(began) > ownLapse
		})
		return len(former) == 0
	})
	return former
}

// deleteFormer takes the set's session first, to be sure that nobody else serves it.
func (k *Keeper) deleteFormer(ctx context.Context, f FormerSet) error {
	client, err := k.Client.For(f.ConfigURL)
	if err != nil {
		return err
	}
	s, err := createSession(ctx, client, f.ScaleSetID, k.Owner)
	switch {
	case github.Is(err, github.ErrScaleSetGone, github.ErrNotFound):
		return nil
	case errors.Is(err, github.ErrConflict):
		return errSessionHeld
	case err != nil:
		return err
	}
	if err := client.DeleteScaleSet(ctx, f.ScaleSetID); err != nil {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		return errors.Join(err, s.close(closing))
	}
	k.Log.Info("former scale set deleted", zap.String("url", f.ConfigURL), zap.Int64("scaleSetId", f.ScaleSetID))
	return nil
}
