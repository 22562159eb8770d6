//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dayfly-ci/dayfly/e2e/bench/figures"
	"github.com/dayfly-ci/dayfly/e2e/fakegithub"
	"github.com/dayfly-ci/dayfly/e2e/fakenode"
)

// fallbackAfter exceeds the 10 s that any pod gets to find a node, as real settings do.
const fallbackAfter = 15 * time.Second

// features times what is off by default.
func (b *bench) features(ctx context.Context) error {
	table := &figures.Table{Name: "features"}
	err := b.repeat(ctx, func(int) error {
		for _, n := range []int{1, 30, 400} {
			for _, feature := range []struct {
				values  string
				measure func(*trial, context.Context, int, recorder) error
			}{
				{"", (*trial).plain},
				{fmt.Sprintf("cache: {paths: [/cache], maxVolumes: %d}", n), (*trial).cached},
				{fmt.Sprintf("fallback: {after: %s, templates: [{spec: {nodeSelector: {pool: spare}}}]}", fallbackAfter), (*trial).fallBack},
				{"rerun: {enabled: true}", (*trial).rerun},
			} {
				s := b.standard()
				s.values, s.github.Durations.JobLock = feature.values, time.Second
				if err := b.try(ctx, dayfly, s, func(t *trial) error { return feature.measure(t, ctx, n, into(table, fmt.Sprint(n))) }); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return b.out.Table(table)
}

// wave runs n jobs side by side, and returns once their pods have gone.
func (t *trial) wave(ctx context.Context, n int) (waited time.Duration, err error) {
	jobs, waited, err := t.run(ctx, n, held)
	if err == nil {
		_, err = t.end(ctx, jobs)
	}
	return waited, errors.Join(err, t.awaitQuiet(ctx))
}

func (t *trial) plain(ctx context.Context, n int, record recorder) error {
	waited, err := t.wave(ctx, n)
	record("Default values (s)", waited.Seconds())
	return err
}

func (t *trial) cached(ctx context.Context, n int, record recorder) error {
	for _, row := range []string{"`cache`, making the claims (s)", "`cache`, reusing them (s)"} {
		waited, err := t.wave(ctx, n)
		if err != nil {
			return err
		}
		record(row, waited.Seconds())
	}
	return nil
}

func (t *trial) fallBack(ctx context.Context, n int, record recorder) error {
	t.Node.Inject(fakenode.Fault{Kind: fakenode.Unschedulable, Match: func(pod *corev1.Pod) bool { return pod.Spec.NodeSelector["pool"] == "" }})
	waited, err := t.wave(ctx, n)
	record("`fallback`, beyond its `after` (s)", (waited - fallbackAfter).Seconds())
	return err
}

// rerun evicts every job of one workflow run.
func (t *trial) rerun(ctx context.Context, n int, record recorder) error {
	jobs := make([]fakegithub.JobID, n)
	for i := range jobs {
		jobs[i] = t.QueueSpec(1, fakegithub.JobSpec{Name: fmt.Sprint("shard ", i), RunID: 7, Duration: held})[0]
	}
	if _, err := t.awaitStart(ctx, jobs); err != nil {
		return err
	}
	if err := t.awaitQuiet(ctx); err != nil {
		return err
	}
	t.evicted = n
	for _, id := range jobs {
		if err := t.Node.Evict(t.GitHub.Job(id).RunnerName); err != nil {
			return err
		}
	}
	all := t.GitHub.Totals().Started + n
	if err := t.await(ctx, "the re-runs to start", func() bool { return t.GitHub.Totals().Started == all }); err != nil {
		return err
	}
	var failed, restarted time.Time
	for _, job := range t.GitHub.Jobs() {
		if job.Finished.After(failed) {
			failed = job.Finished
		}
		if job.Started.After(restarted) {
			restarted = job.Started
		}
	}
	record("`rerun`, from the failure of their run (s)", restarted.Sub(failed).Seconds())
	return nil
}
