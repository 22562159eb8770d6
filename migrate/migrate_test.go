package migrate_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/dayfly-ci/dayfly/config"
	"github.com/dayfly-ci/dayfly/e2e/samples"
	"github.com/dayfly-ci/dayfly/migrate"
)

var options = migrate.Options{GitHubURL: "https://ghe.example/", Secret: "github"}

func convert(text string) (migrate.Result, error) {
	return migrate.Convert([]migrate.Input{{Path: "in.yaml", Data: []byte(text)}}, options)
}

func convertFile(t *testing.T, path string) migrate.Result {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	result, err := convert(string(text))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// Each testdata/NAME.yaml has what it must give, values and notes, in NAME.want.
func TestExamples(t *testing.T) {
	for _, name := range []string{"deployment", "set", "experimental"} {
		result := convertFile(t, "testdata/"+name+".yaml")
		var got strings.Builder
		for _, file := range result.Files {
			fmt.Fprintf(&got, "== %s\n%s-- notes\n%s\n", file.Name, strings.ReplaceAll(string(file.Text), config.StockImage, "STOCK_IMAGE"), strings.Join(file.Notes, "\n"))
			if file.Refused != nil {
				t.Errorf("%s: %v", file.Name, file.Refused)
			}
		}
		fmt.Fprintf(&got, "== skipped\n%s\n", strings.Join(result.Skipped, "\n"))
		path := "testdata/" + name + ".want"
		if os.Getenv("DAYFLY_REWRITE") != "" {
			if err := os.WriteFile(path, []byte(got.String()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, _ := os.ReadFile(path)
		if diff := cmp.Diff(string(want), got.String()); diff != "" {
			t.Errorf("%s (-want +got; set DAYFLY_REWRITE=1 to accept):\n%s", name, diff)
		}
	}
}

func TestRealOverridesGiveLegacyWindows(t *testing.T) {
	file := convertFile(t, samples.Files(t, "legacy/webhook-scheduled-overrides.yaml")[0]).Files[0]
	values, _, err := config.Parse(file.Text, config.Release{Name: "a", Namespace: "a"})
	if err != nil {
		t.Fatal(err)
	}
	// No idle runners at night and at weekends, in UTC all year.
	for now := time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC); now.Month() < time.May; now = now.Add(time.Hour) {
		for _, now := range []time.Time{now.Add(-time.Nanosecond), now} {
			want := 2
			if now.Hour() < 7 || now.Hour() >= 20 || now.Weekday() == time.Saturday || now.Weekday() == time.Sunday {
				want = 0
			}
			if least, most, _ := values.Bounds(now); least != want || most != 50 {
				t.Fatalf("at %v the bounds are %d and %d, want %d and 50", now, least, most, want)
			}
		}
	}
}

const deployment = "kind: RunnerDeployment\nmetadata: {name: %s}\nspec: {template: {spec: {organization: acme, %s}}}\n"

func TestTextSurvivesBothHelmAndTheListener(t *testing.T) {
	awkward := rapid.SampledFrom([]string{"yes", "Off", "n", "~", "null", "1:30", "010", "1e3", "0x1f", "2030-01-31", "a: b", "a #b", "\n a\n", "a \nb", "<<", "="})
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(awkward, rapid.String()).Draw(t, "text")
		result, err := convert(fmt.Sprintf(deployment, "a", fmt.Sprintf("env: [{name: A, value: %+q}]", text)))
		if err != nil {
			t.Fatal(err)
		}
		var helm struct{ Template corev1.PodTemplateSpec }
		values, _, err := config.Parse(result.Files[0].Text, config.Release{Name: "a", Namespace: "a"})
		if err != nil || yaml.Unmarshal(result.Files[0].Text, &helm) != nil {
			t.Fatalf("%v in\n%s", err, result.Files[0].Text)
		}
		for _, template := range []corev1.PodTemplateSpec{values.Template, helm.Template} {
			if got := template.Spec.Containers[0].Env[0].Value; got != text {
				t.Fatalf("%q became %q in\n%s", text, got, result.Files[0].Text)
			}
		}
	})
}

func TestWhatCannotBeConvertedIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "found no RunnerDeployment",
		"githubConfigUrl: a":                "work as they are",
		fmt.Sprintf(deployment, "../a", ""): "no valid metadata.name",
		fmt.Sprintf(deployment, "a", "dockerMTU: large"):          "in.yaml: spec.template.spec.dockerMTU (line 3): is not a number",
		fmt.Sprintf(deployment, "a", "containerMode: kubernetes"): "kubernetesModeWorkVolumeClaim: needs",
		"kind: RunnerSet\nmetadata: {name: a}":                    "githubConfigUrl: is required",
	} {
		result, err := convert(text)
		said := fmt.Sprint(err, result.Skipped)
		for _, file := range result.Files {
			said += fmt.Sprint(file.Refused)
		}
		if !strings.Contains(said, want) {
			t.Errorf("%q: got %s, want %s", text, said, want)
		}
	}
}

func TestNamesakesGetFilesOfTheirOwn(t *testing.T) {
	var manifests, names []string
	for _, name := range []string{"a", "a-3", "a", "a", "a"} {
		manifests = append(manifests, fmt.Sprintf(deployment, name, ""))
	}
	result, err := convert(strings.Join(manifests, "---\n"))
	for _, file := range result.Files {
		names = append(names, file.Name)
	}
	if got := strings.Join(names, " "); err != nil || got != "a a-3 a-2 a-4 a-5" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAListMayOutgrowAValuesFile(t *testing.T) {
	// kubectl apply leaves a copy of each manifest in an annotation.
	item := "- {kind: RunnerDeployment, metadata: {name: a%d, annotations: {%s: %s}}, spec: {template: {spec: {organization: acme}}}}\n"
	list := []string{"kind: List\nitems:\n"}
	for i := range 50 {
		list = append(list, fmt.Sprintf(item, i, corev1.LastAppliedConfigAnnotation, strings.Repeat("x", config.MaxFileSize/10)))
	}
	if result, err := convert(strings.Join(list, "")); err != nil || len(result.Files) != 50 {
		t.Errorf("%d files: %v", len(result.Files), err)
	}
	if _, err := convert(strings.Repeat("#", config.MaxManifestsSize+1)); err == nil || !strings.Contains(err.Error(), "one namespace at a time") {
		t.Errorf("over the limit: %v", err)
	}
}

// FuzzConvert holds that whatever is converted is one YAML document, under a name that stays in its folder.
func FuzzConvert(f *testing.F) {
	for _, name := range []string{"deployment", "set", "experimental"} {
		text, _ := os.ReadFile("testdata/" + name + ".yaml")
		f.Add(string(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		result, _ := convert(text)
		for _, file := range result.Files {
			if documents, err := config.Documents(file.Text); err != nil || len(documents) > 1 || file.Name == "" || strings.Contains(file.Name, "/") {
				t.Fatalf("%q: %v in\n%s", file.Name, err, file.Text)
			}
		}
	})
}
