// Command listener is the stand-in for Runner.Listener and, under that name, Runner.Worker.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const nodeCheckEvery = 500 * time.Millisecond

func main() {
	fault := os.Getenv("FAKERUNNER_FAULT")
	ctx := stopContext(fault == "hang")
	go dieWithNode()
	if filepath.Base(os.Args[0]) == "Runner.Worker" {
		os.Exit(work(ctx))
	}
	home := filepath.Dir(filepath.Dir(os.Args[0]))
	log, err := openLog(home, "Runner")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitTerminal)
	}
	gap, _ := time.ParseDuration(os.Getenv("FAKERUNNER_GAP"))
	l := &listener{home: home, log: log, fault: fault, gap: gap}
	os.Exit(l.run(ctx, os.Args[1:]))
}

func stopContext(hang bool) context.Context {
	signals := []os.Signal{syscall.SIGTERM}
	// .NET leaves an inherited ignore in place.
	if !signal.Ignored(syscall.SIGINT) {
		signals = append(signals, syscall.SIGINT)
	}
	ctx, _ := signal.NotifyContext(context.Background(), signals...)
	if hang {
		return context.WithoutCancel(ctx)
	}
	return ctx
}

func dieWithNode() {
	node, err := strconv.Atoi(os.Getenv("FAKERUNNER_NODE_PID"))
	if err != nil {
		return
	}
	for syscall.Kill(node, 0) != syscall.ESRCH {
		time.Sleep(nodeCheckEvery)
	}
	os.Exit(exitTerminal)
}

func scaled(d time.Duration) time.Duration {
	factor, _ := strconv.ParseFloat(os.Getenv("FAKERUNNER_TIME_SCALE"), 64)
	return time.Duration(float64(d) * cmp.Or(factor, 1))
}
