//go:build linux

// Command bench measures dayfly, and ARC beside it, from outside. docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/dayfly-ci/dayfly/e2e/bench/figures"
	"github.com/dayfly-ci/dayfly/e2e/controlplane"
)

type bench struct {
	out        figures.Output
	dayfly     string
	arc        arcPaths
	contenders string
	runs       int
	roundTrip  time.Duration

	cluster *controlplane.Cluster
	audit   string
}

var parts = map[string]func(*bench, context.Context) error{
	"compare":     (*bench).compare,
	"untuned":     (*bench).untuned,
	"sizes":       (*bench).sizes,
	"round-trips": (*bench).roundTrips,
	"releases":    (*bench).releases,
	"restart":     (*bench).restart,
	"features":    (*bench).features,
	"requests":    (*bench).requests,
}

func main() {
	var b bench
	flag.StringVar(&b.dayfly, "dayfly", "bin/dayfly", "the binary to measure")
	flag.StringVar(&b.arc.binaries, "arc-bin", "", "a folder with ARC's manager and ghalistener")
	flag.StringVar(&b.arc.charts, "arc-charts", "", "a folder with ARC's two scale set charts")
	flag.StringVar(&b.contenders, "only", "", "compare only these columns, such as dayfly,Floor")
	flag.StringVar(&b.out.Dir, "out", ".cache/bench", "the folder for tables, plots and logs")
	flag.StringVar(&b.out.Page, "page", "", "a Markdown page whose tables and plots to replace")
	flag.IntVar(&b.runs, "runs", 3, "how often to measure")
	flag.DurationVar(&b.roundTrip, "round-trip", 100*time.Millisecond, "GitHub's latency")
	flag.Parse()
	log.SetFlags(log.Ltime)
	klog.SetLogger(logr.Discard()) // client-go complains of each watch that is closed

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, flag.Args())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(ctx context.Context, names []string) error {
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return parts[name] == nil }) {
		return fmt.Errorf("name one or more parts: %s", strings.Join(slices.Sorted(maps.Keys(parts)), ", "))
	}
	if (b.arc.binaries == "") != (b.arc.charts == "") {
		return errors.New("-arc-bin and -arc-charts go together")
	}
	if err := os.MkdirAll(b.out.Dir, 0o755); err != nil {
		return err
	}
	for _, name := range names {
		if err := parts[name](b, ctx); err != nil {
			return fmt.Errorf("%s: %w (logs are in %s)", name, err, b.out.Dir)
		}
	}
	return nil
}

// repeat gives each run a new control plane.
func (b *bench) repeat(ctx context.Context, run func(n int) error) error {
	for n := range b.runs {
		if err := b.withCluster(ctx, func() error { return run(n) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) withCluster(ctx context.Context, run func() error) (err error) {
	dir, err := os.MkdirTemp("", "dayfly-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b.audit = filepath.Join(dir, "audit.log")
	// No Deployment controller: the benchmark runs the brokers itself.
	b.cluster, err = controlplane.Start(ctx, controlplane.Options{AuditLog: b.audit, Controllers: []string{"garbagecollector", "disruption"}})
	if err != nil {
		return err
	}
	return errors.Join(run(), b.cluster.Stop())
}
