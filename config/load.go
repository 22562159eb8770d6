package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxFileSize is the largest values file, which is also the most that a Secret holds.
	MaxFileSize = 1 << 20
	// MaxManifestsSize leaves room for what kubectl lists of thousands of objects.
	MaxManifestsSize = 16 << 20
)

// Load reads the values file at path; "-" is standard input. Warnings come with an error too.
func Load(path string, release Release) (*Values, []Warning, error) {
	data, err := ReadFile(path, MaxFileSize)
	if err != nil {
		return nil, nil, err
	}
	values, warnings, err := Parse(data, release)
	if err != nil {
		return nil, warnings, fmt.Errorf("%s: %w", path, err)
	}
	return values, warnings, nil
}

// ReadFile reads enough of a file, or of standard input for "-", to tell that it is over limit.
func ReadFile(path string, limit int64) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
	}
	return io.ReadAll(io.LimitReader(file, limit+1))
}

// Parse reads values from YAML or JSON. An error about particular keys is an *Error.
func Parse(data []byte, release Release) (*Values, []Warning, error) {
	documents, err := Documents(data)
	switch {
	case err != nil:
		return nil, nil, err
	case len(documents) == 0:
		return nil, nil, errors.New("is empty; set at least githubConfigUrl and githubConfigSecret")
	case len(documents) > 1:
		return nil, nil, fmt.Errorf("has a second YAML document at line %d; keep one scale set in a file, "+
			"and convert legacy manifests with dayfly migrate", documents[1].Line)
	}

	r := &report{lines: map[string]int{}}
	values := Defaults()
	if err := (reader{report: r}).decode(documents[0], values); err != nil {
		return nil, nil, err
	}
	// What a refused key held is missing, and would only draw misleading remarks.
	if len(r.problems) == 0 {
		values.Release = release
		values.validate(r)
	}
	warnings, err := r.result()
	if err != nil {
		return nil, warnings, err
	}
	return values, warnings, nil
}

// Decode reads a document of another program as forgivingly as Parse reads values.
// Its warnings name the keys that T has no field for.
func Decode[T any](document *yaml.Node) (decoded T, warnings []Warning, err error) {
	r := &report{lines: map[string]int{}}
	if err := (reader{report: r, foreign: true}).decode(document, &decoded); err != nil {
		return decoded, nil, err
	}
	warnings, err = r.result()
	return decoded, warnings, err
}

func (r reader) decode(document *yaml.Node, into any) error {
	clean, err := json.Marshal(r.read(document, reflect.TypeOf(into), ""))
	if err != nil {
		return err
	}
	return json.Unmarshal(clean, into)
}

// Documents parses YAML within the limits on size and aliases, and leaves out empty documents.
func Documents(data []byte) ([]*yaml.Node, error) {
	if len(data) > MaxFileSize {
		return nil, errors.New("is over the limit of 1 MiB; move scripts and certificates to ConfigMaps")
	}
	return parseDocuments(data)
}

// Manifests is Documents for a file that may hold a whole cluster's objects.
func Manifests(data []byte) ([]*yaml.Node, error) {
	if len(data) > MaxManifestsSize {
		return nil, fmt.Errorf("is over the limit of %d MiB; take one namespace at a time", MaxManifestsSize>>20)
	}
	return parseDocuments(data)
}

func parseDocuments(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	limit := maxExpansion * max(len(data), MaxFileSize)
	budget := limit
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, fmt.Errorf("is not valid YAML (%s); %s", clip(strings.TrimPrefix(err.Error(), "yaml: ")), syntaxCure(data))
		case !fits(&document, 0, &budget):
			return nil, fmt.Errorf("is over the limit of %d MiB or %d levels once its aliases are expanded; use fewer aliases", limit>>20, maxDepth)
		case !isNull(document.Content[0]):
			documents = append(documents, document.Content[0])
		}
	}
}

// syntaxCure names what pasting leaves in a file, since an editor hides most of it.
func syntaxCure(data []byte) string {
	for _, slip := range []struct{ mark, cure string }{
		{"```", "remove the ``` of line %d"},
		{"\u00a0", "replace the no-break space in line %d with a plain one"},
		{"\n\t", "indent with spaces, not the tab in line %d"},
	} {
		if at := bytes.Index(data, []byte(slip.mark)); at >= 0 {
			return fmt.Sprintf(slip.cure, 1+bytes.Count(data[:at+1], []byte("\n")))
		}
	}
	return "check the quotes and the indentation there"
}

const (
	maxExpansion = 4
	maxDepth     = 64
)

// fits takes the expanded size of node from budget. The depth limit also ends alias cycles.
func fits(node *yaml.Node, depth int, budget *int) bool {
	const perNode = 8
	if *budget -= perNode + len(node.Value); *budget < 0 || depth > maxDepth {
		return false
	}
	if node.Alias != nil {
		return fits(node.Alias, depth+1, budget)
	}
	for _, child := range node.Content {
		if !fits(child, depth+1, budget) {
			return false
		}
	}
	return true
}
