package migrate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dayfly-ci/dayfly/config"
)

const (
	runnerContainer = "runner"
	runScript       = "/home/runner/run.sh"

	// LegacySecret is the default name of the legacy controller's credentials, which have the same keys as ours.
	LegacySecret = "controller-manager"
)

var (
	legacyImage = regexp.MustCompile(`(^|/)(summerwind|actions-runner-controller)/actions-runner[^/]*$`)
	// legacyEnv matches variables that only the start scripts of legacy images read.
	legacyEnv = regexp.MustCompile(`^(DISABLE_RUNNER_UPDATE|DISABLE_WAIT_FOR_DOCKER|WAIT_FOR_DOCKER_SECONDS|STARTUP_DELAY_IN_SECONDS|` +
		`ARC_DOCKER_MTU_PROPAGATION|DOCKER_DEFAULT_ADDRESS_POOL_\w+|RUNNER_FEATURE_FLAG_\w+)$`)
)

func (p pool) convert(a *autoscaler, options Options) *draft {
	d := &draft{Values: config.Defaults()}
	d.Release = config.Release{Name: p.metadata.Name, Namespace: p.metadata.Namespace}
	d.noteRemarks("", p.unknown)
	d.noteMetadata("the "+p.kind, p.metadata)
	for _, key := range p.overridden {
		d.note("%s had no effect beside the entry in containers; not carried", key)
	}
	if p.Ephemeral != nil && !*p.Ephemeral {
		d.note("ephemeral: false is not carried: each runner takes one job; see the cache key for keeping files")
	}

	secret := p.Credentials.SecretRef.Name
	if a == nil {
		d.setFixedSize(p.replicas)
	} else {
		d.setScaling(a)
		if other := a.Spec.Credentials.SecretRef.Name; other != "" && other != secret {
			d.note("the autoscaler's githubAPICredentialsFrom is not carried: one Secret serves for everything")
		}
	}
	d.setScope(p, options, secret)
	d.setLabels(p)

	d.Template = p.template
	spec := &d.Template.Spec
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, p.ServiceAccountName)
	spec.RestartPolicy = "" // legacy ARC ignored it too
	p.Image = cmp.Or(p.Image, p.runner.Image)
	d.setImage(&p)
	d.setEnv(&p.runner)
	d.setMode(&p)
	d.setVolumes(&p)
	return d
}

func (d *draft) noteMetadata(of string, meta objectMeta) {
	delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)
	if keys := slices.Concat(slices.Sorted(maps.Keys(meta.Labels)), slices.Sorted(maps.Keys(meta.Annotations))); len(keys) > 0 {
		d.note("the labels and annotations of %s itself are not carried: %.100q", of, keys)
	}
}

func (d *draft) setScope(p pool, options Options, secret string) {
	server := strings.TrimRight(strings.TrimSpace(options.GitHubURL), "/")
	var scopes []string
	for _, scope := range []struct{ path, name string }{{"/", p.Repository}, {"/", p.Organization}, {"/enterprises/", p.Enterprise}} {
		if scope.name != "" {
			scopes = append(scopes, cmp.Or(server, "https://github.com")+scope.path+scope.name)
		}
	}
	if len(scopes) > 0 {
		d.GitHubConfigURL = scopes[0]
	}
	if len(scopes) > 1 {
		d.note("of repository, organization and enterprise, only the narrowest is carried")
	}
	if server == "" {
		d.note("the server is taken to be github.com; give --github-url if the controller had another")
	}
	d.GitHubConfigSecret.Name = cmp.Or(secret, options.Secret, LegacySecret)
	if secret == "" && options.Secret == "" {
		d.note("the credentials were the controller's; copy its Secret %s to the runners' namespace, or give --secret", LegacySecret)
	}
	d.RunnerScaleSetName, d.RunnerGroup = p.metadata.Name, p.Group
}

// setLabels spells out the labels that a legacy runner gave itself.
func (d *draft) setLabels(p pool) {
	selector := p.template.Spec.NodeSelector
	implied := []string{"self-hosted", cmp.Or(selector[corev1.LabelOSStable], "linux")}
	if arch := selector[corev1.LabelArchStable]; arch != "" {
		implied = append(implied, strings.Replace(arch, "amd64", "x64", 1))
	} else {
		d.note("the nodes' architecture is unknown; add x64 or arm64 to scaleSetLabels if workflows ask for it")
	}
	d.ScaleSetLabels = slices.Concat(implied, slices.DeleteFunc(p.Labels, func(label string) bool { return slices.Contains(implied, label) }))
}

func (d *draft) setImage(p *pool) {
	runner := &p.runner
	runner.Name, runner.Image = runnerContainer, p.Image
	runner.ImagePullPolicy = cmp.Or(runner.ImagePullPolicy, corev1.PullAlways) // legacy ARC's default
	if p.Image == "" || legacyImage.MatchString(p.Image) {
		runner.Image = config.StockImage
		d.note("legacy image %.200q is replaced by GitHub's, which has fewer tools", cmp.Or(p.Image, "summerwind/actions-runner"))
	} else {
		d.note("image %.200q needs replacing if it is built on a legacy image, which has no %s; build it on GitHub's actions-runner", p.Image, runScript)
	}
	if len(runner.Command)+len(runner.Args) > 0 {
		d.note("the runner's own command and arguments are kept; they must end by running %s, and register nothing", runScript)
	} else {
		runner.Command = []string{runScript}
	}
}

func (d *draft) setEnv(runner *corev1.Container) {
	const stopTimeout, abortSeconds = "RUNNER_GRACEFUL_STOP_TIMEOUT", 30
	spec := &d.Template.Spec
	runner.Env = slices.DeleteFunc(runner.Env, func(env corev1.EnvVar) bool {
		seconds, err := strconv.ParseInt(strings.TrimSpace(env.Value), 10, 32)
		switch {
		case env.Name == stopTimeout && err == nil:
			grace := max(seconds+abortSeconds, *cmp.Or(spec.TerminationGracePeriodSeconds, new(int64(0))))
			spec.TerminationGracePeriodSeconds = &grace
			d.note("%s became terminationGracePeriodSeconds: %d; remove that to give jobs in deleted pods six hours", stopTimeout, grace)
		case env.Name == stopTimeout, legacyEnv.MatchString(env.Name):
			d.note("variable %s is not carried: only legacy images read it", env.Name)
		default:
			return false
		}
		return true
	})
}
