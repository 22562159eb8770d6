package main

import (
	"fmt"
	"strings"
	"testing"
)

// say runs a command line, and returns its output and error. Flags keep their values from one call to the next.
func say(t *testing.T, line string) string {
	var out strings.Builder
	root.SetOut(&out)
	root.SetArgs(strings.Fields(line))
	err := root.ExecuteContext(t.Context())
	return fmt.Sprintln(&out, err)
}

func TestHelpShowsBareSwitchesAndTrueDefaults(t *testing.T) {
	for command, want := range map[string]string{
		"":        "  -v, --version   version",
		"status":  "  -w, --watch   ",
		"migrate": "names none (default: controller-manager)\n",
		"doctor":  "helm install (default: the namespace's only release; with -f, dayfly)\n",
		"cleanup": "as in helm install\n",
	} {
		if help := say(t, "help "+command); !strings.Contains(help, want) || strings.Contains(help, "false") {
			t.Errorf("want %q, and no boolean value, in:\n%s", want, help)
		}
	}
}

func TestSlipsAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"render values.yaml":             `"values.yaml": a values file goes after -f`,
		"doctor linux":                   "a release after --name; see dayfly doctor --help",
		"migrate":                        "or - for standard input",
		"status --wach":                  "unknown flag: --wach; see dayfly status --help",
		"status --listen 127.0.0.1:8484": "--listen needs --web",
		"cleanup -f values.yaml":         `"name" not set`,
	} {
		if got := say(t, line); !strings.Contains(got, want) {
			t.Errorf("dayfly %s: got %q, want %q", line, got, want)
		}
	}
}
