// Package migrate turns legacy ARC's manifests, and values of ARC's experimental chart, into dayfly's values.
// All that it changes or cannot carry, it names in a note.
package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/dayfly-ci/dayfly/config"
)

// Options are what legacy ARC set on its controller, and so is in no manifest.
type Options struct {
	// GitHubURL is the server, such as https://github.com.
	GitHubURL string
	// Secret names the credentials of manifests that name none.
	Secret string
}

// Input is one file.
type Input struct {
	Path string
	Data []byte
}

// File is the values of one scale set.
type File struct {
	// Name is unique in a Result, and safe as a file name.
	Name string
	Text []byte
	// Notes say what changed or was not carried.
	Notes []string
	// Refused says why dayfly would not take Text as it is.
	Refused error
}

// Result is all that came of the inputs.
type Result struct {
	Files []File
	// Skipped names the documents that went into no file.
	Skipped []string
}

// draft is the values of one scale set while they are put together.
type draft struct {
	*config.Values
	inline config.InlineCredentials
	notes  []string
}

func (d *draft) note(format string, args ...any) {
	d.notes = append(d.notes, fmt.Sprintf(format, args...))
}

func (d *draft) noteRemarks(source string, remarks []config.Warning) {
	for _, remark := range remarks {
		d.note("%s%s; not carried", source, remark)
	}
}

// finish holds the text to the checks that the listener will make.
func (d *draft) finish() (File, error) {
	text, err := d.encode()
	if err != nil {
		return File{}, err
	}
	_, warnings, refused := config.Parse(text, config.Release{Name: "dayfly", Namespace: "default"})
	for _, warning := range warnings {
		d.note("in the new values, %s", warning)
	}
	return File{Name: d.Release.Name, Text: text, Notes: d.notes, Refused: refused}, nil
}

// sources are the documents of all inputs, by what they are.
type sources struct {
	pools       []pool
	autoscalers []*autoscaler
	drafts      []*draft
	skipped     []string
}

// Convert pairs each autoscaler with its runners, across files.
func Convert(inputs []Input, options Options) (Result, error) {
	var s sources
	for _, input := range inputs {
		documents, err := config.Manifests(input.Data)
		for _, document := range documents {
			err = cmp.Or(err, s.add(input.Path, document))
		}
		if err != nil {
			return Result{}, fmt.Errorf("%s: %w", input.Path, err)
		}
	}
	for _, p := range s.pools {
		s.drafts = append(s.drafts, p.convert(s.takeAutoscaler(p), options))
	}
	for _, a := range s.autoscalers {
		s.skipped = append(s.skipped, fmt.Sprintf("autoscaler %q: its target %q is in none of the files, or has another autoscaler",
			a.Metadata.Name, a.Spec.ScaleTargetRef.Name))
	}
	result := Result{Skipped: s.skipped}
	if len(s.drafts) == 0 {
		return result, errors.New("found no RunnerDeployment, RunnerSet or values of the experimental chart")
	}
	taken, namesakes := map[string]bool{}, map[string]int{}
	for _, d := range s.drafts {
		file, err := d.finish()
		if err != nil {
			return result, err
		}
		for taken[file.Name] {
			namesakes[d.Release.Name]++
			file.Name = fmt.Sprintf("%s-%d", d.Release.Name, 1+namesakes[d.Release.Name])
		}
		if taken[file.Name] = true; file.Name != d.Release.Name {
			file.Notes = append(file.Notes, "another scale set has this name; in one runner group, give each its own runnerScaleSetName")
		}
		result.Files = append(result.Files, file)
	}
	return result, nil
}

func (s *sources) add(path string, document *yaml.Node) error {
	has := func(key string) bool { return config.Child(document, key) != nil }
	kind := cmp.Or(config.Child(document, "kind"), &yaml.Node{}).Value
	switch {
	case strings.HasSuffix(kind, "List") && has("items"):
		for _, item := range config.Child(document, "items").Content {
			if err := s.add(path, item); err != nil {
				return err
			}
		}
	case kind == kindDeployment, kind == kindSet:
		p, err := readPool(kind, document)
		s.pools = append(s.pools, p)
		return err
	case kind == "HorizontalRunnerAutoscaler":
		a, err := readManifest[autoscalerSpec](document)
		s.autoscalers = append(s.autoscalers, &a)
		return err
	case kind == "" && (has("auth") || has("scaleset") || has("runner")):
		d, err := convertExperimental(document)
		s.drafts = append(s.drafts, d)
		return err
	case has("githubConfigUrl"):
		s.skipped = append(s.skipped, path+": values of the gha-runner-scale-set chart work as they are")
	default:
		s.skipped = append(s.skipped, fmt.Sprintf("%s, line %d: kind %.60q has no place in values", path, document.Line, kind))
	}
	return nil
}

// takeAutoscaler returns nil if the pool has none. A manifest without a namespace may be applied to any.
func (s *sources) takeAutoscaler(p pool) *autoscaler {
	at := slices.IndexFunc(s.autoscalers, func(a *autoscaler) bool {
		target, here, there := a.Spec.ScaleTargetRef, a.Metadata.Namespace, p.metadata.Namespace
		return target.Name == p.metadata.Name && cmp.Or(target.Kind, kindDeployment) == p.kind && (here == there || here == "" || there == "")
	})
	if at < 0 {
		return nil
	}
	taken := s.autoscalers[at]
	s.autoscalers = slices.Delete(s.autoscalers, at, at+1)
	return taken
}
