package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/dayfly-ci/dayfly/installation"
	"github.com/dayfly-ci/dayfly/listener"
)

type cleanupFlags struct {
	listenerFlags
	timeout time.Duration
	hook    bool
}

func init() {
	var flags cleanupFlags
	command := &cobra.Command{
		Use:   "cleanup -f values.yaml --name RELEASE",
		Short: "Remove a release's runners and scale set, killing no job",
		Long: "Stop a release's listeners, remove its idle runners, wait for its jobs, and remove the scale set\n" +
			"and all that the listeners made. It kills no job, and fails if something has to stay.\n" +
			"helm uninstall does the same in a hook.",
		Args: onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			err := flags.run(command.Context(), command.OutOrStdout())
			if err != nil && flags.hook {
				// A failed hook would block the uninstall.
				_, _ = fmt.Fprintln(command.ErrOrStderr(), "dayfly:", err)
				return nil
			}
			return err
		},
	}
	flags.add(command)
	// With a default, a forgotten name would find nothing and pass for success.
	cobra.CheckErr(command.MarkFlagRequired("name"))
	command.Flag("name").DefValue = ""
	command.Flags().DurationVar(&flags.timeout, "timeout", 0, "how long to wait for jobs and for GitHub (default: uninstallWait in the values)")
	command.Flags().BoolVar(&flags.hook, "hook", false, "act as the chart's pre-delete hook, which always succeeds")
	root.AddCommand(command)
}

func (f *cleanupFlags) run(ctx context.Context, out io.Writer) error {
	if f.timeout < 0 {
		return errors.New("--timeout is negative")
	}
	options, err := f.options()
	if err != nil {
		return err
	}
	release := options.Values.Release
	if f.hook {
		if ignored, err := installation.HooksIgnored(ctx, options.Kube, release); err != nil || ignored {
			return cmp.Or(err, errors.New("this hook was applied as a plain object, so it does nothing; render the chart with --no-hooks"))
		}
	}
	outcome := "Release %s has no runners or scale set left, and its state in namespace %s is removed.\n"
	switch err := listener.CleanUp(ctx, options, cmp.Or(f.timeout, options.Values.UninstallWait)); {
	case errors.Is(err, listener.ErrNotInstalled):
		outcome = "Found nothing of release %s in namespace %s.\n"
	case err != nil:
		return err
	}
	_, err = fmt.Fprintf(out, outcome, release.Name, options.Values.Namespace())
	return err
}
