package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/dayfly-ci/dayfly/pods"
)

func init() {
	var (
		cluster  clusterFlags
		file     valuesFlags
		fallback uint16
	)
	command := &cobra.Command{
		Use:     "render -f values.yaml",
		Short:   "Print the runner pod that a values file gives",
		Long:    "Check a values file and print its runner pod as YAML, with warnings on stderr. No cluster is needed.",
		Example: "  dayfly render -f values.yaml --namespace ci --name linux",
		Args:    onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			values, err := file.load(&cluster, warnOn(command.ErrOrStderr()))
			if err != nil {
				return err
			}
			blueprint, err := pods.NewBlueprint(values)
			if err != nil {
				return err
			}
			if int(fallback) >= blueprint.Templates() {
				return fmt.Errorf("--fallback %d: the values have %d fallback templates", fallback, blueprint.Templates()-1)
			}
			pod := blueprint.Pod(pods.Identity{
				Name:      values.RunnerPrefix() + "-example",
				ConfigURL: values.GitHubConfigURL,
				Template:  int(fallback),
			})
			pod.APIVersion, pod.Kind = "v1", "Pod"
			text, err := yaml.Marshal(pod)
			if err != nil {
				return err
			}
			_, err = command.OutOrStdout().Write(text)
			return err
		},
	}
	file.add(command)
	cluster.add(command.Flags())
	command.Flags().Uint16Var(&fallback, "fallback", 0, "print the pod of this fallback template's `number`, counting from 1")
	root.AddCommand(command)
}
