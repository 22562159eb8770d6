package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/doctor"
	"github.com/dayfly-ci/dayfly/pods"
)

type doctorCommand struct {
	cluster clusterFlags
	values  valuesFlags
	output  outputFormat
}

func init() {
	var c doctorCommand
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check values, credentials and the cluster, changing nothing",
		Long: `Check a release before or after its installation, and give the cure for each failure.
Without -f it checks the values that the release was installed with. It exits with 1 if a check fails.`,
		Example: "  dayfly doctor -f values.yaml -n ci --name linux\n  dayfly doctor -n ci",
		Args:    onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			return c.run(command.Context(), command.Flags().Changed("name"))
		},
	}
	c.cluster.add(command.Flags())
	c.cluster.complete(command)
	c.values.add(command)
	name := command.Flag("name")
	name.Usage, name.DefValue = name.Usage+" (default: the namespace's only release; with -f, "+name.DefValue+")", ""
	c.output.add(command)
	root.AddCommand(command)
}

func (c *doctorCommand) run(ctx context.Context, named bool) error {
	klog.SetLogger(logr.Discard())
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	patient, err := c.patient(ctx, named)
	if err != nil {
		return err
	}
	var (
		report struct {
			Findings []doctor.Finding `json:"findings"`
		}
		failures int
		done     = func() {}
	)
	doctor.Examine(ctx, patient, func(check string) { done = whileWaiting("Checking " + check) }, func(f doctor.Finding) {
		done()
		if report.Findings = append(report.Findings, f); f.Verdict == doctor.Failed {
			failures++
		}
		if c.output == "" {
			printFinding(f)
		}
	})
	if c.output != "" {
		err = writeData(os.Stdout, c.output, report)
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d checks failed", failures, len(report.Findings))
	}
	return cmp.Or(err, ctx.Err())
}

func (c *doctorCommand) patient(ctx context.Context, named bool) (doctor.Patient, error) {
	namespace, err := c.cluster.namespace()
	if err != nil {
		return doctor.Patient{}, err
	}
	patient := doctor.Patient{Release: config.Release{Name: c.values.name, Namespace: namespace}, UserAgent: userAgent()}
	patient.Cluster, patient.NoCluster = c.cluster.restConfig()
	if c.values.path != "" {
		patient.Values, err = config.ReadFile(c.values.path, config.MaxFileSize)
	} else if err = c.readInstalled(ctx, &patient, named); err != nil {
		err = fmt.Errorf("cannot read an installed release's values (-f checks a file instead): %w", err)
	}
	return patient, err
}

// readInstalled takes the values from the chart's Secret, of the namespace's only release unless one is named.
func (c *doctorCommand) readInstalled(ctx context.Context, patient *doctor.Patient, named bool) error {
	kube, err := c.cluster.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	release := &patient.Release
	if !named {
		listeners, err := kube.AppsV1().Deployments(release.Namespace).List(ctx, metav1.ListOptions{LabelSelector: pods.LabelRelease})
		if err != nil {
			return err
		}
		var names []string
		for _, listener := range listeners.Items {
			names = append(names, listener.Labels[pods.LabelRelease])
		}
		switch {
		case len(names) == 0:
			return fmt.Errorf("namespace %s has no Helm release of dayfly", release.Namespace)
		case len(names) > 1:
			return fmt.Errorf("namespace %s has the releases %s; choose one with --name", release.Namespace, strings.Join(names, ", "))
		}
		release.Name = names[0]
	}
	secret, err := kube.CoreV1().Secrets(release.Namespace).Get(ctx, doctor.ListenerName(release.Name), metav1.GetOptions{})
	if err != nil {
		return err
	}
	if patient.Values = secret.Data["values.yaml"]; patient.Values == nil {
		return errors.New("the Secret " + secret.Name + " has no values.yaml")
	}
	return nil
}

var verdictColours = map[doctor.Verdict]string{doctor.OK: "32", doctor.Warning: "33", doctor.Failed: "31", doctor.Skipped: "2"}

func printFinding(f doctor.Finding) {
	verdict := fmt.Sprintf("%-8s", f.Verdict)
	if wantsColour() {
		verdict = "\x1b[" + verdictColours[f.Verdict] + "m" + verdict + "\x1b[0m"
	}
	fmt.Printf("%s %-15s %s\n", verdict, f.Check, f.Detail)
	if f.Cure != "" {
		fmt.Printf("%-24s Cure: %s\n", "", f.Cure)
	}
}
