package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// bareSwitch hides the method by which pflag decides to print [=true|false] after a flag.
type bareSwitch struct{ pflag.Value }

func init() {
	root.SetFlagErrorFunc(misuse)
	usage := root.UsageFunc()
	root.SetUsageFunc(func(command *cobra.Command) error {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() == "bool" {
				flag.Value = bareSwitch{flag.Value}
			}
		})
		return usage(command)
	})
}

// misuse points to the help without printing it, which would bury the error.
func misuse(command *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
}

// onlyFlags replaces cobra.NoArgs, which calls a stray file or release an unknown command.
func onlyFlags(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return misuse(command, fmt.Errorf("unexpected argument %q: a values file goes after -f, and a release after --name", args[0]))
	}
	return nil
}
