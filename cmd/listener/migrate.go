package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/migrate"
)

func init() {
	var (
		options migrate.Options
		folder  string
	)
	command := &cobra.Command{
		Use:   "migrate FILE...",
		Short: "Turn legacy ARC manifests into values",
		Long: "Turn RunnerDeployment, RunnerSet and HorizontalRunnerAutoscaler manifests, or values of ARC's experimental chart,\n" +
			"into values on stdout. What changes or cannot be carried is named on stderr. The FILE - is standard input.",
		Example: "  dayfly migrate runners.yaml > values.yaml\n" +
			"  kubectl get runnerdeployments,runnersets,hra -A -o yaml | dayfly migrate --output-dir values -",
		Args: func(command *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				return misuse(command, errors.New("no manifests: name their files, or - for standard input"))
			}
			return nil
		},
		RunE: func(command *cobra.Command, paths []string) error {
			var inputs []migrate.Input
			for _, path := range paths {
				data, err := config.ReadFile(path, config.MaxManifestsSize)
				if err != nil {
					return err
				}
				inputs = append(inputs, migrate.Input{Path: path, Data: data})
			}
			result, err := migrate.Convert(inputs, options)
			for _, skipped := range result.Skipped {
				command.PrintErrln("skipped:", skipped)
			}
			if err != nil {
				return err
			}
			return deliver(command, result.Files, folder)
		},
	}
	command.Flags().StringVar(&options.GitHubURL, "github-url", "", "`URL` of the server that the legacy controller used (default: https://github.com)")
	command.Flags().StringVar(&options.Secret, "secret", "", "`name` of the Secret with the credentials, where a manifest names none (default: "+migrate.LegacySecret+")")
	command.Flags().StringVarP(&folder, "output-dir", "d", "", "write a file for each scale set into this `folder`")
	root.AddCommand(command)
}

// deliver also writes values that need an edit, since they are the best start for it.
func deliver(command *cobra.Command, files []migrate.File, folder string) error {
	var faults []error
	for i, file := range files {
		for _, note := range file.Notes {
			command.PrintErrf("%s: %s\n", file.Name, note)
		}
		if file.Refused != nil {
			faults = append(faults, fmt.Errorf("%s needs an edit: %w", file.Name, file.Refused))
		}
		if folder != "" {
			faults = append(faults, writeNew(filepath.Join(folder, file.Name+".yaml"), file.Text))
			continue
		}
		text := string(file.Text)
		if i > 0 {
			text = "---\n" + text
		}
		if _, err := io.WriteString(command.OutOrStdout(), text); err != nil {
			return err
		}
	}
	if folder == "" && len(files) > 1 {
		command.PrintErrf("These are %d values files, one for each release. Split them at ---, or give --output-dir.\n", len(files))
	}
	return errors.Join(faults...)
}

// writeNew replaces no file, and keeps others from reading credentials.
func writeNew(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return cmp.Or(err, file.Close())
}
