package pods

import (
	"iter"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	runnerHome = "/home/runner"
	workPath   = runnerHome + "/_work"
)

// runnerOf points into spec.Containers, where validation has left a runner.
func runnerOf(spec *corev1.PodSpec) *corev1.Container {
	return &spec.Containers[slices.IndexFunc(spec.Containers, named(RunnerContainer))]
}

func named(name string) func(corev1.Container) bool {
	return func(c corev1.Container) bool { return c.Name == name }
}

func allContainers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// takeContainer removes a container from a list and returns it.
func takeContainer(list *[]corev1.Container, name string) (corev1.Container, bool) {
	at := slices.IndexFunc(*list, named(name))
	if at < 0 {
		return corev1.Container{}, false
	}
	taken := (*list)[at]
	*list = slices.Delete(*list, at, at+1)
	return taken, true
}

// runnerFirst makes the runner the container that kubectl logs and exec choose.
func runnerFirst(spec *corev1.PodSpec) *corev1.Container {
	runner, _ := takeContainer(&spec.Containers, RunnerContainer)
	spec.Containers = slices.Insert(spec.Containers, 0, runner)
	return &spec.Containers[0]
}

func isPrivileged(c *corev1.Container) bool {
	return c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged
}

// findEnv returns nil if the container does not set the variable. Of two, Kubernetes takes the last.
func findEnv(c *corev1.Container, name string) *corev1.EnvVar {
	for i, env := range slices.Backward(c.Env) {
		if env.Name == name {
			return &c.Env[i]
		}
	}
	return nil
}

// defaultEnv adds the variables that the user has not set.
func defaultEnv(c *corev1.Container, vars ...corev1.EnvVar) {
	for _, env := range vars {
		if findEnv(c, env.Name) == nil {
			c.Env = append(c.Env, env)
		}
	}
}

// setEnv overrides the user's variables in place, so that later ones can still refer to them.
func setEnv(c *corev1.Container, vars ...corev1.EnvVar) {
	defaultEnv(c, vars...)
	for _, env := range vars {
		*findEnv(c, env.Name) = env
	}
}

// overrideEnv drops the user's variables of these names, and adds ours at the end.
func overrideEnv(c *corev1.Container, vars ...corev1.EnvVar) {
	for _, env := range vars {
		c.Env = append(slices.DeleteFunc(c.Env, func(own corev1.EnvVar) bool { return own.Name == env.Name }), env)
	}
}

// defaultMount adds a mount unless the user has mounted that volume, or something at that path.
// It returns the mount that is in effect.
func defaultMount(c *corev1.Container, mount corev1.VolumeMount) corev1.VolumeMount {
	for _, same := range []func(corev1.VolumeMount) bool{
		func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == path.Clean(mount.MountPath) },
		func(m corev1.VolumeMount) bool { return m.Name == mount.Name },
	} {
		if at := slices.IndexFunc(c.VolumeMounts, same); at >= 0 {
			return c.VolumeMounts[at]
		}
	}
	c.VolumeMounts = append(c.VolumeMounts, mount)
	return mount
}

// defaultVolume adds a volume unless the user has one of that name.
func defaultVolume(spec *corev1.PodSpec, name string, source corev1.VolumeSource) {
	if !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
}

func emptyDir() corev1.VolumeSource {
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
}

func avoidNodes(spec *corev1.PodSpec, nodes []string) {
	if len(nodes) == 0 {
		return
	}
	term := corev1.PreferredSchedulingTerm{Weight: 100}
	for _, node := range nodes {
		term.Preference.MatchFields = append(term.Preference.MatchFields,
			corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node}})
	}
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	preferred := &spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	*preferred = append(*preferred, term)
}
